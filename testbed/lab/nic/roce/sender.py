"""The sending end of a reliable connection: RDMA writes, pacing, go-back-N and the retry limit.

`lab.nic.queue_pair` makes the sender, and `lab.nic.roce_nic` takes its packets.

Packets go to the NIC in batches, each with the time at which it may leave, and the NIC reports
when each really left. PSNs count up without limit here, and wrap at 2^24 only on the wire.
"""

import bisect
from collections import OrderedDict, deque
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from testbed.contract.connections import RoceSettings
from testbed.contract.frames import FRAMING_BYTES, RETH_BYTES, ROCE_HEADER_BYTES
from testbed.contract.scale import NEVER, Bytes
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.control import RateControl
from testbed.lab.nic.roce.ledger import Ledger
from testbed.lab.nic.roce.retry import Retry

_News = TypeVar("_News")
_LARGEST_WRITE = 2**30
_LONG_AGO = -(2**52)
_HALF = 2**23  # of the PSN space
_OVERHEAD = ROCE_HEADER_BYTES + FRAMING_BYTES

_OPCODES = (frames.WRITE_MIDDLE, frames.WRITE_LAST), (frames.WRITE_FIRST, frames.WRITE_ONLY)

DataPacket = tuple[int, int, int, int, int, int]
"""A packet to send: earliest departure, opcode, PSN, flags, payload size, size of its write."""

PathKey = tuple[int, int]
"""The NIC port and the UDP source port that a packet left with."""


class _Write(NamedTuple):
    first: int
    last: int
    size: int
    offset: int
    """The bytes of all writes before it."""


