"""Shared pools, PFC and credits: what only our own qdisc can do."""

import numpy as np
import pytest

from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, flow, one_site, outbound, workload


def only(**keys):
    return {"classes": {"default": {"dscp": 0, **keys}}}


def queue(result, port, name="default"):
    return result.queues.set_index(["port", "class"]).loc[port, name]


@pytest.mark.parametrize(("n", "alpha"), [(1, 1), (2, 4), (3, 0.5)])
def test_congested_queues_settle_at_their_dynamic_threshold_and_leave_room(run, n, alpha):
    def into(receiver, **keys):
        senders = f"east/{4 + 2 * receiver}-{5 + 2 * receiver}"
        return flow(senders, f"east/{receiver}", cc="none", **keys)

    workloads = {f"w{index}": into(index, duration="600us") for index in range(n)}
    workloads["burst"] = into(3, size="100kB", start="500us")
    scenario = one_site(workloads, servers=12, shared_buffer="4MB")
    result = run(scenario | {"policy": only(alpha=alpha), "warmup": "200us"})
    for index in range(n):
        congested = queue(result, f"east/switch0>east/{index}/0")
        assert congested["depth_p50_bytes"] == pytest.approx(
            4e6 * alpha / (1 + n * alpha), rel=0.05
        )
        assert congested["threshold_drops"] == congested["drops"] > 0
    spared = queue(result, "east/switch0>east/3/0")
    assert spared["depth_max_bytes"] > 90e3
    assert spared["drops"] == 0


def test_a_reservation_survives_a_pool_that_others_have_used_up(run):
    workloads = {
        "hog": flow("east/2-3", "east/0", duration="200us", cc="none"),
        "w": flow("east/4-5", "east/1", size="100kB", start="100us", cc="none", dscp=26),
    }
    classes = {"default": {"dscp": 0, "alpha": 1024}, "kept": {"dscp": 26, "reserve": "120kB"}}
    scenario = one_site(workloads, servers=6, shared_buffer="2MB") | {
        "policy": {"classes": classes}
    }
    kept, bare = run(scenario), run(scenario, set={"policy.classes.kept.reserve": "null"})
    hog = queue(kept, "east/switch0>east/0/0")
    assert hog["depth_max_bytes"] == pytest.approx(2e6 - 6 * 120e3, rel=0.01)
    assert workload(kept)["retransmits"] == 0 < workload(bare)["retransmits"]


