"""The qemu engine, and inside its stock kernel the native one, against uml."""

import json

import pytest

import testbed
from testbed.engines import base, qemu
from testbed.report.page import plotting_library
from testbed.support.cache import cache_directory
from testbed.support.errors import RunError
from testbed.support.progress import silent
from tests.scenarios import dumbbell, flow
from tests.slow import in_qemu

pytestmark = pytest.mark.slow


def times(summary):
    assert (summary["status"], summary["trusted"]) == ("ok", True), summary["warnings"]
    return {name: entry["time_s"] for name, entry in summary["workloads"].items()}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    result = testbed.run(in_qemu.SMALL, engine="uml", out=tmp_path_factory.mktemp("uml"))
    return times(result.summary)


def natively(tmp_path, monkeypatch, entry):
    for name in ("work", "logs"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(base, "WATCHDOG_S", 3600)
    (tmp_path / "cache").write_text(str(cache_directory().parent))
    plotting_library()  # the guest cannot write to the cache, but finds this and the qdisc there
    (engine := qemu.Qemu(silent)).module(silent)
    engine.run(tmp_path, 4 * 2**30, silent, f"tests.slow.in_qemu:{entry}")
    assert (tmp_path / "seen.json").exists(), (tmp_path / "logs/guest.log").read_text()
    return json.loads((tmp_path / "seen.json").read_text())


def test_qemu_agrees_with_uml(tmp_path, expected):
    summary = testbed.run(in_qemu.SMALL, engine="qemu", out=tmp_path).summary
    assert (summary["engine"], summary["queues"]) == ("qemu", "switch")
    assert times(summary) == pytest.approx(expected, rel=0.03)


def test_native_agrees_with_uml_after_a_killed_run_that_left_nothing(
    tmp_path, monkeypatch, expected
):
    seen = natively(tmp_path, monkeypatch, "killed_and_run_again")
    assert "ovs-vswitchd" in seen["during"]["processes"]
    assert seen["during"]["interfaces"] == seen["before"]["interfaces"]
    assert seen["before"] == seen["after_the_kill"] == seen["at_the_end"]
    assert {"bystander"} <= set(seen["before"]["interfaces"])
    assert "sleep" in seen["before"]["processes"]
    assert seen["summary"]["engine"] == "native"
    assert times(seen["summary"]) == pytest.approx(expected, rel=0.03)


def is_a_failure_with_its_logs(directory):
    summary = testbed.Result(directory).summary
    left = {path.name for path in directory.iterdir()}
    assert left == {"logs", "scenario.yaml", "summary.json"}
    assert (directory / "logs/guest.log").exists()
    return (summary["status"], summary["trusted"]) == ("error", False)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("controller_dies_in_the_traffic", "The controller stopped unexpectedly"),
        ("switches_die_in_the_traffic", "The ovs-vswitchd stopped unexpectedly"),
        ("memory_runs_out", "ran out of memory"),
    ],
)
def test_qemu_names_what_broke(tmp_path, monkeypatch, fault, cause):
    monkeypatch.setattr(base, "LAB", f"tests.stack.guests:{fault}")
    with pytest.raises(RunError, match=cause):
        testbed.run(dumbbell({"w": flow(size="400MB")}), engine="qemu", out=tmp_path)
    assert is_a_failure_with_its_logs(tmp_path)


def test_qemu_shows_the_lab_no_route_and_one_writable_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "LAB", "tests.stack.guests:inspection")
    testbed.run(dumbbell({"w": flow(size="1MB")}), engine="qemu", out=tmp_path)
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert (seen["routes"], seen["host_mounts"]) == ([], {"/": "ro", "/dev/host": "rw"})


def test_native_keeps_the_lab_from_the_machine_and_names_what_broke(tmp_path, monkeypatch):
    seen = natively(tmp_path, monkeypatch, "switches_die")
    assert [len(seen[key].splitlines()) - 1 for key in ("own_routes", "routes")] == [1, 0]
    mounts = {row[1]: row[3][:2] for row in map(str.split, seen["mounts"].splitlines())}
    assert (mounts["/"], mounts["/dev/host"], mounts["/dev/fabriclab/run"]) == ("ro", "ro", "rw")
    assert seen["status"] == 1
    assert "The ovs-vswitchd stopped unexpectedly" in seen["summary"]["error"]
    assert is_a_failure_with_its_logs(tmp_path / "run")
    assert seen["at_the_end"] == seen["before"]


def test_qemu_runs_the_main_job(tmp_path):
    summary = testbed.run(in_qemu.MAIN_JOB, set=in_qemu.SHRUNK, engine="qemu", out=tmp_path).summary
    assert times(summary)
    assert summary["workloads"]["gradients"]["retransmits"] == 0


def test_native_runs_the_main_job(tmp_path, monkeypatch):
    summary = natively(tmp_path, monkeypatch, "main_job")["summary"]
    assert times(summary)
    assert summary["workloads"]["gradients"]["retransmits"] == 0
