"""Collectives over a ring, which visits each site once.

`collectives.registry` finds them, and `hierarchical` builds its phases from `circulate`.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from testbed.collectives.algorithm import Action, Algorithm, ByteRange, Receive, Send, part
from testbed.collectives.kinds import AllGather, AllReduce, Broadcast, ReduceScatter
from testbed.collectives.messages import Messages, round_a_ring


def circulate(
    ring: Sequence[int], position: int, owned: Callable[[int], ByteRange], *, reduce: bool
) -> Iterator[Action]:
    """Yield one rank's steps for one pass round a ring.

    With `reduce` the pass is a reduce-scatter that leaves `owned(p)` summed at position p. Without
    it, the pass is an all-gather from there.
    """
    count = len(ring)
    after, before = ring[(position + 1) % count], ring[position - 1]
    for step in range(reduce, count - 1 + reduce):
        yield Send(after, *owned((position - step) % count))
        yield Receive(before, *owned((position - step - 1) % count), reduce)


class _Ring(Algorithm):
    """A collective made of passes round a ring, in which rank r owns part r of the buffer."""

    name = "ring"
    forwards = one_nic_a_channel = True
    phases: tuple[bool, ...]
    """One flag for each pass round the ring, which is true if that pass reduces."""

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        ring, whole = self.layout.ring, (0, self.size)
        for reduce in self.phases:
            yield from circulate(
                ring,
                self.layout.position[rank],
                lambda position: part(whole, ring[position], self.ranks),
                reduce=reduce,
            )

    def messages(self) -> Iterator[Messages]:
        times = len(self.phases) * (self.ranks - 1)
        yield round_a_ring(self.layout.ring, self.size / self.ranks, times)

    def chains(self) -> Iterator[Sequence[int]]:
        hops = len(self.phases) * (self.ranks - 1)
        yield list(itertools.islice(itertools.cycle(self.layout.ring), hops + 1))

    def pairs(self) -> Iterator[tuple[int, int]]:
        ring = self.layout.ring
        return zip(ring, ring[1:] + ring[:1], strict=True)


class RingAllReduce(_Ring, AllReduce):
    """A reduce-scatter round the ring, and then an all-gather."""

    phases = True, False


class RingReduceScatter(_Ring, ReduceScatter):
    """One pass round the ring, in which each rank adds to what it passes on."""

    phases = (True,)


class RingAllGather(_Ring, AllGather):
    """One pass round the ring, in which each rank keeps a copy of what it passes on."""

    phases = (False,)


class RingBroadcast(Broadcast):
    """The buffer goes from rank 0 round its site, and then through the other sites."""

    name = "ring"
    pipelined = forwards = one_nic_a_channel = True

    @cached_property
    def _chain(self) -> list[int]:
        first, *others = self.layout.site_rings
        root = first.index(0)
        return [*first[root:], *first[:root], *itertools.chain(*others)]

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        chain = self._chain
        position = chain.index(rank)
        if position:
            yield Receive(chain[position - 1], 0, self.size, reduce=False)
        if position + 1 < self.ranks:
            yield Send(chain[position + 1], 0, self.size)

    def messages(self) -> Iterator[Messages]:
        yield Messages(self._chain[:-1], self._chain[1:], self.size)

    def chains(self) -> Iterator[Sequence[int]]:
        yield self._chain
