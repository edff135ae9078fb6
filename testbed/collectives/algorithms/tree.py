"""Collectives over trees: a chain in each server, and binary trees of servers and of sites.

`collectives.registry` finds them, and a scenario selects them with `algorithm: tree`.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.collectives.algorithm import Action, Receive, Send, part
from testbed.collectives.kinds import AllReduce, Broadcast
from testbed.collectives.layout import Layout
from testbed.collectives.messages import Messages


class Tree(NamedTuple):
    """A tree of ranks, and the steps that take part of a buffer up it or down it."""

    parent: dict[int, int]
    children: dict[int, list[int]]

    def attach(self, rank: int, parent: int) -> None:
        self.parent[rank] = parent
        self.children[parent].append(rank)

    def both_ways(self, size_bytes: float) -> Iterator[Messages]:
        """Describe a message of this size up every edge, and one down it."""
        yield Messages(list(self.parent), list(self.parent.values()), size_bytes)
        yield Messages(list(self.parent.values()), list(self.parent), size_bytes)

    def longest_paths(self) -> list[list[int]]:
        """List the ranks from a leaf to the root, for the first and the last of the deepest."""
        level = list({*self.parent.values()} - self.parent.keys())
        while below := [child for rank in level for child in self.children[rank]]:
            level = below
        paths = [[leaf] for leaf in level[:1] + level[-1:]]
        for path in paths:
            while path[-1] in self.parent:
                path.append(self.parent[path[-1]])
        return paths

    def up(self, rank: int, start: int, stop: int) -> Iterator[Action]:
        for child in self.children[rank]:
            yield Receive(child, start, stop, reduce=True)
        if rank in self.parent:
            yield Send(self.parent[rank], start, stop)

    def down(self, rank: int, start: int, stop: int) -> Iterator[Action]:
        if rank in self.parent:
            yield Receive(self.parent[rank], start, stop, reduce=False)
        for child in self.children[rank]:
            yield Send(child, start, stop)


@functools.lru_cache(maxsize=256)
def tree_of(layout: Layout, *, mirrored: bool, rooted: bool = False) -> Tree:
    """Build the tree over a layout's ranks. With `rooted`, its root is rank 0.

    A mirrored tree has its branches where the plain one has leaves.
    """
    tree = Tree({}, defaultdict(list))

    def join(members: list[int], fan_out: int) -> int:
        for index, member in enumerate(members[1:]):
            tree.attach(member, members[index // fan_out])
        return members[0]

    def chain(ranks: list[int]) -> int:
        first = 0 if rooted and ranks[0] == 0 else layout.channel % len(ranks)
        return join(ranks[first:] + ranks[:first], 1)

    way = -1 if mirrored else 1
    join([join(list(map(chain, servers[::way])), 2) for servers in layout.servers[::way]], 2)
    return tree


class TreeAllReduce(AllReduce):
    """Two mirrored trees take half of the buffer each, so that all servers work alike."""

    name, strands = "tree", 2
    pipelined = one_nic_a_channel = True

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        tree, half = tree_of(self.layout, mirrored=bool(strand)), part((0, self.size), strand, 2)
        yield from tree.up(rank, *half)
        yield from tree.down(rank, *half)

    def messages(self) -> Iterator[Messages]:
        for mirrored in (False, True):
            yield from tree_of(self.layout, mirrored=mirrored).both_ways(self.size / 2)


class TreeBroadcast(Broadcast):
    """The buffer goes down one tree, whose root is rank 0."""

    name = "tree"
    pipelined = forwards = one_nic_a_channel = True

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        return tree_of(self.layout, mirrored=False, rooted=True).down(rank, 0, self.size)

    def messages(self) -> Iterator[Messages]:
        parent = tree_of(self.layout, mirrored=False, rooted=True).parent
        yield Messages(list(parent.values()), list(parent), self.size)

    def chains(self) -> Iterator[Sequence[int]]:
        tree = tree_of(self.layout, mirrored=False, rooted=True)
        return (path[::-1] for path in tree.longest_paths())
