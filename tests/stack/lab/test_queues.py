"""Scheduling, marking and forwarding."""

import pytest

from tests.scenarios import dumbbell, flow, marking_at, outbound, workload


def flood(classes, **top):
    """Every class gets a sender of its own, at the line rate, whatever it loses."""
    workloads = {
        name: flow(f"east/{index}", f"west/{index}", duration="1ms", cc="none", **{"class": name})
        for index, name in enumerate(classes)
    }
    count = len(classes)
    settings = {"classes": classes, "dci": {"buffer": "2MB"}, "warmup": "100us"} | top
    return dumbbell(workloads, senders=count, receivers=count, **settings)


def shares(result):
    return {name: entry["utilization"] for name, entry in outbound(result)["classes"].items()}


def test_weighted_classes_get_their_shares(run_on_both):
    weights = {"big": 80, "middle": 15, "default": 5}
    classes = {name: {"dscp": 8 * i, "weight": w} for i, (name, w) in enumerate(weights.items())}
    expected = {name: weight / 100 for name, weight in weights.items()}
    assert shares(run_on_both(flood(classes))) == pytest.approx(expected, abs=0.02)


def test_a_strict_class_goes_first_up_to_its_cap(run_on_both):
    classes = {
        "urgent": {"dscp": 46, "strict": True, "cap": "40%"},
        "capped": {"dscp": 26, "weight": 10, "cap": "40Gbps"},
        "bulk": {"dscp": 10, "weight": 3},
        "default": {"dscp": 0, "weight": 1, "dci": {"weight": 2}},
    }
    expected = {"urgent": 0.4, "capped": 0.1, "bulk": 0.3, "default": 0.2}
    assert shares(run_on_both(flood(classes))) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("weight", "cap"), [(4, 0.3), (4, 0.7), (1, 0.4)])
def test_a_weighted_class_reaches_its_cap_on_a_busy_port(run_on_both, weight, cap):
    classes = {"held": {"dscp": 26, "weight": weight, "cap": f"{cap:.0%}"}, "default": {"dscp": 0}}
    expected = {"held": cap, "default": 1 - cap}
    assert shares(run_on_both(flood(classes))) == pytest.approx(expected, abs=0.005)


def test_of_two_strict_classes_the_one_listed_first_wins(run_on_both):
    classes = {"first": {"dscp": 8, "strict": True}, "second": {"dscp": 48, "strict": True}}
    assert shares(run_on_both(flood(classes))) == pytest.approx({"first": 1, "second": 0}, abs=0.02)


def test_a_nic_schedules_by_the_policy_and_never_drops_or_marks(run_on_both):
    ecn = {"min": "1pkt", "max": "1pkt"}
    classes = {"gold": {"dscp": 26, "weight": 3, "ecn": ecn}, "default": {"dscp": 0, "ecn": ecn}}
    workloads = {
        name: flow(duration="500us", cc="none", ecn=True, **{"class": name}) for name in classes
    }
    nic = run_on_both(dumbbell(workloads, classes=classes)).queues.query(
        "port == 'east/0/0>east/switch0'"
    )
    assert list(nic["utilization"]) == pytest.approx([0.75, 0.25], abs=0.02)
    assert nic["drops"].sum() == nic["marks"].sum() == 0


def test_a_trickle_of_short_flows_does_not_starve_a_long_one_in_a_nic(run_on_both):
    """Each request empties its flow, which must not put the next one first for ever."""
    trickle = flow(duration="300us", request="4096B", response="1B", requests_per_second=9e6)
    workloads = {"w": flow(duration="300us"), "trickle": trickle | {"kind": "serving"}}
    result = run_on_both(dumbbell(workloads, dci={"distance": "100m"}))
    assert workload(result)["goodput_bps"] == pytest.approx(196e9, rel=0.05)


