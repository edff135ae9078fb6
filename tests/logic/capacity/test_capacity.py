"""The capacity document, against every transfer routed over the real graph, and by hand."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import testbed
from controllers import routing
from controllers.network import Network
from testbed import plan_capacity, runner
from testbed.collectives.algorithm import Algorithm, Send
from testbed.collectives.algorithms import ring
from testbed.collectives.layout import Layout
from testbed.collectives.registry import built_in
from testbed.collectives.split import split
from testbed.contract.graphs import GraphJob
from testbed.contract.jobs import FlowJob
from testbed.planner.build import build
from testbed.scenario.load import Draft, dump
from tests.scenarios import EXPERIMENTS, PLUGINS, ROCE_EFFICIENCY, dumbbell, flow, one_site

COLLECTIVES = [(kind, name) for kind, known in built_in().by_kind.items() for name in known]
SIZE_BYTES = 10**10
ROUNDING = 1e-6
"""Real parts are whole bytes. The smallest here, of one chunk among 24 ranks, is over 10 MB."""


@st.composite
def sites(draw):
    site = {
        "fabric": draw(st.sampled_from(["rail", "flat", "single", "three_tier", "rail_pods"])),
        "nic": "400G",
    }
    site |= {key: draw(st.integers(1, most)) for key, most in (("servers", 3), ("gpus", 3))}
    site["planes"] = draw(st.integers(1, 2))
    site["nodes"] = {"store": {"count": 2, "nic": "100G"}}
    site["networks"] = {"front": {"nic": "50G"}}
    if site["fabric"] != "single":
        site |= {"spines": draw(st.integers(1, 2)), "border": {"count": draw(st.integers(1, 3))}}
        site["oversubscription"] = draw(st.sampled_from([1, 3]))
    if site["fabric"] == "flat":
        site["leaves"] = draw(st.integers(1, site["servers"]))
    if site["fabric"] in ("three_tier", "rail_pods"):
        site |= {"pods": draw(st.integers(1, site["servers"])), "cores": draw(st.integers(1, 2))}
        site["pod_oversubscription"] = draw(st.sampled_from([None, 2]))
    if site["gpus"] > 1 and draw(st.booleans()):
        site["scale_up"] = "300G"
        site |= {} if draw(st.booleans()) else {"rail_hop": False}
    return site


@st.composite
def workloads(draw):
    kind, algorithm = draw(st.sampled_from(COLLECTIVES))
    size = f"{SIZE_BYTES}B"
    tuning = {"channels": draw(st.integers(1, 3)), "chunk": draw(st.sampled_from(["1GB", "20GB"]))}
    operation = {"kind": kind, "algorithm": algorithm, "size": size} | tuning
    per = draw(st.sampled_from(["server", "rail", "site"]))
    training = {"kind": "training", "layers": 3, "compute_per_layer": "1ms", "bucket": "7GB"}
    training |= {"gradients_per_layer": size, "pipeline": {"stages": 2, "activations": size}}
    graph = {"kind": "graph", "steps": {"one": operation | {"per": per}, "two": operation}}
    placed = {"placement": draw(st.sampled_from(["packed", "scattered", "random"]))}
    pairs = [
        flow("a/*", "c/store/1", size=size),
        flow("a/store", "a/0", size=size),
        flow("a/*", "a/0", size=size),
        flow("b/*", "a/0", size=size, network="front"),
    ]
    ranked = [job | placed for job in (operation, operation, operation, graph, training)]
    return draw(st.sampled_from([*ranked, draw(st.sampled_from(pairs))]))


@st.composite
def scenarios(draw):
    joined = ["ab", "bc", *draw(st.sampled_from([[], ["ca"], ["ba"]]))]
    dcis = {name: {"between": list(name), "circuits": draw(st.integers(1, 3))} for name in joined}
    dcis["side"] = {"between": ["a", "b"], "network": "front"}
    pin = draw(st.sampled_from([None, None, {"planes": 0}, {"circuits": 0}]))
    return {
        "version": 1,
        "plugins": [str(EXPERIMENTS / "plugins/three_tier.py"), str(PLUGINS / "rail_pods.py")],
        "sites": {name: draw(sites()) for name in "abc"},
        "dci": {name: dci | {"rate": "200G", "distance": "1km"} for name, dci in dcis.items()},
        "policy": {
            "classes": {
                "default": {"dscp": 0, **({"pin": pin | {"fallback": "any"}} if pin else {})}
            }
        },
        "workloads": {"w": draw(workloads())},
    }


def transfers(job):
    """Each connection's bytes, from every step of every rank."""
    if isinstance(job, FlowJob):
        return dict.fromkeys(job.connections, job.size)
    assert isinstance(job, GraphJob)
    sent = Counter()
    for step in job.steps:
        for group in step.groups if step.operation else ():
            places = [job.places[rank] for rank in group]
            layouts = [Layout(places, n, job.along_rails) for n in range(step.operation.channels)]
            for piece in split(step.operation, layouts):
                for rank, strand in np.ndindex(len(group), piece.strands):
                    for each in piece.steps(rank, strand):
                        if isinstance(each, Send):
                            ends = group[rank], group[each.peer], piece.layout.channel
                            sent[job.connections[ends]] += each.stop - each.start
    return sent


