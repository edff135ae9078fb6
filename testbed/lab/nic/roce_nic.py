"""The RoCE NIC in Python, which works in batches, without the batches showing on the wire.

It is the reference for the kernel's NIC, and runs users' congestion controls and on stock kernels.
`lab.nic.connections` opens one for each bond that carries RoCE.

A busy NIC wakes once a tick, which is one batch at its line rate. It then hands the kernel the
packets that are due before the next tick, each stamped with its own time to leave, and reads what
arrived, each stamped with its time of arrival. An arrival that must be acted on at once (the end
of a message, an ACK request, a mark, or feedback that a sender may be waiting for) wakes it
between ticks. A CNP need not: what is due before the next tick is with the kernel already.
A NIC that is paused sleeps until a frame leaves again.
"""

import select
import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from operator import itemgetter

from testbed.contract.connections import Bond, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import UsablePorts
from testbed.contract.scale import NEVER, frame_time
from testbed.lab.journal import Journal
from testbed.lab.loop import Loop, Timer
from testbed.lab.nic.backend import NO_FLOW, RAN_OUT_OF_RETRIES
from testbed.lab.nic.host import NicHost
from testbed.lab.nic.queue_pair import QueuePair
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.frames import PSN_MASK, Frame
from testbed.lab.nic.roce.receiver import Notifier
from testbed.lab.nic.sockets import NicSockets
from testbed.lab.series import Series
from testbed.linux.batches import FrameBatch

SPARE_FRAMES = 2
"""The frames that a NIC queues beyond the next tick, so that waking a little late leaves no gap."""

_AT_ONCE = -NEVER
_NOTHING = struct.Struct("")
_ONCE = select.EPOLLIN | select.EPOLLONESHOT


class PythonNics:
    """The Python NICs of all hosts."""

    def __init__(
        self,
        plan: Plan,
        hosts: Mapping[Bond, NicHost],
        loop: Loop,
        logs: Mapping[str, Series],
        journal: Journal,
    ) -> None:
        self._plan, self._rtts, self._journal, batch = plan, logs["rtts"], journal, FrameBatch()
        self._nics = {bond: Nic(plan, host, loop, batch) for bond, host in hosts.items()}

    def queue_pair(self, stream: Stream, usable: UsablePorts, flow: int, start: int) -> QueuePair:
        def measured(time: int, rtt: int) -> None:
            if flow != NO_FLOW:
                self._rtts.add(time, flow, rtt)

        ends = self._nics[stream.source], self._nics[stream.destination]
        return QueuePair(self._plan, stream, *ends, usable, measured, self._journal)

    def flush_logs(self) -> None:
        """Do nothing, because each row is logged as it is made."""

    def lost_entries(self) -> int:
        return sum(nic.lost_frames() for nic in self._nics.values())


