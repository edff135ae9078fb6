"""The fabrics' wiring, and where the controller's rules take a packet."""

import ast
import itertools
from ipaddress import ip_address, ip_network

import pytest

from controllers import pipeline
from controllers.network import Network
from tests.scenarios import ROOT
from topologies import Dci, Fabric, FlatSite, RailSite, SingleSite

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
        routes = [rule for rule in tables[node] if isinstance(rule, pipeline.Route)]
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
    assert (site.spine_link_bps, site.border_link_bps) == (spine_bps, border_bps)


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


@pytest.mark.parametrize("package", ["topologies", "controllers"])
def test_the_fabrics_and_the_controller_stand_alone(package):
    for file in (ROOT / package).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "testbed" not in ast.unparse(node), file
