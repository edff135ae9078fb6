"""Change requests, from real comparisons."""

import json
import shlex

import pytest

import testbed
from testbed.interop.request.commands import TargetSwitch
from testbed.interop.request.tested import changes_in
from tests.browser import chromium, sheets, show
from tests.command import fabriclab
from tests.scenarios import EXPERIMENTS, dumbbell, flow

pytestmark = pytest.mark.usefixtures("no_runs_kept")


def test_a_cumulus_file_becomes_a_page_whose_commands_and_figures_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (EXPERIMENTS / "cumulus/startup.yaml").read_text()
    (switch := tmp_path / "startup.yaml").write_text(f"{text}      password: hunter2\n")
    testbed.import_switch("cumulus", switch, classes={"gold": 3}, out="today.yaml")
    sending = {"cc": "none", "roce": {"window": "3MB", "queue_pairs": 2}}
    workloads = {
        "w": flow(size="16MB", start="300us", dscp=26, **sending),
        "bulk": flow("east/1", "west/1", until="w", **sending),
    }
    link = {"circuits": 2, "rate": "100Gbps"}
    lab = dumbbell(workloads, senders=2, receivers=2, dci=link, scale={"shrink": 8})
    arm = "today.yaml+policy.classes.gold.weight=450+workloads.w.roce.window=4MB"
    compared = testbed.compare(lab, "today.yaml", arm, seeds=2, out="compared")
    document = testbed.change_request("compared", "cumulus", switch, out="request")

    (case,) = document["cases"]
    assert [tuple(each.values()) for each in case["changes"]] == [
        ("policy.classes.gold.weight", "50", "450"),
        ("workloads.w.roce.window", "3MB", "4MB"),
    ]
    usual, lost, loaded = (each["result"]["metrics"] for each in case["conditions"])
    assert usual == compared["metrics"]
    one_circuit_s = 16e6 * 8 / 100e9
    assert lost["w.time_s"]["b"] == pytest.approx(one_circuit_s / 0.9, rel=0.15)
    assert lost["w.time_s"]["a"] == pytest.approx(one_circuit_s / 0.5, rel=0.15)
    assert loaded["w.time_s"]["a"] > 1.5 * usual["w.time_s"]["a"]
    assert document["warnings"] == []

    monkeypatch.chdir("request")
    for each in case["conditions"]:
        again = fabriclab(*shlex.split(each["command"])[1:], "--json")
        assert json.loads(again)["metrics"] == each["result"]["metrics"]
    testbed.import_switch("cumulus", switch, "change.sh", out="applied.yaml")
    testbed.import_switch("cumulus", switch, "change.sh", "change.rollback.sh", out="undone.yaml")
    for name, weights in (("applied", ("90", "10")), ("undone", ("50", "50"))):
        policy = (tmp_path / f"request/{name}.yaml").read_text()
        assert tuple(part[:2] for part in policy.split("weight: ")[1:]) == weights
    files = (file for file in (tmp_path / "request").iterdir() if file.is_file())
    assert not any("hunter2" in file.read_text() for file in files)
    with chromium() as browser:
        show(browser, tmp_path / "request/report.html")
        shown = browser.find_element("tag name", "main").text
        assert sheets(browser) <= 3
    for script in ("apply", "rollback"):
        assert "\n".join(document["switch"][script]["lines"]) in shown
    assert "No switch's policy holds workloads.w.roce.window" in shown


@pytest.mark.slow
def test_lower_thresholds_help_a_victim_of_pfc_and_become_a_sonic_patch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    switch = EXPERIMENTS / "sonic/config_db.json"
    testbed.import_sonic(switch, classes={"collective": 3}, out="today.yaml")
    today = (tmp_path / "today.yaml").read_text()
    proposed = today.replace("6000000B", "100000B").replace("9000000B", "300000B")
    (tmp_path / "proposed.yaml").write_text(proposed)
    compared = testbed.compare("pfc-victim", "today.yaml", "proposed.yaml", seeds=3, out="compared")
    assert compared["metrics"]["victim.goodput_bps"]["verdict"] == "better"

    with pytest.raises(testbed.InputError, match="no candidate 'x'"):
        testbed.change_request("compared", arm="x")
    (tested,) = changes_in(tmp_path / "compared", None)
    other = TargetSwitch("cumulus", [EXPERIMENTS / "cumulus/startup.yaml"], (), (), None, None)
    assert "not set as the first arm was" in other.change(tested).warnings[0]
    change = TargetSwitch("sonic", [switch], (), (), None, None).change(tested)
    assert change.warnings == []
    for script, values in (
        (change.apply, {"100000", "300000"}),
        (change.rollback, {"6000000", "9000000"}),
    ):
        assert {op["value"] for op in json.loads("".join(script.lines))} == values
