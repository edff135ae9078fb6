"""A collective of your own: `kind: reduce`, in which rank 0 ends with the sum of all buffers.

A new algorithm for a collective that exists is shorter still: subclass `AllReduce`, say, and give
only `name` and `steps`.
"""

from collections.abc import Iterator, Sequence

from testbed.plugins import Algorithm, Messages, Receive, Send


class BinomialReduce(Algorithm):
    """In round k, a rank whose lowest set bit is k sends its sum to the rank without that bit."""

    collective, name = "reduce", "binomial"
    reduces = rooted = True
    waits_for_delivery = True  # half of the ranks only send
    pipelined = True  # in chunks, the rounds overlap

    def steps(self, rank: int, strand: int) -> Iterator[Send | Receive]:
        distance = 1
        while distance < self.ranks and not rank & distance:
            if rank + distance < self.ranks:
                yield Receive(rank + distance, 0, self.size, reduce=True)
            distance *= 2
        if rank:
            yield Send(rank - distance, 0, self.size)

    def expected(self, rank: int, offset: int) -> list[tuple[int, int]] | None:
        """`verify` holds the steps against this."""
        return None if rank else [(other, offset) for other in range(self.ranks)]

    def messages(self) -> Iterator[Messages]:
        """This is optional. It lets `plan` count 100,000 ranks without listing their steps."""
        senders = range(1, self.ranks)
        yield Messages(senders, [rank & rank - 1 for rank in senders], self.size)

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        return 1  # as nccl-tests has it for a reduce

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        """A rank waits only for those whose data passes through it."""
        return [
            max(starts[rank : rank + (rank & -rank or len(starts))]) for rank in range(len(starts))
        ]
