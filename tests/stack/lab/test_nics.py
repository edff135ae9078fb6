"""The kernel's NIC against the Python one, and what version 2 changes in both."""

import math

import pandas as pd
import pytest

from testbed.engines.uml import Uml
from tests.scenarios import ROCE_EFFICIENCY, dumbbell, flow, marking_at, one_site, workload

WAYS = {
    f"{recovery}-{cc}": {"cc": cc, "roce": {"recovery": recovery}}
    for recovery in ("go_back_n", "selective_repeat")
    for cc in ("none", "dcqcn")
}
RAMP = {"default": {"dscp": 0, "ecn": {"min": "100kB", "max": "400kB", "probability": "20%"}}}
BOTH = "kernel", "python"


def on_both(run, scenario):
    results = [run(scenario | {"nic_backend": backend}) for backend in BOTH]
    assert tuple(result.summary["nic_backend"] for result in results) == BOTH
    return results


@pytest.mark.kernel_debug
def test_the_two_nics_agree_without_congestion_and_keep_the_same_records(run):
    ways = WAYS | {
        "sprayed": {"roce": {"spray": True}},
        "windowed": {"roce": {"window": "64kB"}},
        "striped": {"roce": {"queue_pairs": 4}},
    }
    jobs = {
        name: flow(f"east/{2 * n}", f"east/{2 * n + 1}", size="4MB", **keys)
        for n, (name, keys) in enumerate(ways.items())
    }
    jobs["ring"] = {"kind": "all_reduce", "size": "8MB", "ranks": ["east/14-17"]}
    kernel, python = on_both(run, one_site(jobs, servers=18, planes=2))
    for name in jobs:
        ours, reference = workload(kernel, name), workload(python, name)
        assert ours["time_s"] == pytest.approx(reference["time_s"], rel=0.005), name
    assert list(kernel.flows["data_packets"]) == list(python.flows["data_packets"])
    assert list(kernel.flows["rtt_min_s"]) == pytest.approx(
        list(python.flows["rtt_min_s"]), rel=0.05
    )
    assert len(kernel.rtts) == pytest.approx(len(python.rtts), rel=0.05)
    assert len(kernel.sender_samples) == pytest.approx(len(python.sender_samples), rel=0.01)
    assert set(kernel.sender_samples["rate_bps"]) == set(python.sender_samples["rate_bps"])
    causes = [r.summary["diagnosis"]["windowed"]["findings"][0] for r in (kernel, python)]
    assert causes[0]["cause"] == causes[1]["cause"]
    assert causes[0]["share"] == pytest.approx(causes[1]["share"], abs=0.02)


@pytest.mark.parametrize("version", [1, 2])
def test_the_two_nics_agree_within_chance_under_congestion(run, version):
    """Each incast is one draw, and the two means may differ by three standard errors."""
    names = [f"{way}-{n}" for way in WAYS for n in range(5) if version == 1 or "dcqcn" in way]
    jobs = {
        name: flow(f"east/{4 * n + 1}-{4 * n + 3}", f"east/{4 * n}", size="2MB", **WAYS[name[:-2]])
        for n, name in enumerate(names)
    }
    scenario = one_site(jobs, servers=4 * len(names), nic="100Gbps", buffer="1MB")
    results = on_both(run, scenario | {"version": version, "policy": {"classes": RAMP}})
    for result in results:
        flows = result.flows.groupby("cc")[["retransmits", "cnps"]].sum()
        assert flows["cnps"]["dcqcn"] > 100
        assert version == 2 or flows["retransmits"]["none"] > 100
    ours, reference = (
        pd.Series({name: workload(result, name)["time_s"] for name in names}).groupby(
            lambda name: name[:-2]
        )
        for result in results
    )
    for way, mean in reference.mean().items():
        chance = 3 * math.hypot(ours.sem()[way], reference.sem()[way])
        assert abs(ours.mean()[way] - mean) < max(chance, 0.005 * mean), way


@pytest.mark.parametrize("backend", BOTH)
def test_version_2_moderates_cnps_for_a_whole_port(run, backend):
    """Every packet is marked and cuts are too small to matter, so only the interval counts."""
    keys = {"duration": "400us", "roce": {"queue_pairs": 8}, "dcqcn": {"max_cut": "0.001%"}}
    jobs = {
        "port": flow("east/0-1", "east/2", **keys),
        "each": flow("east/3-4", "east/5", **keys)
        | {"dcqcn": keys["dcqcn"] | {"cnp_scope": "queue_pair"}},
    }
    scenario = one_site(jobs, servers=6, buffer="32MB") | {"policy": {"classes": marking_at("8kB")}}
    result = run(scenario | {"version": 2, "nic_backend": backend})
    assert workload(result, "port")["cnps"] == pytest.approx(400 / 4, rel=0.05)
    assert workload(result, "each")["cnps"] == pytest.approx(16 * 400 / 4, rel=0.05)


def outage(**keys):
    events = [{"at": "0.5ms", "fail": "dci/link"}, {"at": "500ms", "restore": "dci/link"}]
    job = {"kind": "all_reduce", "size": "64MB"}
    return dumbbell({"w": job}, scale={"shrink": 16}, events=events) | keys


@pytest.mark.kernel_debug
def test_only_version_2_outlasts_half_a_second_without_a_link(run):
    assert "ran out of retries" in workload(run(outage(), status="failed"))["failure"]
    result = run(outage(version=2))
    # It goes on at the first timeout after the repair, and each timeout has doubled.
    assert 0.5 < workload(result)["time_s"] < 2 * 0.5
    assert result.summary["events"][0]["rerouted_s"] == pytest.approx(1e-3, rel=0.001)


def test_version_2_gives_up_when_nccl_would(run):
    scenario = outage(version=2)
    result = run(scenario | {"events": scenario["events"][:1]}, status="failed")
    assert result.summary["duration_s"] == pytest.approx(7 * 4.096e-6 * 2**20, rel=0.001)


def test_400g_needs_no_dilation_and_gives_what_a_dilated_run_does(run):
    scenario = dumbbell({"w": flow(size="64MB")})
    plain, dilated = run(scenario), run(scenario | {"scale": {"dilation": 400}})
    assert (plain.summary["dilation"], plain.summary["warnings"]) == (1, [])
    assert dilated.summary["dilation"] == 400
    assert workload(plain)["time_s"] == pytest.approx(workload(dilated)["time_s"], rel=1e-4)
    assert workload(plain)["time_s"] == pytest.approx(64e6 / 50e9 / ROCE_EFFICIENCY + 52e-6, 1e-3)


def test_a_kernel_without_our_patch_is_dilated_and_says_so(run, monkeypatch):
    original = Uml.__init__

    def unpatched(engine, progress):
        original(engine, progress)
        engine.has_exact_clock = False

    monkeypatch.setattr(Uml, "__init__", unpatched)
    summary = run(dumbbell({"w": flow(size="1MB")})).summary
    assert summary["dilation"] > 100
    assert "no nanosecond clock" in summary["warnings"][0]


def test_tcp_runs_undilated_with_jumbo_frames_and_through_a_degraded_link(run):
    far = {"rate": "100Gbps", "distance": "80km"}
    jumbo = dumbbell({"w": flow(size="10MB", transport="tcp")}, nic="100Gbps", dci=far, mtu=9000)
    events = [{"at": "1ms", "degrade": "dci/link", "rate": "10%"}]
    slowed = dumbbell({"w": flow(size="4MB", transport="tcp")}, dci=far, events=events)
    for scenario in (jumbo, slowed | {"policy": "separated"}):
        assert run(scenario).summary["dilation"] == 1
