"""What a collective algorithm is: for each rank, a lazy program of sends and receives."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

Place = tuple[str, int, int]
"""A rank's site, server and GPU."""


class Send(NamedTuple):
    """Start sending bytes `start` to `stop` of the buffer, and go on without waiting."""

    peer: int
    start: int
    stop: int


class Receive(NamedTuple):
    """Wait for the peer's next message, then add it to the buffer or overwrite that part."""

    peer: int
    start: int
    stop: int
    reduce: bool


Step = Send | Receive
Span = tuple[int, int]


def part(span: Span, index: int, count: int) -> Span:
    """One of `count` even parts of a span. The index wraps around."""
    start, size, index = span[0], span[1] - span[0], index % count
    return start + size * index // count, start + size * (index + 1) // count


class Layout:
    """Where a collective's ranks are, as one channel sees them.

    In the sites `along_rails`, the GPUs of a rail are nearer to each other than those of a server.
    """

    def __init__(
        self, places: Sequence[Place], channel: int = 0, along_rails: Container[str] = ()
    ) -> None:
        self.places = places
        self.channel = channel
        self._along_rails = along_rails

    @cached_property
    def servers(self) -> list[list[list[int]]]:
        """The ranks by site and then by server, each in the order of its first rank."""
        sites: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for rank, (site, server, _) in enumerate(self.places):
            sites[site][server].append(rank)
        return [list(servers.values()) for servers in sites.values()]

    @cached_property
    def site_rings(self) -> list[list[int]]:
        """Each site's ranks, server by server, or else rail by rail.

        A ring leaves a server and enters the next on one rail where it can. Each channel starts
        one GPU further on, so that channels use different NICs.
        """
        rings = []
        for servers in self.servers:
            if self.places[servers[0][0]][0] in self._along_rails:
                rings.append(self._rail_by_rail(servers))
                continue
            ring: list[int] = []
            for ranks in servers:
                rails = [self.places[rank][2] for rank in ranks]
                first = self.channel % len(ranks)
                if ring and (arriving := self.places[ring[-1]][2]) in rails:
                    first = rails.index(arriving)
                turned = ranks[first:] + ranks[:first]
                if ring and ranks is servers[-1]:
                    home = self.places[ring[0]][2]
                    turned[1:] = sorted(turned[1:], key=lambda rank: self.places[rank][2] == home)
                ring += turned
            rings.append(ring)
        return rings

    def _rail_by_rail(self, servers: list[list[int]]) -> list[int]:
        rails = defaultdict(list)
        for rank in itertools.chain(*servers):
            rails[self.places[rank][2]].append(rank)
        order = list(rails.values())
        first = self.channel % len(order)
        return list(itertools.chain(*order[first:], *order[:first]))

    @cached_property
    def ring(self) -> list[int]:
        """All ranks, visiting each site once."""
        return [rank for ring in self.site_rings for rank in ring]

    @cached_property
    def position(self) -> dict[int, int]:
        return {rank: position for position, rank in enumerate(self.ring)}


class Algorithm(ABC):
    """`size` is as nccl-tests counts it."""

    pipelined: ClassVar[bool] = False
    """Whether most links would idle unless the buffer went in chunks."""
    strands: ClassVar[int] = 1
    """How many programs each rank runs side by side. A message stays within its strand."""

    def __init__(self, layout: Layout, size: int) -> None:
        self.layout = layout
        self.size = size
        self.ranks = len(layout.places)

    @abstractmethod
    def steps(self, rank: int, strand: int) -> Iterator[Step]: ...

    @property
    @abstractmethod
    def total_bytes(self) -> int:
        """What all ranks together send."""

    @property
    def largest_message(self) -> float:
        return self.size

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Each sender with each of its receivers, whatever the size. A pair may repeat."""
        return (
            (rank, step.peer)
            for rank in range(self.ranks)
            for strand in range(self.strands)
            for step in self.steps(rank, strand)
            if isinstance(step, Send)
        )