class Sender:
    """A go-back-N sender, paced by a congestion control."""

    most_unacknowledged = _HALF

    def __init__(self, settings: RoceSettings, control: RateControl, first_psn: int) -> None:
        self._settings = settings
        self.control = control
        self.retry = Retry(settings)
        self._messages: deque[int] = deque()  # posted, but not yet given PSNs
        self._writes: deque[_Write] = deque()  # given PSNs, but not yet acknowledged
        self._current = 0  # the index in _writes of the one that holds _next
        self._unassigned = self._next = self._highest = self._unacknowledged = first_psn
        self._assigned_bytes = self.acknowledged_bytes = 0
        self._lost: OrderedDict[int, int] = OrderedDict()  # to send again singly: PSN and attempt

        self._pace = float(_LONG_AGO)  # when the next packet may leave
        self._last_departure = _LONG_AGO
        self.queued: deque[int] = deque()
        """The wire size of each packet that the NIC has taken but not yet sent."""
        self._obsolete = 0  # those of them that were taken before the last rewind
        self.ledger = Ledger(control.line_rate)
        self.on_milestone: Callable[[int, int, bool], None] = lambda end, time, final: None
        """The callback for when a write's final packet, or a retransmitted one, has left.

        It gets the offset of the write's end, the time, and whether the packet was the final one.
        """

        self._requests: deque[tuple[int, int]] = deque()  # PSN and time of unanswered ACK requests
        self._last_progress = _LONG_AGO
        self._ambiguous_below = first_psn

        self.lanes = 1
        """The number of paths that packets take in turn.

        The last packet of a write on each path asks for an ACK, since any may be last to arrive.
        """
        self.routed = True
        """True if there is a route. Without one it sends nothing, but its retries still run out."""
        self._stranded_since: int | None = None
        self._unasked = False
        self.stopped = False
        self.gave_up = False
        self.packets = self.retransmits = self.timeouts = self.naks = self.cnps = 0

    def post(self, size: int, now: int = 0) -> None:
        """Queue a message of `size` bytes, to be sent as one RDMA write or, if huge, several."""
        if not self._messages and self._next == self._unassigned:
            self.ledger.busy_since = now
        self._messages.append(size)

    def stop(self) -> None:
        """Send nothing more. ACKs that are on their way still measure round trips."""
        self.stopped = True

    def close_ports(self, ports: Collection[int]) -> None:
        """Note the ports that no longer lead to the receiver. Go-back-N finds out by itself."""

    @property
    def sent_bytes(self) -> int:
        """The bytes that have been handed to the NIC at least once."""
        return self._bytes_before(self._highest)

    @property
    def next_departure(self) -> int:
        """The time at which the next packet is due, or NEVER if none may be sent."""
        new = (self._messages or self._next < self._unassigned) and self._room() > 0
        able = (new or self._lost) and self.routed and not self.stopped
        return int(self._pace) if able else NEVER

    @property
    def deadline(self) -> int:
        """The time at which `on_time` next has something to do."""
        idle = self.next_departure == NEVER and (self.control.can_catch_up or self.stopped)
        return min(self._timeout, NEVER if idle else self.control.deadline)

    @property
    def _timeout(self) -> int:
        since = self._waiting_since()
        since = self._stranded_since if since is None else since
        if self.stopped or since is None:
            return NEVER
        return max(since, self._last_progress) + self.retry.wait

    def _waiting_since(self) -> int | None:
        return self._requests[0][1] if self._requests else None

    def _write_of(self, psn: int) -> _Write:
        if psn <= (oldest := self._writes[0]).last:
            return oldest
        return self._writes[bisect.bisect(self._writes, (psn + 1,)) - 1]

    def _bytes_before(self, psn: int) -> int:
        if psn == self._unassigned:
            return self._assigned_bytes
        write = self._write_of(psn)
        return write.offset + (psn - write.first) * self._settings.path_mtu

    def _room(self) -> int:
        """Give the room for new bytes, less MTU - 1, so that a packet fits while it is positive."""
        mtu, window = self._settings.path_mtu, self._settings.window
        if own := self.control.window:
            window = Bytes(min(own, window or own))
        room = (self._unacknowledged + self.most_unacknowledged - self._next) * mtu
        if window:
            room = min(room, window - self._bytes_before(self._next) + self.acknowledged_bytes)
        # If a cut has closed the window on packets that asked for no ACK, one more must go to ask.
        return max(room - mtu + 1, self._unasked)

    def take(self, now: int, until: int, depth: int) -> list[DataPacket]:
        """Hand over the packets due by `until`, while the NIC holds less than `depth` bytes."""
        packets: list[DataPacket] = []
        if self.routed or not (self._messages or self._writes):
            self._stranded_since = None
        elif self._stranded_since is None:
            self._stranded_since = now
        if self.stopped or not self.routed:
            return packets
        control, mtu, ack_every = self.control, self._settings.path_mtu, self._settings.ack_every
        room, lost, queued, due = self._room(), self._lost, self.queued, self.ledger.due
        depth -= sum(queued)
        pace, departure = max(self._pace, now), max(self._last_departure, now)
        while depth > 0 and pace <= until:
            if lost:
                psn, attempt = lost.popitem(last=False)
                first, last, size, _ = self._write_of(psn)
                length = mtu if psn < last else size - (last - first) * mtu
                flags = frames.ACK_REQUEST | attempt
            elif room > 0 and (write := self._write_to_send()):
                psn = self._next
                first, last, size, _ = write
                length = mtu if psn < last else size - (last - first) * mtu
                self._next += 1
                self._current += psn == last
                room -= length
                asks = last - psn < self.lanes or room <= 0 or (psn + 1) % ack_every == 0
                flags, self._unasked = frames.ACK_REQUEST if asks else 0, not asks
            else:
                break
            wire_bytes = length + _OVERHEAD + (RETH_BYTES if psn == first else 0)
            gap = wire_bytes * 1e9 / control.rate
            if control.rate < control.line_rate:  # at the line rate the port itself paces
                departure = max(departure, int(pace))
                control.on_sent(wire_bytes)
            pace += gap
            depth -= wire_bytes
            queued.append(wire_bytes)
            packets.append(
                (departure, _OPCODES[psn == first][psn == last], psn, flags, length, size)
            )
            if psn < self._highest:
                self.retransmits += 1
                due.append(None)
            else:
                due.append(departure)
        self._pace, self._last_departure = pace, departure
        self._highest = max(self._highest, self._next)
        self.packets += len(packets)
        return packets

    def _write_to_send(self) -> _Write | None:
        if self._current == len(self._writes):
            if not self._messages:
                return None
            size = self._messages.popleft()
            if size > _LARGEST_WRITE:
                self._messages.appendleft(size - _LARGEST_WRITE)
                size = _LARGEST_WRITE
            first = self._unassigned
            self._unassigned += -(-size // self._settings.path_mtu)
            self._writes.append(_Write(first, self._unassigned - 1, size, self._assigned_bytes))
            self._assigned_bytes += size
        return self._writes[self._current]

    def on_departure(self, time: int, wire_psn: int, flags: int, lane: PathKey) -> None:
        """Note that the oldest packet that the NIC held has left, by the path `lane`."""
        again = self.ledger.on_departure(time, self.queued.popleft())
        if flags:
            self._note_milestone(time, self._unwrap(wire_psn), again)
        if self._obsolete:
            self._obsolete -= 1
        elif flags:
            psn = self._unwrap(wire_psn)
            if psn >= self._unacknowledged:
                self._requests.append((psn, time))

    def _note_milestone(self, time: int, psn: int, again: bool) -> None:
        if psn >= self._unacknowledged:
            write = self._write_of(psn)
            if again or psn == write.last:
                self.on_milestone(write.offset + write.size, time, psn == write.last)

    def on_ack(self, time: int, wire_psn: int) -> int | None:
        """Take an ACK, and give the round-trip time if it measures one."""
        psn = self._unwrap(wire_psn)
        asked = self._acknowledge(time, psn + 1)
        if asked and asked[0] == psn >= self._ambiguous_below:
            return time - asked[1]
        return None

    def on_nak(self, time: int, wire_psn: int, number: int, seen: int) -> int | None:
        """Take a NAK and arrange to retransmit. Give the round-trip time if it measures one."""
        self.naks += 1
        psn = self._unwrap(wire_psn)
        self._acknowledge(time, psn)
        if psn == self._unacknowledged:
            self._recover()
            self._tell(time, self.control.on_loss, False)
        return None

    def on_rtt(self, time: int, rtt: int) -> None:
        """Tell the congestion control of a round trip that an ACK or a NAK has measured."""
        self._tell(time, self.control.on_rtt, rtt)

    def on_cnp(self, time: int, more: int = 0, spacing: int = 0) -> None:
        """Take a CNP. In a shrunk run it also stands for `more` before it, `spacing` apart."""
        self.cnps += 1
        self._run_control(time)
        before = self.control.rate
        for earlier in range(more, -1, -1):
            self.control.on_cnp(time - earlier * spacing)
        self._repace(time, before)

    def on_time(self, now: int) -> None:
        """Run the congestion control's timer. On a timeout, retransmit or give up."""
        self._run_control(now)
        if self._timeout > now:
            return
        self.timeouts += 1
        if not self.retry.on_timeout():
            self.gave_up = True
            self.stop()
            return
        self._ambiguous_below = self._highest
        self._stranded_since = None
        self._recover()
        self._tell(now, self.control.on_loss, True)

    def rate_at(self, now: int) -> float:
        """Give the sending rate, after bringing an idle sender's congestion control up to date."""
        if self.next_departure == NEVER and self.control.can_catch_up:
            self._run_control(now)
        return self.control.rate

    def _run_control(self, now: int) -> None:
        control = self.control
        while (time := control.deadline) <= now:
            before = control.rate
            control.on_deadline()
            self._repace(time, before)

    def _tell(self, time: int, hook: Callable[[int, _News], None], news: _News) -> None:
        """Call a hook of the congestion control, and keep to the rate that it leaves."""
        if not self.stopped:
            self._run_control(time)
            before = self.control.rate
            hook(time, news)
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
        self._forget(below)
        before = self.acknowledged_bytes
        self._unacknowledged, self.acknowledged_bytes = below, self._bytes_before(below)
        self._tell(time, self.control.on_ack, self.acknowledged_bytes - before)
        self._note_progress(time)
        while self._writes and self._writes[0].last < below:
            self._writes.popleft()
            self._current -= 1
        if self._next <= below:  # after a needless timeout, ACKs overtake the retransmission
            self._next, self._current = below, 0
        answered = None
        while self._requests and self._requests[0][0] < below:
            answered = self._requests.popleft()
        return answered

    def _note_progress(self, time: int) -> None:
        self._last_progress = time
        self.retry.on_progress()

    def _forget(self, below: int) -> None:
        """Drop whatever is kept about single packets."""

    def _recover(self) -> None:
        """Go back N."""
        self._next, self._current = self._unacknowledged, 0
        self._obsolete = len(self.queued)
        self._requests.clear()

    def _unwrap(self, wire_psn: int) -> int:
        base = self._unacknowledged - _HALF
        return base + ((wire_psn - base) & frames.PSN_MASK)
