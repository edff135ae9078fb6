"""Ring all-reduce: a reduce-scatter and then an all-gather, each of n − 1 steps."""

from collections.abc import Iterator, Sequence

from testbed.traffic.collectives.steps import Algorithm, Receive, Send, Step


class RingAllReduce(Algorithm):
    """The ring visits each site once, and a site's ranks in their own order."""

    def __init__(self, rank_sites: Sequence[str], size: int) -> None:
        super().__init__(rank_sites, size)
        sites = list(dict.fromkeys(rank_sites))
        self._ring = sorted(range(len(rank_sites)), key=lambda rank: sites.index(rank_sites[rank]))
        self._position = {rank: position for position, rank in enumerate(self._ring)}

    def steps(self, rank: int) -> Iterator[Step]:
        count, position = len(self._ring), self._position[rank]
        after, before = self._ring[(position + 1) % count], self._ring[position - 1]
        for step in range(2 * (count - 1)):
            yield Send(after, *self._chunk(position - step))
            yield Receive(before, *self._chunk(position - step - 1), reduce=step < count - 1)

    def pairs(self) -> Iterator[tuple[int, int]]:
        return zip(self._ring, self._ring[1:] + self._ring[:1], strict=True)

    @property
    def total_bytes(self) -> int:
        return 2 * (len(self._ring) - 1) * self.size

    def _chunk(self, index: int) -> tuple[int, int]:
        count = len(self._ring)
        index %= count
        return self.size * index // count, self.size * (index + 1) // count
