"""What a file or flag names never reaches a command line, an interface or a path unchecked."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import testbed
from testbed import runner
from testbed.diagnosis.explanation import explanation
from testbed.planner.build import build
from testbed.results import directory
from testbed.scenario.load import Draft
from tests.scenarios import EXPERIMENTS, dumbbell, flow

POLICY = EXPERIMENTS / "policies/weighted.yaml"
AWKWARD = ["a b", "a;b", "$HOME", "it's", "-n", "../up", "a\nb", "é", "a=b", "x" * 101]
NAMES = {
    "site": "if",
    "far": "add-br",
    "dci": "root",
    "nodes": "dev",
    "network": "lo",
    "class": "null",
    "domain": "true",
    "workload": "x" * 100,
    "step": "rm",
}


def named(names):
    site = {"fabric": "rail", "servers": 2, "nic": "400G", "nodes": {names["nodes"]: {}}}
    site["networks"] = {names["network"]: {"nic": "100G"}}
    ends = [names["site"], names["far"]]
    steps = {names["step"]: {"kind": "all_reduce", "size": "1MB"}}
    return {
        "version": 1,
        "sites": dict.fromkeys(ends, site),
        "dci": {names["dci"]: {"between": ends, "rate": "400G", "distance": "1km"}},
        "policy": {"classes": {names["class"]: {"dscp": 0}}, "domains": {names["domain"]: ends}},
        "workloads": {names["workload"]: {"kind": "graph", "steps": steps}},
    }


@pytest.mark.parametrize("what", NAMES)
def test_a_name_that_is_not_a_short_plain_word_is_refused(what):
    for name in AWKWARD:
        with pytest.raises(testbed.InputError, match=r"not a valid name|at most 100 characters"):
            testbed.check(named(NAMES | {what: name}))


def test_nodes_and_so_interfaces_and_bridges_never_take_a_users_name():
    plan = build(runner.check(Draft(named(NAMES))), ["root"])
    assert {re.sub(r"\d+", "", node) for node in plan.fabric.nodes()} == {"h", "s"}
    wiring = json.dumps(plan.fabric.wiring())
    assert not set(re.findall(r"[\w-]+", wiring)) & set(NAMES.values())


def test_a_capture_is_named_after_a_dci_and_nothing_else(tmp_path):
    with pytest.raises(testbed.InputError, match=r"--pcap: there is no DCI '\.\./link'"):
        testbed.run(dumbbell({"w": flow(size="1MB")}), pcap="../link", out=tmp_path)


@pytest.mark.parametrize(
    ("name", "plain"),
    [("it's a $lab; (1)", "it_s_a_lab_1_"), ("e\u0301te\u0301", "été"), ("é" * 125, "é" * 50)],
)
def test_a_run_directory_takes_a_plain_form_of_the_files_name(tmp_path, monkeypatch, name, plain):
    monkeypatch.chdir(tmp_path)
    path = directory.claim(None, name)
    assert (path.parent, path.name.rsplit("-", 2)[0]) == (Path("runs"), plain)


@pytest.mark.parametrize("device", ["bond0.100", "a;b", "$HOME", "it's", "*", "-n", "é"])
def test_the_exported_script_hands_tc_the_device_as_one_word(tmp_path, device):
    testbed.export_tc(POLICY, out=tmp_path / "qos.sh", rate="10G", dev=device)
    mock = 'tc() { printf "%s\\n" "$3 $4"; }; . ./qos.sh'
    done = subprocess.run(
        ["/bin/sh", "-c", mock], cwd=tmp_path, env={"PATH": ""}, capture_output=True, check=True
    )
    assert set(done.stdout.decode().splitlines()) == {f"dev {device}"}


@pytest.mark.parametrize("device", ["", "eth0 root", "a\nb", "../up", "..", "a\0"])
def test_what_cannot_name_an_interface_is_refused(tmp_path, device):
    with pytest.raises(testbed.InputError, match=r"--dev: .* cannot name an interface"):
        testbed.export_tc(POLICY, out=tmp_path / "qos.sh", rate="10G", dev=device)


@pytest.mark.parametrize("port", ["", "Ethernet0|3", "Ethernet0,Ethernet8", "a b"])
def test_what_cannot_name_a_sonic_port_is_refused(tmp_path, port):
    with pytest.raises(testbed.InputError, match="not the name of a port"):
        testbed.export_sonic(POLICY, out=tmp_path / "qos.json", port=[port])


def test_an_export_does_not_write_through_a_dangling_link(tmp_path):
    (link := tmp_path / "qos.sh").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(testbed.InputError, match="never overwritten"):
        testbed.export_tc(POLICY, out=link, rate="10G")


def test_advice_survives_being_pasted_into_a_shell():
    changes = {"policy.classes.a.ecn": "{min: 1MB, max: 2MB}", "workloads.w.from": "east/* it's"}
    finding = SimpleNamespace(share=1, text="", advice="Try", set=changes)
    ((_, flags),) = explanation("w", SimpleNamespace(sentence="", findings=[finding]))
    assert shlex.split(flags) == [w for k, v in changes.items() for w in ("--set", f"{k}={v}")]