def bytes_by_port(plan):
    """Follows the controller's own tables, and splits evenly where they offer a choice."""
    network = Network.from_json(plan.fabric.wiring())
    tables = routing.routes(network, pin=plan.configs[0].policy.pins.get(0))
    carried = Counter()

    def forward(name, last, size):
        table = tables[name]
        hop = table.get(f"{last.address}/32") or table[network.switches[last.switch].subnet]
        for port in hop.ports:
            carried[name, port] += size / len(hop.ports)
            if port in network.switches[name].links:
                forward(network.switches[name].links[port][0], last, size / len(hop.ports))

    for number, size in transfers(plan.jobs[0]).items():
        connection = plan.connections[number]
        shares = [(stream, size / len(connection.streams)) for stream in connection.streams]
        for stream, share in shares + ([(connection.hop.stream, size)] if connection.hop else []):
            ((near, far),) = stream.lanes
            first = plan.fabric.bonds[stream.source][near]
            carried[stream.source[0], first.number] += share
            forward(first.switch, plan.fabric.bonds[stream.destination][far], share)
    return carried


def links_by_tier(fabric):
    """Each link with its two directions, the one from `node1` first."""
    found = defaultdict(list)
    for _, _, link in fabric.links(withInfo=True):
        near, far = (fabric.info[link[end]]._asdict() for end in ("node1", "node2"))
        name = f"{far['role']} links" if near["role"] else "NICs"
        tier = f"{far['site']}/{name if far['network'] == 'gpu' else far['network']}"
        directions = "up", "down"
        if "dci" in link:
            tier = f"dci/{link['dci']}"
            directions = f"{near['site']}>{far['site']}", f"{far['site']}>{near['site']}"
        found[tier].append((link, directions))
    return found


def built(scenario):
    try:
        outline = runner.check(Draft(scenario))
    except testbed.InputError as error:
        assume(not any(cause in str(error) for cause in ("one rank", "do not divide", "to itself")))
        raise
    return build(outline)


