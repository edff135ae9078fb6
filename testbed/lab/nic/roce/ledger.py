"""Where a sender's time goes, from the moments at which its packets really leave."""

from collections import deque

_LONG_AGO = -(2**52)


class Ledger:
    def __init__(self, line_rate: float) -> None:
        self.due: deque[int | None] = deque()
        """For each packet with the NIC, the earliest that it may leave. None if it is resent."""
        self.busy_since = _LONG_AGO
        """When a message last found nothing else waiting to be sent."""
        self.held = self.recovering = 0.0
        """In all: gaps that its rate or window imposed, and resends with the waits for them."""
        self._byte_time = 1e9 / line_rate
        self._free = float(_LONG_AGO)

    def on_departure(self, time: int, wire_bytes: int) -> bool:
        """Returns whether it was resent."""
        due, free = self.due.popleft(), self._free
        self._free = time + wire_bytes * self._byte_time
        if due is None:
            self.recovering += max(self._free - max(free, self.busy_since), 0)
        elif due > free:
            self.held += max(due - max(free, self.busy_since), 0)
        return due is None
