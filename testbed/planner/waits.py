"""The longest that packets can wait on their paths, from which `planner.transports` sizes timers.

It depends on a sender's classes and paths and on nothing else of it, so senders share the work. A
class that carries nothing delays nobody, so its settings must move no timer.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from testbed.contract import frames
from testbed.contract.ports import HEADER_QUEUE_BYTES, Queue
from testbed.contract.scale import Nanos, Scale, frame_time
from testbed.planner.events import Impairment
from testbed.planner.phases import Phase
from testbed.planner.port_kinds import PortKind
from testbed.planner.round_trips import RoundTrip, round_trips
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario

_TIMEOUT_MARGIN = 1.25
_WINDOW_BDPS = 1.5


class PathBounds(NamedTuple):
    """What a sender must allow for between two zones."""

    longest_rtt: Nanos
    timeout: Nanos
    """A time that outlasts full queues and pauses, while nothing has changed."""
    later_timeouts: tuple[Nanos, ...]
    """The same after each of the scenario's changes."""
    longest_timeout: Nanos
    blind_bytes: float
    """The fewest bytes that are sent before a loss can show."""


class PlannedPorts:
    """The network as transports need to know it: its queues under each policy, and its faults."""

    def __init__(
        self,
        scenario: Scenario,
        scale: Scale,
        phases: Sequence[Phase],
        faults: Sequence[Impairment],
    ) -> None:
        self.scenario, self.scale, self.phases = scenario, scale, phases
        self.states = Impairment(), *faults
        self.detours = scenario.pins_circuits or any(each.detours for each in faults)
        """True if packets may ever take a longer route."""
        self.nics = sum(site.topology(name).host_ports for name, site in scenario.sites.items())
        self.slowest_bps = min(kind.rate_bps for kind in phases[0].queues)
        # A user's program may send with any DSCP.
        anything = any(workload.runs_program for workload in scenario.workloads.values())
        self._in_use = [{*p.classes.by_name} if anything else p.classes.in_use for p in phases]
        self.trims = functools.cache(self._trims)
        self._of_classes = functools.cache(lambda names: _ClassWaits(self, names))

    def queues_in_use(self, port: PortKind) -> list[list[Queue]]:
        """List, for each policy, the queues of a port that some traffic may be in."""
        phases = zip(self.phases, self._in_use, strict=True)
        return [[q for q in phase.queues[port] if q.name in names] for phase, names in phases]

    def _trims(self, port: PortKind) -> bool:
        return any(queue.trims for queues in self.queues_in_use(port) for queue in queues)

    def bounds(self, sender: str, one: Zone, other: Zone) -> PathBounds:
        """Bound a sender's round trips between two zones."""
        names = tuple(frozenset(phase.classes.all_of(sender)) for phase in self.phases)
        return self._of_classes(names).between(one, other)


