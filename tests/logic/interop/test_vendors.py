"""Importing from and exporting to Cumulus and Junos."""

import itertools
import random
import shlex

import pytest
from typer.testing import CliRunner

import testbed
from testbed.cli.main import app
from testbed.scenario.load import read_policy
from tests.scenarios import dumbbell, flow

SECRET = "hunter2"
NVUE_LINES = f"""
nv set system aaa user cumulus hashed-password '{SECRET}'
nv set interface swp1-2s0-1,swp7,9 link state up
cumulus@leaf:mgmt:~$ nv set interface swp9 qos congestion-control profile far
nv set interface swp7 qos pfc-watchdog state enable
nv set qos congestion-control far traffic-class 3 min-threshold 4000000
nv set qos congestion-control far traffic-class 3 max-threshold 8000000
nv set qos egress-scheduler default-global traffic-class 0,3 bw-percent 40  # a comment
nv set qos roce enable on
nv set qos traffic-pool roce-lossless memory-percent 80
nv set qos remark default-global rewrite l3
"""
NVUE_YAML = f"""
- header: {{version: Cumulus Linux 5.13.0}}
- set:
    system: {{aaa: {{user: {{cumulus: {{hashed-password: {SECRET}}}}}}}}}
    interface:
      swp1-2s0-1,swp7,9: {{link: {{state: {{up: {{}}}}}}}}
      swp9: {{qos: {{congestion-control: {{profile: far}}}}}}
      swp7: {{qos: {{pfc-watchdog: {{state: enable}}}}}}
    qos:
      congestion-control:
        far: {{traffic-class: {{'3': {{min-threshold: 4000000, max-threshold: 8000000}}}}}}
      egress-scheduler: {{default-global: {{traffic-class: {{'0,3': {{bw-percent: 40}}}}}}}}
      roce: {{enable: on}}
      traffic-pool: {{roce-lossless: {{memory-percent: 80}}}}
      remark: {{default-global: {{rewrite: l3}}}}
"""
BRACES = f"""## Last changed: yesterday
system {{ root-authentication {{ encrypted-password "{SECRET};}}"; }} }}
apply-groups qos;
groups {{
    qos {{ class-of-service {{ interfaces {{ <et-*> {{ scheduler-map "a map"; }} }} }} }}
}}
interfaces {{ et-0/0/0 {{ mtu 9216; }} et-0/0/1 {{ mtu 9216; }} et-0/0/9 {{ mtu 9216; }} }}
class-of-service {{
    /* RoCE; and {{CNPs}} */
    classifiers {{ dscp in {{
        forwarding-class rdma {{ loss-priority low code-points [ af31 011000 ]; }}
        forwarding-class network-control {{ loss-priority low code-points cs6; }}
    }} }}
    drop-profiles {{ dp {{ interpolate {{ fill-level [ 10 50 ]; drop-probability [ 0 20 ]; }} }} }}
    forwarding-classes {{ class rdma queue-num 5 no-loss pfc-priority 3; }}
    congestion-notification-profile {{
        pause {{ input {{ dscp {{ code-point 011010 {{ pfc; }} }} cable-length 30; }} }}
    }}
    interfaces {{
        et-* {{ congestion-notification-profile pause; unit * {{ classifiers {{ dscp in; }} }} }}
        et-0/0/9 {{ scheduler-map plain; }}
    }}
    scheduler-maps {{
        "a map" {{
            forwarding-class rdma scheduler data;
            forwarding-class network-control scheduler first;
        }}
        plain {{ forwarding-class network-control scheduler first; }}
    }}
    schedulers {{
        data {{
            transmit-rate percent 70;
            inactive: shaping-rate 10g;
            drop-profile-map loss-priority any protocol any drop-profile dp;
            explicit-congestion-notification;
        }}
        first {{ priority strict-high; excess-rate percent 5; }}
    }}
}}
"""
FILES = {"cumulus": NVUE_LINES, "junos": BRACES}
OPTIONS = {"cumulus": {}, "junos": {"buffer": "10MB"}}
RAMP = {"min": "150kB", "max": "1500kB"}


@pytest.fixture
def switch(tmp_path):
    numbers = itertools.count()

    class Switch:
        def file(self, text=None):
            file = tmp_path / f"{next(numbers)}.txt"
            if text is not None:
                file.write_text(text)
            return file

        def read(self, vendor, *files, **options):
            out, options = self.file(), OPTIONS[vendor] | options
            self.notes = " ".join(testbed.import_switch(vendor, *files, out=out, **options))
            return read_policy(out)

        def write(self, vendor, policy, *files, **options):
            options = OPTIONS[vendor] | options
            return testbed.export_switch(vendor, policy, *files, out=self.file(), **options)

    return Switch()


