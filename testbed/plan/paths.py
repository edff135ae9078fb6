"""Bounds on the paths that a workload's packets may take. They size timers, never results."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx

from testbed.plan.ports import PortKind, climb, dci_ports
from testbed.scenario.model import Scenario
from testbed.scenario.network import LINK_DELAY_S


@dataclass(frozen=True)
class RoundTrip:
    ports: tuple[PortKind, ...]
    """Those of both directions."""
    propagation_s: float
    lossy: bool

    @property
    def bottleneck_bps(self) -> float:
        return min(port.rate_bps for port in self.ports)


def round_trips(scenario: Scenario, workload: str) -> list[RoundTrip]:
    selections = scenario.workloads[workload].selections(scenario.sites)
    ends = [selection.site for selection in selections]
    if scenario.workloads[workload].kind == "flow":
        pairs = [(ends[0], ends[1])]
    else:
        pairs = list(itertools.combinations_with_replacement(dict.fromkeys(ends), 2))
    return [trip for pair in pairs for trip in _between(scenario, *pair)]


def _between(scenario: Scenario, one: str, other: str) -> Iterator[RoundTrip]:
    inside = [
        port
        for site in (one, other)
        for link in climb(scenario, site, with_border=one != other)
        for port in link
    ]
    graph = scenario.site_graph()
    for sites in nx.all_shortest_paths(graph, one, other):
        for names in itertools.product(*(graph[a][b] for a, b in itertools.pairwise(sites))):
            dcis = [scenario.dci[name] for name in names]
            yield RoundTrip(
                ports=(*inside, *(port for name in names for port in dci_ports(scenario, name))),
                propagation_s=len(inside) * LINK_DELAY_S
                + 2 * sum(dci.delay_s + dci.jitter for dci in dcis),
                lossy=any(dci.loss for dci in dcis),
            )
