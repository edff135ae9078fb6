"""Shares that follow the paths' rates, and switches that choose by load."""

import pytest

from tests.scenarios import ROCE_EFFICIENCY, dumbbell, flow, one_site, workload


def unequal(version, *rates, **top):
    bulk = flow("east/*", "west/*", size="200MB", cc="none", roce={"spray": True, "window": "2MB"})
    scenario = dumbbell({"w": bulk}, senders=2, receivers=2, version=version, **top)
    link = {"between": ["east", "west"], "distance": "1km"}
    dci = {f"d{n}": link | {"rate": f"{rate}Gbps"} for n, rate in enumerate(rates)}
    return scenario | {"dci": dci, "scale": {"shrink": 16}}


def test_unequal_circuits_are_both_filled_but_version_1_shares_equally_and_warns(run):
    assert workload(run(unequal(2, 100, 400)))["time_s"] == pytest.approx(6.5e-3, rel=0.015)
    old = run(unequal(1, 100, 400))
    assert workload(old)["time_s"] == pytest.approx(16.3e-3, rel=0.01)
    assert any("equal shares" in text for text in old.summary["warnings"])


def test_the_shares_follow_a_failure_and_a_repair(run):
    events = [{"at": "0s", "fail": "dci/d2"}, {"at": "4ms", "restore": "dci/d2"}]
    result = run(unequal(2, 100, 300, 200, events=events, detection="1us"))
    left_bits = 400e6 * 8 / ROCE_EFFICIENCY - 400e9 * 4e-3
    assert workload(result)["time_s"] == pytest.approx(4e-3 + left_bits / 600e9, rel=0.04)


def one_slow_uplink(routing, keys, **site):
    site |= {"fabric": "flat", "servers": 8, "leaves": 2, "spines": 4, "nic": "100Gbps"}
    pairs = {f"w{n}": flow(f"east/{n}", f"east/{n + 4}", **keys) for n in range(4)}
    events = [{"at": "0s", "degrade": "east/leaf0>east/spine0", "rate": "25%"}]
    return one_site(pairs, routing=routing, **site) | {"version": 2, "events": events}


@pytest.mark.parametrize(
    "keys",
    [{}, {"cc": "none", "roce": {"window": "500kB"}}, {"cc": "swift"}, {"transport": "uet"}],
    ids=["dcqcn", "window", "swift", "uet"],
)
def test_adaptive_routing_fills_what_is_left_beside_a_slow_uplink(run, keys):
    result = run(one_slow_uplink("adaptive", keys | {"size": "40MB"}))
    left_bps = 325e9 * ROCE_EFFICIENCY
    assert 0.9 * left_bps < 160e6 * 8 / result.flows["time_s"].max() < left_bps
    assert result.flows["retransmits"].sum() == 0


def test_flowlets_that_collide_are_named_so_and_the_advice_is_to_adapt(run):
    site = {"fabric": "flat", "servers": 8, "leaves": 2, "spines": 4, "routing": "flowlet"}
    scenario = one_site({"w": flow("east/0-3", "east/4-7", size="4MB")}, nic="100Gbps", **site)
    (finding, *_) = run(scenario).summary["diagnosis"]["w"]["findings"]
    assert (finding["cause"], finding["set"]) == (
        "ecmp_collision",
        {"sites.east.routing": "adaptive"},
    )


@pytest.mark.kernel_debug
def test_a_flow_keeps_its_port_until_it_has_been_idle_for_the_gap(run):
    bursts = {"kind": "checkpoint", "size": "200kB", "period": "200us", "count": 30}

    def uplinks_used(gap):
        scenario = one_slow_uplink("flowlet", bursts, flowlet_gap=gap)
        result = run(scenario | {"workloads": {"w": scenario["workloads"]["w0"]}})
        assert result.flows["naks"].sum() == 0  # nothing was reordered
        return (
            result.links.query("port.str.startswith('east/leaf0>east/spine')")["sent"] > 0
        ).sum()

    assert uplinks_used("1ms") == 1
    assert uplinks_used("50us") == 4
