"""Where each switch sends each destination, given the ports that are down. No I/O.

`controllers.pipeline` turns these routes into rules. `planner.routes`, `contract.reachability` and
`lab.paths` follow them too, so that they agree with the switches.

A packet crosses as few DCIs as it can, and then takes as few hops, over all such paths, in
the shares of `controllers.shares` if the links have rates. It enters
its host by the port whose address it bears, unless another port of the bond is nearer.

A switch that has lost every path keeps the route that it had. So a packet that cannot be delivered
always ends on a dead link, where it is counted.

A pinned packet follows the same rule over the links that it may use. A switch that cannot reach
the host that way sends it along the ordinary route if the pin falls back, or if the packet should
not be there at all, as after a change of policy.
"""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import NamedTuple, TypeVar

from controllers.network import End, Network, Switch
from controllers.policy import PathPin
from controllers.shares import Capacities

_OTHER_PORT_COST, _HOP_COST, _DCI_COST = 1, 2, 2000
_Link = TypeVar("_Link", bound=Hashable)


class NextHop(NamedTuple):
    """A switch's ECMP group toward one destination: its ports of equal cost."""

    ports: tuple[int, ...]
    """Each has an equal share. One that is to get more is listed more often."""
    paths_beyond: int = 1
    """The most paths that any of the next switches can choose from."""


RoutingTables = dict[str, dict[str, NextHop]]
"""The next hops of the whole network, by switch and then by prefix."""


def routes(
    network: Network, down: Set[End] = frozenset(), pin: PathPin | None = None
) -> RoutingTables:
    """Compute every switch's routing table. `down` holds both ends of each dead link."""
    layers = [frozenset(), frozenset(down)]
    if pin:
        layers = [frozenset(), layers[1] if pin.falls_back else pin.avoided, pin.avoided | down]
    tables: RoutingTables = {name: {} for name in network.switches}
    for edge in network.switches.values():
        if edge.subnet:
            _route_to(edge, network, layers, tables)
    return tables


def islands(network: Network, down: Set[End]) -> dict[str, str]:
    """Give each switch a label that it shares with exactly the switches that it can reach."""
    found: dict[str, str] = {}
    for name in network.switches:
        if name not in found:
            found |= dict.fromkeys(_costs(network, {name: 0}, down), name)
    return found


def next_hops(network: Network, target: str) -> dict[str, NextHop]:
    """Give each switch's equal ports toward one switch, while all links work."""
    return _toward(network, {target}, target, frozenset())


def spread(
    first: Sequence[_Link], onward: Callable[[_Link], Sequence[_Link]]
) -> Iterator[tuple[_Link, float]]:
    """Yield each link that some traffic crosses with its share, which ECMP splits evenly.

    The traffic starts on the `first` links, and `onward` gives the equal links that follow one.
    A link that it reaches after different numbers of hops is yielded once for each.
    """
    front = {link: count / len(first) for link, count in Counter(first).items()}
    while front:
        yield from front.items()
        behind, front = front, defaultdict(float)
        for link, share in behind.items():
            for each in (equal := onward(link)):
                front[each] += share / len(equal)


def _route_to(
    edge: Switch, network: Network, layers: Sequence[frozenset[End]], tables: RoutingTables
) -> None:
    """Add the routes to one switch's hosts.

    Each layer is a set of ports to do without. A switch takes the last that leaves it a path.
    """
    assert edge.subnet
    toward = functools.cache(lambda targets, off: _toward(network, targets, edge.name, off))

    @functools.cache
    def hops(targets: tuple[frozenset[str], ...]) -> dict[str, NextHop | None]:
        """None where the switch hands the packet to the host."""
        found: dict[str, NextHop | None] = {}
        for attached, off in zip(targets, layers, strict=True):
            found |= toward(attached, off) | dict.fromkeys(attached)
        return found

    live = {
        address: tuple(
            frozenset(end[0] for end in network.host_ports[address] if end not in off)
            for off in layers
        )
        for address in edge.hosts.values()
    }
    ((usual, _),) = Counter(live.values()).most_common(1)
    for name, hop in hops(usual).items():
        if hop:
            tables[name][edge.subnet] = hop
    for address, targets in live.items():
        ports, own = dict(network.host_ports[address]), hops(targets)
        for name in ports if targets == usual else own:
            tables[name][f"{address}/32"] = own[name] or NextHop((ports[name],))


def _toward(network: Network, targets: Set[str], home: str, down: Set[End]) -> dict[str, NextHop]:
    """For each other switch that can reach one of `targets`, its ports that lead closer."""
    costs = _costs(network, {name: (name != home) * _OTHER_PORT_COST for name in targets}, down)
    hops: dict[str, NextHop] = {}
    paths, capacities = dict.fromkeys(targets, 1), Capacities(network, targets, down)
    for name, cost in costs.items():
        if name in targets:
            continue
        switch = network.switches[name]
        closer = {
            port: peer
            for port, (peer, _) in sorted(switch.links.items())
            if (name, port) not in down and costs[peer] + _cost(switch, port) == cost
        }
        ports = capacities.members(switch, closer) if switch.rates else tuple(closer)
        ports = tuple(closer) if switch.adapts else ports  # its ports' loads do the weighing
        hops[name] = NextHop(ports, max(paths[peer] for peer in closer.values()))
        paths[name] = len(ports) * hops[name].paths_beyond
    return hops


def _cost(switch: Switch, port: int) -> int:
    return _DCI_COST if port in switch.dci else _HOP_COST


def _costs(network: Network, starts: dict[str, int], down: Set[End]) -> dict[str, int]:
    """The cost of each switch that can be reached, nearest first."""
    costs: dict[str, int] = {}
    frontier = sorted((cost, name) for name, cost in starts.items())
    while frontier:
        cost, name = heapq.heappop(frontier)
        if name not in costs:
            costs[name], switch = cost, network.switches[name]
            for port, (peer, _) in switch.links.items():
                if peer not in costs and (name, port) not in down:
                    heapq.heappush(frontier, (cost + _cost(switch, port), peer))
    return costs