def incast(km, **keys):
    """Four senders fill a DCI that leads to one receiver, a quarter as fast."""
    senders = flow("east/*", size=f"{0.4 * km + 1}MB", cc="none")
    dci = {"distance": f"{km}km", "buffer": "1.5bdp"}
    scale = {"shrink": max(km // 5, 1)}
    scenario = dumbbell({"w": senders}, senders=4, nic="100Gbps", dci=dci, scale=scale)
    return scenario | {"policy": only(pfc=True, **keys)}


@pytest.mark.parametrize("km", [1, 30, 500])
def test_enough_headroom_loses_nothing_and_half_of_it_is_blamed(run, km):
    whole, half = (
        run(incast(km)),
        run(incast(km, dci={"headroom": "50%", "pfc": {"xoff": "0.4bdp"}})),
    )
    link = whole.queues.query("direction == 'east>west'").iloc[0]
    assert whole.summary["packets"]["queue_drops"] == workload(whole)["retransmits"] == 0
    assert link["headroom_peak_bytes"] == pytest.approx(0.75 * 500e3 * km, rel=0.05)
    assert outbound(whole)["paused_s"] > 0

    causes = half.summary["drops_by_cause"]
    assert causes["headroom"] == sum(causes.values()) == outbound(half)["headroom_overflows"] > 0
    assert any("lack of PFC headroom" in w and "(link/0)" in w for w in half.summary["warnings"])


def test_a_pause_reaches_back_to_the_nics_through_pools(run):
    site = {
        "fabric": "flat",
        "servers": 5,
        "spines": 2,
        "shared_buffer": {"leaf": "2MB", "spine": "3MB"},
    }
    result = run(
        one_site({"w": flow("east/1-4", "east/0", size="8MB")}, **site) | {"policy": only(pfc=True)}
    )
    assert result.summary["packets"]["queue_drops"] == 0
    paused_s = result.queues.query("role == 'nic' and bytes > 1e6")["paused_s"]
    assert paused_s.min() > 0  # one that has a spine to itself is paused far less than the others
    assert paused_s.median() > 100e-6
    assert result.queues.groupby("role")["pool_bytes"].max().nunique() == 2
    assert workload(result)["goodput_bps"] == pytest.approx(NIC_BPS * ROCE_EFFICIENCY, rel=0.01)


def test_a_victim_slows_under_pfc_and_recovers_with_ecn_below_xoff(run):
    gentle = {"increase_timer": "50us", "additive_increase": "500Mbps", "cnp_interval": "50us"}
    workloads = {
        "hot": flow("east/0-1", "west/0", duration="10ms", dscp=26, dcqcn=gentle),
        "w": flow("east/2", "west/1", duration="10ms", dscp=26, dcqcn=gentle),
        "other": flow("east/3", "west/2", duration="10ms"),
    }
    classes = {"lossless": {"dscp": 26, "pfc": {"xoff": "2MB"}}, "default": {"dscp": 0}}
    scenario = dumbbell(workloads, senders=4, receivers=3, nic="100G", classes=classes)
    changes = {"dci.link.distance": "1km", "scale.shrink": 8}
    paused = run(scenario, set=changes)
    marked = run(
        scenario, set=changes | {"policy.classes.lossless.ecn": "{min: 300kB, max: 300kB}"}
    )

    def share(result, name):
        return workload(result, name)["goodput_bps"] / (100e9 * ROCE_EFFICIENCY)

    assert share(paused, "w") == pytest.approx(0.5, abs=0.05)
    assert share(marked, "w") > 0.98
    assert share(paused, "other") > 0.99
    assert paused.queues.query("`class` == 'default'")["pauses"].sum() == 0
    assert paused.summary["packets"]["queue_drops"] == 0


@pytest.mark.parametrize("credit_bdp", [0.1, 0.5, 1.2])
def test_credits_drop_nothing_and_allow_one_buffer_each_round_trip(run, credit_bdp):
    dci = {"flow_control": "credits", "buffer": f"{credit_bdp}bdp", "distance": "20km"}
    scenario = dumbbell({"w": flow("east/*", duration="5ms", cc="none")}, senders=2, dci=dci)
    changes = {f"sites.{site}.flow_control": "credits" for site in ("east", "west")}
    result = run(scenario, set=changes | {"scale.shrink": 4, "warmup": "1ms"})
    assert outbound(result)["utilization"] == pytest.approx(min(credit_bdp, 1), rel=0.05)
    assert result.summary["packets"]["queue_drops"] == workload(result)["retransmits"] == 0


def test_credit_for_lost_packets_comes_back(run):
    dci = {"flow_control": "credits", "buffer": "0.5bdp", "loss": "5%"}
    result = run(dumbbell({"w": flow(duration="4ms", cc="none")}, dci=dci, warmup="2ms"))
    assert outbound(result)["wire_losses"] * 4154 > 0.5 * 5e6 * 2  # twice all the credit there is
    assert 0.42 < outbound(result)["utilization"] <= 0.5


def test_marking_at_dequeue_warns_a_queues_length_sooner(run):
    def first_cut(at):
        classes = {"default": {"dscp": 0, "ecn": {"min": "2MB", "max": "2MB", "at": at}}}
        two = dumbbell({"w": flow("east/*", duration="300us")}, senders=2, classes=classes)
        return run(two).sender_samples.query("rate_bps < 399e9")["time_s"].min()

    assert first_cut("enqueue") - first_cut("dequeue") == pytest.approx(2e6 * 8 / NIC_BPS, rel=0.05)


def test_wred_drops_along_its_ramp_and_spares_what_can_be_marked(run):
    """A quarter too much arrives, so the queue settles where a fifth is dropped."""
    ramp = {"min": "1MB", "max": "3MB", "probability": "40%"}
    flood = flow(duration="3ms", cc="none")
    scenario = dumbbell({"w": flood}, nic="500Gbps", warmup="1ms") | {
        "policy": only(wred=ramp, ecn=ramp)
    }
    dropped, marked = run(scenario), run(scenario, set={"workloads.w.ecn": True})
    assert outbound(dropped)["queue_bytes"]["p50"] == pytest.approx(2e6, rel=0.05)
    assert dropped.summary["drops_by_cause"]["wred"] == outbound(dropped)["drops"] > 0
    assert marked.summary["drops_by_cause"]["wred"] == 0 < outbound(marked)["marks"]


def test_the_histogram_weighs_by_time_and_no_peak_is_missed(run):
    """A 2:1 burst builds a triangle, far shorter than the time between samples."""
    workloads = {
        "w": flow("east/*", size="1MB", start="50ms"),
        "end": flow(size="1kB", start="100ms"),
    }
    result = run(dumbbell(workloads | {"first": flow(size="1kB")}, senders=2))
    peak = 1e6 * 4154 / 4096
    assert outbound(result)["queue_bytes"]["max"] == pytest.approx(peak, rel=0.01)
    assert result.queue_samples["peak_bytes"].max() == outbound(result)["queue_bytes"]["max"]
    spent = result.queue_depths.query(
        "port.str.startswith('east/switch0>west') and `class` == 'default'"
    )
    assert spent["time_s"].sum() == pytest.approx(result.summary["duration_s"], rel=1e-4)
    busy = spent[spent["depth_bytes"] > 0]
    assert busy["time_s"].sum() == pytest.approx(2 * peak * 8 / NIC_BPS, rel=0.02)
    assert np.average(busy["depth_bytes"], weights=busy["time_s"]) == pytest.approx(
        peak / 2, rel=0.02
    )


def test_the_watchdog_reports_a_storm_from_a_receiver_that_barely_drains(run):
    events = [{"at": "100us", "degrade": "west/0/0", "rate": "0.1%"}]
    scenario = dumbbell(
        {"w": flow(duration="5ms")}, dci={"distance": "1km", "buffer": "1MB"}, events=events
    )
    result = run(scenario | {"policy": only(pfc={"xoff": "200kB"})})
    stormy = {storm["port"] for storm in result.summary["flow_control"]["storms"]}
    assert stormy == {"east/switch0>west/switch0 (link/0)", "east/0/0>east/switch0"}
    assert any(warning.startswith("Pause storm") for warning in result.summary["warnings"])
    assert result.summary["flow_control"]["deadlocks"] == []


def test_the_watchdog_names_the_circle_of_a_deadlock(run):
    """Five sites in a ring each send two hops on, so every link waits for the next."""
    names = "abcde"
    link = {"rate": "400G", "distance": "200m", "buffer": "500kB"}
    scenario = {
        "version": 1,
        "sites": {name: {"fabric": "single", "servers": 1, "nic": "400G"} for name in names},
        "dci": {f"l{i}": link | {"between": [names[i - 1], names[i]]} for i in range(5)},
        "policy": only(pfc={"xoff": "100kB"}),
        "workloads": {
            names[i]: flow(f"{names[i - 2]}/0", f"{names[i]}/0", size="50MB") for i in range(5)
        },
    }
    result = run(scenario, status="failed")
    (deadlock,) = result.summary["flow_control"]["deadlocks"]
    assert sorted(port[-5:-3] for port in deadlock["ports"]) == sorted(scenario["dci"])
    assert result.summary["packets"]["in_flight"] > 0 == result.summary["packets"]["queue_drops"]


def test_a_buffer_holds_more_than_32_bits_can_count(run):
    burst = flow("east/*", size="1200MB", cc="none")
    result = run(dumbbell({"w": burst}, senders=4, dci={"rate": "100Gbps", "buffer": "6GB"}))
    held_bytes = 4 * 1200e6 * 4154 / 4096 * (1 - 100 / 1600)
    assert result.summary["packets"]["queue_drops"] == 0
    assert outbound(result)["queue_bytes"]["max"] == pytest.approx(held_bytes, rel=0.01)


def test_a_change_of_policy_does_not_end_a_stall_for_credits(run):
    """The flow has to wait once, for nearly a round trip, and the changes come meanwhile."""
    dci = {"distance": "100km", "buffer": "1MB", "flow_control": "credits"}
    scenario = dumbbell({"w": flow(size="1500kB", cc="none")}, dci=dci)
    same = {"classes": {"default": {"dscp": 0}}}
    events = [{"at": f"{at}us", "policy": same} for at in (300, 600)]
    plain, changed = (
        run(each).queues.query("dci == 'link'")["longest_pause_s"].max()
        for each in (scenario, scenario | {"events": events})
    )
    assert plain > 900e-6
    assert changed == pytest.approx(plain, rel=0.001)
