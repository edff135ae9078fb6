"""Imported and exported policies, at work."""

import itertools
import re

import pytest

import testbed
from testbed.engines import uml
from testbed.interop.sonic import importing
from testbed.support.progress import silent
from tests.scenarios import EXPERIMENTS


def test_a_switch_set_up_for_a_short_cable_drops_at_80_km(run, tmp_path):
    text, _ = importing.convert([EXPERIMENTS / "sonic/config_db.json"], None, {}, None, ())
    (policy := tmp_path / "imported.yaml").write_text(text)
    changes = {
        "dci.link.buffer": "null",
        "workloads.incast.dscp": 3,
        "workloads.incast.size": "8MB",
    }
    near, far = (
        run(
            EXPERIMENTS / "pfc-headroom.yaml", policy=policy, set=changes | {"dci.link.distance": d}
        )
        for d in ("300m", "80km")
    )
    assert near.summary["flow_control"]["pauses"] > 0 == near.summary["packets"]["queue_drops"]
    assert far.summary["drops_by_cause"]["headroom"] > 0


@pytest.fixture
def in_a_guest(tmp_path, guest):
    def in_a_guest(script):
        (tmp_path / "script").write_text(script)
        for name in ("work", "logs"):
            (tmp_path / name).mkdir()
        guest("shell_script")
        uml.Uml(silent).run(tmp_path, 2**29, silent)
        return (tmp_path / "script.log").read_text()

    return in_a_guest


def test_tc_takes_every_ramp_that_is_exported_at_any_rate(tmp_path, in_a_guest):
    ramps = [("0B", "1B"), ("400kB", "4MB"), ("5MB", "5MB"), ("30MB", "60MB"), ("0.9GB", "1.2GB")]
    cases = itertools.product(("1Mbps", "40Gbps", "400Gbps", "3.2Tbps"), ramps, (0, 0.001, 0.1, 1))
    scripts, refusals = [], set()
    for number, (rate, (low, high), chance) in enumerate(cases):
        ecn = {"min": low, "max": high, "probability": f"{100 * chance}%"}
        classes = {"rdma": {"dscp": 26, "weight": 80, "ecn": ecn}, "cnp": {"dscp": 48, "strict": 1}}
        out, dev = tmp_path / f"{number}.sh", f"d{number}"
        try:
            testbed.export_tc({"classes": classes}, out=out, rate=rate, dev=dev, buffer="2GB")
            scripts.append(f"ip link add {dev} type ifb\n{out.read_text()}")
        except testbed.InputError as error:
            refusals.add(re.search("cannot be exported: (tc|RED)", str(error))[1])
    shown = in_a_guest("".join(scripts) + "tc qdisc show")
    assert shown.count("qdisc red") == len(scripts) >= 56, shown
    assert refusals == {"tc", "RED"}


def test_the_exported_tc_commands_build_the_policys_tree(tmp_path, in_a_guest):
    out = tmp_path / "qos.sh"
    testbed.export_tc(EXPERIMENTS / "policies/strict.yaml", out=out, rate="10Gbps", dev="a$b;c")
    show = "for what in qdisc class filter; do tc $what show dev 'a$b;c'; done"
    shown = in_a_guest(f"ip link add 'a$b;c' type ifb\n{out.read_text()}{show}")
    assert re.search(r"class htb 1:2 .* prio 1 .*ceil 9500Mbit", shown), shown
    assert re.search(r"qdisc red 11: parent 1:2 .* min 400000b max 4000000b ecn nodrop", shown)
    assert re.search(r"flowid 1:2.*\n +match 00680000/00fc0000", shown)
