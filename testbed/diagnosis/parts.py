"""Splits a burst's time into its parts, and finds the port at which each delay arose.

`diagnosis.summary` calls it for each burst on the critical path.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from testbed.contract.ports import BUS_OUT, HOST_ROLES
from testbed.contract.records import Route
from testbed.diagnosis.critical_path import Burst
from testbed.diagnosis.evidence import Evidence, Span, length
from testbed.diagnosis.history import History

PARTS = (
    "compute",
    "serialisation",
    "propagation",
    "queueing",
    "rate_cuts",
    "pauses",
    "loss_recovery",
)
NCCL_PARTS = "nccl", "credits"
"""The parts that only a job under NCCL has: the library's own work, and waiting for its slots."""
FULL = 0.85
"""The load, in frame bytes, from which a port counts as busy all the time."""
_NEGLIGIBLE = 0.02  # of a burst's time, and too little to search the job's other streams for


class Delay(NamedTuple):
    """Time that a burst took beyond what the sender's NIC and the fibre alone would have taken."""

    part: str
    time: float
    burst: Burst
    queue: int
    port: int | None
    narrow: bool = False
    """True if the port is slower than the NIC, so the burst would have waited even alone."""
    shared: bool = False
    """True if the port needed this time for the job's other messages, whatever senders did."""
    stalled: bool = False
    """True if the sender was waiting for a timeout."""