class Nic:
    """The RoCE NIC that serves all of a host's ports on one network."""

    def __init__(self, plan: Plan, host: NicHost, loop: Loop, batch: FrameBatch) -> None:
        self.host = host
        self.outgoing: dict[int, QueuePair] = {}
        self.incoming: dict[int, QueuePair] = {}
        self.notifiers: dict[int, Notifier] = defaultdict(Notifier)
        """The notifier of each port, for the queue pairs whose CNPs are moderated together."""
        self._loop = loop
        self._batch = batch
        self._frame_time = frame_time(plan.frame_bytes, host.rate)
        self._tick = plan.batch * self._frame_time
        self._depth = (plan.batch + SPARE_FRAMES) * plan.frame_bytes
        # A tick at the line rate can bring this many of the shortest frames.
        slots = max(512, self._depth // 84)
        self._ports = [NicSockets(host, port, slots) for port in host.ports]

        self._sending: dict[int, QueuePair] = {}
        self._holding: dict[int, QueuePair] = {}  # receivers that wait before their next CNP
        self._muted: set[int] = set()
        self._hurried = {"naks": False, "acks": False}
        self._frames: list[list[tuple[int, Frame]]] = [[] for _ in host.ports]
        self._ended: list[tuple[QueuePair, int, int]] = []
        self._last_data = self._last_departure = -NEVER
        self._stalled = False
        self._polled: list[NicSockets] = []  # ports that are read each tick, not on arrival
        self._timer = Timer(loop, self._service)
        self._set_interrupts()
        for port in self._ports:
            loop.watch(port.interrupts.socket, select.EPOLLIN, self._service)
            loop.watch(port.arrivals.socket, _ONCE, partial(self._on_first_arrival, port))
            loop.watch(port.departures.socket, select.EPOLLONESHOT, self._on_moving_again)

    def lost_frames(self) -> int:
        """Count the frames that this NIC's rings had no room for."""
        return sum(port.arrivals.dropped() + port.departures.dropped() for port in self._ports)

    def hurry_feedback(self, **kinds: bool) -> None:
        """Wake at once from now on for `naks`, or for `acks` too, and not at the next tick."""
        hurried = {kind: before or kinds[kind] for kind, before in self._hurried.items()}
        if hurried != self._hurried:
            self._hurried = hurried
            self._set_interrupts()

    def start_sending(self, pair: QueuePair) -> None:
        """Look at a queue pair's sender at once, because it may have something to send."""
        self._sending[pair.number] = pair
        pair.due = _AT_ONCE
        self._timer.set(self._loop.now)

    def catch_up(self) -> None:
        """Process all the frames that have arrived by now, so that the counts are current."""
        self._read_rings()
        self._timer.set(self._loop.now)

    def _set_interrupts(self) -> None:
        for port in self._ports:
            port.set_interrupts(self._muted, **self._hurried)

    def _on_first_arrival(self, port: NicSockets) -> None:
        self._polled.append(port)
        self._service()

    def _on_moving_again(self) -> None:
        self._stalled = False
        self._service()

    def _wait_for_a_departure(self) -> None:
        if not self._stalled:
            self._stalled = True
            for port in self._ports:
                self._loop.rewatch(port.departures.socket, _ONCE)

    def _service(self) -> None:
        now = self._loop.now
        next_tick = now - now % self._tick + self._tick
        self._read_rings()
        while self._ended:
            pair, time, total_bytes = self._ended.pop(0)
            pair.arrived(time, total_bytes)
        wake = min(self._notify(now), self._supply(now, next_tick))
        for port, waiting in zip(self._ports, self._frames, strict=True):
            if waiting:
                self._batch.send(port.output, waiting)
                waiting.clear()

        if self._ended:
            wake = now
        elif now - self._last_data < self._tick:
            wake = min(wake, next_tick)
        elif wake > next_tick:
            while self._polled:
                self._loop.rewatch(self._polled.pop().arrivals.socket, _ONCE)
        self._timer.set(wake)

    def _read_rings(self) -> None:
        origin, outgoing, arrivals = self._loop.wall_origin, self.outgoing, []
        for index, port in enumerate(self._ports):
            port.interrupts.read(_NOTHING, origin)
            for time, (entropy, number, word) in port.departures.read(frames.LEAVING, origin):
                self._last_departure = time
                sender = outgoing[number & PSN_MASK].sender
                sender.on_departure(time, word & PSN_MASK, word >> 24, (index, entropy))
            arrivals += port.arrivals.read(frames.FIELDS, origin)
        if self._ports[1:]:
            arrivals.sort(key=itemgetter(0))

        for time, (tos, ip_length, _, opcode, pad, number, word, aeth) in arrivals:
            if opcode >= frames.ACKNOWLEDGE:
                pair = outgoing[number & PSN_MASK]
                pair.on_feedback(time, opcode, word, aeth)
                pair.due = _AT_ONCE
                continue
            self._last_data = time
            pair = self.incoming[number & PSN_MASK]
            receiver, length = pair.receiver, frames.payload_bytes(ip_length, opcode, pad)
            writes = receiver.writes
            if reply := receiver.on_data(opcode, word & PSN_MASK, word >> 24, length):
                self._frames[pair.reply_port].append((0, pair.replies.acknowledge(*reply)))
            if receiver.writes != writes:
                self._ended.append((pair, time, receiver.delivered_bytes))
            if tos & frames.CE == frames.CE and pair.notifier:
                if cnp := pair.on_mark(time, frames.marks_in(number)):
                    self._frames[pair.cnp_port].append((0, cnp))
                elif pair.notifier.deadline != NEVER:
                    self._holding[pair.number] = pair

    def _notify(self, now: int) -> int:
        """Send the CNPs that were held back. Returns when the next is due."""
        wake = NEVER
        for number, pair in list(self._holding.items()):
            assert pair.notifier
            if pair.notifier.deadline <= now and pair.notifier.on_deadline():
                self._frames[pair.cnp_port].append((0, pair.cnp))
            if pair.notifier.deadline == NEVER:
                del self._holding[number]
            wake = min(wake, pair.notifier.deadline)
        if self._muted != self._holding.keys():
            self._muted = set(self._holding)
            self._set_interrupts()
        return wake

    def _supply(self, now: int, next_tick: int) -> int:
        """Queue the data that is due before the next tick. Returns when to look again."""
        wake = NEVER
        lead, origin = SPARE_FRAMES * self._frame_time, self._loop.origin
        for number, pair in list(self._sending.items()):
            if pair.due > now:
                wake = min(wake, pair.due)
                continue
            sender, paths, turn = pair.sender, pair.paths, pair.turn
            if not sender.stopped:
                sender.on_time(now)
                if sender.gave_up:
                    pair.on_failure(RAN_OUT_OF_RETRIES)
            for time, opcode, psn, flags, length, write in sender.take(
                now, next_tick + lead, self._depth * pair.width
            ):
                turn += 1
                port, framer = paths[turn % len(paths)]
                frame = framer.data(opcode, psn, flags, length, write)
                self._frames[port].append((origin + time, frame))
            stuck = turn == pair.turn and now - self._last_departure > self._tick
            pair.turn = turn

            due = sender.next_departure
            if stuck := stuck and bool(sender.queued) and (due <= now or due == NEVER):
                due = NEVER
                self._wait_for_a_departure()
            elif sender.queued:
                due = next_tick
            elif due != NEVER:
                due = max(next_tick, due - lead - (due - lead) % self._tick)
            due = min(due, sender.deadline)
            pair.due = _AT_ONCE if stuck else due
            if due == NEVER and not sender.queued:
                del self._sending[number]
            wake = min(wake, due)
        return wake
