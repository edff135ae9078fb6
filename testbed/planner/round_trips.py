"""Bounds on the paths that a workload's packets may take. They size timers, never results.

`planner.transports`, `planner.phases` and capacity call this.
"""

import itertools
from dataclasses import dataclass

import networkx as nx

from testbed.planner.port_kinds import PortKind, climb, dci_ports
from testbed.planner.routes import site_routes
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.sites import LINK_DELAY_S

_MOST_ROUTES = 64


@dataclass(frozen=True)
class RoundTrip:
    """A path between two zones and back: its kinds of port, its delay, and whether it is lossy."""

    ports: tuple[PortKind, ...]
    """The kinds of port that packets cross, in both directions."""
    propagation_s: float
    lossy: bool

    @property
    def bottleneck_bps(self) -> float:
        return min(port.rate_bps for port in self.ports)


def round_trips(
    scenario: Scenario, one: Zone, other: Zone, *, detours: bool = False
) -> list[RoundTrip]:
    """List the round trips between two zones.

    With `detours`, the list also has the longer routes that a failure may force.
    """
    apart = one.site != other.site
    ends = [port for zone in (one, other) for port in climb(scenario, zone, with_border=apart)]
    graph = scenario.site_graph(one.network)
    routes = site_routes(scenario, one.network, one.site, other.site)
    if detours and apart:
        routes = nx.shortest_simple_paths(nx.Graph(graph), one.site, other.site)
    trips = []
    for sites in itertools.islice(routes, _MOST_ROUTES):
        inside = ends + [port for site in sites[1:-1] for port in _transit(scenario, one, site)]
        choices = (
            [(name, delay_s) for name in graph[a][b] for delay_s in _extremes(scenario, name)]
            for a, b in itertools.pairwise(sites)
        )
        for circuits in itertools.product(*choices):
            dcis = [scenario.dci[name] for name, _ in circuits]
            across = [port for circuit in circuits for port in dci_ports(scenario, *circuit)]
            trips.append(
                RoundTrip(
                    ports=(*inside, *across),
                    propagation_s=sum(LINK_DELAY_S for port in inside if not port.is_bus)
                    + sum(port.delay_s for port in across)
                    + 2 * sum(dci.jitter for dci in dcis),
                    lossy=any(d.loss or (d.limit and d.limit.excess == "drop") for d in dcis)
                    or any(event.loss for event in scenario.events),
                )
            )
    return trips


def _extremes(scenario: Scenario, dci: str) -> list[float]:
    delays_s = scenario.dci[dci].delays_s
    return sorted({min(delays_s), max(delays_s)})


def _transit(scenario: Scenario, start: Zone, site: str) -> list[PortKind]:
    """List the ports that a round trip crosses in a site on its way.

    From one border to another a packet dips to the top tier, in each direction.
    """
    border = scenario.sites[site].border
    if not border or border.count == 1:
        return []
    return 2 * climb(scenario, Zone(site, start.network), with_border=True)[-2:]
