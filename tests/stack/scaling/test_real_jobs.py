"""Training, traces and scaling down, against closed forms and against the full run."""

import json

import pytest

import testbed
from tests.recordings import two_blocking_calls
from tests.scenarios import dumbbell, workload

SMALL = {"layers": 4, "width": 1024, "heads": 8, "mlp": 1024, "vocabulary": 64}


def two_sites(servers, gpus, **keys):
    site = {"server": "dgx_h100", "servers": servers, "gpus": gpus, "buffer": "100MB"}
    link = {"between": ["east", "west"], "rate": "100Gbps", "distance": "20km", "buffer": "1GB"}
    job = {"kind": "training", "model": SMALL, "efficiency": "20%", "sequence": 2048} | keys
    sites = {"east": site, "west": site}
    return {"version": 2, "sites": sites, "dci": {"link": link}, "workloads": {"w": job}}


def test_a_pipeline_in_a_trainers_terms(run, tmp_path):
    scenario = two_sites(1, 2, parallel={"tp": 2, "pp": 2}, batch=4, efficiency="1%")
    result = run(
        scenario
        | {"scale": {"shrink": 16}, "events": [{"at": "1ms", "degrade": "dci/link", "rate": "90%"}]}
    )
    job, tokens = workload(result), 4 * 2048
    operations = 3 * tokens * 4 * (2 * 7 * 1024**2 + 4 * 2048 * 1024)
    busy_s = operations / (4 * 989e12 * 0.01)
    assert job["compute_s"] == pytest.approx(busy_s * (4 + 2 - 1) / 4, rel=0.005)
    assert job["bubble_s"] == pytest.approx(busy_s / 4, rel=0.02)
    assert job["utilization"] == pytest.approx(0.01 * busy_s / job["time_s"], rel=0.005)
    assert job["tokens_per_s"] == pytest.approx(tokens / job["time_s"])
    assert sum(job["exposed_s"].values()) == pytest.approx(job["time_s"] - job["compute_s"])
    assert job["exposed_s"]["pp"] > job["exposed_s"]["tp"] > 0
    assert job["time_s"] - job["one_site_time_s"] == pytest.approx(job["exposed_s"]["pp"], rel=0.2)
    assert job["loss_to_one_site"] == pytest.approx(1 - job["one_site_time_s"] / job["time_s"])

    file = testbed.export_perfetto(result.directory, out=tmp_path / "timeline.json")
    events = json.loads(file.read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == len(result.steps) + 1
    ends = {}
    for each in sorted(slices, key=lambda each: each["ts"]):
        assert each["ts"] >= ends.get(each["tid"], 0)
        ends[each["tid"]] = each["ts"] + each["dur"]
    assert max(ends.values()) == pytest.approx(job["time_s"] * 1e6)
    assert [e["ts"] for e in events if e["name"] == "degrade dci/link"] == [1000]
    assert any(e["ph"] == "C" and e["args"].get("depth_bytes") for e in events)


@pytest.mark.parametrize("across", ["pp", "dp"])
def test_a_quarter_of_the_gpus_gives_the_full_runs_step(run, across):
    keys = {"parallel": {"tp": 4, "pp": 2}, "across": across, "sharding": "optimizer"}
    scenario = two_sites(2, 8, **keys, one_site=False, library="nccl")
    planned = testbed.plan_capacity(scenario)["workloads"]["w"]
    full, quarter = (run(scenario | {"scale": {"gpus": n, "shrink": n // 2}}) for n in (32, 8))
    assert (full.summary["emulated_gpus"], quarter.summary["emulated_gpus"]) == (32, 8)
    assert workload(full)["overlap"] < 0.5
    assert workload(quarter)["time_s"] == pytest.approx(workload(full)["time_s"], rel=0.05)
    assert workload(quarter)["bytes"] == pytest.approx(planned["round_payload_bytes"], rel=1e-4)
    expected = planned["dci_bytes_per_step"]
    assert workload(quarter)["dci_bytes_per_step"] == pytest.approx(expected, rel=0.005)
    one, other = (
        sum(each["bytes"] for each in r.summary["dci"]["link"].values()) for r in (full, quarter)
    )
    assert other == pytest.approx(one, rel=0.03)


def test_confirming_doubles_the_gpus_and_a_straggler_keeps_its_number(run):
    scenario = two_sites(4, 2, layers=1, one_site=False, slow={"rank": 13, "factor": 9})
    result = run(scenario | {"scale": {"gpus": 8, "shrink": 8}}, confirm=True)
    again = testbed.Result(result.directory / "confirm")
    move = result.summary["confirmation"]["metrics"]["w.time_s"]
    assert (again.summary["emulated_gpus"], move["confirmed"]) == (16, workload(again)["time_s"])
    assert abs(move["change"]) < 0.05
    (found,) = (
        f for f in result.summary["diagnosis"]["w"]["findings"] if f["cause"] == "slow_rank"
    )
    assert "rank 13 (west/2/1)" in found["text"]


def test_distance_slows_a_trace_by_its_calls_round_trips(run, tmp_path):
    files = [two_blocking_calls(rank, waited=9000 * rank).save(tmp_path) for rank in range(2)]
    scenario = dumbbell({"w": {"kind": "trace", "files": files}}, dci={"distance": "100km"})
    job = workload(run(scenario | {"version": 2}))
    # Each call waits for an offer, and then the all-reduce crosses twice and the all-to-all once.
    assert job["time_s"] == pytest.approx(3.5e-3 + 5 * 0.5e-3, abs=0.1e-3)
    assert job["recorded_step_s"] == pytest.approx(12.5e-3)


PROGRAM = """
import os, socket, subprocess, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
socket.if_nametoindex(os.environ["GLOO_SOCKET_IFNAME"])
if rank:
    time.sleep(0.1)
    socket.create_connection(master).send(bytes([rank]))
else:
    server = socket.create_server(master)
    print(sum(server.accept()[0].recv(1)[0] for _ in range(size - 1)))
    sleeper = subprocess.Popen(["sleep", "0.005"])
    while sleeper.poll() is None:  # like PyTorch's store, it polls with calls that succeed
        pass
"""


def test_a_command_runs_on_each_rank_and_the_first_failure_ends_it(run):
    jobs = {
        "w": {"kind": "command", "ranks": "all", "run": ["python3", "-c", PROGRAM]},
        "bad": {"kind": "command", "ranks": "all", "run": "[ $RANK = 2 ] && exit 3; sleep 50"},
    }
    result = run(dumbbell(jobs, senders=2, receivers=2), status="failed")
    assert (result.directory / workload(result)["output"] / "rank0/stdout").read_text() == "6\n"
    assert workload(result)["exit_status"] == 0
    assert workload(result, "bad")["failure"] == "on rank 2, it exited with status 3"
    assert result.summary["duration_s"] < 5


def test_calls_on_nvlink_take_as_long_on_two_gpus_and_at_a_large_shrink(run):
    model = {"layers": 1, "width": 25600, "heads": 200, "mlp": 1024, "vocabulary": 64}
    job = {"kind": "training", "model": model, "parallel": {"tp": 8}, "sequence": 2048}
    site = {"server": "dgx_a100", "servers": 1, "buffer": "1GB"}
    scenario = {
        "version": 2,
        "sites": {"dc": site},
        "workloads": {"w": job | {"efficiency": "60%"}},
    }
    full, *smaller = (
        workload(run(scenario | {"scale": {"gpus": gpus, "shrink": shrink}}))["exposed_s"]["tp"]
        for gpus, shrink in ((8, 16), (2, 16), (2, 128), (2, 1024))
    )
    assert smaller == pytest.approx([full] * 3, rel=0.05)  # a ring of 8 takes longer to fill
