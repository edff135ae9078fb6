"""NCCL's all-reduces over a double binary tree of servers, with and without the NVLink switch.

`nccl.schemes` offers them to the tuner. They are not in the registry of algorithms.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from testbed.collectives.algorithm import Action, ByteRange, Receive, Send, part
from testbed.collectives.algorithms.tree import Tree
from testbed.collectives.kinds import AllReduce
from testbed.collectives.layout import Layout
from testbed.collectives.messages import Messages


def _over(members: Sequence[int], *, second: bool) -> Tree:
    """Join members into one of the two trees. Where the first has a branch, the second has a leaf.

    The members are in order from left to right, so a subtree is a run of neighbours. NCCL knows
    nothing of sites, and neither does this.
    """
    if second:
        members = [*members[1:], members[0]] if len(members) % 2 else members[::-1]
    tree = Tree({}, defaultdict(list))
    for index in range(1, len(members)):
        lowest = index & -index
        above = index - lowest | 2 * lowest
        tree.attach(members[index], members[above if above < len(members) else index - lowest])
    return tree


def _servers(layout: Layout) -> list[list[int]]:
    return list(itertools.chain(*layout.servers))


@functools.lru_cache(maxsize=256)
def _with_chains(layout: Layout) -> Tree:
    """Each channel leaves a server by the next GPU, and each GPU's channels alternate the trees."""
    chains = [
        ranks[first:] + ranks[:first]
        for ranks in _servers(layout)
        for first in [layout.channel % len(ranks)]
    ]
    second = bool(layout.channel // min(map(len, chains)) % 2)
    tree = _over([chain[0] for chain in chains], second=second)
    for above, below in itertools.chain(*map(itertools.pairwise, chains)):
        tree.attach(below, above)
    return tree


class DoubleTree(AllReduce):
    """A chain in each server, under one of two binary trees of servers, by the channel."""

    name = "tree"
    pipelined = forwards = one_nic_a_channel = True

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        tree = _with_chains(self.layout)
        yield from tree.up(rank, 0, self.size)
        yield from tree.down(rank, 0, self.size)

    def messages(self) -> Iterator[Messages]:
        return _with_chains(self.layout).both_ways(self.size)

    def chains(self) -> Iterator[Sequence[int]]:
        return (path + path[-2::-1] for path in _with_chains(self.layout).longest_paths())


@functools.lru_cache(maxsize=256)
def _rails(layout: Layout) -> tuple[dict[int, list[int]], list[Tree]]:
    """Give each rank's server, and a tree over the heads of each part of the buffer."""
    servers = _servers(layout)
    heads = zip(*servers, strict=False)
    trees = [_over(rail, second=bool(layout.channel % 2)) for rail in heads]
    return {rank: ranks for ranks in servers for rank in ranks}, trees


class SwitchedTree(AllReduce):
    """NVLS: each GPU sums one part for its server, and joins a tree of its rail with that.

    The NVLink switch does the adding and the copying. An emulated switch cannot, so here the GPUs
    of a server exchange the parts, and `nccl.call` shortens those messages to match.
    """

    name = "nvls"
    pipelined = forwards = True

    @cached_property
    def _parts(self) -> list[ByteRange]:
        count = len(_rails(self.layout)[1])
        return [part((0, self.size), index, count) for index in range(count)]

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        servers, trees = _rails(self.layout)
        server, seat = servers[rank], servers[rank].index(rank)
        heads = list(zip(server, self._parts, strict=False))
        others = heads[seat + 1 :] + heads[:seat]
        yield from (Send(head, *span) for head, span in others)
        if seat < len(heads):
            own, mates = self._parts[seat], server[seat + 1 :] + server[:seat]
            yield from (Receive(mate, *own, reduce=True) for mate in mates)
            yield from trees[seat].up(rank, *own)
            yield from trees[seat].down(rank, *own)
            yield from (Send(mate, *own) for mate in mates)
        yield from (Receive(head, *span, reduce=False) for head, span in others)

    def messages(self) -> Iterator[Messages]:
        servers = _servers(self.layout)
        for seat, (start, stop) in enumerate(self._parts):
            mates = [rank for ranks in servers for rank in ranks if rank != ranks[seat]]
            heads = [ranks[seat] for ranks in servers for _ in ranks[1:]]
            yield Messages(mates + heads, heads + mates, stop - start)
            yield from _rails(self.layout)[1][seat].both_ways(stop - start)

    def chains(self) -> Iterator[Sequence[int]]:
        servers, trees = _rails(self.layout)
        for path in trees[0].longest_paths() or [[0]]:
            path = servers[path[0]][1:2] + path
            yield path + path[-2::-1]
