"""Where a collective's ranks are, and the order in which a ring should visit them.

Every algorithm is given a `Layout`. The planner, capacity and the lab's graph jobs make them.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property, lru_cache

Location = tuple[str, int, int]
"""A rank's site, server and GPU."""


class Layout:
    """Where a collective's ranks are, as one channel sees them.

    In the sites `along_rails`, the GPUs of a rail are nearer to each other than those of a server.
    """

    def __init__(
        self, places: Sequence[Location], channel: int = 0, along_rails: Container[str] = ()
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
        """All ranks in ring order, which visits each site once."""
        return [rank for ring in self.site_rings for rank in ring]

    @cached_property
    def position(self) -> dict[int, int]:
        """The index of each rank in `ring`."""
        return {rank: position for position, rank in enumerate(self.ring)}


@lru_cache(maxsize=64)
def layout_of(places: tuple[Location, ...]) -> Layout:
    """Give the first channel's layout, shared with other callers so that its ring is found once."""
    return Layout(places)
