"""Who sends how much to whom, in a form that stays small for 100,000 ranks.

Algorithms and workloads describe their traffic with these. Capacity lays them on the links, and
the planner adds them up to estimate the packets of a run.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Messages(NamedTuple):
    """Each sender sends `times` messages of one size to the receiver at its own index.

    With `to_all` it sends them to every receiver but itself. The size and the number of times may
    be fractional, to stand for a mean.
    """

    senders: Sequence[int]
    receivers: Sequence[int]
    size_bytes: float
    times: float = 1
    to_all: bool = False

    @property
    def total_bytes(self) -> float:
        """The bytes of all these messages together."""
        pairs = len(self.senders)
        if self.to_all:
            pairs = pairs * len(self.receivers) - len({*self.senders}.intersection(self.receivers))
        return pairs * self.times * self.size_bytes


def round_a_ring(ring: Sequence[int], size_bytes: float, times: float = 1) -> Messages:
    """Describe each rank of a ring sending to the next, and the last to the first."""
    return Messages(ring, [*ring[1:], ring[0]], size_bytes, times)
