"""One RoCE reliable connection between two Python NICs.

It joins a sender and a receiver of `lab.nic.roce` to their addresses and ports.
`lab.nic.roce_nic` makes the queue pairs, and moves their frames.
"""

import functools
from collections.abc import Callable
from typing import Protocol

from testbed.contract.connections import RoceSettings, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import UsablePorts
from testbed.contract.scale import Scale
from testbed.lab.journal import Journal
from testbed.lab.nic.addressing import Addressing
from testbed.lab.nic.channel import Carrier, Counts, SenderState
from testbed.lab.nic.host import NicHost
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.control import RateControl
from testbed.lab.nic.roce.dcqcn import Dcqcn
from testbed.lab.nic.roce.frames import Framer
from testbed.lab.nic.roce.plugged import Plugged
from testbed.lab.nic.roce.receiver import Notifier, Receiver
from testbed.lab.nic.roce.selective import SelectiveReceiver, SelectiveSender
from testbed.lab.nic.roce.sender import Sender
from testbed.lab.nic.roce.swift import Swift


class NicInterface(Protocol):
    """What a queue pair asks of the NIC at either of its ends. See `roce_nic.Nic`."""

    host: NicHost
    outgoing: dict[int, "QueuePair"]
    incoming: dict[int, "QueuePair"]
    notifiers: dict[int, Notifier]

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
        settings = stream.transport.roce
        assert settings
        self._on_rtt, self._source, self._destination = on_rtt, source, destination
        self._addressing = addressing = Addressing(plan, stream, source.host, destination.host)
        self.number, self.width = addressing.number, addressing.width
        source.outgoing[self.number] = destination.incoming[self.number] = self
        source.hurry_feedback(
            naks=not settings.selective, acks=bool(settings.window or settings.sets_window)
        )

        sender = SelectiveSender if settings.selective else Sender
        receiver = SelectiveReceiver if settings.selective else Receiver
        control = _control(settings, source.host.rate * self.width, plan.scale)
        self.sender = sender(settings, control, stream.first_psn)
        self.sender.on_milestone = self._note_departure
        self.sender.lanes = len(addressing.paths)
        self.receiver = receiver(stream.first_psn)
        self.notifier = Notifier() if settings.draws_cnps else None
        self._cnp_interval = settings.dcqcn.cnp_interval if settings.dcqcn else 0
        self._cnps_per_port = bool(settings.dcqcn and settings.dcqcn.cnps_per_port)

        framer = functools.partial(Framer, plan.frame_templates)
        self._framers = list(map(framer, addressing.paths))
        self.replies, self._cnps = framer(addressing.replies), framer(addressing.cnps)
        self.cnp = self._cnps.cnp()
        self.paths: list[tuple[int, Framer]] = []
        """The host port and the framer of each path. Data packets take the paths in turn."""
        self.turn, self._round_trip = stream.first_psn, 0
        self.due = 0
        """The time at which the NIC must next look at the sender, unless feedback comes first."""
        self._take(usable)

    def on_mark(self, time: int, marks: float) -> frames.Frame | None:
        """Take an ECN mark at the receiver, and give the CNP to send now, if any."""
        assert self.notifier
        per_port, interval = self._cnps_per_port, self._cnp_interval
        notifier = self._destination.notifiers[self.cnp_port] if per_port else self.notifier
        count, spacing = notifier.stands_for(time, marks, interval)
        if not notifier.on_mark(time, interval, answer_later=not per_port):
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
            self._round_trip = rtt
            self._on_rtt(time, rtt)
            self.sender.on_rtt(time, rtt)

    def set_timeout(self, timeout: int) -> None:
        self.sender.retry.timeout = timeout
        self._source.start_sending(self)

    def route(self, usable: UsablePorts) -> None:
        self._take(usable)
        self.sender.control.on_reroute()
        if not self.sender.routed:
            self.sender.ledger.routed_since = self._journal.now()
        self.sender.routed = bool(usable.data)
        if usable.data:
            used = {port for port, _ in self.paths}
            self.sender.close_ports(set(range(len(self._source.host.ports))) - used)
        self._source.start_sending(self)

    def _take(self, usable: UsablePorts) -> None:
        ports, self.reply_port, self.cnp_port = self._addressing.choose(usable)
        paths = zip(ports, self._framers, strict=True)
        self.paths = [(port, framer) for port, framer in paths if port is not None]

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

    def known_acknowledged(self) -> int:
        return self.sender.acknowledged_bytes

    def delivered_bytes(self) -> int:
        self._destination.catch_up()
        return self.receiver.delivered_bytes

    def round_trip(self) -> int:
        return self._round_trip

    def counts(self) -> Counts:
        sender = self.sender
        return Counts(sender.packets, sender.retransmits, sender.timeouts, sender.naks, sender.cnps)

    def sample(self, now: int) -> SenderState:
        sender = self.sender
        window = sender.control.window or -1
        return SenderState(round(sender.rate_at(now)), window, sender.acknowledged_bytes)


def _control(settings: RoceSettings, line_rate: int, scale: Scale) -> RateControl:
    if settings.control:
        return Plugged(line_rate, settings.control, scale, settings.path_mtu)
    if settings.swift:
        return Swift(line_rate, settings.swift, settings.path_mtu)
    return Dcqcn(line_rate, settings.dcqcn) if settings.dcqcn else RateControl(line_rate)