@pytest.mark.parametrize("controller", ["os-ken", "ryu"])
def test_each_dscp_moves_the_counters_of_its_own_class_on_every_hop(run, controller):
    classes = {f"c{index}": {"dscp": [8 + index, 40 + index]} for index in range(7)}
    classes["default"] = {"dscp": 0}
    dscps = [40, 9, 42, 11, 44, 13, 46, 63]  # the last is in no class's list
    workloads = {
        f"w{index}": flow("east/0/1", size=f"{4096 * (index + 1)}B", dscp=dscp, cc="none")
        for index, dscp in enumerate(dscps)
    }
    site = {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400Gbps", "spines": 2}
    scenario = dumbbell(workloads, classes=classes)
    result = run(scenario, set={"sites.east": site}, controller=controller)

    assert result.summary["versions"]["controller"].startswith(controller)
    assert (result.summary["versions"]["controller"] == "ryu 4.34") == (controller == "ryu")
    for hop in ("east/0/1>", "east/leaf1>east/spine", "east/border0>west", "west/switch0>west/0"):
        queues = result.queues[result.queues["port"].str.startswith(hop)]
        assert list(queues.groupby("class")["packets"].sum()) == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("held", "share"), [("0.9MB", 0), ("2MB", 0.1), ("2.9MB", 0.19), ("3.1MB", 1)]
)
def test_the_marked_share_at_a_held_depth_is_the_one_asked_for(run_on_both, held, share):
    """One flow fills the link exactly, so whatever a second one adds stays in the queue."""
    classes = {"default": {"dscp": 0, "ecn": {"min": "1MB", "max": "3MB", "probability": "20%"}}}
    size = float(held[:-2]) * 1e6 * 4096 / 4154
    workloads = {
        "steady": flow(duration="2ms", cc="none", ecn=True),
        "burst": flow("east/1", size=f"{size:.0f}B", cc="none"),  # cannot be marked
    }
    result = run_on_both(dumbbell(workloads, senders=2, classes=classes))
    queue = result.queue_samples.query("port.str.startswith('east/switch0>west') and time_s > 2e-4")
    assert queue["depth_bytes"].median() == pytest.approx(float(held[:-2]) * 1e6, rel=0.01)
    marks, sent_bytes = (queue[name].iloc[-1] - queue[name].iloc[0] for name in ("marks", "bytes"))
    assert marks / (sent_bytes / 4154) == pytest.approx(share, abs=0.012)
    assert outbound(result)["drops"] == 0


def test_packets_that_cannot_be_marked_survive_a_marking_queue(run):
    workloads = {
        "there": flow("east/*", size="8MB"),
        "back": flow("west/*", "east/0", size="8MB"),  # its ACKs and CNPs join the marked queue
    }
    result = run(dumbbell(workloads, senders=2, receivers=2, classes=marking_at("100kB")))
    assert workload(result, "there")["cnps"] > 0 < workload(result, "back")["cnps"]
    assert result.summary["packets"]["queue_drops"] == 0


def test_a_batch_is_not_a_burst(run_on_both):
    """A sender held to a quarter of its NIC's rate never queues at a link of half that rate."""
    settings = {"min_rate": "100Gbps", "increase_timer": "1s", "byte_counter": "1GB"}
    paced = flow(duration="1ms", dcqcn=settings)
    scenario = dumbbell(
        {"w": paced}, dci={"rate": "200Gbps"}, classes=marking_at("3pkt"), warmup="600us"
    )
    result = run_on_both(scenario, set={"scale.batch": 64})
    assert outbound(result)["utilization"] == pytest.approx(0.5, abs=0.005)
    assert outbound(result)["queue_bytes"]["max"] <= 4154


def test_ecmp_is_seeded_even_and_differs_between_switches(run):
    site = {"fabric": "flat", "servers": 2, "gpus": 1, "nic": "400Gbps", "spines": 3}
    one_packet_each = flow(size=f"{60 * 4096}B", cc="none", roce={"queue_pairs": 60})
    workloads = {f"w{i}": one_packet_each for i in range(5)}
    scenario = dumbbell(workloads, dci={"circuits": 3})

    def split(seed):
        links = run(scenario, set={"sites.east": site}, seed=seed).links
        tiers = ("east/leaf0>east/spine", "east/border0>west")
        return [list(links.loc[links["port"].str.startswith(tier), "sent"]) for tier in tiers]

    spines, circuits = first = split(1)
    assert first == split(1) != split(2)
    assert spines != circuits
    assert all(75 <= count <= 125 for count in spines + circuits)  # three standard deviations