class _ClassWaits:
    """The waits of packets that are in these classes, which are given for each policy."""

    def __init__(self, ports: PlannedPorts, names: Sequence[frozenset[str]]) -> None:
        self._ports, self._scenario, self._scale = ports, ports.scenario, ports.scale
        self._names = names
        self.between = functools.cache(self._between)
        self._own = functools.cache(self._own_queues)
        self._wait = functools.cache(self._longest_wait)
        self._drains = functools.cache(self._drain_times)
        self._smallest = functools.cache(self._smallest_limit)
        self._held = {kind: self._most_held(kind) for kind in ports.phases[0].queues}
        self._most_held_anywhere: list[int] = list(map(max, zip(*self._held.values(), strict=True)))

    def _between(self, one: Zone, other: Zone) -> PathBounds:
        trips, states = round_trips(self._scenario, one, other), self._ports.states
        rtts = {state: self._longest_rtt(one, other, state) for state in dict.fromkeys(states)}
        waits = {state: rtt + self._longest_pause(trips, state) for state, rtt in rtts.items()}
        timeouts = [Nanos(round(waits[state] * _TIMEOUT_MARGIN)) for state in states]
        return PathBounds(
            longest_rtt=Nanos(max(rtts.values())),
            timeout=timeouts[0],
            later_timeouts=tuple(timeouts[1:]),
            longest_timeout=max(timeouts),
            blind_bytes=min(map(self._bytes_sent_before_a_loss_shows, trips)),
        )

    def _own_queues(self, port: PortKind) -> list[list[Queue]]:
        """List, for each policy, the queues of a port that the packets are in."""
        phases = zip(self._ports.phases, self._names, strict=True)
        return [[q for q in phase.queues[port] if q.name in names] for phase, names in phases]

    def _most_held(self, port: PortKind) -> list[int]:
        """Give the largest limit of a lossless queue that they may be in, up to each policy."""
        return _so_far([q.limit or 0 for q in own if q.lossless] for own in self._own(port))

    def _smallest_limit(self, port: PortKind) -> float:
        return min(
            (q.limit for own in self._own(port) for q in own if q.limit), default=float("inf")
        )

    def _bytes_sent_before_a_loss_shows(self, trip: RoundTrip) -> float:
        full_queue = 0 if trip.lossy else min(map(self._smallest, trip.ports))
        return self._scale.size(trip.bottleneck_bps / 8 * trip.propagation_s) + full_queue

    def _longest_pause(self, trips: Iterable[RoundTrip], state: Impairment) -> int:
        """Bound the time for which flow control can hold up a packet.

        In a lossless class, a packet can wait while every NIC's buffer drains by one link.
        """
        largest, held = self._most_held_anywhere[state.policy], self._held
        if not (largest and any(held[port][state.policy] for trip in trips for port in trip.ports)):
            return 0
        slowest_bps = min([self._ports.slowest_bps, *(bps for _, bps in state.slowest_bps)])
        return self._ports.nics * largest * 10**9 // self._scale.rate(slowest_bps)

    def _longest_rtt(self, one: Zone, other: Zone, state: Impairment) -> int:
        roundabout = state.detours or self._scenario.pins_circuits
        return max(
            self._scale.time(trip.propagation_s)
            + sum(self._wait(p, state) for p in trip.ports)
            + self._behind_headers(trip)
            for trip in round_trips(self._scenario, one, other, detours=roundabout)
        )

    def _behind_headers(self, trip: RoundTrip) -> int:
        """Bound the wait at a port that trims a whole window of every NIC at once."""
        if not any(map(self._ports.trims, trip.ports)):
            return 0
        rate, framing = self._scale.rate(trip.bottleneck_bps), frames.uet(trip.mtu)
        window = _WINDOW_BDPS * rate * self._scale.time(trip.unloaded_s(framing.frame_bytes)) / 1e9
        headers = min(
            self._ports.nics * (window / framing.payload_bytes + 1),
            HEADER_QUEUE_BYTES / framing.header_bytes,
        )
        return round(headers * frame_time(framing.header_bytes, rate))

    def _longest_wait(self, port: PortKind, state: Impairment) -> int:
        rates_bps = [port.rate_bps, *(bps for kind, bps in state.slowest_bps if kind == port)]
        if port.dci and (limit := self._scenario.dci[port.dci].limit) and limit.excess == "queue":
            rates_bps.append(limit.rate)
        return self._drains(port, self._scale.on(port.dci).rate(min(rates_bps)))[state.policy]

    def _drain_times(self, port: PortKind, rate: int) -> list[int]:
        """Bound a packet's wait at a port of this rate, under any policy up to each one.

        It is the time to drain the whole port, or this class at its own share, whichever is longer.
        """

        def wait(own: Queue, queues: Sequence[Queue]) -> int:
            weights = [queue.weight for queue in queues if not queue.strict]
            own_rate = min(rate * (1 if own.strict else own.weight / sum(weights)), own.cap or rate)
            drain_s = max(sum(q.limit or 0 for q in queues) / rate, (own.limit or 0) / own_rate)
            return round(drain_s * 1e9) + 2 * frame_time(self._scenario.frame_bytes, own_rate)

        phases = zip(self._ports.queues_in_use(port), self._own(port), strict=True)
        return _so_far([wait(queue, queues) for queue in own] for queues, own in phases)


def _so_far(groups: Iterable[list[int]]) -> list[int]:
    """Give the largest number of the first group, of the first two, and so on."""
    return list(itertools.accumulate((max(group, default=0) for group in groups), max))