@pytest.mark.thorough
@settings(max_examples=80)
@given(scenarios())
def test_every_tier_matches_the_listed_transfers_on_the_real_graph(scenario):
    plan = built(scenario)
    document, carried = plan_capacity(scenario), bytes_by_port(plan)
    tiers = links_by_tier(plan.fabric)
    assert set(document["tiers"]) == set(tiers)
    payload_bytes = sum(transfers(plan.jobs[0]).values())
    assert document["workloads"]["w"]["round_payload_bytes"] == pytest.approx(payload_bytes, 1e-12)
    for name, links in tiers.items():
        planned, sizes, busiest_s = document["tiers"][name], Counter(), Counter()
        on_switch = Counter()
        for link, directions in links:
            for end, direction in zip("12", directions, strict=True):
                size, node = carried[link[f"node{end}"], link[f"port{end}"]], link[f"node{end}"]
                sizes[direction] += size
                busiest_s[direction] = max(busiest_s[direction], size * 8 / link["rate_bps"])
                on_switch[node] += link["rate_bps"] * plan.fabric.isSwitch(node)
        traffic = planned["traffic"]
        found = {direction: entry["payload_bytes"] for direction, entry in traffic.items()}
        assert found == pytest.approx(dict(+sizes), rel=ROUNDING)
        for direction, entry in traffic.items():
            line_s = busiest_s[direction] / ROCE_EFFICIENCY
            assert entry["least_time_s"] == pytest.approx(line_s, rel=1e-5)  # and a last packet

        rates = [link["rate_bps"] for link, _ in links]
        assert planned["links"] == len(rates)
        assert planned["capacity_bps"] == pytest.approx(sum(rates))
        for part, lost_bps in (("link", max(rates)), ("switch", max(on_switch.values()))):
            left_bps = planned[f"after_{part}_failure_bps"]
            assert left_bps == pytest.approx(sum(rates) - lost_bps, abs=1)


def test_an_algorithm_without_a_closed_form_is_listed(monkeypatch):
    scenario = one_site({"w": {"kind": "all_reduce", "size": "6MB"}}, servers=3)
    known = plan_capacity(scenario)["tiers"]
    monkeypatch.setattr(ring.RingAllReduce, "messages", Algorithm.messages)
    assert plan_capacity(scenario)["tiers"] == known


def outward(document):
    return document["tiers"]["dci/link"]["traffic"]["east>west"]


def test_20_gigabytes_in_a_quarter_of_a_second_need_640_gbps_of_payload():
    scenario = dumbbell({"w": flow(size="20GB")}, nic="800G", dci={"rate": "800G"})
    document = plan_capacity(scenario, window="0.25s")
    line_bps = 640e9 / ROCE_EFFICIENCY
    assert document["workloads"]["w"]["needed_payload_bps"] == 640e9
    assert outward(document)["needed_payload_bps"] == 640e9
    assert outward(document)["needed_line_bps"] == pytest.approx(line_bps)
    assert outward(document)["spare"] == pytest.approx(1 - line_bps / 800e9)
    assert outward(plan_capacity(scenario, window="0.1s"))["spare"] < -1
    assert outward(plan_capacity(scenario))["spare"] == 0


@pytest.mark.parametrize(
    ("keys", "dci", "line_bytes"),
    [
        ({"size": "100B"}, {}, 100 + 58 + 16 + 24),
        ({"size": "4097B"}, {"encryption": "macsec"}, 4097 + 16 + 2 * (58 + 24 + 32)),
        ({"size": "4096B"}, {"mtu": 1500}, 4096 + 16 + 4 * (58 + 24)),
        ({"size": "4149B", "transport": "tcp"}, {}, 4149 + 2 * (66 + 24)),
    ],
)
def test_line_bytes_count_each_packet(keys, dci, line_bytes):
    document = plan_capacity(dumbbell({"w": flow(**keys)}, dci=dci))
    assert outward(document)["line_bytes"] == line_bytes


@pytest.mark.parametrize(
    ("changes", "rate_bps", "burst_bytes", "tier"),
    [
        ({"policy.classes.default.dci": {"cap": "25%"}}, 100e9, 3 * 4214, "dci/link"),
        ({"dci.link.limit": {"rate": "50G", "burst": "1MB"}}, 50e9, 1e6, "dci/link"),
        ({"sites.west.host_bus": "80G"}, 80e9, 0, "west/bus"),
    ],
)
def test_caps_limits_and_buses_set_the_least_time(changes, rate_bps, burst_bytes, tier):
    document = plan_capacity(dumbbell({"w": flow(size="10GB")}), set=changes)
    assert document["least_time_s"] == pytest.approx(
        (80e9 / ROCE_EFFICIENCY - 8 * burst_bytes) / rate_bps
    )
    assert document["bottleneck"]["tier"] == tier


