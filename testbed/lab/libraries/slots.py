"""The slots of one connection under NCCL, and when a slice that has been given one may leave.

`lab.libraries.nccl` keeps one `Slots` for each buffer that NCCL would allocate.
"""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from testbed.contract.nccl import SlicePace

_Waiting = TypeVar("_Waiting")
_LONG_AGO = -(2.0**62)


class Slots(Generic[_Waiting]):
    """The sender's view of a buffer: the slots in use, the sends that wait, and its threads."""

    __slots__ = ("_threads_free", "_turn_free", "connection", "in_use", "waiting")

    def __init__(self, connection: int) -> None:
        self.connection = connection
        self.in_use = 0
        self.waiting: deque[_Waiting] = deque()
        self._threads_free = self._turn_free = _LONG_AGO

    def departure(
        self, pace: SlicePace, size: int, now: int, since: int, round_trip: Callable[[], int]
    ) -> tuple[int, bool]:
        """Give the time at which a message leaves, and whether the turns of slots decided that.

        A message that stands for many slices leaves when the last of them would. The first could
        have been worked on from `since`. On NVLink the others would have crossed meanwhile, so
        there it leaves earlier by their time on the link.
        """
        slices = max(size / pace.slice_size, 1)
        copying = size * pace.time_per_byte
        free = max(self._threads_free, since + pace.latency - pace.gap)
        first = now + pace.latency + copying / slices
        self._threads_free = time = ready = max(first, free + slices * pace.gap + copying)
        if lumping := pace.lumping:
            period = lumping.least_period
            if lumping.overhead is not None:
                period = max(period, (round_trip() + lumping.overhead) / lumping.slots)
            head_start = lumping.burst * period
            due = max(self._turn_free, since + pace.latency - head_start) + slices * period
            time = max(ready, due)
            self._turn_free = max(due, time - head_start)
        crossing = (size - size / slices) * pace.nvlink_time_per_byte
        return round(max(first, time - crossing)), time > ready

    def copied_out(self, pace: SlicePace, size: int, now: int) -> int:
        """Give the time by which the same threads have copied out a message that ends here."""
        copying = size * pace.time_per_byte * pace.copy_out_share
        self._threads_free = max(now + copy_time(pace, size), self._threads_free + copying)
        return round(self._threads_free)


def copy_time(pace: SlicePace, size: int) -> float:
    """Give the time to copy the last slice of a message."""
    return min(size, pace.slice_size) * pace.time_per_byte * pace.copy_out_share
