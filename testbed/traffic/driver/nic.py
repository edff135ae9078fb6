"""A software RoCE NIC that works in batches, without the batches showing on the wire.

A busy NIC wakes once a tick, which is one batch at its line rate. It then hands the kernel the
packets that are due before the next tick, each stamped with its own time to leave, and reads what
arrived, each stamped with its time of arrival. An arrival that must be acted on at once (the end
of a message, an ACK request, a mark, a CNP or a NAK) wakes it between ticks.
"""

import select
from collections.abc import Callable

from testbed.linux.batches import FrameBatch
from testbed.plan.model import Connection, Plan, RoceSettings
from testbed.plan.scale import frame_time
from testbed.traffic.channel import Channel, Counts, SenderState
from testbed.traffic.driver.host import Host
from testbed.traffic.driver.loop import Loop, Timer
from testbed.traffic.driver.nic_sockets import NicSockets
from testbed.traffic.roce import frames
from testbed.traffic.roce.control import NEVER, RateControl
from testbed.traffic.roce.dcqcn import Dcqcn
from testbed.traffic.roce.frames import ACK_REQUEST, PSN_MASK, Address, Frame, Framer
from testbed.traffic.roce.receiver import Notifier, Receiver
from testbed.traffic.roce.sender import Sender

SPARE_FRAMES = 2
"""How far past the next tick a NIC is supplied, so that waking a little late leaves no gap."""

_FIRST_QUEUE_PAIR = 0x100
_ONCE = select.EPOLLIN | select.EPOLLONESHOT
_ENDS_A_WRITE = (frames.WRITE_LAST, frames.WRITE_ONLY)


