"""Collectives in which every message goes straight to its rank, all at once."""

from collections.abc import Iterator

from testbed.collectives.steps import Algorithm, Receive, Send, Step


class AllToAll(Algorithm):
    """Block p of rank r becomes block r of rank p. Like nccl-tests, it rounds blocks down."""

    def steps(self, rank: int, strand: int) -> Iterator[Step]:
        block = self.size // self.ranks
        peers = [(rank + shift) % self.ranks for shift in range(1, self.ranks)]
        for peer in peers:
            yield Send(peer, peer * block, (peer + 1) * block)
        for peer in reversed(peers):
            yield Receive(peer, peer * block, (peer + 1) * block, reduce=False)

    @property
    def total_bytes(self) -> int:
        return self.size // self.ranks * self.ranks * (self.ranks - 1)

    @property
    def largest_message(self) -> float:
        return self.size // self.ranks


class SendReceive(Algorithm):
    """Each rank sends its buffer to the next."""

    def steps(self, rank: int, strand: int) -> Iterator[Step]:
        yield Send((rank + 1) % self.ranks, 0, self.size)
        yield Receive((rank - 1) % self.ranks, 0, self.size, reduce=False)

    @property
    def total_bytes(self) -> int:
        return self.ranks * self.size
