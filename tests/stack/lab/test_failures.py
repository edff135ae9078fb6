"""Breaking things while the traffic runs."""

import pytest

from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, flow, one_site, workload

PAYLOAD_BPS = NIC_BPS * ROCE_EFFICIENCY
SHRUNK = {"scale.shrink": 16}


def outage(part, start="2ms", end="6ms"):
    return [{"at": start, "fail": part}, {"at": end, "restore": part}]


def levels(result):
    """Goodput before an outage, during it and after it, in NICs' worth."""
    failure, repair = (event["workloads"]["w"] for event in result.summary["events"])
    rates = failure["goodput_before_bps"], failure["goodput_after_bps"], repair["goodput_after_bps"]
    return [rate / PAYLOAD_BPS for rate in rates]


@pytest.mark.parametrize("controller", ["os-ken", "ryu"])
def test_losing_one_of_two_circuits_halves_a_sprayed_flow_until_the_repair(run, controller):
    job = flow(size="700MB", roce={"spray": True, "window": "16MB"})
    dci = {"distance": ["8km", "10km"]}
    scenario = dumbbell(
        {"w": job}, nic="800Gbps", dci=dci, events=outage("dci/link/1"), warmup="1ms"
    )
    result = run(scenario, set=SHRUNK, controller=controller)
    assert levels(result) == pytest.approx([2, 1, 2], rel=0.1)
    failure, repair = result.summary["events"]
    assert failure["capacity_left_by_tier"] == {"dci/link": 0.5}
    assert (failure["capacity_left"], repair["capacity_left"]) == (0.5, 1)
    assert failure["rerouted_s"] == pytest.approx(1e-3)  # the detection delay alone
    assert failure["rerouted_s"] < failure["recovery_s"]
    assert workload(result)["bytes"] == 700e6


def test_losing_one_of_two_planes_halves_a_sprayed_ring_until_the_repair(run):
    ring = {"kind": "all_reduce", "size": "48MB", "iterations": 10, "roce": {"spray": True}}
    scenario = one_site({"w": ring}, fabric="flat", servers=3, planes=2, spines=2)
    result = run(scenario | {"events": outage("east/plane0")}, set=SHRUNK)
    assert [level / 3 for level in levels(result)] == pytest.approx([2, 1, 2], rel=0.1)
    times = result.iterations.set_index("start_s")["time_s"]
    assert times[3.2e-3:5.5e-3].mean() == pytest.approx(2 * times.iloc[0], rel=0.1)
    assert times.iloc[-1] == pytest.approx(times.iloc[0], rel=0.02)


@pytest.mark.parametrize("part", ["east/0/0/plane0", "east/plane0/leaf1", "east/plane0/spine0"])
@pytest.mark.parametrize("keys", [{}, {"transport": "tcp", "cc": "reno"}])
def test_a_stream_moves_to_another_plane_and_back(run, part, keys):
    job = flow(to="east/1", duration="24ms", **keys)
    scenario = one_site({"w": job}, fabric="flat", servers=2, planes=2)
    result = run(scenario | {"events": outage(part, end="18ms"), "scale": {"shrink": 64}})
    assert levels(result) == pytest.approx([2, 1, 2], rel=0.1)


def test_dilated_tcp_takes_reordering_in_its_stride_and_keeps_its_frame_size(run):
    """Back on the short circuit, packets and their resent copies overtake those on the long one."""
    jobs = {f"w{n}": flow(duration="14ms", transport="tcp", cc="reno") for n in range(4)}
    dci = {"distance": ["2km", "100km"]}
    scenario = dumbbell(jobs, dci=dci, events=outage("dci/link/0", end="10ms"))
    result = run(scenario, set={"scale.shrink": 64, "scale.dilation": 12})
    assert (result.sender_samples["window_bytes"] % (64 * (4200 - 52)) == 0).all()
    acknowledged = result.sender_samples.query("time_s > 12e-3").groupby("flow")
    assert (acknowledged["acknowledged_bytes"].nunique() > 1).sum() == len(jobs)


def test_the_detection_delay_sets_how_long_packets_fall_into_a_dead_link(run):
    scenario = one_site(
        {"w": flow("east/0", "east/1", duration="4ms")}, fabric="flat", servers=2, spines=2
    )
    links = run(scenario, set=SHRUNK).links
    busy = links.loc[links.query("role == 'spine'")["sent"].idxmax(), "port"]
    for delay_s in (200e-6, 1e-3):
        changes = {"events": [{"at": "1ms", "fail": busy}], "detection": f"{delay_s}s"}
        result = run(scenario, set=SHRUNK | changes)
        lost = result.links.set_index("port")["wire_losses"][busy]
        assert lost * 16 * 4178 * 8 / NIC_BPS == pytest.approx(delay_s, abs=60e-6)
        assert result.summary["events"][0]["recovery_s"] == pytest.approx(2 * delay_s, rel=0.25)
        assert "rerouted" in (result.directory / "logs/controller.log").read_text()