def test_steady_traffic_takes_its_rate_first_and_timed_flows_are_left_out():
    serving = flow("west/*", "east/*", kind="serving", response="4096000B", duration="1s")
    jobs = {"w": flow(size="10GB"), "fill": flow(until="w")}
    scenario = dumbbell(jobs | {"asks": serving | {"requests_per_second": 5000}}, receivers=3)
    document = plan_capacity(scenario)
    assert document["workloads"]["asks"]["rounds"] == 5000
    assert document["workloads"]["fill"]["round_payload_bytes"] is None
    assert document["least_time_s"] == pytest.approx(
        80e9 / (400e9 * ROCE_EFFICIENCY - 5000 * 4096000 * 8), rel=1e-5
    )
    assert any("fill has no size" in warning for warning in document["warnings"])

    flooded = plan_capacity(scenario, set={"workloads.asks.requests_per_second": 20000})
    assert flooded["least_time_s"] is None
    assert any("nothing else fits" in warning for warning in flooded["warnings"])
    json.dumps(flooded, allow_nan=False)


def test_traffic_is_booked_to_its_own_class_in_the_nic_and_to_the_edge_rules_after_that():
    scenario = dumbbell({"w": flow("east/*", size="1MB")}, senders=2, classes={"bulk": {"dscp": 8}})
    for hosts, name in (("east", "bulk"), ("east/0", "bulk/default")):
        document = plan_capacity(scenario, set={"policy.edge": [{"from": hosts, "remark": "bulk"}]})
        assert list(document["tiers"]["east/NICs"]["traffic"]["up"]["classes"]) == ["default"]
        assert list(outward(document)["classes"]) == [name]


def test_bisection_and_oversubscription():
    site = {"fabric": "flat", "servers": 8, "gpus": 4, "nic": "400G", "leaves": 4, "spines": 2}
    changes = {"sites.east": site | {"oversubscription": 4}, "dci.link.circuits": 2}
    tiers = plan_capacity(dumbbell({"w": flow(size="1MB")}, receivers=6), set=changes)["tiers"]
    found = {
        name: (tier["bisection_bps"], tier["oversubscription"]) for name, tier in tiers.items()
    }
    assert found == {
        "east/NICs": (6400e9, None),
        "east/spine links": (1600e9, 4),
        "east/border links": (3200e9, 4),
        "west/NICs": (1200e9, None),
        "dci/link": (800e9, 3),
    }


def test_800_gbps_over_100_km_hold_100_mb_and_the_suggestions_draw_no_warning():
    scenario = dumbbell({"w": flow(size="1GB")}, dci={"rate": "800G", "distance": "100km"})
    port = plan_capacity(scenario)["ports"][-1]
    assert (port["dci"], port["bdp_bytes"]) == ("link", pytest.approx(100e6))
    buffer, low, high, headroom = port["suggested"].values()
    assert (buffer, low, high) == pytest.approx((250e6, 75e6, 150e6))
    assert headroom == pytest.approx(100e6 + 4 * 4238)
    lossless = {
        "pfc": True,
        "headroom": f"{headroom}B",
        "ecn": {"min": f"{low}B", "max": f"{high}B"},
    }
    changes = {"dci.link.buffer": f"{buffer + headroom}B", "policy.classes.default.dci": lossless}
    changes["policy.classes.default.pfc"] = True
    assert testbed.check(scenario, set=changes) == []


