"""NCCL's all-gather and reduce-scatter of logarithmic depth, for one GPU in each server.

`nccl.schemes` offers them to the tuner. Like NCCL's PAT they use Bruck's pattern, but they keep
its order, in which the largest messages go furthest.
"""

from collections.abc import Iterator

from testbed.collectives.algorithm import Action, Algorithm, ByteRange, Receive, Send, part
from testbed.collectives.kinds import AllGather, ReduceScatter
from testbed.collectives.messages import Messages


class _Doubling(Algorithm):
    name = "pat"

    def _rounds(self) -> list[tuple[int, int]]:
        """List the distance to the peer in each round of an all-gather, with the parts sent."""
        distances = (1 << bit for bit in range((self.ranks - 1).bit_length()))
        return [(distance, min(distance, self.ranks - distance)) for distance in distances]

    def _spans(self, first: int, count: int) -> Iterator[ByteRange]:
        """Give `count` parts from `first` on, which are two spans if they wrap around."""
        first, whole = first % self.ranks, (0, self.size)
        for low, high in ((first, min(first + count, self.ranks)), (0, first + count - self.ranks)):
            if low < high:
                yield part(whole, low, self.ranks)[0], part(whole, high - 1, self.ranks)[1]

    def messages(self) -> Iterator[Messages]:
        ranks = range(self.ranks)
        for distance, count in self._rounds():
            peers = [
                (rank + (distance if self.reduces else -distance)) % self.ranks for rank in ranks
            ]
            yield Messages(ranks, peers, self.size * count / self.ranks)

    def stages(self) -> Iterator[Messages]:
        return self.messages()


class PatAllGather(_Doubling, AllGather):
    """In each round a rank passes on all that it has, to a rank twice as far behind it."""

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        for distance, count in self._rounds():
            behind, ahead = (rank - distance) % self.ranks, (rank + distance) % self.ranks
            yield from (Send(behind, *span) for span in self._spans(rank, count))
            yield from (Receive(ahead, *span, reduce=False) for span in self._spans(ahead, count))


class PatReduceScatter(_Doubling, ReduceScatter):
    """The all-gather run backwards, adding where that copies."""

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        for distance, count in reversed(self._rounds()):
            behind, ahead = (rank - distance) % self.ranks, (rank + distance) % self.ranks
            yield from (Send(ahead, *span) for span in self._spans(ahead, count))
            yield from (Receive(behind, *span, reduce=True) for span in self._spans(rank, count))
