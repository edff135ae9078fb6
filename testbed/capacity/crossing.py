"""How traffic between two sites divides over borders and circuits, if ECMP splits it evenly."""

from collections import defaultdict
from collections.abc import Sequence

import networkx as nx

from controllers.routing import DCI_COST, HOP_COST
from testbed.capacity.tiers import BORDER_LINKS, DOWN, UP, circuit_ends
from testbed.planner import pins
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.separation import Pin

_BELOW = -1
"""Stands, in the place of a border's number, for all of a site that is below its borders."""

_Switch = tuple[str, int]
Bundle = tuple[str, str, int]
"""A tier, a direction, and a number in the tier."""


def shares(
    scenario: Scenario, one: Zone, other: Zone, pinned: Sequence[Pin | None]
) -> dict[Bundle, float]:
    """A circuit may be used if any of the pins allows it."""
    graph: nx.MultiDiGraph[_Switch] = nx.MultiDiGraph()
    for name, (near, far) in circuit_ends(scenario).items():
        dci = scenario.dci[name]
        if dci.network != one.network:
            continue
        allowed = (pins.circuits(scenario, p, name) if p else range(dci.circuits) for p in pinned)
        for circuit in sorted(set().union(*allowed)):
            ends = (dci.between[0], int(near[circuit])), (dci.between[1], int(far[circuit]))
            for a, b in (ends, ends[::-1]):
                graph.add_edge(a, b, (f"dci/{name}", f"{a[0]}>{b[0]}", circuit), weight=DCI_COST)
    for site, number in list(graph):
        tier, below = f"{site}/{BORDER_LINKS}", (site, _BELOW)
        graph.add_edge(below, (site, number), (tier, UP, number), weight=HOP_COST)
        graph.add_edge((site, number), below, (tier, DOWN, number), weight=HOP_COST)

    costs = nx.single_source_dijkstra_path_length(graph, (other.site, _BELOW))
    arriving: dict[_Switch, float] = defaultdict(float, {(one.site, _BELOW): 1})
    found: dict[Bundle, float] = {}
    for switch in sorted(costs, key=costs.__getitem__, reverse=True):
        closer = [
            (peer, bundle)
            for _, peer, bundle, link in graph.out_edges(switch, keys=True, data=True)
            if costs[peer] + link["weight"] == costs[switch]
        ]
        for peer, bundle in closer if arriving[switch] else ():
            found[bundle] = arriving[switch] / len(closer)
            arriving[peer] += found[bundle]
    return found
