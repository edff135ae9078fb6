"""`compare` and `sweep`, here and on a cluster."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from xml.etree import ElementTree

import pytest

import testbed
from testbed import runner
from testbed.support.processes import supervised
from tests.command import fabriclab
from tests.scenarios import FABRICLAB, ROCE_EFFICIENCY, SHARING, dumbbell, flow

TRANSFER = dumbbell({"w": flow(size="1MB")}, dci={"buffer": "1bdp"})


pytestmark = pytest.mark.usefixtures("no_runs_kept")


def test_a_comparison_says_who_gains_and_who_pays_and_gates_set_the_exit_status(tmp_path):
    (tmp_path / "lab.json").write_text(json.dumps(SHARING))
    arms = [
        "as-is",
        "policy.classes.gold.weight=9",
        "policy.classes.gold.ecn={min: 7.9MB, max: 8MB}",
    ]
    gates = ["--require", "w.time_s<=+2%", "--require", "bulk.goodput_bps>=-5%"]
    command = [FABRICLAB, "compare", "lab.json", *arms, "--seeds", "4", *gates, "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    document = json.loads((tmp_path / "out/compare.json").read_text())
    gain, price = (document["metrics"][name] for name in ("w.time_s", "bulk.goodput_bps"))
    assert (gain["verdict"], price["verdict"]) == ("better", "worse")
    assert gain["ci95"][0] < gain["change"] == pytest.approx(gain["b"] / gain["a"] - 1)
    assert len(set(price["a_by_seed"])) == 4  # the seeds move the start times
    assert document["metrics"]["dci.link.east>west.utilization"]["verdict"] is None
    assert (done.returncode, done.stdout.count("NOT MET: bulk")) == (1, 1)
    assert document["candidates"][1]["metrics"]["w.time_s"]["verdict"] == "same"
    assert "No traffic met policy.classes.gold.ecn" in done.stderr


def test_a_policy_against_itself_is_the_same_even_with_unseeded_marking(tmp_path):
    ramp = {"default": {"dscp": 0, "ecn": {"min": "100kB", "max": "2MB", "probability": "20%"}}}
    incast = dumbbell({"w": flow("east/*", size="4MB")}, senders=2, classes=ramp, queues="stock")
    document = testbed.compare(incast, "as-is", "as-is", seeds=2, out=tmp_path / "out")
    assert {entry["verdict"] for entry in document["metrics"].values()} == {"same", None}


def test_finishing_under_one_arm_alone_is_a_finding(tmp_path):
    document = testbed.compare(TRANSFER, "dci.link.loss=100%", "as-is", seeds=1, out=tmp_path / "o")
    assert document["metrics"]["w.time_s"]["verdict"] == "better"
    assert "w did not finish in 1 of 1 seeds under dci" in document["candidates"][0]["findings"][0]


def test_no_gate_is_met_at_the_price_of_a_workload_and_a_moved_dscp_is_told(tmp_path):
    arm = "dci.link.loss=100%+workloads.w.dscp=3"
    gate = "dci.link.east>west.drops<=0"
    document = testbed.compare(TRANSFER, "as-is", arm, seeds=1, require=gate, out=tmp_path / "o")
    assert document["candidates"][0]["requirements"][gate]
    assert not document["passed"]
    assert document["metrics"]["w.time_s"]["a"] > 0
    assert any("only if the real senders change too" in text for text in document["warnings"])


def test_a_policy_is_judged_on_every_scenario_with_files_for_ci(tmp_path):
    (tmp_path / "busy.json").write_text(json.dumps(SHARING))
    (tmp_path / "<quiet>.json").write_text(json.dumps(TRANSFER | {"policy": SHARING["policy"]}))
    arms = "as-is", "policy.classes.gold.weight=9"
    gates = "--require", "w.time_s<=+2%", "--require", "bulk.goodput_bps>=-5%"
    files = tmp_path / "busy.json", tmp_path / "<quiet>.json"
    fabriclab(
        "compare", *files, *arms, "--seeds", 2, *gates, "--out", out := tmp_path / "o", status=1
    )

    cases = json.loads((out / "cases.json").read_text())["cases"]
    assert [case["comparison"]["passed"] for case in cases.values()] == [False, True]
    suites = ElementTree.parse(out / "junit.xml").getroot()
    assert [(s.get("name"), s.get("failures")) for s in suites] == [("busy", "1"), ("<quiet>", "0")]
    (failed,) = (case for case in suites.iter("testcase") if case.find("failure") is not None)
    assert failed.get("name").endswith("bulk.goodput_bps>=-5%")
    markdown = (out / "compare.md").read_text()
    assert ("FAILED" in markdown, r"\<quiet\>" in markdown) == (True, True)
    assert (out / cases["<quiet>"]["directory"] / "report.html").exists()


def test_advice_that_is_tried_says_what_it_did_to_every_workload(run):
    first = run(SHARING, set={"dci.link.rate": "200Gbps"}, try_advice=True)
    tried = first.summary["tried_advice"][0]
    assert tried["set"] == {"dci.link.rate": "400Gbps"}
    again = run(SHARING, set=tried["set"]).summary["workloads"]
    assert tried["metrics"]["w.time_s"]["after"] == again["w"]["time_s"]
    assert tried["metrics"]["bulk.goodput_bps"]["after"] == again["bulk"]["goodput_bps"]
    assert (tried["metrics"]["w.time_s"]["change"] < -0.1, tried["helped"]) == (True, True)
    assert "Advice that was tried" in (first.directory / "report.html").read_text()


def test_goodput_under_contention_leaves_out_the_head_start(run):
    """The link is short, because the ACKs of the first round trip are of uncontended packets."""
    late = {"workloads.w.start": "2ms", "workloads.w.size": "64MB", "dci.link.distance": "1km"}
    bulk = run(SHARING, set=late).summary["workloads"]["bulk"]
    assert bulk["contended_goodput_bps"] == pytest.approx(200e9 * ROCE_EFFICIENCY, rel=0.03)
    assert bulk["goodput_bps"] > 1.3 * bulk["contended_goodput_bps"]


def test_untrusted_runs_are_never_pooled(tmp_path, guest):
    guest("cold_switches")
    document = testbed.compare(TRANSFER, "as-is", "dci.link.fiber=hcf", seeds=1, out=tmp_path / "o")
    assert document["metrics"]["w.time_s"]["pairs"] == 0
    assert document["metrics"]["w.time_s"]["verdict"] == "unclear"
    assert "slow path" in document["warnings"][0]


@pytest.mark.slow
def test_a_verdict_that_only_shrinking_causes_is_not_confirmed(tmp_path):
    """Both windows hold one whole packet at shrink 64, but two and three at 32."""
    held = dumbbell({"w": flow(duration="5ms")}, scale={"shrink": 64})
    arms = (f"workloads.w.roce.window={size}" for size in ("270kB", "500kB"))
    document = testbed.compare(held, *arms, seeds=2, confirm=True, margin="10%", out=tmp_path / "o")
    entry = document["metrics"]["w.goodput_bps"]
    assert abs(entry["change"]) < 0.02
    assert (entry["verdict"], entry["verdict_at_half_shrink"]) == ("unclear", "better")


def test_a_sweep_keeps_the_rest_when_a_point_fails_and_then_resumes(tmp_path, monkeypatch):
    execute, ran = runner.Run.execute, []

    def flaky(run, progress):
        ran.append(distance := run.outline.scenario.dci["link"].distance[0])
        if distance == 20e3 and ran.count(distance) == 1:
            raise testbed.RunError("=unlucky")
        return execute(run, progress)

    monkeypatch.setattr(runner.Run, "execute", flaky)
    grid = {"dci.link.distance": ["10km", "20km", "40km"]}
    first = testbed.sweep(TRANSFER, grid, out=tmp_path / "out")
    assert list(first["status"]) == ["ok", "error", "ok"]
    assert "'=unlucky" in (tmp_path / "out/sweep.csv").read_text()

    table = testbed.sweep(TRANSFER, grid, out=tmp_path / "out")
    assert sorted(ran) == [10e3, 20e3, 20e3, 40e3]
    expected = [20e-6 / ROCE_EFFICIENCY + km * 5e-6 + 2e-6 for km in (10, 20, 40)]
    assert list(table["w.time_s"]) == pytest.approx(expected, rel=0.01)
    assert list(table["resolved.dci.link.buffer_bytes"]) == pytest.approx([5e6, 10e6, 20e6])
    assert "dci.link.buffer changes with the sweep too" in table.attrs["warnings"][0]
    with pytest.raises(testbed.InputError, match="never overwrites"):
        testbed.sweep(TRANSFER, grid, out=tmp_path / "out")


@pytest.mark.slow
def test_a_sweep_on_a_cluster_outlives_a_worker_that_is_killed(tmp_path):
    from distributed import Client

    def dask(name, *arguments):
        (home := tmp_path / name).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += ["--dashboard-address", "127.0.0.1:0"]
        return supervised(command, cwd=home, env=os.environ | {"TMPDIR": str(home)})

    def kill_in_mid_run(worker):
        while not list((tmp_path / "doomed").glob("*/run/work/progress")) and not over.is_set():
            time.sleep(0.05)
        worker.kill()

    about, over = tmp_path / "scheduler.json", threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(over.set)
        stack.enter_context(
            dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", about)
        )
        joining = "worker", "--scheduler-file", about, "--nthreads", "1", "--no-nanny"
        doomed, _ = (stack.enter_context(dask(name, *joining)) for name in ("doomed", "spared"))
        with Client(scheduler_file=str(about), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        threading.Thread(target=kill_in_mid_run, args=[doomed]).start()
        table = testbed.sweep(
            TRANSFER, {"seed": [1, 2, 3]}, scheduler=address, out=tmp_path / "out"
        )
        assert doomed.poll() == -9
    assert list(table["status"]) == ["ok"] * 3
    assert len(testbed.Result(tmp_path / "out" / table["run"][0]).flows) == 1
