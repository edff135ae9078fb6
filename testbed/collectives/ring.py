"""Collectives over a ring, which visits each site once."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from testbed.collectives.steps import Algorithm, Receive, Send, Span, Step, part


def circulate(
    ring: Sequence[int], position: int, owned: Callable[[int], Span], *, reduce: bool
) -> Iterator[Step]:
    """A reduce-scatter that leaves `owned(p)` summed at position p, or an all-gather from there."""
    count = len(ring)
    after, before = ring[(position + 1) % count], ring[position - 1]
    for step in range(reduce, count - 1 + reduce):
        yield Send(after, *owned((position - step) % count))
        yield Receive(before, *owned((position - step - 1) % count), reduce)


class _Ring(Algorithm):
    """Rank r owns part r of the buffer."""

    phases: tuple[bool, ...]
    """For each pass round the ring, whether it reduces."""

    def steps(self, rank: int, strand: int) -> Iterator[Step]:
        ring, whole = self.layout.ring, (0, self.size)
        for reduce in self.phases:
            yield from circulate(
                ring,
                self.layout.position[rank],
                lambda position: part(whole, ring[position], self.ranks),
                reduce=reduce,
            )

    def pairs(self) -> Iterator[tuple[int, int]]:
        ring = self.layout.ring
        return zip(ring, ring[1:] + ring[:1], strict=True)

    @property
    def total_bytes(self) -> int:
        return len(self.phases) * (self.ranks - 1) * self.size

    @property
    def largest_message(self) -> float:
        return self.size / self.ranks


class RingAllReduce(_Ring):
    phases = True, False


class RingReduceScatter(_Ring):
    phases = (True,)


class RingAllGather(_Ring):
    phases = (False,)


class RingBroadcast(Algorithm):
    """From rank 0, round its site and then through the others."""

    pipelined = True

    def steps(self, rank: int, strand: int) -> Iterator[Step]:
        first, *others = self.layout.site_rings
        root = first.index(0)
        chain = [*first[root:], *first[:root], *itertools.chain(*others)]
        position = chain.index(rank)
        if position:
            yield Receive(chain[position - 1], 0, self.size, reduce=False)
        if position + 1 < self.ranks:
            yield Send(chain[position + 1], 0, self.size)

    @property
    def total_bytes(self) -> int:
        return (self.ranks - 1) * self.size