class Nic:
    def __init__(self, plan: Plan, host: Host, loop: Loop, batch: FrameBatch) -> None:
        self.host = host
        self.outgoing: dict[int, QueuePair] = {}
        self.incoming: dict[int, QueuePair] = {}
        self._loop = loop
        self._batch = batch
        self._frame_time = frame_time(plan.frame_bytes, host.rate)
        self._tick = plan.batch * self._frame_time
        self._depth = plan.batch + SPARE_FRAMES
        # A tick at the line rate can bring this many of the shortest frames.
        self._sockets = NicSockets(host, slots=max(512, self._depth * plan.frame_bytes // 84))

        self._sending: dict[int, QueuePair] = {}
        self._holding: dict[int, QueuePair] = {}  # receivers that wait before their next CNP
        self._muted: set[int] = set()
        self._frames: list[tuple[int, Frame]] = []
        self._ended: list[tuple[QueuePair, int, int]] = []
        self._last_data = -NEVER
        self._listening = True
        self._timer = Timer(loop, self._service)
        loop.watch(self._sockets.bell.socket, select.EPOLLIN, self._service)
        loop.watch(self._sockets.arrivals.socket, _ONCE, self._on_first_arrival)

    def lost_frames(self) -> int:
        return self._sockets.arrivals.dropped() + self._sockets.departures.dropped()

    def start_sending(self, pair: "QueuePair") -> None:
        self._sending[pair.number] = pair
        self._timer.set(self._loop.now)

    def catch_up(self) -> None:
        """Count all that has arrived by now."""
        self._read_rings()
        self._timer.set(self._loop.now)

    def _on_first_arrival(self) -> None:
        self._listening = False
        self._service()

    def _service(self) -> None:
        now = self._loop.now
        next_tick = now - now % self._tick + self._tick
        self._read_rings()
        while self._ended:
            pair, time, total_bytes = self._ended.pop(0)
            pair.arrived(time, total_bytes)
        wake = min(self._notify(now), self._supply(now, next_tick))
        if self._frames:
            self._batch.send(self._sockets.output, self._frames)
            self._frames = []

        if self._ended:
            wake = now
        elif now - self._last_data < self._tick:
            wake = min(wake, next_tick)
        elif wake > next_tick and not self._listening:
            self._listening = True
            self._loop.rewatch(self._sockets.arrivals.socket, _ONCE)
        self._timer.set(wake)

    def _read_rings(self) -> None:
        sockets, unpack, origin = self._sockets, frames.FIELDS.unpack_from, self._loop.wall_origin
        for _ in sockets.bell.drain():
            pass
        memory = sockets.departures.memory
        for stamp, offset, _size in sockets.departures.drain():
            _, _, _, _, number, psn, _ = unpack(memory, offset)
            sender = self.outgoing[number & PSN_MASK].sender
            sender.on_departure(stamp - origin, psn & PSN_MASK, psn >= ACK_REQUEST)

        memory = sockets.arrivals.memory
        for stamp, offset, _size in sockets.arrivals.drain():
            tos, ip_length, opcode, pad, number, psn, syndrome = unpack(memory, offset)
            time = stamp - origin
            if opcode >= frames.ACKNOWLEDGE:
                self.outgoing[number & PSN_MASK].on_feedback(time, opcode, psn & PSN_MASK, syndrome)
                continue
            self._last_data = time
            pair = self.incoming[number & PSN_MASK]
            length = frames.payload_bytes(ip_length, opcode, pad)
            if reply := pair.receiver.on_data(opcode, psn & PSN_MASK, psn >= ACK_REQUEST, length):
                self._frames.append((0, pair.replies.acknowledge(*reply)))
            if opcode in _ENDS_A_WRITE:
                self._ended.append((pair, time, pair.receiver.delivered_bytes))
            if tos & frames.CE == frames.CE and pair.notifier:
                if pair.notifier.on_mark(time):
                    self._frames.append((0, pair.cnp))
                else:
                    self._holding[pair.number] = pair

    def _notify(self, now: int) -> int:
        """Send the CNPs that were held back. Returns when the next is due."""
        wake = NEVER
        for number, pair in list(self._holding.items()):
            assert pair.notifier
            if pair.notifier.deadline <= now and pair.notifier.on_deadline():
                self._frames.append((0, pair.cnp))
            if pair.notifier.deadline == NEVER:
                del self._holding[number]
            wake = min(wake, pair.notifier.deadline)
        if self._muted != self._holding.keys():
            self._muted = set(self._holding)
            self._sockets.mute(self._muted)
        return wake

    def _supply(self, now: int, next_tick: int) -> int:
        """Queue the data that is due before the next tick. Returns when to look again."""
        wake = NEVER
        lead = SPARE_FRAMES * self._frame_time
        origin, append = self._loop.origin, self._frames.append
        for number, pair in list(self._sending.items()):
            sender, data = pair.sender, pair.requests.data
            if not sender.stopped:
                sender.on_time(now)
                if sender.gave_up:
                    pair.on_failure("no acknowledgement came, and RoCE ran out of retries")
            for time, opcode, psn, request, length, write in sender.take(
                now, next_tick + lead, self._depth - sender.queued
            ):
                append((origin + time, data(opcode, psn, request, length, write)))

            due = sender.next_departure
            if sender.queued:
                due = next_tick
            elif due != NEVER:
                due = max(next_tick, due - lead - (due - lead) % self._tick)
            due = min(due, sender.deadline)
            if due == NEVER:
                del self._sending[number]
            wake = min(wake, due)
        return wake


class QueuePair(Channel):
    """Both ends of one reliable connection. They share nothing but the frames between them."""

    def __init__(
        self,
        plan: Plan,
        connection: Connection,
        source: Nic,
        destination: Nic,
        on_rtt: Callable[[int, int, int], None],
    ) -> None:
        super().__init__()
        transport, settings = connection.transport, connection.transport.settings
        assert isinstance(settings, RoceSettings)
        self._id, self._on_rtt = connection.id, on_rtt
        self._source, self._destination = source, destination
        self.number = _FIRST_QUEUE_PAIR + connection.id
        source.outgoing[self.number] = destination.incoming[self.number] = self

        rate, dcqcn = source.host.rate, settings.dcqcn
        control = Dcqcn(rate, dcqcn) if dcqcn else RateControl(rate)
        self.sender = Sender(settings, control, connection.first_psn)
        self.receiver = Receiver(connection.first_psn)
        self.notifier = Notifier(dcqcn.cnp_interval) if dcqcn else None

        def framer(one: Host, other: Host, tos: int) -> Framer:
            port = connection.source_port
            address = Address(one.mac, other.mac, one.ip, other.ip, tos, port, self.number)
            return Framer(plan.frame_templates, address)

        ect = frames.ECT if transport.ecn else 0
        self.requests = framer(source.host, destination.host, transport.dscp << 2 | ect)
        self.replies = framer(destination.host, source.host, transport.dscp << 2)
        self.cnp = framer(destination.host, source.host, settings.cnp_dscp << 2).cnp()

    def on_feedback(self, time: int, opcode: int, psn: int, syndrome: int) -> None:
        if opcode == frames.CNP:
            self.sender.on_cnp(time)
        elif syndrome == frames.NAK_SYNDROME:
            self.sender.on_nak(time, psn)
        elif (rtt := self.sender.on_ack(time, psn)) is not None:
            self._on_rtt(time, self._id, rtt)

    def _transmit(self, size: int) -> None:
        self.sender.post(size)
        self._source.start_sending(self)

    def stop(self) -> None:
        self.sender.stop()

    def delivered_bytes(self) -> int:
        self._destination.catch_up()
        return self.receiver.delivered_bytes

    def counts(self) -> Counts:
        sender = self.sender
        return Counts(sender.packets, sender.retransmits, sender.timeouts, sender.naks, sender.cnps)

    def sample(self, now: int) -> SenderState:
        return SenderState(round(self.sender.rate_at(now)), -1, self.sender.acknowledged_bytes)
