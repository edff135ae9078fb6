"""The tiers of a fabric that is a list of links, and the share of traffic on each of those links.

`capacity.tiers` and `capacity.placing` call this. Such a fabric has no groups of switches to count
by, so each link is a bundle, and the controller's own routing says which a message crosses.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from controllers import routing
from controllers.network import End
from testbed.capacity.tallies import Array
from testbed.planner import routes
from testbed.planner.routes import DOWN, UP
from testbed.scenario.model import Scenario, of_the_network
from topologies.blueprint import PlannedLink
from topologies.tiers import links_below


class Crossing(NamedTuple):
    """The messages on one direction of a tier, for each of its links."""

    tier: str
    direction: str
    counts: Array


class GraphFabric:
    """One plane of a site with `fabric: graph`."""

    def __init__(self, scenario: Scenario, name: str) -> None:
        site, with_border = scenario.sites[name].topology(name), scenario.has_border(name)
        planned = site.blueprint(with_border=with_border)
        weighted = scenario.version > 1 or site.adapts
        self._network, ends = routes.inside(site, with_border=with_border, weighted=weighted)
        self.switches, self.exits = [switch.name for switch in planned.switches], planned.exits
        self.nics = [link for link in planned.links if isinstance(link.lower, int)]
        numbers = {switch: number for number, switch in enumerate(self.switches)}
        self.leaf_of = np.array([numbers[link.upper] for link in self.nics])
        """The number, among the `switches`, of the one that each NIC is on."""
        self.tiers: dict[str, list[PlannedLink]] = defaultdict(list)
        """The links between switches, by the name of their tier."""
        self.upward_bps = defaultdict[str, float](float)
        """What each tier can carry away from the NICs. A link between leaves does so both ways."""
        self._places: dict[End, tuple[str, str, int]] = {}
        for link, both in zip(planned.links[len(self.nics) :], ends, strict=True):
            upper = planned.switches[numbers[link.upper]]
            own = self.tiers[tier := links_below(upper.role, max(upper.level, 2))]
            self._places |= {both[0]: (tier, UP, len(own)), both[1]: (tier, DOWN, len(own))}
            own.append(link)
            is_level = planned.switches[numbers[str(link.lower)]].level == upper.level
            self.upward_bps[tier] += link.rate_bps * (2 * (upper.level == 1) if is_level else 1)
        self._hops = functools.cache(functools.partial(routing.next_hops, self._network))

    def toward(self, target: str, sent: dict[str, float]) -> Iterator[Crossing]:
        """Follow the messages that some switches send to one."""
        hops, waiting = self._hops(target), defaultdict[str, float](float, sent)
        found: dict[tuple[str, str], Array] = {}
        for name in reversed(hops):  # the farthest first
            for port in hops[name].ports if waiting[name] else ():
                tier, direction, number = self._places[name, port]
                counts = found.setdefault((tier, direction), np.zeros(len(self.tiers[tier])))
                counts[number] += (share := waiting[name] / len(hops[name].ports))
                waiting[self._network.switches[name].links[port][0]] += share
        return (Crossing(*key, counts) for key, counts in found.items())

    def most_on_a_switch_bps(self, links: list[PlannedLink]) -> float:
        """Give the most capacity of these links that ends on any one switch."""
        totals = Counter[str | int]()
        for lower, upper, rate_bps in links:
            totals.update(dict.fromkeys((lower, upper), round(rate_bps)))
        return max(totals.values())


of = of_the_network(GraphFabric)