@pytest.mark.parametrize(
    ("size", "buffer", "shrink", "runs_as_given"),
    [
        ("1GB", "16MB", 1, True),
        ("100GB", "16MB", 32, True),
        ("1GB", "10GB", 1, True),
        ("1GB", "5TB", 8, False),
    ],
)
def test_the_suggested_shrink_is_the_least_that_is_quick_and_valid(
    size, buffer, shrink, runs_as_given
):
    scenario = dumbbell({"w": flow(size=size)}, dci={"buffer": buffer})
    emulation = plan_capacity(scenario)["emulation"]
    assert emulation["suggested"]["shrink"] == shrink
    assert bool(emulation["as_given"]) == runs_as_given
    outline = runner.check(Draft(scenario, {"scale.shrink": shrink}))
    assert emulation["suggested"]["packets"] == outline.packets


def test_too_many_queue_pairs_cannot_be_emulated():
    scenario = one_site({"w": {"kind": "all_to_all", "size": "1GB"}}, servers=256, planes=2)
    assert "130,560 queue pairs" in plan_capacity(scenario)["emulation"]["too_large"]


@pytest.mark.thorough
def test_100000_gpus_are_planned_without_a_graph_or_a_list_of_transfers(monkeypatch):
    monkeypatch.setattr("topologies.Fabric.build", None)
    monkeypatch.setattr(Algorithm, "_sends", None)
    document = plan_capacity(EXPERIMENTS / "production.yaml")
    assert document["gpus"] == 100_000
    assert "gpus_per_rank" in document["emulation"]["too_large"]
    assert document["workloads"]["experts"]["round_payload_bytes"] == 49_999 * 1e9
    classes = document["tiers"]["dci/metro"]["traffic"]["east>west"]["classes"]
    sizes = {name: entry["payload_bytes"] for name, entry in classes.items()}
    assert sizes == pytest.approx({"collective": 20e9, "storage": 50_000 * 40e6})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": "5"}, "--window: '5' has no unit"),
        ({"window": "0s"}, "--window: nothing fits"),
        ({"runs": "nowhere"}, "Is this a finished run"),
        ({"set": {"policy.classes.default.buffer": "1GB"}}, "the classes claim"),
        ({"set": {"events": "[{at: 0, fail: east/spine0}]"}}, "there is no 'east/spine0'"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(testbed.InputError, match=cause):
        plan_capacity(dumbbell({"w": flow(size="1MB")}), **options)


@pytest.mark.parametrize(
    ("status", "size", "warning"),
    [
        (None, "1MB", "it has no summary yet"),
        ("interrupted", "1MB", "its status is interrupted"),
        ("ok", "2MB", "another scenario, which differs in workloads.w.size."),
    ],
)
def test_a_run_that_cannot_be_compared_gives_no_figures(tmp_path, status, size, warning):
    (tmp_path / "logs").mkdir()
    ran = Draft(dumbbell({"w": flow(size=size)}, seed=5, scale={"shrink": 2})).validate()
    (tmp_path / "scenario.yaml").write_text(dump(ran))
    if status:
        summary = {"format": 1, "status": status, "trusted": True}
        (tmp_path / "summary.json").write_text(json.dumps(summary))
    (run,) = plan_capacity(dumbbell({"w": flow(size="1MB")}), tmp_path)["runs"]
    assert warning in run["warnings"][0]
    assert (run["workloads"], run["tiers"]) == ({}, [])


def test_a_commands_traffic_is_left_out_with_a_warning():
    document = testbed.plan_capacity(EXPERIMENTS / "own-program.yaml")
    assert any("is a command, so its traffic is left out" in text for text in document["warnings"])


def test_the_least_time_allows_for_a_later_policy_that_lifts_a_cap():
    scenario = dumbbell({"w": flow(size="10GB")}, classes={"default": {"dscp": 0, "cap": "10%"}})
    lifted = [{"at": "1us", "policy": {"classes": {"default": {"dscp": 0}}}}]
    document = plan_capacity(scenario | {"events": lifted})
    times_s = [document["least_time_s"], document["workloads"]["w"]["least_time_s"]]
    assert times_s == pytest.approx([80e9 / 400e9 / ROCE_EFFICIENCY] * 2)
