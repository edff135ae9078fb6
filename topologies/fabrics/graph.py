"""`fabric: graph`, a fabric of the user's own switches and links.

`topologies.FABRICS` finds it. `topologies.graph_wiring` checks the links and finds the tiers.
"""

import functools
from collections import defaultdict

import networkx as nx

from topologies import graph_wiring
from topologies.blueprint import Blueprint
from topologies.cables import CableList
from topologies.site import GPU_NETWORK, LinkKind, Site, Way
from topologies.tiers import BORDER, Tier

_MOST_WAYS = 8


class GraphSite(Site):
    """A site whose `links` join its NICs and switches. With several planes, each is like this."""

    fabric, is_layered = "graph", False

    links: CableList
    switches: tuple[str, ...] = ()
    """The names of all switches. If they are given, a link that names another is a mistake."""
    border_switches: tuple[str, ...] = ()
    """The switches where DCIs end. Without any, borders are added above the top tier."""

    def check(self) -> None:
        self.blueprint(with_border=True)

    def blueprint(self, *, with_border: bool) -> Blueprint:
        return _blueprint(self, with_border)

    def tiers(self) -> list[Tier]:
        """Name its tiers. The links are not theirs to lay."""
        roles = (switch.role for switch in self.blueprint(with_border=False).switches)
        return [Tier(role) for role in dict.fromkeys(roles) if role != BORDER]

    @property
    def exits(self) -> int:
        return len(self.border_switches) or self.borders

    @property
    def follows_rails(self) -> bool:
        return _follows_rails(self)

    @property
    def switch_links(self) -> int:
        links = self.blueprint(with_border=True).links
        return self.planes * sum(isinstance(link.lower, str) for link in links)

    def hops(self, *, with_border: bool) -> list[LinkKind]:
        planned = self.blueprint(with_border=with_border)
        roles: dict[str | int, str] = {switch.name: switch.role for switch in planned.switches}
        found = (
            LinkKind(roles.get(one, "nic"), roles[other], bps) for one, other, bps in planned.links
        )
        return list(dict.fromkeys(found))

    def ways_out(self, group: str) -> list[Way]:
        exits = self.blueprint(with_border=True).exits
        return self._ways(group, {name: {()} for name in exits}, with_border=True)

    def ways_between(self, one: str, other: str) -> list[Way]:
        return self._ways(one, self._first_hops(other), with_border=False)

    def _first_hops(self, group: str) -> dict[str, set[Way]]:
        """Give each switch that the group has NICs on, with their kind of link."""
        planned, first = self.blueprint(with_border=False), self.first_host(GPU_NETWORK, group)
        counts = {"": self.servers * self.nics_a_server} | {g.name: g.count for g in self.nodes}
        roles = {switch.name: switch.role for switch in planned.switches}
        return {
            leaf: {(LinkKind("nic", roles[leaf], rate_bps),)}
            for nic, leaf, rate_bps in planned.links
            if isinstance(nic, int) and first <= nic < first + counts[group]
        }

    def _ways(self, group: str, ends: dict[str, set[Way]], *, with_border: bool) -> list[Way]:
        """Follow the shortest paths from each of the `ends` back to the group's switches."""
        planned = self.blueprint(with_border=with_border)
        roles = {switch.name: switch.role for switch in planned.switches}
        graph: nx.Graph[str] = nx.Graph()
        graph.add_nodes_from(roles)
        kinds: dict[tuple[str, str], set[LinkKind]] = defaultdict(set)
        for lower, upper, rate_bps in planned.links:
            if isinstance(lower, str):
                graph.add_edge(lower, upper)
                for pair in ((lower, upper), (upper, lower)):
                    kinds[pair].add(LinkKind(roles[lower], roles[upper], rate_bps))
        starts, found = self._first_hops(group), set[Way]()
        for end, last in ends.items():
            ways = {end: last}
            hops = nx.single_source_shortest_path_length(graph, end)
            for name, count in hops.items():
                nearer = (peer for peer in graph[name] if hops[peer] < count)
                own = {(hop, *way) for n in nearer for hop in kinds[name, n] for way in ways[n]}
                ways[name] = _worst(own) or last
            found |= {first + way for n in starts for first in starts[n] for way in ways[n]}
        longest = max(map(len, found))
        return sorted(_worst({way for way in found if with_border or len(way) == longest}))


def _worst(ways: set[Way]) -> set[Way]:
    """Keep a few: the shortest, and else those whose links take the longest to send a byte."""
    if len(ways) <= _MOST_WAYS:
        return ways
    ranked = sorted(ways, key=lambda way: (len(way), sum(1 / hop.rate_bps for hop in way), way))
    return {ranked[0], *ranked[1 - _MOST_WAYS :]}


@functools.lru_cache(maxsize=64)
def _blueprint(site: GraphSite, with_border: bool) -> Blueprint:
    own = graph_wiring.wire(site, site.links, site.switches, site.border_switches)
    return graph_wiring.with_borders(site, own) if with_border and not site.border_switches else own


@functools.lru_cache(maxsize=64)
def _follows_rails(site: GraphSite) -> bool:
    rails: dict[str, set[int]] = defaultdict(set)
    for nic, leaf, _ in site.blueprint(with_border=False).links:
        if isinstance(nic, int) and nic < site.servers * site.nics_a_server:
            rails[leaf].add(nic % site.nics_a_server)
    return site.nics_a_server > 1 and all(len(own) == 1 for own in rails.values())
