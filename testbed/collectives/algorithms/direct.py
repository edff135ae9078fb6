"""Collectives in which every message goes straight to its rank, all at once.

`collectives.registry` finds them, and a scenario selects them by `kind` and `algorithm`.
"""

from collections.abc import Iterator

from testbed.collectives.algorithm import Action, Receive, Send
from testbed.collectives.kinds import AllToAll, SendReceive
from testbed.collectives.messages import Messages, round_a_ring


class DirectAllToAll(AllToAll):
    """Each rank sends a block to every other rank, starting with the next one."""

    name = "direct"

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        block = self.size // self.ranks
        peers = [(rank + shift) % self.ranks for shift in range(1, self.ranks)]
        for peer in peers:
            yield Send(peer, peer * block, (peer + 1) * block)
        for peer in reversed(peers):
            yield Receive(peer, peer * block, (peer + 1) * block, reduce=False)

    def messages(self) -> Iterator[Messages]:
        yield Messages(range(self.ranks), range(self.ranks), self.size // self.ranks, to_all=True)


class RingSendReceive(SendReceive):
    """Each rank sends its buffer to the next."""

    name = "ring"

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        yield Send((rank + 1) % self.ranks, 0, self.size)
        yield Receive((rank - 1) % self.ranks, 0, self.size, reduce=False)

    def messages(self) -> Iterator[Messages]:
        yield round_a_ring(range(self.ranks), self.size)
