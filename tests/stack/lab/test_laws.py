"""Results that theory or hardware fixes."""

import numpy as np
import pytest

from tests.scenarios import ROCE_EFFICIENCY, dumbbell, flow, marking_at, outbound, workload

SPEED = {"smf": 2e8, "hcf": 3e8}


@pytest.mark.parametrize("fiber", ["smf", "hcf"])
@pytest.mark.parametrize(
    ("km", "shrink", "tolerance"),
    [(1, 1, 0.003), (30, 1, 0.003), (1000, 1, 0.003), (1, 64, 0.01), (1000, 64, 0.01)],
)
def test_a_transfer_takes_size_over_rate_plus_distance_over_speed(
    run, km, fiber, shrink, tolerance
):
    dci = {"distance": f"{km}km", "fiber": fiber}
    result = run(dumbbell({"w": flow(size="64MB", cc="none")}, dci=dci, scale={"shrink": shrink}))
    expected_s = 64e6 / ROCE_EFFICIENCY * 8 / 400e9 + km * 1e3 / SPEED[fiber]
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=tolerance)
    assert workload(result)["bytes"] == 64e6
    assert result.flows["rtt_p50_s"][0] >= 2 * km * 1e3 / SPEED[fiber]


@pytest.mark.parametrize(("mtu", "payload"), [(1500, 1024), (4000, 2048)])
def test_packets_smaller_than_the_mtu_still_fill_the_link(run, mtu, payload):
    result = run(dumbbell({"w": flow(size="16MB")}, mtu=mtu))
    expected_s = 16e6 * (payload + 82) / payload * 8 / 400e9 + 52e-6
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=0.003)


def test_the_shaper_is_exact_at_several_gigabits_of_emulated_rate(run_on_both):
    result = run_on_both(
        dumbbell({"w": flow(size="64MB", cc="none")}, scale={"dilation": 50})
    )  # 8 Gb/s
    expected_s = 64e6 / ROCE_EFFICIENCY * 8 / 400e9 + 10e3 / 2e8
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=0.003)


def test_reno_s_window_peaks_at_the_pipe_plus_the_buffer(run):
    dci = {"rate": "100Mbps", "distance": "4000km", "buffer": "0.5bdp"}
    reno = flow(duration="30s", transport="tcp", cc="reno")
    result = run(dumbbell({"w": reno}, nic="400Mbps", dci=dci, warmup="15s"))
    # A sender that its own socket throttled would never fill the queue.
    assert outbound(result)["drops"] > 0
    window = result.sender_samples.query("time_s > 15")["window_bytes"]
    assert window.max() == pytest.approx(1.5 * 500e3, rel=0.06)


def test_dctcp_holds_the_queue_where_hardware_does(run_on_both):
    dci = {"rate": "100Mbps", "distance": "30km", "buffer": "425pkt"}
    classes = {"default": {"dscp": 0, "ecn": {"min": "20pkt", "max": "21pkt"}}}
    dctcp = flow("east/*", duration="6s", transport="tcp", cc="dctcp")
    result = run_on_both(
        dumbbell(
            {"w": dctcp}, senders=2, nic="400Mbps", dci=dci, classes=classes, mtu=1500, warmup="2s"
        )
    )
    assert outbound(result)["queue_bytes"]["p50"] / 1514 == pytest.approx(19.0, rel=0.15)
    assert outbound(result)["utilization"] > 0.99
    assert outbound(result)["drops"] == 0


@pytest.mark.parametrize("seed", [1, 2])
def test_reno_flows_share_a_bottleneck_that_is_as_fast_as_their_nics(run, seed):
    dci = {"rate": "100Mbps", "distance": "1000km", "buffer": "1bdp"}
    reno = flow("east/*", duration="30s", transport="tcp", cc="reno")
    result = run(dumbbell({"w": reno}, senders=2, nic="100Mbps", dci=dci), seed=seed)
    goodput = result.flows["goodput_bps"]
    assert goodput.min() / goodput.sum() > 0.4


def test_a_late_flow_is_not_locked_out_by_one_that_switches_have_evened_out(run):
    """With noise at the NICs alone, the late one got 0.1% under this seed."""
    site = {"fabric": "flat", "servers": 2, "nic": "100Mbps", "spines": 2}
    reno = {"duration": "10s", "transport": "tcp", "cc": "reno"}
    workloads = {"a": flow(**reno), "b": flow("east/1", "west/1", start="300ms", **reno)}
    dci = {"rate": "100Mbps", "distance": "1000km", "buffer": "1bdp"}
    scenario = dumbbell(workloads, dci=dci) | {"sites": {"east": site, "west": site}}
    goodput = run(scenario, seed=2).flows["goodput_bps"]
    assert goodput.min() / goodput.sum() > 0.4


@pytest.mark.parametrize("cc", ["cubic", "bbr"])
def test_tcp_fills_a_link_and_a_timed_flow_stops_on_time(run, cc):
    dci = {"rate": "1Gbps", "distance": "500km", "buffer": "2bdp"}
    timed = flow(duration="2s", start="100ms", transport="tcp", cc=cc)
    result = run(dumbbell({"w": timed}, nic="2Gbps", dci=dci))
    assert workload(result)["time_s"] == 2
    assert 0.93 < workload(result)["goodput_bps"] / (1e9 * 4148 / 4238) <= 1
    assert result.sender_samples["rate_bps"].notna().all() == (cc == "bbr")


def test_a_ring_waits_for_each_chunk_before_it_forwards_it(run):
    """With one rank a site, each of the two steps must cross the DCI before the next can start."""
    ring = {"kind": "all_reduce", "size": "8MB", "iterations": 2}
    result = run(dumbbell({"w": ring}, dci={"distance": "100km"}))
    step_s = 4e6 / ROCE_EFFICIENCY * 8 / 400e9 + 100e3 / 2e8 + 2e-6
    assert list(result.iterations["time_s"]) == pytest.approx([2 * step_s] * 2, rel=0.003)
    assert workload(result)["algbw_Bps"] == pytest.approx(8e6 / (2 * step_s), rel=0.003)
    assert workload(result)["busbw_Bps"] == workload(result)["algbw_Bps"]


def test_dcqcn_drains_a_queue_that_overflows_without_it(run):
    incast = dumbbell(
        {"w": flow("east/*", size="48MB")},
        senders=2,
        classes=marking_at("1MB"),
        scale={"shrink": 4},
    )
    controlled, uncontrolled = run(incast), run(incast, set={"workloads.w.cc": "none"})
    assert outbound(controlled)["drops"] == 0 < outbound(uncontrolled)["drops"]
    assert workload(controlled)["cnps"] > 0 == outbound(uncontrolled)["marks"]
    assert controlled.sender_samples["rate_bps"].min() < 200e9
    assert np.allclose(uncontrolled.sender_samples["rate_bps"], 400e9)
    warned = ["collapse" in str(each.summary["warnings"]) for each in (controlled, uncontrolled)]
    assert warned == [False, True]