def test_traffic_goes_round_through_a_third_site(run):
    scenario = dumbbell({"w": flow(duration="8ms")}, events=[{"at": "1ms", "fail": "dci/link"}])
    scenario["sites"]["north"] = {
        "fabric": "rail",
        "servers": 1,
        "nic": "400G",
        "border": {"count": 2},
    }
    for site in ("east", "west"):
        scenario["dci"][site] = scenario["dci"]["link"] | {"between": [site, "north"]}
    result = run(scenario, set=SHRUNK)
    assert result.rtts["rtt_s"].iloc[[0, -1]].tolist() == pytest.approx([105e-6, 210e-6], rel=0.05)
    after = result.summary["events"][0]["workloads"]["w"]["goodput_after_bps"]
    assert after == pytest.approx(PAYLOAD_BPS, rel=0.02)


def test_a_degraded_link_is_slower_or_lossy_and_nothing_is_rerouted(run_on_both):
    events = [
        {"at": "2ms", "degrade": "dci/link/0", "rate": "25%"},
        {"at": "6ms", "restore": "dci/link"},
        {"at": "8ms", "degrade": "east/0", "loss": "0.1%"},
        {"at": "1s", "restore": "east/0"},
    ]
    job = flow(duration="10ms", roce={"window": "8MB", "recovery": "selective_repeat"})
    result = run_on_both(dumbbell({"w": job}, events=events, warmup="1ms"), set=SHRUNK)
    slow, mended, _, late = result.summary["events"]
    rates = [*slow["workloads"]["w"].values(), mended["workloads"]["w"]["goodput_after_bps"]]
    assert [rate / PAYLOAD_BPS for rate in rates] == pytest.approx([1, 0.25, 1], rel=0.08)
    assert (slow["capacity_left"], slow["rerouted_s"], slow["recovery_s"]) == (0.25, None, None)
    assert workload(result)["retransmits"] > 0 == result.summary["packets"]["queue_drops"]
    assert not late["happened"]
    assert any("never happened" in warning for warning in result.summary["warnings"])


@pytest.mark.parametrize(
    ("part", "transport", "pairs"),
    [
        ("dci/link", "roce", {(1, 2), (3, 0)}),
        ("west/1", "roce", {(2, 3), (3, 0)}),
        ("east/switch0", "tcp", {(0, 1), (1, 2), (3, 0)}),
    ],
)
def test_a_job_that_is_cut_off_stops_and_says_who_could_not_reach_whom(run, part, transport, pairs):
    ring = {"kind": "all_reduce", "size": "16MB", "iterations": 50, "transport": transport}
    events = [{"at": "1ms", "fail": part}]
    scenario = dumbbell({"w": ring}, senders=2, receivers=2, dci={"circuits": 2}, events=events)
    result = run(scenario, set=SHRUNK, status="failed")
    assert {(p["from_rank"], p["to_rank"]) for p in workload(result)["unreachable"]} == pairs
    assert "rank 3 (west/1/0) could not reach rank 0 (east/0/0)" in workload(result)["failure"]
    assert result.summary["events"][0]["recovery_s"] is None


def test_a_job_that_is_cut_off_while_it_computes_has_not_recovered(run):
    steps = {"think": {"compute": "8ms"}, "sum": {"kind": "all_reduce", "size": "1MB"}}
    scenario = dumbbell(
        {"w": {"kind": "graph", "steps": steps}}, events=outage("dci/link", end="4ms")
    )
    mended, cut = run(scenario), run(scenario, set={"events.1.at": "1000s"}, status="failed")
    assert mended.summary["events"][0]["recovery_s"] == pytest.approx(3e-3, rel=0.02)
    assert cut.summary["events"][0]["recovery_s"] is None


def test_a_flow_that_is_still_stalled_at_its_end_has_not_recovered_and_others_are_measured(run):
    workloads = {
        "w": flow(duration="4ms", roce={"window": "1MB", "timeout": "10ms"}),
        "local": flow("east/1", "east/2", duration="4ms"),
    }
    result = run(
        dumbbell(workloads, senders=3, events=outage("dci/link", "1ms", "1.5ms")), set=SHRUNK
    )
    failure, repair = result.summary["events"]
    assert failure["recovery_s"] is None
    after = [entry["goodput_after_bps"] / PAYLOAD_BPS for entry in repair["workloads"].values()]
    assert after == pytest.approx([0, 1], abs=0.01)


def test_a_job_outlasts_a_short_cut_and_a_flap_goes_unnoticed(run):
    events = outage("dci/link", "1ms", "1.2ms") + outage("west/0/0", "3ms", "6ms")
    result = run(dumbbell({"w": flow(size="200MB")}, events=events), set=SHRUNK)
    flap, _, cut, _ = result.summary["events"]
    assert flap["rerouted_s"] is None
    assert cut["recovery_s"] > 4e-3