class Splitter:
    """The analysis of where one burst's time went."""

    def __init__(self, history: History, evidence: Evidence, burst: Burst) -> None:
        self._history, self._evidence, self._burst = history, evidence, burst
        self._connection, stream = history.streams[burst.stream]
        self._route = history.route(burst.stream, history.routing(burst.end))
        self._queue, self._ports = self._route.queue, history.plan.ports
        self._whole: list[Span] = [(burst.start, burst.end)]
        self._roce = bool(stream.transport.roce)
        payload, self._header, _ = stream.transport.settings.framing
        self._packets = sum(-(-size // payload) for size in burst.sizes)
        self._last_payload = (burst.sizes[-1] - 1) % payload + 1

    def split(self) -> tuple[dict[str, float], list[Delay]]:
        """Give the burst's time in each of `PARTS`, and its delays with the port of each."""
        burst, route = self._burst, self._route
        usual = self._history.route(burst.stream, 0)
        nics = [port for port in usual.shares if self._ports[port].role in HOST_ROLES]
        at_line = max(self._time_on(usual, port, self._ports[port].rate) for port in nics)
        alone = {
            port: self._time_on(route, port, self._history.rate(port, self._queue, burst.end))
            for port in route.shares
        }
        narrowest = max(alone, key=lambda port: alone[port])
        first_hop = self._frame_bytes(nics[0]) * 1e9 / self._ports[nics[0]].rate
        hops = sum(self._crossing(port) * share for port, share in route.shares.items())
        # These are means over noise and paths, and this burst may have been luckier.
        fixed = {"hops": max(hops - first_hop, 0), "line": at_line}
        fixed["propagation"] = self._history.propagation(route)
        _take(fixed, max(sum(fixed.values()) - (burst.end - burst.start), 0))
        later_hops, at_line, propagation = fixed.values()

        waits = self._waits(at_line, first_hop, later_hops + propagation)
        stalled = min(sum(burst.stalls), waits["recovering"])
        waits["recovering"] -= stalled
        nic = next(port for port in route.shares if self._ports[port].role in HOST_ROLES)
        turns = _take(waits, self._time_for_own_messages(nic, self._ports[nic].rate))
        narrow = _take(waits, max(alone[narrowest] - at_line, 0))
        avoidable = [
            *self._at_sender(waits["sender"]),
            *self._on_the_way(waits["flight"]),
            self._delay("rate_cuts", waits["held"], self._cut_by),
            self._delay("loss_recovery", waits["recovering"], self._lost_at),
        ]
        delays = [
            Delay("serialisation", turns, burst, self._queue, nic),
            Delay("serialisation", narrow, burst, self._queue, narrowest, narrow=True),
            self._delay("loss_recovery", stalled, self._lost_at)._replace(stalled=True),
            *self._less_the_bottleneck(avoidable, alone, at_line + turns + narrow),
        ]
        parts = defaultdict(float, serialisation=at_line + later_hops, propagation=propagation)
        for delay in delays:
            parts[delay.part] += delay.time
        return parts, [delay for delay in delays if delay.time > 0]

    def _wire_bytes(self, port: int) -> int:
        return sum(self._burst.sizes) + self._packets * (self._header + self._ports[port].overhead)

    def _frame_bytes(self, port: int) -> int:
        return self._last_payload + self._header + self._ports[port].overhead

    def _time_on(self, route: Route, port: int, rate: float) -> float:
        return self._wire_bytes(port) * route.shares[port] * 1e9 / rate

    def _crossing(self, index: int) -> float:
        """Give the time to store and forward the last frame. In a site, noise is part of that."""
        if not (wire := self._ports[index].wire):
            return 0
        noise = 0 if self._ports[index].dci else wire.jitter / 2
        return self._frame_bytes(index) * 1e9 / wire.rate + noise

    def _less_the_bottleneck(
        self, delays: list[Delay], alone: dict[int, float], counted: float
    ) -> Iterator[Delay]:
        """Split off the time that the route's busiest port needed for all of the job's bytes.

        No sender could have saved it. Where senders slowed down or resent, it is serialisation.
        """
        port, left = None, 0.0
        beyond = [each for each in alone if self._ports[each].role not in HOST_ROLES]
        if beyond and sum(delay.time for delay in delays) > _NEGLIGIBLE * length(self._whole):
            rates = {
                each: self._history.rate(each, self._queue, self._burst.end) for each in beyond
            }
            port = max(
                beyond, key=lambda each: self._evidence.carried(each, self._whole) / rates[each]
            )
            left = alone[port] + self._time_for_own_messages(port, rates[port]) - counted
        for delay in delays:
            left -= (taken := min(delay.time, max(left, 0)))
            part = delay.part if delay.part in ("queueing", "pauses") else "serialisation"
            yield delay._replace(part=part, time=taken, port=port, shared=True)
            yield delay._replace(time=delay.time - taken)

    def _time_for_own_messages(self, port: int, rate: float) -> float:
        """Give how long a port spent during the burst on the job's other messages."""
        history, stream = self._history, self._burst.stream
        size = sum(
            size
            for other, size in self._evidence.users(port, self._whole).items()
            if other != stream and history.streams[other][0].workload == self._connection.workload
        )
        framing = self._wire_bytes(port) / max(sum(self._burst.sizes), 1)
        return size * framing * 1e9 / rate

    def _waits(self, at_line: float, first_hop: float, idle_flight: float) -> dict[str, float]:
        """Give the burst's waits, in the order in which unavoidable time is taken out of them."""
        burst = self._burst
        earliest, latest = burst.start + at_line, burst.end - idle_flight
        sent = min(max(burst.left + first_hop, earliest), latest)
        extra = max(sent - earliest, 0)
        recovering = min(max(burst.recovering, 0), extra)
        held = min(burst.held, extra - recovering)
        waits = {"sender": extra - recovering - held, "held": held, "flight": latest - sent}
        if not self._roce and self._evidence.load(self._sender_port(), self._whole) < FULL:
            window = self._evidence.window(self._connection.id, burst.start)
            fits = sum(burst.sizes) * len(self._connection.streams) <= window
            waits["flight" if fits else "held"] += waits["sender"]
            waits["sender"] = 0
        return waits | {"recovering": recovering}

    def _sender_port(self) -> int:
        own = [p for p in self._route.shares if self._ports[p].role in (*HOST_ROLES, BUS_OUT)]
        return (
            max(own, key=lambda port: self._evidence.load(port, self._whole)) if own[1:] else own[0]
        )

    def _at_sender(self, time: float) -> list[Delay]:
        """Taking turns with the job's other messages on a NIC is part of sending them all."""
        if not time:
            return []
        burst, evidence, port = self._burst, self._evidence, self._sender_port()
        paused = min(evidence.gained("paused", port, self._queue, self._whole), time)
        others = evidence.users(port, self._whole)
        others.pop(burst.stream, None)
        workload = self._connection.workload
        own = sum(n for s, n in others.items() if self._history.streams[s][0].workload == workload)
        share = own / sum(others.values()) if others else 1
        part = "queueing" if self._ports[port].role == BUS_OUT else "serialisation"
        return [
            self._delay("pauses", paused, lambda: self._pause_source(port)),
            Delay(part, (time - paused) * share, burst, self._queue, port),
            Delay("queueing", (time - paused) * (1 - share), burst, self._queue, port),
        ]

    def _on_the_way(self, time: float) -> list[Delay]:
        burst, evidence = self._burst, self._evidence
        flight = [(min(burst.left, burst.end - 1), burst.end)]
        paused = {
            port: evidence.gained("paused", port, self._queue, flight)
            for port in self._route.shares
            if self._ports[port].role not in HOST_ROLES
        }
        port = max(paused, key=lambda port: paused[port])
        stopped = min(paused[port], time)
        return [
            self._delay("pauses", stopped, lambda: self._pause_source(port)),
            self._delay("queueing", time - stopped, self._deepest),
        ]

    def _delay(self, part: str, time: float, find_port: Callable[[], int | None]) -> Delay:
        return Delay(part, time, self._burst, self._queue, find_port() if time else None)

    def _port_with_most(
        self, counter: str, spans: list[Span], among: Iterable[int] = ()
    ) -> int | None:
        ports = among or self._route.shares
        gains = {port: self._evidence.gained(counter, port, self._queue, spans) for port in ports}
        return max(gains, key=lambda port: gains[port]) if any(gains.values()) else None

    def _deepest(self) -> int | None:
        """Find the port on the route at which a packet would have waited longest."""
        waits = {
            port: self._evidence.gained("depth", port, self._queue, self._whole)
            / self._history.rate(port, self._queue, self._burst.end)
            for port in self._route.shares
        }
        return max(waits, key=lambda port: waits[port]) if any(waits.values()) else None

    def _broken(self) -> int | None:
        burst, history = self._burst, self._history
        for port in history.route(burst.stream, history.routing(burst.start)).shares:
            if (found := history.impairment(port, *self._whole[0])) and not found[1].up:
                return port
        return None

    def _lossy(self) -> int | None:
        for port in self._route.shares:
            wire, found = self._ports[port].wire, self._history.impairment(port, *self._whole[0])
            if wire and (wire.loss or wire.policer or (found and found[1].loss)):
                return port
        return None

    def _lost_at(self) -> int | None:
        """Find the port that lost packets. If none did, a queue must have outlasted the timeout."""
        ever = [(0, self._burst.end)]
        return _first(
            self._broken(),
            self._port_with_most("drops", self._whole),
            self._lossy(),
            self._port_with_most("drops", ever),
            self._deepest(),
        )

    def _cut_by(self) -> int | None:
        """Find the port that caused a rate cut, which may outlast the congestion there."""
        signals = ("marks",) if self._roce else ("drops", "marks")
        signalled = (
            self._port_with_most(signal, spans)
            for spans in (self._whole, [(0, self._burst.end)])
            for signal in signals
        )
        loads = {port: self._evidence.load(port, self._whole) for port in self._route.shares}
        full = [port for port, load in loads.items() if load >= FULL]
        lossy = None if self._roce else self._lossy()
        waiting = self._port_with_most("depth", self._whole, full) if full else None
        return _first(self._broken(), *signalled, lossy, waiting, *full)

    def _pause_source(self, port: int) -> int:
        """The queue downstream that is full though nothing stops it, if there is one."""
        seen = {port}
        while True:
            beyond = [i for i, p in enumerate(self._ports) if p.node == self._ports[port].peer]
            deepest = self._port_with_most("depth", self._whole, beyond)
            if deepest is None or deepest in seen:
                return port
            if not self._evidence.gained("paused", deepest, self._queue, self._whole):
                return deepest if self._evidence.load(deepest, self._whole) >= FULL else port
            seen.add(port := deepest)


def _take(waits: dict[str, float], wanted: float) -> float:
    left = wanted
    for key, time in waits.items():
        waits[key] -= min(time, left)
        left -= min(time, left)
    return wanted - left


def _first(*ports: int | None) -> int | None:
    return next((port for port in ports if port is not None), None)
