"""The delay and the rate between two GPUs on an idle network, for NCCL's bounds.

`planner.jobs` gives these to workloads, and capacity and the planner's warnings use them too.
"""

import functools
import math

from testbed.collectives.nccl.bounds import IdlePath
from testbed.planner.port_kinds import PortKind
from testbed.planner.round_trips import RoundTrip, round_trips
from testbed.scenario.endpoints import Gpu, Zone
from testbed.scenario.model import Scenario
from testbed.scenario.sites import LINK_DELAY_S
from topologies.site import GPU_NETWORK

_SHORTEST_HOP_S = 2 * LINK_DELAY_S


class IdlePaths:
    """A function from two GPUs of a scenario to the way between them."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._sites = scenario, scenario.sites
        self._between = functools.cache(self._find)

    def __call__(self, one: Gpu, other: Gpu) -> IdlePath:
        same_rail = len({*map(self._sites[one.site].rail_of, (one.gpu, other.gpu))}) == 1
        return self._between(one.site, other.site, one.server == other.server, same_rail)

    def _find(self, one: str, other: str, same_server: bool, same_rail: bool) -> IdlePath:
        site = self._sites[one]
        if one == other and same_server and site.scale_up:
            return IdlePath(_SHORTEST_HOP_S, site.scale_up, 2 * 8 / site.scale_up, local=True)
        trips = round_trips(self._scenario, Zone(one, GPU_NETWORK), Zone(other, GPU_NETWORK))
        return IdlePath(
            delay_s=_SHORTEST_HOP_S if one == other else min(map(_one_way_s, trips)),
            rate_bps=min(self._sites[name].nic * self._sites[name].planes for name in (one, other)),
            seconds_per_byte=max(sum(8 / self._rate_bps(port) for port in t.ports) for t in trips)
            / 2,
            between_sites_bps=max(map(self._across_bps, trips)),
            relayed=one == other and site.hops_rails and not same_rail,
        )

    def _across_bps(self, trip: RoundTrip) -> float:
        dcis = self._scenario.dci
        rates_bps = (self._rate_bps(p) * dcis[p.dci].circuits for p in trip.ports if p.dci)
        return min(rates_bps, default=math.inf)

    def _rate_bps(self, port: PortKind) -> float:
        """Give the part of a port's rate that the emulated ranks have."""
        return port.rate_bps / self._scenario.stand_in.circuit_factors.get(port.dci or "", 1)


def _one_way_s(trip: RoundTrip) -> float:
    """Give half of a round trip's propagation, without its jitter."""
    return sum(p.delay_s if p.dci else LINK_DELAY_S for p in trip.ports if not p.is_bus) / 2
