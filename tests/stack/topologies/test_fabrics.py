"""Planes, scale-up domains, buses, side networks, and what a DCI can do to a packet."""

import pytest

from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, flow, one_site, outbound, workload

PAYLOAD_BPS = NIC_BPS * ROCE_EFFICIENCY


def sent(result, prefix):
    links = result.links
    return list(links.loc[links["port"].str.startswith(prefix), "sent"])


@pytest.mark.parametrize(
    "keys", [{}, {"roce": {"spray": True}}, {"transport": "tcp", "cc": "reno"}]
)
def test_traffic_is_balanced_over_the_planes_at_both_ends(run, keys):
    scenario = dumbbell({"w": flow(size="60MB", **keys)}, dci={"rate": "1200G", "distance": "100m"})
    west = {"fabric": "rail", "servers": 1, "nic": "600Gbps", "planes": 2}
    result = run(scenario, set={"sites.east.planes": 3, "sites.west": west, "scale.shrink": 2})
    for ports in ("east/0/0>", "west/border0>west/plane"):
        assert max(sent(result, ports)) < 1.05 * min(sent(result, ports))
    assert 0.85 < workload(result)["goodput_bps"] / (3 * PAYLOAD_BPS) < 1.002


def test_spraying_fills_every_path_evenly_and_takes_reordering_for_what_it_is(run):
    site = {"fabric": "flat", "servers": 2, "nic": "400G", "spines": 2, "border": {"count": 2}}
    dci = {"rate": "100G", "distance": ["1km", "2km", "5km", "3km"]}
    scenario = dumbbell({"w": flow(size="32MB", roce={"spray": True})}, dci=dci)
    result = run(scenario, set={"sites.east": site})
    assert result.flows["naks"][0] > 1000
    assert workload(result)["retransmits"] == 0
    uplinks = sent(result, "east/spine0>east/border") + sent(result, "east/spine1>east/border")
    for counts in (uplinks, result.links.query("direction == 'east>west'")["sent"]):
        assert list(counts) == pytest.approx([7813 / 4] * 4, abs=2)
    assert workload(result)["time_s"] == pytest.approx(32e6 * 8 / PAYLOAD_BPS + 25e-6, rel=0.02)


def test_cross_rail_traffic_hops_to_its_rail_and_spares_the_spines(run_on_both):
    site = {"fabric": "rail", "servers": 2, "gpus": 2, "scale_up": "450GB/s"}
    workloads = {
        "w": flow("east/0/0", "east/1/1", size="16MB"),
        "local": flow("east/1/0", "east/1/1", size="16MB"),
    }
    hopping = run_on_both(one_site(workloads, **site))
    direct = run_on_both(one_site(workloads, rail_hop=False, **site))
    assert hopping.flows["via"][0] == "east/0/1"
    assert sum(sent(hopping, "east/spine0>")) == 0 < sum(sent(direct, "east/spine0>"))
    assert workload(hopping)["time_s"] == pytest.approx(16e6 * 8 / PAYLOAD_BPS + 4e-6, rel=0.01)
    local_s = 16e6 * 8 / (9 * PAYLOAD_BPS) + 2e-6
    assert workload(direct, "local")["time_s"] == pytest.approx(local_s, rel=0.01)


@pytest.mark.parametrize("keys", [{}, {"transport": "tcp", "cc": "reno"}])
def test_a_servers_nics_share_its_bus_without_loss_on_the_way_out(run_on_both, keys):
    timed = flow("east/*", "west/*", duration="1ms", **keys)
    scenario = dumbbell({"w": timed}, receivers=2, dci={"rate": "800G", "distance": "1km"})
    changes = {"sites.east.gpus": 2, "sites.east.host_bus": "500Gbps", "warmup": "500us"}
    result = run_on_both(scenario, set=changes)
    assert outbound(result)["utilization"] * 800 == pytest.approx(500, rel=0.01)
    assert result.flows["bytes"][0] == pytest.approx(result.flows["bytes"][1], rel=0.05)
    assert workload(result)["retransmits"] == 0
    # RoCE waits for the bus, and no queue builds. Linux lets TCP queue 1 ms in its own host.
    assert result.flows["rtt_p50_s"].max() < (1e-3 if keys else 30e-6)


