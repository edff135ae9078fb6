"""Checkpoints, dataset reads, serving and probes."""

import pytest

from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, flow, one_site, workload

PAYLOAD_BPS = NIC_BPS * ROCE_EFFICIENCY
STORAGE = {"fabric": "rail", "servers": 2, "gpus": 2, "nodes": {"store": {"count": 2}}}


def test_checkpoints_start_together_each_period_and_queue_if_they_overrun(run):
    saving = flow("east/*", "east/store", size="2MB", count=3, period="500us") | {
        "kind": "checkpoint"
    }
    scenario, each_s = one_site({"w": saving}, **STORAGE), 2 * 2e6 * 8 / PAYLOAD_BPS
    spaced, crowded = run(scenario), run(scenario, set={"workloads.w.period": "50us"})
    assert list(spaced.iterations["start_s"]) == pytest.approx([0, 500e-6, 1e-3])
    assert list(spaced.iterations["time_s"]) == pytest.approx([each_s + 4e-6] * 3, rel=0.01)
    assert workload(crowded)["slowest_iteration_s"] == pytest.approx(3 * each_s - 96e-6, rel=0.01)


def test_a_reader_asks_for_the_next_batch_when_it_has_the_last(run):
    reading = flow("east/store", "east/0/*", size="2MB", count=5) | {"kind": "dataset"}
    summary = workload(run(one_site({"w": reading}, **STORAGE)))
    read_s = 2e6 * 8 / PAYLOAD_BPS + 8e-6
    assert summary["requests"] == 10
    assert summary["latency_s"]["p50"] == pytest.approx(read_s, rel=0.02)
    assert summary["time_s"] == pytest.approx(5 * read_s, rel=0.02)


def test_serving_queues_like_poisson_arrivals_at_one_server(run):
    """At half load, the mean wait of an M/D/1 queue is half a response's time on the link."""
    response_s = 40_960 * 8 / PAYLOAD_BPS
    keys = {"response": "40960B", "requests_per_second": 0.5 / response_s, "service": "20us"}
    result = run(dumbbell({"w": flow(count=3000, **keys) | {"kind": "serving"}}))
    requests = result.requests.sort_values("start_s")
    gaps = requests["start_s"].diff()
    assert (gaps.mean(), gaps.std()) == pytest.approx((2 * response_s,) * 2, rel=0.08)
    waits = requests["round_trip_s"] - requests["round_trip_s"].quantile(0.25)
    assert waits.mean() == pytest.approx(response_s / 2, rel=0.2)
    assert requests["round_trip_s"].min() == pytest.approx(124e-6 + response_s, rel=0.005)
    assert workload(result)["requests"] == 3000


def test_probes_see_the_wire_when_idle_and_the_queue_when_loaded(run):
    workloads = {
        "w": flow(until="load") | {"kind": "probe"},
        "load": flow("east/1", duration="3ms", roce={"window": "5MB"}),
    }
    summary = workload(run(dumbbell(workloads, senders=2, dci={"rate": "100Gbps"})))
    assert summary["idle"]["probes"] == 100
    assert summary["bytes"] == 2 * 64 * summary["loaded"]["probes"]
    assert summary["idle"]["one_way_s"]["p99"] == pytest.approx(52e-6, rel=0.005)
    assert summary["idle"]["round_trip_s"]["p50"] == pytest.approx(104e-6, rel=0.005)
    round_trip_s = 5e6 / ROCE_EFFICIENCY * 8 / 100e9
    assert summary["loaded"]["round_trip_s"]["p50"] == pytest.approx(round_trip_s, rel=0.02)
    assert summary["loaded"]["one_way_s"]["p95"] == pytest.approx(round_trip_s - 52e-6, rel=0.02)
