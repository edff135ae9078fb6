"""The fabrics' wiring, and where the controller's rules take a packet."""

import itertools
from collections import Counter
from ipaddress import ip_address, ip_network

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from controllers import pipeline, routing
from controllers.network import Network
from controllers.policy import PathPin
from topologies import Dci, Fabric
from topologies.fabrics.flat import FlatSite
from topologies.fabrics.rail import RailSite
from topologies.fabrics.single import SingleSite

SHAPE = {"servers": 3, "gpus": 2, "nic_bps": 400e9}


def label(fabric, node):
    return fabric.nodeInfo(node)["label"]


def leaves(site):
    fabric = Fabric([site])
    return [label(fabric, fabric.ports[host][0][0]) for host in fabric.hosts()]


def paths(fabric, source, destination):
    """Every sequence of nodes that the rules allow between two labelled hosts."""
    tables = pipeline.rules(Network.from_json(fabric.wiring()))
    hosts = {label(fabric, host): host for host in fabric.hosts()}
    address = ip_address(fabric.nodeInfo(hosts[destination])["ip"].split("/")[0])

    def follow(node):
        if not fabric.isSwitch(node):
            return [[label(fabric, node)]]
        routes = [rule for rule in tables[node] if isinstance(rule, pipeline.RouteRule)]
        (route,) = (route for route in routes if address in ip_network(route.prefix))
        onward = (follow(fabric.ports[node][port][0]) for port in route.ports)
        return [[label(fabric, node), *rest] for rest in itertools.chain(*onward)]

    return follow(fabric.ports[hosts[source]][0][0])


def test_a_rail_holds_one_gpu_of_every_server_and_a_flat_leaf_whole_servers():
    assert leaves(RailSite(name="a", **SHAPE)) == ["a/leaf0", "a/leaf1"] * 3
    assert leaves(FlatSite(name="a", **SHAPE)) == [f"a/leaf{n}" for n in (0, 0, 1, 1, 2, 2)]
    assert leaves(FlatSite(name="a", leaves=2, **SHAPE)) == ["a/leaf0"] * 4 + ["a/leaf1"] * 2


@pytest.mark.parametrize(
    ("options", "spine_bps", "border_bps"),
    [
        ({}, 1200e9, 2400e9),
        ({"spines": 2, "oversubscription": 3}, 200e9, 400e9),
        ({"spines": 6}, 400e9, 800e9),
        ({"borders": 2}, 1200e9, 1200e9),
    ],
)
def test_uplinks_are_non_blocking_unless_oversubscribed(options, spine_bps, border_bps):
    site = RailSite(name="a", **SHAPE, **options)
    rates = {role: rate_bps for _, role, rate_bps in site.ways_out("")[0]}
    assert rates == {"leaf": 400e9, "spine": spine_bps, "border": border_bps}


def test_every_packet_reaches_its_host_over_all_shortest_paths():
    sites = [
        RailSite(name="a", spines=2, **SHAPE),
        FlatSite(name="b", spines=3, borders=2, **SHAPE),
        SingleSite(name="c", **SHAPE),
    ]
    dcis = [
        Dci(name="ab", between=("a", "b"), rate_bps=1, circuits=2),
        Dci(name="bc", between=("b", "c"), rate_bps=1),
    ]
    fabric = Fabric(sites, dcis)
    for source, destination in itertools.permutations(("a/0/0", "a/2/1", "b/1/1", "c/2/0"), 2):
        found = paths(fabric, source, destination)
        assert {path[-1] for path in found} == {destination}
        assert len(set(map(len, found))) == 1
    assert paths(fabric, "a/0/1", "a/2/1") == [["a/leaf1", "a/2/1"]]
    assert [path[1] for path in paths(fabric, "a/0/0", "a/0/1")] == ["a/spine0", "a/spine1"]
    assert len(paths(fabric, "a/0/0", "b/0/0")) == 2 * 2 * 3


PLANES = Fabric(
    [
        RailSite(name="a", planes=2, spines=2, borders=2, **SHAPE | {"servers": 2}),
        SingleSite(name="b", planes=2, **SHAPE | {"servers": 1}),
        SingleSite(name="c", **SHAPE | {"servers": 1}),
    ],
    [Dci(name=a + b, between=(a, b), rate_bps=1, circuits=2) for a, b in ("ab", "bc", "ca")],
)
NETWORK = Network.from_json(PLANES.wiring())
ORDINARY = routing.routes(NETWORK)
ENDS = [(name, port) for name in PLANES.switches() for port in PLANES.ports[name]]


def lookup(table, address):
    matching = [prefix for prefix in table if ip_address(address) in ip_network(prefix)]
    return table[max(matching, key=lambda prefix: ip_network(prefix).prefixlen)].ports


