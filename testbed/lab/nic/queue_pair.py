"""One RoCE reliable connection between two software NICs.

It joins a sender and a receiver of `lab.nic.roce` to their addresses and ports.
`lab.nic.connections` makes the queue pairs, and `lab.nic.roce_nic` moves their frames.
"""

from collections.abc import Callable
from typing import Protocol

from controllers.pipeline import SPRAY_PORTS
from testbed.contract.connections import Lane, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import UsablePorts
from testbed.lab.journal import Journal
from testbed.lab.nic.channel import Carrier, Counts, SenderState, pick_port
from testbed.lab.nic.host import NicHost
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.control import RateControl
from testbed.lab.nic.roce.dcqcn import Dcqcn
from testbed.lab.nic.roce.frames import Address, Framer
from testbed.lab.nic.roce.receiver import Notifier, Receiver
from testbed.lab.nic.roce.selective import SelectiveReceiver, SelectiveSender
from testbed.lab.nic.roce.sender import Sender

FIRST_NUMBER = 0x100


class NicInterface(Protocol):
    """What a queue pair asks of the NIC at either of its ends. See `roce_nic.Nic`."""

    host: NicHost
    outgoing: dict[int, "QueuePair"]
    incoming: dict[int, "QueuePair"]

    def hurry_feedback(self, **kinds: bool) -> None: ...

    def start_sending(self, pair: "QueuePair") -> None: ...

    def catch_up(self) -> None: ...


class QueuePair(Carrier):
    """Both ends of a reliable connection. They share nothing but the frames between them."""

    def __init__(
        self,
        plan: Plan,
        stream: Stream,
        source: NicInterface,
        destination: NicInterface,
        usable: UsablePorts,
        on_rtt: Callable[[int, int], None],
        journal: Journal,
    ) -> None:
        super().__init__(stream.number, journal)
        transport, settings = stream.transport, stream.transport.roce
        assert settings
        self._stream, self._on_rtt, self._sprays = stream, on_rtt, settings.spray
        self._source, self._destination = source, destination
        self.number = FIRST_NUMBER + stream.number
        source.outgoing[self.number] = destination.incoming[self.number] = self
        source.hurry_feedback(naks=not settings.selective, acks=bool(settings.window))

        self.width = len({lane.source for lane in stream.lanes})
        """The number of host ports that this queue pair sends through."""
        rate, dcqcn = source.host.rate * self.width, settings.dcqcn
        control = Dcqcn(rate, dcqcn) if dcqcn else RateControl(rate)
        sender = SelectiveSender if settings.selective else Sender
        receiver = SelectiveReceiver if settings.selective else Receiver
        self.sender = sender(settings, control, stream.first_psn)
        self.sender.on_milestone = self._note_departure
        self.receiver = receiver(stream.first_psn)
        self.notifier = Notifier(dcqcn.cnp_interval) if dcqcn else None

        def framer(lane: Lane, tos: int, port: int, *, back: bool = False) -> Framer:
            near = source.host.mac, source.host.ports[lane.source].ip
            far = destination.host.mac, destination.host.ports[lane.destination].ip
            one, other = (far, near) if back else (near, far)
            address = Address(one[0], other[0], one[1], other[1], tos, port, self.number)
            return Framer(plan.frame_templates, address)

        tos, home = transport.dscp << 2, stream.lanes[0]
        ports = SPRAY_PORTS[: plan.spray_width] if settings.spray else [stream.source_port]
        self._all_paths = [
            (lane.source, framer(lane, tos | frames.ECT * transport.ecn, port))
            for port in ports
            for lane in stream.lanes
        ]
        self.sender.lanes = len(self._all_paths)
        self.paths = self._all_paths
        """The host port and the framer of each path. Data packets take the paths in turn."""
        self.turn = stream.first_psn
        self.due = 0
        """The time at which the NIC must next look at the sender, unless feedback comes first."""
        self._take(usable)
        self.replies = framer(home, tos, stream.source_port, back=True)
        self._cnps = framer(home, settings.cnp_dscp << 2, stream.source_port, back=True)
        self.cnp = self._cnps.cnp()

    def on_mark(self, time: int, marks: float) -> frames.Frame | None:
        """Take an ECN mark at the receiver, and give the CNP to send now, if any."""
        assert self.notifier
        count, spacing = self.notifier.stands_for(time, marks)
        if not self.notifier.on_mark(time):
            return None
        return self._cnps.cnp(count - 1, spacing) if count > 1 else self.cnp

    def on_feedback(self, time: int, opcode: int, word: int, aeth: int) -> None:
        """Pass an ACK, a NAK or a CNP to the sender, and report any RTT that it measures."""
        rtt, psn = None, word & frames.PSN_MASK
        if opcode == frames.CNP:
            self.sender.on_cnp(time, psn, aeth)
        elif aeth >> 24 == frames.NAK_SYNDROME:
            rtt = self.sender.on_nak(time, psn, aeth & frames.PSN_MASK, word >> 24)
        else:
            rtt = self.sender.on_ack(time, psn)
        if rtt is not None:
            self._on_rtt(time, rtt)

    def set_timeout(self, timeout: int) -> None:
        self.sender.timeout = timeout
        self._source.start_sending(self)

    def route(self, usable: UsablePorts) -> None:
        self._take(usable)
        self.sender.routed = bool(usable.data)
        if usable.data:
            used = {port for port, _ in self.paths}
            self.sender.close_ports(set(range(len(self._source.host.ports))) - used)
        self._source.start_sending(self)

    def _take(self, usable: UsablePorts) -> None:
        home, out = self._stream.lanes[0].destination, usable.data
        self.reply_port = pick_port(home, usable.replies, self.number)
        self.cnp_port = pick_port(home, usable.cnps, self.number)
        if out:
            left = [path for path in self._all_paths if path[0] in out] if self._sprays else []
            self.paths = left or [(pick_port(p, out, self.number), f) for p, f in self._all_paths]

    def _transmit(self, size: int) -> None:
        self.sender.post(size, self._journal.now())
        self._source.start_sending(self)

    def _note_departure(self, end: int, time: int, final: bool) -> None:
        totals = self.sender.ledger.held, self.sender.ledger.recovering
        self._journal.departed(self._stream_number, end, time, final, *map(round, totals))

    def stop(self) -> None:
        self.sender.stop()
        if self._posts:
            self._note_departure(self.receiver.delivered_bytes, self._journal.now(), True)
            self._note_unfinished(self.receiver.delivered_bytes)

    def sent_bytes(self) -> int:
        return self.sender.sent_bytes

    def acknowledged_bytes(self) -> int:
        self._source.catch_up()
        return self.sender.acknowledged_bytes

    def delivered_bytes(self) -> int:
        self._destination.catch_up()
        return self.receiver.delivered_bytes

    def counts(self) -> Counts:
        sender = self.sender
        return Counts(sender.packets, sender.retransmits, sender.timeouts, sender.naks, sender.cnps)

    def sample(self, now: int) -> SenderState:
        return SenderState(round(self.sender.rate_at(now)), -1, self.sender.acknowledged_bytes)
