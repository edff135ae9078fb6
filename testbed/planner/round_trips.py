"""Bounds on the paths that a workload's packets may take. They size timers, never results.

`planner.transports`, `planner.phases` and capacity call this.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import networkx as nx

from testbed.planner.port_kinds import PortKind, dci_ports, ways_between, ways_out
from testbed.planner.routes import site_routes
from testbed.scenario.dci import DciSettings
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario, of_the_network
from testbed.scenario.sites import LINK_DELAY_S

_MOST_ROUTES = 64
_MOST_COMBINATIONS = 64
_Circuit = tuple[DciSettings, list[PortKind]]


@dataclass(frozen=True)
class RoundTrip:
    """A path between two zones and back: its kinds of port, its delay, and whether it is lossy."""

    ports: tuple[PortKind, ...]
    """The kinds of port that packets cross, in both directions."""
    propagation_s: float
    lossy: bool
    bottleneck_bps: float
    mtu: int
    """The largest packet that all its DCIs carry."""

    def unloaded_s(self, size_bytes: float) -> float:
        """Give its time on an idle network for a packet and an answer of this size together."""
        return self.propagation_s + sum(8 * size_bytes / port.rate_bps for port in self.ports) / 2


def round_trips(
    scenario: Scenario, one: Zone, other: Zone, *, detours: bool = False
) -> Sequence[RoundTrip]:
    """List the round trips between two zones.

    With `detours`, the list also has the longer routes that a failure may force.
    """
    return _round_trips(scenario, one, other, detours and one.site != other.site)


@of_the_network
def _round_trips(scenario: Scenario, one: Zone, other: Zone, detours: bool) -> Sequence[RoundTrip]:
    if one.site == other.site:
        ways = ways_between(scenario, one, other)
    else:
        ways = [a + b for a in _ways_out(scenario, one) for b in _ways_out(scenario, other)]
    routes = site_routes(scenario, one.network, one.site, other.site)
    if detours:
        routes = nx.shortest_simple_paths(
            _simple_graph(scenario, one.network), one.site, other.site
        )
    trips = []
    for sites, ends in itertools.product(itertools.islice(routes, _MOST_ROUTES), ways):
        inside = ends + [port for site in sites[1:-1] for port in _transit(scenario, one, site)]
        choices = [_circuits(scenario, one.network, *two) for two in itertools.pairwise(sites)]
        for circuits in _combinations(choices):
            dcis = [dci for dci, _ in circuits]
            across = [port for _, ports in circuits for port in ports]
            trips.append(
                RoundTrip(
                    ports=(*inside, *across),
                    propagation_s=sum(LINK_DELAY_S for port in inside if not port.is_bus)
                    + sum(port.delay_s for port in across)
                    + 2 * sum(dci.jitter for dci in dcis),
                    lossy=any(d.loss or (d.limit and d.limit.excess == "drop") for d in dcis)
                    or _events_lose(scenario),
                    bottleneck_bps=min(port.rate_bps for port in (*inside, *across)),
                    mtu=min([scenario.mtu, *(dci.mtu for dci in dcis if dci.mtu)]),
                )
            )
    return trips


_ways_out = of_the_network(ways_out)


@of_the_network
def _simple_graph(scenario: Scenario, network: str) -> "nx.Graph[str]":
    return nx.Graph(scenario.site_graph(network))


@of_the_network
def _events_lose(scenario: Scenario) -> bool:
    return any(event.loss for event in scenario.events)


@of_the_network
def _circuits(scenario: Scenario, network: str, one: str, other: str) -> list[_Circuit]:
    """List the shortest and the longest circuit of each DCI between two neighbours."""
    dcis = {name: scenario.dci[name] for name in scenario.site_graph(network)[one][other]}
    return [
        (dci, dci_ports(scenario, name, delay_s))
        for name, dci in dcis.items()
        for delay_s in sorted({min(dci.delays_s), max(dci.delays_s)})
    ]


def _combinations(choices: list[list[_Circuit]]) -> Iterable[Sequence[_Circuit]]:
    """Take a circuit for each hop, in every way. If those are too many, go by rank of delay."""
    if math.prod(map(len, choices)) <= _MOST_COMBINATIONS:
        return itertools.product(*choices)
    ranked = [sorted(own, key=lambda circuit: circuit[1][0].delay_s) for own in choices]
    return ([own[min(n, len(own) - 1)] for own in ranked] for n in range(max(map(len, ranked))))


def _transit(scenario: Scenario, start: Zone, site: str) -> list[PortKind]:
    """List the ports that a round trip crosses in a site on its way.

    From one border to another a packet dips to the top tier, in each direction.
    """
    if _exits(scenario, site) == 1:
        return []
    return 2 * _ways_out(scenario, Zone(site, start.network))[0][-2:]


@of_the_network
def _exits(scenario: Scenario, site: str) -> int:
    return scenario.sites[site].topology(site).exits