@pytest.mark.thorough
@given(st.sets(st.sampled_from(ENDS), max_size=25), st.sampled_from(sorted(PLANES.bonds)))
def test_after_any_failures_a_packet_arrives_if_it_can_and_else_ends_on_a_dead_link(failed, bond):
    down = NETWORK.both_ends(failed)
    tables = routing.routes(NETWORK, down)
    graph = nx.Graph((name, PLANES.ports[name][port][0]) for name, port in set(ENDS) - down)
    graph.add_nodes_from(PLANES.nodes())
    graph.remove_nodes_from(set(PLANES.hosts()) - {bond[0]})

    def fates(node, address, visited=()):
        assert node not in visited
        if not PLANES.isSwitch(node):
            return {node}
        onward = (
            {"lost"}
            if (node, port) in down
            else fates(PLANES.ports[node][port][0], address, (*visited, node))
            for port in lookup(tables[node], address)
        )
        return set().union(*onward)

    for switch in PLANES.switches():
        expected = bond[0] if nx.has_path(graph, switch, bond[0]) else "lost"
        assert fates(switch, PLANES.bonds[bond][-1].address) == {expected}


@pytest.mark.thorough
@given(
    st.sets(st.sampled_from(ENDS), max_size=12),
    st.sets(st.sampled_from(ENDS), max_size=24),
    st.sampled_from(sorted(PLANES.bonds)),
    st.booleans(),
)
def test_a_pinned_packet_never_loops_and_strays_only_if_it_may_and_must(
    failed, avoided, bond, falls_back
):
    down, avoided = NETWORK.both_ends(failed), frozenset(NETWORK.both_ends(avoided))
    tables = routing.routes(NETWORK, down, PathPin(avoided, falls_back))
    address = PLANES.bonds[bond][-1].address

    def reaches(switch, off):
        graph = nx.Graph((name, PLANES.ports[name][port][0]) for name, port in set(ENDS) - off)
        graph.add_nodes_from(PLANES.nodes())
        graph.remove_nodes_from(set(PLANES.hosts()) - {bond[0]})
        return nx.has_path(graph, switch, bond[0])

    def fates(node, visited=()):
        """Where it may end, with `strayed` if it crosses a link that it should avoid."""
        assert node not in visited
        if not PLANES.isSwitch(node):
            return {node}
        if not any(ip_address(address) in ip_network(prefix) for prefix in tables[node]):
            return {"no route"}
        found = set()
        for port in lookup(tables[node], address):
            if (node, port) in down:
                found.add("dead link")
            else:
                found |= {"strayed"} if (node, port) in avoided else set()
                found |= fates(PLANES.ports[node][port][0], (*visited, node))
        return found

    for switch in PLANES.switches():
        if reaches(switch, down | avoided):
            assert fates(switch) == {bond[0]}
        elif not falls_back and reaches(switch, avoided):
            assert fates(switch) == {"dead link"}
        elif not falls_back:  # only a change of policy can leave a packet here
            assert lookup(tables[switch], address) == lookup(ORDINARY[switch], address)
            assert fates(switch) - {"strayed"} <= {bond[0], "dead link"}
        elif reaches(switch, down):
            assert fates(switch) == {bond[0], "strayed"}
        else:
            assert fates(switch) - {"strayed"} == {"dead link"}


def test_a_packet_stays_in_its_plane_and_enters_a_site_by_the_plane_of_its_address():
    tables, ports = routing.routes(NETWORK), PLANES.bonds[PLANES.named["a/1/1"], "gpu"]

    def next_hops(switch, plane):
        name = PLANES.named[switch]
        chosen = lookup(tables[name], ports[plane].address)
        return [label(PLANES, PLANES.ports[name][port][0]) for port in chosen]

    assert next_hops("a/plane0/spine0", 1) == ["a/plane0/leaf1"]
    assert next_hops("a/border0", 1) == ["a/plane1/spine0", "a/plane1/spine1"]


@pytest.mark.parametrize(("spines", "circuits"), [(2, 2), (3, 2), (4, 3)])
def test_spraying_takes_every_path_equally_often(spines, circuits):
    sites = [RailSite(name=name, spines=spines, **SHAPE) for name in "ab"]
    fabric = Fabric(sites, [Dci(name="ab", between=("a", "b"), rate_bps=1, circuits=circuits)])
    width = pipeline.spray_width(Network.from_json(fabric.wiring()), [frozenset()])
    rules = pipeline.rules(Network.from_json(fabric.wiring() | {"spray": width}))
    subnet = fabric.wiring()["switches"][fabric.named["b/leaf0"]]["subnet"]

    def choice(switch, source_port):
        own = rules[fabric.named[switch]]
        group = next(r.group for r in own if isinstance(r, pipeline.Spray) and r.prefix == subnet)
        deals = (r for r in own if isinstance(r, pipeline.SprayBucket) and r.group == group)
        return next(deal.port for deal in deals if deal.source_port == source_port)

    taken = Counter(
        tuple(choice(switch, port) for switch in ("a/leaf0", "a/border0", "b/border0"))
        for port in pipeline.SPRAY_PORTS[:width]
    )
    assert (len(taken), len(set(taken.values()))) == (spines * circuits * spines, 1)
