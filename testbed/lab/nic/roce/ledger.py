"""Where a sender's time goes, from the moments at which its packets really leave.

`lab.nic.roce.sender` keeps the ledger, and `lab.nic.queue_pair` logs its totals in the journal.
"""

from collections import deque

_LONG_AGO = -(2**52)


class Ledger:
    """The time that one sender has spent held back, and recovering from loss."""

    def __init__(self, line_rate: float) -> None:
        self.due: deque[int | None] = deque()
        """The earliest departure time of each packet that the NIC holds, or None for a resend."""
        self.busy_since = _LONG_AGO
        """The last time at which a message was posted with nothing else waiting to be sent."""
        self.routed_since = _LONG_AGO
        """The last time at which the sender got a route after having none."""
        self.held = self.recovering = 0.0
        """The total gaps that the rate or window imposed, and the total time spent on resends.

        The latter includes the waits before them, and the time without a route.
        """
        self._byte_time = 1e9 / line_rate
        self._free = float(_LONG_AGO)

    def on_departure(self, time: int, wire_bytes: int) -> bool:
        """Account for the next packet to leave, and tell whether it was a retransmission."""
        due, free = self.due.popleft(), self._free
        self._free = time + wire_bytes * self._byte_time
        if due is None:
            self.recovering += max(self._free - max(free, self.busy_since), 0)
        elif due > (idle_from := max(free, self.busy_since)):
            stranded = max(min(self.routed_since, due) - idle_from, 0)
            self.recovering += stranded
            self.held += due - idle_from - stranded
        return due is None