def policy_of(**classes):
    return read_policy({"classes": classes})


@pytest.mark.parametrize("text", [NVUE_LINES, NVUE_YAML, NVUE_LINES.replace("enable on", "")])
def test_cumulus_supplies_its_built_in_mode_and_lists_what_it_leaves(switch, text):
    lossless = {"pfc": True, "headroom": "100m", "buffer": "80%"}
    assert switch.read("cumulus", switch.file(text), classes={"roce": 3}) == policy_of(
        queue6={"queue": 6, "dscp": [*range(48, 56)], "strict": True, "buffer": "10%"},
        roce={"queue": 3, "dscp": [*range(24, 32)], "weight": 40, "ecn": RAMP} | lossless,
        default={"queue": 0, "dscp": 0, "weight": 40, "ecn": RAMP, "buffer": "10%"},
    )
    for part in ("swp1s0", "other settings of swp9", "qos remark", "pfc-watchdog"):
        assert part in switch.notes


def test_a_port_with_its_own_profile_is_a_choice_or_the_dci(switch):
    file = switch.file(NVUE_LINES)
    assert switch.read("cumulus", file, port="swp9").classes["queue3"].ecn.min.value == 4e6
    classes = switch.read("cumulus", file, dci_port="swp9").classes
    assert (classes["queue3"].on_dci().ecn.max.value, classes["default"].on_dci().ecn) == (
        8e6,
        None,
    )


@pytest.mark.parametrize(
    ("mode", "lossless", "trimming"),
    [("lossy", [], []), ("lossless-single-ipool", [3], []), ("lossy-multi-tc", [], [3, 2, 1])],
)
def test_the_other_modes(switch, mode, lossless, trimming):
    classes = switch.read("cumulus", switch.file(f"nv set qos roce mode {mode}")).classes.values()
    assert [each.queue for each in classes if each.pfc] == lossless
    assert [each.queue for each in classes if each.trim] == trimming


def test_junos_follows_groups_patterns_aliases_and_inactive_statements(switch):
    ecn = {"min": "1MB", "max": "5MB", "probability": "20%"}
    lossless = {"pfc": True, "headroom": "30m"}
    assert switch.read("junos", switch.file(BRACES)) == policy_of(
        queue7={"queue": 7, "dscp": 48, "strict": True},
        queue5={"queue": 5, "dscp": [24, 26], "weight": 70, "ecn": ecn} | lossless,
        default={"queue": 0, "dscp": 0, "weight": 30},
    )
    assert "other settings of et-0/0/9" in switch.notes
    assert "schedulers first excess-rate" in switch.notes
    with pytest.raises(testbed.InputError, match="Add --buffer"):
        switch.read("junos", switch.file(BRACES), buffer=None)


def any_policy(vendor, rng):
    """One that the vendor can express, in the form that an import has."""
    numbers = sorted(rng.sample(range(8), rng.randint(1, 6)), reverse=True)
    default, dscps, classes = rng.choice(numbers), rng.sample(range(1, 64), 24), {}
    cable = f"{rng.choice([5, 100, 300])}m"
    for number in numbers:
        own = 0 if number == default else sorted(dscps.pop() for _ in range(rng.randint(1, 3)))
        keys = {"queue": number, "dscp": own}
        keys |= {"strict": True} if rng.random() < 0.3 else {"weight": rng.randint(1, 16)}
        if rng.random() < 0.6:
            low, high = (f"{100 * n}kB" for n in sorted(rng.sample(range(101), 2)))
            ramp = {"min": low, "max": high, "probability": f"{rng.randint(1, 100)}%"}
            keys[rng.choice(["ecn", "ecn", "wred"])] = ramp
        keys |= {"pfc": True, "headroom": cable} if rng.random() < 0.4 else {}
        caps = ["25Gbps", "1500Mbps", *["30%"] * (vendor == "junos")]
        keys |= {"cap": rng.choice(caps)} if rng.random() < 0.3 else {}
        classes["default" if number == default else f"queue{number}"] = keys
    return {"classes": classes}


