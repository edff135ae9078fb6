"""Collectives to and from one rank, which workloads use but a scenario cannot name.

Training uses them for unevenly loaded experts, and traces for what they recorded.
"""

from collections.abc import Iterator, Sequence

from testbed.collectives.algorithm import Action, Algorithm, Origin, Receive, Send
from testbed.collectives.messages import Messages


class _Direct(Algorithm):
    """Each rank has one block of the buffer, which goes straight to rank 0 or comes from it."""

    name = "direct"
    counted_per_rank = point_to_point = waits_for_delivery = has_a_hub = True

    def _block(self, rank: int) -> tuple[int, int]:
        size = self.size // self.ranks
        return rank * size, (rank + 1) * size

    def _owner(self, offset: int) -> int:
        return offset // max(self.size // self.ranks, 1)


class DirectGather(_Direct):
    """Rank 0 ends with block r of each rank r."""

    collective = "gather"

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        if rank:
            yield Send(0, *self._block(rank))
        else:
            yield from (Receive(n, *self._block(n), reduce=False) for n in range(1, self.ranks))

    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        owner = self._owner(offset)
        return None if rank or owner >= self.ranks else [(owner, offset)]

    def messages(self) -> Iterator[Messages]:
        yield Messages(range(1, self.ranks), [0] * (self.ranks - 1), self.size // self.ranks)

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        return [max(starts), *(max(start, starts[0]) for start in starts[1:])]


class DirectScatter(_Direct):
    """Each rank r ends with block r of rank 0."""

    collective = "scatter"

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        if rank:
            yield Receive(0, *self._block(rank), reduce=False)
        else:
            yield from (Send(n, *self._block(n)) for n in range(1, self.ranks))

    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        return [(0, offset)] if self._owner(offset) == rank else None

    def messages(self) -> Iterator[Messages]:
        yield Messages([0] * (self.ranks - 1), range(1, self.ranks), self.size // self.ranks)

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        return [max(start, starts[0]) for start in starts]


class ChainReduce(Algorithm):
    """Each rank adds its buffer to the one from the rank after it, so that rank 0 has the sum."""

    collective, name = "reduce", "ring"
    reduces = rooted = waits_for_delivery = pipelined = forwards = True

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        if rank + 1 < self.ranks:
            yield Receive(rank + 1, 0, self.size, reduce=True)
        if rank:
            yield Send(rank - 1, 0, self.size)

    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        return None if rank else [(other, offset) for other in range(self.ranks)]

    def messages(self) -> Iterator[Messages]:
        yield Messages(range(1, self.ranks), range(self.ranks - 1), self.size)

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        return 1

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        return [max(starts[rank:]) for rank in range(len(starts))]
