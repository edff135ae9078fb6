"""The receiving end of a reliable connection: ordering, ACKs and NAKs, and DCQCN's CNPs.

`lab.nic.queue_pair` makes the receiver, and `lab.nic.roce_nic` feeds it the packets that arrive.
"""

from typing import NamedTuple

from testbed.contract.scale import NEVER
from testbed.lab.nic.roce import frames

HALF = 2**23


class Reply(NamedTuple):
    """The fields of an ACK or a NAK that is to be sent."""

    psn: int
    syndrome: int
    msn: int
    flags: int = 0


class Receiver:
    """A go-back-N receiver, which accepts packets only in order."""

    def __init__(self, first_psn: int) -> None:
        self._expected = first_psn
        self._nak_sent = False
        self.writes = 0
        self.delivered_bytes = 0

    def on_data(self, opcode: int, psn: int, flags: int, length: int) -> Reply | None:
        """Take a data packet, and give the ACK or NAK to answer it with, if any."""
        ahead = (psn - self._expected) & frames.PSN_MASK
        if ahead == 0:
            self._accept(opcode, length)
        elif ahead < HALF:  # a gap: say so once, then drop in silence until it is filled
            if self._nak_sent:
                return None
            self._nak_sent = True
            return Reply(self._expected & frames.PSN_MASK, frames.NAK_SYNDROME, self.writes)
        return self._acknowledgement() if flags >= frames.ACK_REQUEST else None

    def _accept(self, opcode: int, length: int) -> None:
        self._expected += 1
        self._nak_sent = False
        self.delivered_bytes += length
        self.writes += opcode >= frames.WRITE_LAST

    def _acknowledgement(self) -> Reply:
        return Reply((self._expected - 1) & frames.PSN_MASK, frames.ACK_SYNDROME, self.writes)


class Notifier:
    """DCQCN's notification point, which decides when a queue pair's or a port's marks draw a CNP.

    It answers a mark at once, and after that at most once an interval while marks keep coming.
    """

    def __init__(self) -> None:
        self._interval = 0
        self._quiet_until = -NEVER
        self._marked = False
        self._last_mark, self._last_gap, self._cnps_due = -NEVER, 0, 0.0
        self.deadline = NEVER
        """The time to call `on_deadline`, or NEVER. Until then, more marks need no attention."""

    def on_mark(self, time: int, interval: int, *, answer_later: bool = True) -> bool:
        """Take an ECN mark, and tell whether to send a CNP now.

        A port does not remember whose marks came in an interval, so it cannot `answer_later`.
        """
        self._interval = interval
        if self.deadline == NEVER and time >= self._quiet_until:
            self._quiet_until = time + interval
            return True
        if answer_later:
            self._marked = True
            self.deadline = self._quiet_until
        return False

    def stands_for(self, time: int, marks: float, interval: int) -> tuple[int, int]:
        """Give how many CNPs a shrunk packet's marks would have drawn, and how far apart.

        The packets that it stands for came one by one since the last. A pause is not part of
        that, so the shorter of the last two gaps counts.
        """
        gap = time - self._last_mark
        span = min(gap, self._last_gap)
        self._last_mark, self._last_gap = time, gap if gap < NEVER // 2 else 0
        self._cnps_due += max(min(marks, span / max(interval, 1)), 1)
        count, self._cnps_due = divmod(self._cnps_due, 1)
        return int(count), span // int(count)

    def on_deadline(self) -> bool:
        """End an interval, and tell whether to send a CNP now for marks that came in it."""
        notify, self._marked = self._marked, False
        if notify:
            self._quiet_until += self._interval
        self.deadline = self._quiet_until if notify else NEVER
        return notify
