"""Selective repeat, after IRN (Mittal et al., SIGCOMM 2018). Standard RoCE has no such thing.

`lab.nic.queue_pair` uses these two ends instead of go-back-N's when the settings ask for it.

The receiver keeps what comes early, and answers each such packet with a NAK that also names it.
The sender uses no timer to tell loss from reordering. Packets that leave by one port with one UDP
source port take one path and stay in order, so a packet is lost if a later one of its lane arrived.
A data packet says how often it has been sent, and the NAK repeats that. A NAK also says which of
the seven packets before have come, so that losing one NAK does not look like losing its packet.
Under adaptive routing no lane stays in order, so the later packet must have left much later.
"""

from collections import defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

from testbed.contract.connections import RoceSettings
from testbed.contract.scale import NEVER
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.control import RateControl
from testbed.lab.nic.roce.receiver import HALF, Receiver, Reply
from testbed.lab.nic.roce.sender import PathKey, Sender

_AHEAD_BITS = 21  # of a NAK's 24-bit message number; the rest repeat the attempt


class SelectiveReceiver(Receiver):
    """A receiver that keeps packets that come out of order, and names each in a NAK."""

    def __init__(self, first_psn: int) -> None:
        super().__init__(first_psn)
        self._early: dict[int, tuple[int, int]] = {}

    def on_data(self, opcode: int, psn: int, flags: int, length: int) -> Reply | None:
        ahead = (psn - self._expected) & frames.PSN_MASK
        if 0 < ahead < HALF:
            self._early[own := self._expected + ahead] = opcode, length
            seen = sum((own - 1 - bit in self._early) << bit for bit in range(frames.RESERVED_BITS))
            named = ahead | (flags & frames.ATTEMPT_MASK) << _AHEAD_BITS
            return Reply(self._expected & frames.PSN_MASK, frames.NAK_SYNDROME, named, seen)
        if ahead or not self._early:
            return super().on_data(opcode, psn, flags, length)
        self._early[self._expected] = opcode, length
        while packet := self._early.pop(self._expected, None):
            self._accept(*packet)
        return self._acknowledgement()


class _Flight(NamedTuple):
    psn: int
    attempt: int
    time: int
    lane: PathKey
    asks: bool


class SelectiveSender(Sender):
    """A sender that retransmits only the packets that it takes to be lost."""

    most_unacknowledged = 2**_AHEAD_BITS

    def __init__(self, settings: RoceSettings, control: RateControl, first_psn: int) -> None:
        super().__init__(settings, control, first_psn)
        self._flights: dict[int, _Flight] = {}  # by PSN: left the NIC, and of unknown fate
        self._lanes: dict[PathKey, deque[_Flight]] = defaultdict(deque)
        self._ack_requests: deque[_Flight] = deque()
        self._last_left = 0
        self._closed_ports: Collection[int] = ()

    def on_departure(self, time: int, wire_psn: int, flags: int, lane: PathKey) -> None:
        again = self.ledger.on_departure(time, self.queued.popleft())
        self._last_left = time
        psn = self._unwrap(wire_psn)
        if flags:
            self._note_milestone(time, psn, again)
        if psn < self._unacknowledged:
            return
        flight = _Flight(psn, flags & frames.ATTEMPT_MASK, time, lane, flags >= frames.ACK_REQUEST)
        self._flights[psn] = flight
        if lane[0] in self._closed_ports:
            self._lose(flight)
            return
        self._trim(self._lanes[lane]).append(flight)
        if flight.asks:
            self._ack_requests.append(flight)

    def on_ack(self, time: int, wire_psn: int) -> int | None:
        psn = self._unwrap(wire_psn)
        flight = self._flights.get(psn)
        self._acknowledge(time, psn + 1)
        return time - flight.time if flight and flight.asks and not flight.attempt else None

    def on_nak(self, time: int, wire_psn: int, number: int, seen: int) -> int | None:
        self.naks += 1
        expected = self._unwrap(wire_psn)
        self._acknowledge(time, expected)
        attempt, ahead = divmod(number, 2**_AHEAD_BITS)
        for bit in range(seen.bit_length()):
            if seen >> bit & 1:
                self._lost.pop(expected + ahead - 1 - bit, None)
                self._flights.pop(expected + ahead - 1 - bit, None)
        self._lost.pop(expected + ahead, None)
        flight = self._flights.pop(expected + ahead, None)
        if not flight:
            return None
        self._note_progress(time)
        if flight.attempt != attempt:
            return None
        lane, lost_before = self._lanes[flight.lane], len(self._lost)
        overtaken_by = flight.time - self._settings.reordering
        while lane and lane[0].time <= overtaken_by and (earlier := lane.popleft()) is not flight:
            if self._flights.get(earlier.psn) is earlier:
                self._lose(earlier)
        if len(self._lost) > lost_before:
            self._tell(time, self.control.on_loss, False)
        return time - flight.time if flight.asks else None

    def close_ports(self, ports: Collection[int]) -> None:
        """Take the packets in flight from these ports as lost: no later one will reveal it."""
        self._closed_ports = ports
        for flight in [flight for flight in self._flights.values() if flight.lane[0] in ports]:
            self._lose(flight)

    def _trim(self, flights: deque[_Flight]) -> deque[_Flight]:
        while flights and self._flights.get(flights[0].psn) is not flights[0]:
            flights.popleft()
        return flights

    def _lose(self, flight: _Flight) -> None:
        del self._flights[flight.psn]
        self._lost[flight.psn] = flight.attempt + 1 & frames.ATTEMPT_MASK

    def _waiting_since(self) -> int | None:
        if self._trim(self._ack_requests):
            return self._ack_requests[0].time
        silent = not self.queued and self.next_departure == NEVER
        return self._last_left if silent and self._flights else None

    def _forget(self, below: int) -> None:
        for psn in range(self._unacknowledged, below):
            self._flights.pop(psn, None)
            self._lost.pop(psn, None)

    def _recover(self) -> None:
        for flight in sorted(self._flights.values()):
            self._lose(flight)
