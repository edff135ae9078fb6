"""The sending end of a reliable connection: RDMA writes, pacing, go-back-N and the retry limit.

Packets go to the NIC in batches, each with the time at which it may leave, and the NIC reports
when each really left. PSNs count up without limit here, and wrap at 2^24 only on the wire.
"""

from collections import deque
from typing import NamedTuple

from testbed.plan.model import RoceSettings
from testbed.plan.scale import FRAMING_BYTES
from testbed.traffic.roce import frames
from testbed.traffic.roce.control import NEVER, RateControl

_LARGEST_WRITE = 2**30
_MOST_UNACKNOWLEDGED = 2**23  # half the PSN space
_OVERHEAD = frames.HEADER_BYTES + FRAMING_BYTES

Packet = tuple[int, int, int, bool, int, int]
"""Earliest departure, opcode, PSN, whether it asks for an ACK, payload size, size of its write."""


class _Write(NamedTuple):
    first: int
    last: int
    size: int


class Sender:
    def __init__(self, settings: RoceSettings, control: RateControl, first_psn: int) -> None:
        self._settings = settings
        self.control = control
        self._messages: deque[int] = deque()  # posted, but not yet given PSNs
        self._writes: deque[_Write] = deque()  # given PSNs, but not yet acknowledged
        self._current = 0  # the index in _writes of the one that holds _next
        self._unassigned = self._next = self._highest = self._unacknowledged = first_psn
        self._finished_bytes = 0

        self._pace = 0.0  # when the next packet may leave
        self._last_departure = 0
        self.queued = 0
        """Packets that the NIC has taken but not yet sent."""
        self._obsolete = 0  # those of them that were taken before the last rewind

        self._requests: deque[tuple[int, int]] = deque()  # PSN and time of unanswered ACK requests
        self._last_progress = 0
        self._ambiguous_below = first_psn
        self._retries = 0

        self.stopped = False
        self.gave_up = False
        self.packets = self.retransmits = self.timeouts = self.naks = self.cnps = 0

    def post(self, size: int) -> None:
        self._messages.append(size)

    def stop(self) -> None:
        """Send nothing more. ACKs that are on their way still measure round trips."""
        self.stopped = True

    @property
    def acknowledged_bytes(self) -> int:
        partly = self._unacknowledged - self._writes[0].first if self._writes else 0
        return self._finished_bytes + partly * self._settings.path_mtu

    @property
    def next_departure(self) -> int:
        """When the next packet is due, or NEVER if there is none to send."""
        waiting = self._messages or self._next < self._unassigned
        return int(self._pace) if waiting and not self.stopped else NEVER

    @property
    def deadline(self) -> int:
        """When `on_time` has something to do."""
        idle = self.next_departure == NEVER  # an idle sender's rate can catch up later
        return min(self._timeout, NEVER if idle else self.control.deadline)

    @property
    def _timeout(self) -> int:
        if self.stopped or not self._requests:
            return NEVER
        since = max(self._requests[0][1], self._last_progress)
        return since + (self._settings.timeout << self._retries)

    def take(self, now: int, until: int, most: int) -> list[Packet]:
        """Up to `most` packets that are due by `until`."""
        packets: list[Packet] = []
        control, mtu, ack_every = self.control, self._settings.path_mtu, self._settings.ack_every
        most = min(most, self._unacknowledged + _MOST_UNACKNOWLEDGED - self._next)
        pace, departure = max(self._pace, now), max(self._last_departure, now)
        while len(packets) < most and pace <= until and (write := self._write_to_send()):
            psn = self._next
            first, last, size = write
            length, opcode = mtu, frames.WRITE_FIRST if psn == first else frames.WRITE_MIDDLE
            if psn == last:
                length = size - (last - first) * mtu
                opcode = frames.WRITE_ONLY if psn == first else frames.WRITE_LAST
                self._current += 1
            wire_bytes = length + _OVERHEAD + (frames.RETH_BYTES if psn == first else 0)
            gap = wire_bytes * 1e9 / control.rate
            if control.rate < control.line_rate:  # at the line rate the port itself paces
                departure = max(departure, int(pace))
                control.on_sent(wire_bytes)
            pace += gap
            request = psn == last or (psn + 1) % ack_every == 0
            packets.append((departure, opcode, psn, request, length, size))
            self.retransmits += psn < self._highest
            self._next = psn + 1
        self._pace, self._last_departure = pace, departure
        self._highest = max(self._highest, self._next)
        self.packets += len(packets)
        self.queued += len(packets)
        return packets

    def _write_to_send(self) -> _Write | None:
        if self.stopped:
            return None
        if self._current == len(self._writes):
            if not self._messages:
                return None
            size = self._messages.popleft()
            if size > _LARGEST_WRITE:
                self._messages.appendleft(size - _LARGEST_WRITE)
                size = _LARGEST_WRITE
            first = self._unassigned
            self._unassigned += -(-size // self._settings.path_mtu)
            self._writes.append(_Write(first, self._unassigned - 1, size))
        return self._writes[self._current]

    def on_departure(self, time: int, wire_psn: int, ack_request: bool) -> None:
        self.queued -= 1
        if self._obsolete:
            self._obsolete -= 1
        elif ack_request:
            psn = self._unwrap(wire_psn)
            if psn >= self._unacknowledged:
                self._requests.append((psn, time))

    def on_ack(self, time: int, wire_psn: int) -> int | None:
        """Returns the round-trip time, if this ACK measures one."""
        psn = self._unwrap(wire_psn)
        asked = self._acknowledge(time, psn + 1)
        if asked and asked[0] == psn >= self._ambiguous_below:
            return time - asked[1]
        return None

    def on_nak(self, time: int, wire_psn: int) -> None:
        self.naks += 1
        psn = self._unwrap(wire_psn)
        self._acknowledge(time, psn)
        if psn == self._unacknowledged:
            self._rewind()

    def on_cnp(self, time: int) -> None:
        self.cnps += 1
        self._run_control(time)
        before = self.control.rate
        self.control.on_cnp(time)
        self._repace(time, before)

    def on_time(self, now: int) -> None:
        self._run_control(now)
        if self._timeout > now:
            return
        self.timeouts += 1
        if self._retries == self._settings.retries:
            self.gave_up = True
            self.stop()
            return
        self._retries += 1
        self._ambiguous_below = self._highest
        self._rewind()

    def rate_at(self, now: int) -> float:
        if self.next_departure == NEVER:
            self._run_control(now)
        return self.control.rate

    def _run_control(self, now: int) -> None:
        control = self.control
        while (time := control.deadline) <= now:
            before = control.rate
            control.on_deadline()
            self._repace(time, before)

    def _repace(self, time: int, old_rate: float) -> None:
        """Charge the packets that are already with the NIC at the new rate.

        They cannot be recalled, so the next one waits longer instead. By any later time the
        sender has then sent what it would have without batching."""
        if self._pace > time:
            self._pace = time + (self._pace - time) * old_rate / self.control.rate

    def _acknowledge(self, time: int, below: int) -> tuple[int, int] | None:
        """Everything before `below` arrived. Returns the latest ACK request that this answers."""
        if not self._unacknowledged < below <= self._highest:
            return None
        self._unacknowledged = below
        self._last_progress = time
        self._retries = 0
        while self._writes and self._writes[0].last < below:
            self._finished_bytes += self._writes.popleft().size
            self._current -= 1
        if self._next <= below:  # after a needless timeout, ACKs overtake the retransmission
            self._next, self._current = below, 0
        answered = None
        while self._requests and self._requests[0][0] < below:
            answered = self._requests.popleft()
        return answered

    def _rewind(self) -> None:
        self._next, self._current = self._unacknowledged, 0
        self._obsolete = self.queued
        self._requests.clear()

    def _unwrap(self, wire_psn: int) -> int:
        base = self._unacknowledged - _MOST_UNACKNOWLEDGED
        return base + ((wire_psn - base) & frames.PSN_MASK)