@pytest.mark.kernel_debug
def test_a_bus_limits_what_comes_in_too(run):
    timed = flow("east/*", "west/*", duration="1ms", roce={"window": "1MB"})
    scenario = dumbbell({"w": timed}, senders=2, dci={"rate": "800G", "distance": "1km"})
    result = run(scenario, set={"sites.west.gpus": 2, "sites.west.host_bus": "500Gbps"})
    assert workload(result)["goodput_bps"] == pytest.approx(500e9 * ROCE_EFFICIENCY, rel=0.01)
    assert result.queues.query("role == 'bus_in'")["depth_p50_bytes"].item() > 1e6


def test_a_side_network_shares_nothing_with_the_fabric(run):
    scenario = dumbbell({"w": flow("east/*", "west/store", size="4MB")})
    side = {"networks": {"front": {"nic": "100Gbps"}}}
    scenario["sites"]["east"] |= side | {"gpus": 2}
    scenario["sites"]["west"] |= side | {"nodes": {"store": {"network": "front"}}}
    scenario["dci"]["side"] = scenario["dci"]["link"] | {"network": "front"}
    result = run(scenario)
    assert sum(sent(result, "east/switch0") + sent(result, "east/0/0")) == 0
    assert workload(result)["time_s"] == pytest.approx(4 * 8e6 * 8 / PAYLOAD_BPS + 52e-6, rel=0.01)


@pytest.mark.parametrize(
    ("dci", "keys", "efficiency"),
    [
        ({"encryption": "macsec"}, {}, 4096 / (4096 + 82 + 32)),
        ({"mtu": 1500, "encryption": "100B"}, {}, 1024 / (1024 + 82 + 100)),
        ({"mtu": 1500}, {"transport": "tcp", "cc": "reno"}, 1448 / 1538),
    ],
)
def test_encryption_and_a_smaller_mtu_cost_what_they_should(run, dci, keys, efficiency):
    dci = {"rate": "10Gbps", "distance": "100m"} | dci
    result = run(dumbbell({"w": flow(size="8MB", **keys)}, dci=dci, nic="20Gbps"))
    assert workload(result)["goodput_bps"] == pytest.approx(10e9 * efficiency, rel=0.003)
    assert outbound(result)["utilization"] == pytest.approx(1, abs=0.003)


def test_a_provider_passes_a_burst_and_then_holds_to_its_rate(run_on_both):
    def limited(excess, **keys):
        limit = {"rate": "100Gbps", "burst": "3MB", "excess": excess}
        return run_on_both(dumbbell({"w": flow(cc="none", **keys)}, dci={"limit": limit}))

    shaped_s = (12e6 / ROCE_EFFICIENCY - 3e6) * 8 / 100e9 + 52e-6
    assert workload(limited("queue", size="12MB"))["time_s"] == pytest.approx(shaped_s, rel=0.01)
    within = limited("drop", size="3.8MB")  # the bucket refills by a quarter of what it passes
    assert outbound(within)["policer_drops"] == 0
    flood = limited("drop", duration="1ms").links.query("direction == 'east>west'").iloc[0]
    assert flood["policer_drops"] > 0
    assert flood["delivered"] * 4178 == pytest.approx(3e6 + 100e9 / 8 * 1e-3, rel=0.005)


def test_a_window_sets_the_rate_over_a_long_link(run):
    held = flow(duration="10ms", roce={"window": "4096kB", "queue_pairs": 4})
    result = run(dumbbell({"w": held}, dci={"distance": "50km"}, warmup="1008us"))
    rate_bps = outbound(result)["utilization"] * PAYLOAD_BPS
    assert rate_bps == pytest.approx(4096e3 * 8 / 505e-6, rel=0.02)


def test_shrinking_does_not_throttle_a_window_that_just_covers_the_link(run):
    held = flow(duration="3ms", roce={"window": "6MB"})  # a round trip holds 5.2 MB
    result = run(dumbbell({"w": held}, scale={"shrink": 64}))
    assert outbound(result)["utilization"] > 0.99


def test_selective_repeat_resends_only_what_was_lost(run):
    scenario = dumbbell({"w": flow(size="32MB", cc="none")}, dci={"loss": "0.5%"})
    back, selective = (
        run(scenario, set={"workloads.w.roce.recovery": recovery})
        for recovery in ("go_back_n", "selective_repeat")
    )
    lost = selective.summary["packets"]["wire_losses"]
    assert workload(selective)["retransmits"] == pytest.approx(
        outbound(selective)["wire_losses"], abs=2
    )
    assert workload(back)["retransmits"] > 100 * lost
    assert workload(selective)["time_s"] < workload(back)["time_s"] / 2