@pytest.mark.parametrize("vendor", FILES)
@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 30), marks=pytest.mark.thorough)]
)
def test_export_then_import_gives_the_policy_and_the_rollback_restores_the_file(
    switch, vendor, seeds
):
    base = switch.file(FILES[vendor].replace("memory-percent", "priority"))
    other = {"port": "swp9" if vendor == "cumulus" else "et-0/0/9"}
    today = switch.read(vendor, base)
    for seed in seeds:
        first, second = (any_policy(vendor, random.Random(f"{seed}/{n}")) for n in range(2))
        (fresh,) = switch.write(vendor, first)["files"]
        assert switch.read(vendor, fresh) == read_policy(first), seed
        for file, before in ((fresh, read_policy(first)), (base, today)):
            done = switch.write(vendor, second, file)
            change, rollback = done["files"]
            assert not any("exactly" in text for text in done["warnings"]), seed
            assert switch.read(vendor, file, change) == read_policy(second), seed
            assert switch.read(vendor, file, change, rollback) == before, seed
        assert switch.read(vendor, base, change, rollback, **other) == switch.read(
            vendor, base, **other
        )


@pytest.mark.parametrize("vendor", FILES)
def test_a_change_touches_only_what_the_policy_changed_and_only_the_chosen_port(switch, vendor):
    file, today = switch.file(FILES[vendor]), switch.file()
    testbed.import_switch(vendor, file, out=today, **OPTIONS[vendor])
    assert switch.write(vendor, today, file)["changes"] == 0

    port = "swp7" if vendor == "cumulus" else "et-0/0/1"
    text = today.read_text().replace("max: 5000000B", "max: 6MB").replace("100m", "300m")
    done = switch.write(vendor, switch.file(text), file, port=port)
    assert list(done["effects"].values()) == [[port]]


def test_a_buffer_that_changes_nothing_is_said_to(switch):
    switch.read("junos", switch.file("set class-of-service schedulers s priority low"))
    assert "--buffer has no effect" in switch.notes
    policy = {"shared_buffer": "64MB", "classes": {"default": {"dscp": 0}}}
    told = switch.write("cumulus", policy, buffer="32MB")["warnings"]
    assert "Left out: shared_buffer, which is the chip's." in told


def test_names_stay_text_and_passwords_stay_in_their_file(switch):
    name = "x;$(reboot)"
    file = switch.file(NVUE_LINES.replace("far", shlex.quote(name)))
    policy = switch.file()
    told = CliRunner().invoke(app, ["import", "cumulus", str(file), "--port=swp9", f"-o{policy}"])
    changed = switch.file(policy.read_text().replace("4000000B", "1MB"))
    change, _ = switch.write("cumulus", changed, file, port="swp9")["files"]
    assert shlex.split(change.read_text())[4:] == [
        name,
        "traffic-class",
        "3",
        "min-threshold",
        "1000000",
    ]
    assert SECRET not in told.output + policy.read_text()


@pytest.mark.parametrize(
    ("vendor", "text", "cause"),
    [
        ("cumulus", f"- set: {{password: {SECRET}", "neither valid YAML nor nv commands"),
        ("cumulus", "hostname: leaf", "no NVUE settings"),
        ("cumulus", "nv set qos roce mode magic", "modes that we know"),
        ("cumulus", "nv set interface swp1 qos pfc profile gone", "no profile of that name"),
        ("cumulus", "nv set qos mapping default-global port-default-sp 9", "up to 7"),
        ("junos", BRACES[:-40], "cut short"),
        ("junos", f'system {{\n password "{SECRET}; }}', ":2: its braces or quotes"),
        ("junos", BRACES.replace("af31", "26"), "6 binary digits"),
        ("junos", NVUE_YAML.replace("{", "").replace("set:", "x:"), "no Junos statements"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_never_quoted(switch, vendor, text, cause):
    with pytest.raises(testbed.InputError, match=cause) as refusal:
        switch.read(vendor, switch.file(text))
    assert SECRET not in str(refusal.value)


def test_a_scenario_under_a_switchs_own_policy_changes_nothing_on_it(tmp_path):
    """A cap in percent is right for ports of any rate, so it must not become the scenario's."""
    classes = {"cnp": {"dscp": 48, "strict": True, "cap": "5%"}, "default": {"dscp": 0}}
    testbed.export_switch("junos", {"classes": classes}, out=(file := tmp_path / "leaf"))
    testbed.import_switch("junos", file, out=(policy := tmp_path / "policy.yaml"))
    lab = dumbbell({"w": flow(size="1MB")})
    done = testbed.export_switch("junos", policy, file, scenario=lab, out=tmp_path / "change")
    assert (done["changes"], done["warnings"]) == (0, [])
