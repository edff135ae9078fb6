"""The flow pipeline: which rules each switch holds. No I/O, and no OpenFlow library.

Table 0 picks a queue by DSCP. Table 1 forwards by destination address over all shortest paths.
Nothing floods and nothing goes to the controller, so a packet without a route is dropped.
"""

import random
from collections import deque
from dataclasses import dataclass

from controllers.network import Network

CLASSIFY_TABLE = 0
ROUTE_TABLE = 1


@dataclass(frozen=True)
class Classify:
    dscp: int | None
    """None matches every DSCP that has no rule of its own."""
    queue: int


@dataclass(frozen=True)
class Route:
    prefix: str
    ports: tuple[int, ...]
    hash_basis: int
    """Differs between switches, or every tier would repeat the choice of the one below."""


Rule = Classify | Route


def rules(network: Network) -> dict[str, list[Rule]]:
    """Every switch's rules, by switch name."""
    classify = [Classify(dscp, queue) for dscp, queue in network.queues.items()]
    classify.append(Classify(None, network.default_queue))
    tables: dict[str, list[Rule]] = {name: [*classify] for name in network.switches}
    basis = {name: random.Random(f"{network.seed}/{name}").getrandbits(16) for name in tables}

    for edge in network.switches.values():
        if edge.subnet is None:
            continue
        for port, address in edge.hosts.items():
            tables[edge.name].append(Route(f"{address}/32", (port,), basis[edge.name]))
        for name, ports in _ports_toward(network, edge.name).items():
            tables[name].append(Route(edge.subnet, ports, basis[name]))
    return tables


def _ports_toward(network: Network, target: str) -> dict[str, tuple[int, ...]]:
    """For each other switch that can reach `target`, its ports that lead one hop closer."""
    hops = {target: 0}
    frontier = deque([target])
    while frontier:
        name = frontier.popleft()
        for peer in network.switches[name].links.values():
            if peer not in hops:
                hops[peer] = hops[name] + 1
                frontier.append(peer)
    return {
        name: tuple(
            port for port, peer in sorted(network.switches[name].links.items()) if hops[peer] < own
        )
        for name, own in hops.items()
        if name != target
    }
