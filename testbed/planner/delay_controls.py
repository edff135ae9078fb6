"""The settings of Swift and NSCC, which go by a flow's round trips, for `planner.transports`.

docs/transports.md gives their rules, and the reasons for what is done about distance.
"""

import math
from collections.abc import Sequence

from testbed.contract.connections import Delays, NsccSettings, SwiftSettings
from testbed.contract.frames import UET_HEADER_BYTES
from testbed.contract.scale import Nanos, Scale
from testbed.planner.round_trips import RoundTrip, round_trips
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario, of_the_network
from testbed.scenario.transports import SwiftKeys, UetKeys
from topologies.site import GPU_NETWORK

_REFERENCE_BDP_BYTES, _REFERENCE_RTT_S = 150_000, 12e-6
_IDLE_DELAY_S = 1e-6
_TARGET_WITH_TRIMMING = 0.75  # of a round trip
_JITTER_FRAMES = 2
"""The frames by which a NIC's noise and a sprayed neighbour can delay a packet on an idle path."""
_LONGEST_NS = 2**43


@of_the_network
def site_rtt_s(scenario: Scenario) -> float:
    """Give the longest unloaded round trip inside any site."""
    zones = (Zone(site, GPU_NETWORK) for site in scenario.sites)
    return max(_longest_s(scenario, round_trips(scenario, zone, zone)) for zone in zones)


def _longest_s(scenario: Scenario, trips: Sequence[RoundTrip]) -> float:
    return max(trip.unloaded_s(scenario.frame_bytes + UET_HEADER_BYTES) for trip in trips)


class DelayControls:
    """The planner of a sender's congestion control on its `trips`, or after a failure `detours`."""

    def __init__(
        self,
        scenario: Scenario,
        scale: Scale,
        paths: tuple[Sequence[RoundTrip], Sequence[RoundTrip]],
        payload_bytes: int,
        *,
        sprays: bool,
    ) -> None:
        trips, detours = paths
        self._scenario, self._scale, self._packet = scenario, scale, payload_bytes / scale.shrink
        self._base_s, self._detour_s = _longest_s(scenario, trips), _longest_s(scenario, detours)
        self._frame_s = 8 * scenario.frame_bytes / min(trip.bottleneck_bps for trip in trips)
        # Sprayed over circuits of different lengths, it must not take the longer for queues.
        self._least_s = sprays * max(sum(port.delay_s for port in trip.ports) for trip in trips)

    def swift(self, keys: SwiftKeys) -> SwiftSettings:
        rtt_s = site_rtt_s(self._scenario)
        delays, boost = self._delays(rtt_s, keys.target), self._boost(rtt_s)
        return SwiftSettings(
            delays, self._packet, self._time(keys.range), keys.beta, keys.max_cut, boost
        )

    def nscc(self, keys: UetKeys, *, trims: bool) -> NsccSettings:
        rtt_s = keys.network_rtt or site_rtt_s(self._scenario)
        target_s = keys.target or rtt_s * (_TARGET_WITH_TRIMMING if trims else 1)
        noise_s = _JITTER_FRAMES * self._frame_s * self._scale.shrink
        return NsccSettings(
            delays=self._delays(rtt_s, target_s),
            packet=self._packet,
            reference_bdp=_REFERENCE_BDP_BYTES / self._scale.shrink,
            reference_rtt=self._time(_REFERENCE_RTT_S),
            idle_delay=self._time(max(_IDLE_DELAY_S, noise_s)),
            boost=self._boost(rtt_s),
            damping=self._time(max(self._base_s / self._boost(rtt_s) - rtt_s, 0)),
        )

    def _boost(self, near_rtt_s: float) -> float:
        """Halfway, as a ratio, between a near flow's steps and those that keep its pace."""
        return math.sqrt(max(self._base_s / near_rtt_s, 1))

    def _delays(self, rtt_s: float, target_s: float) -> Delays:
        grain_s = _JITTER_FRAMES * self._frame_s * (self._scale.shrink - 1)
        rerouted_s = max(self._base_s, self._detour_s)
        times_s = self._base_s, self._least_s, rerouted_s, rtt_s, target_s, grain_s
        return Delays._make(map(self._time, times_s))

    def _time(self, time_s: float) -> Nanos:
        return Nanos(min(max(self._scale.time(time_s), 1), _LONGEST_NS))
