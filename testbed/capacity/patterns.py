"""Each collective algorithm's messages in closed form. Even parts of a buffer may be fractional."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from testbed.capacity.messages import Messages, mesh, pairs
from testbed.collectives import direct, ring, tree
from testbed.collectives.halving_doubling import HalvingDoubling
from testbed.collectives.hierarchical import Hierarchical
from testbed.collectives.steps import Algorithm, Send


def of(algorithm: Algorithm) -> Iterator[Messages]:
    layout, size, ranks = algorithm.layout, algorithm.size, algorithm.ranks
    match algorithm:
        case direct.AllToAll():
            yield mesh(np.arange(ranks), np.arange(ranks), 1, algorithm.largest_message)
        case direct.SendReceive():
            yield _round(range(ranks), 1, size)
        case ring.RingAllReduce() | ring.RingAllGather() | ring.RingReduceScatter():
            yield _round(layout.ring, len(algorithm.phases) * (ranks - 1), size / ranks)
        case ring.RingBroadcast():
            first, *others = layout.site_rings
            root = first.index(0)
            chain = np.array([*first[root:], *first[:root], *itertools.chain(*others)])
            yield pairs(chain[:-1], chain[1:], 1, size)
        case tree.TreeAllReduce():
            for mirrored in (False, True):
                children, parents = _edges(tree.tree_of(layout, mirrored=mirrored).parent)
                yield pairs(children, parents, 1, size / 2)
                yield pairs(parents, children, 1, size / 2)
        case tree.TreeBroadcast():
            children, parents = _edges(tree.tree_of(layout, mirrored=False, rooted=True).parent)
            yield pairs(parents, children, 1, size)
        case HalvingDoubling():
            yield from _halving_doubling(layout.ring, size)
        case Hierarchical():
            yield from _hierarchical(layout.site_rings, size)
        case _:
            yield from listed(algorithm)


def listed(algorithm: Algorithm) -> Iterator[Messages]:
    """For an algorithm that has no closed form above: right, but only as fast as its steps."""
    sent = Counter(
        (rank, step.peer, step.stop - step.start)
        for rank, strand in itertools.product(range(algorithm.ranks), range(algorithm.strands))
        for step in algorithm.steps(rank, strand)
        if isinstance(step, Send)
    )
    for (rank, peer, size), count in sent.items():
        yield pairs(np.array([rank]), np.array([peer]), count, size)


def _round(order: Sequence[int], count: int, size_bytes: float) -> Messages:
    ranks = np.array(order)
    return pairs(ranks, np.roll(ranks, -1), count, size_bytes)


def _edges(parent: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(parent, int), np.fromiter(parent.values(), int)


def _halving_doubling(order: list[int], size: int) -> Iterator[Messages]:
    ranks, bits = np.array(order), len(order).bit_length() - 1
    paired = 2 * (len(order) - (1 << bits))
    keepers, givers = ranks[:paired:2], ranks[1:paired:2]
    yield pairs(np.append(keepers, givers), np.append(givers, keepers), 1, size)
    members = np.append(keepers, ranks[paired:])
    for bit in range(bits):
        yield pairs(members, members[np.arange(1 << bits) ^ 1 << bit], 2, size / (2 << bit))


def _hierarchical(rings: list[list[int]], size: int) -> Iterator[Messages]:
    """The uneven slices of unequal sites count as so many of the mean size."""
    for own in rings:
        if own[1:]:
            yield _round(own, 2 * (len(own) - 1), size / len(own))
    if rings[1:]:
        cuts = [np.arange(len(own) + 1) / len(own) for own in rings]
        edges = np.unique(np.concatenate(cuts))
        owners = [
            np.array(own)[np.searchsorted(cut, edges[:-1], side="right") - 1]
            for own, cut in zip(rings, cuts, strict=True)
        ]
        slices, sites = len(edges) - 1, len(rings)
        counts = 2 * (sites - 1) * np.diff(edges) * slices
        for one, other in zip(owners, owners[1:] + owners[:1], strict=True):
            yield pairs(one, other, counts, size / slices / sites)
