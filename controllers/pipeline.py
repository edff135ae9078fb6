"""The flow pipeline: which rules each switch holds. No I/O, and no OpenFlow library.

Table 0 picks a queue by DSCP. Table 1 forwards by destination address, choosing among equal ports
by a hash of the flow. Sprayed packets go on to table 2 instead, which deals them out in turn.
Table 3 catches a packet whose ports have all just died. Nothing floods and nothing goes to the
controller, so a packet for an unknown address is dropped.
"""

import hashlib
import math
import random
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field

from controllers import routing
from controllers.network import End, Network
from controllers.routing import NextHop

CLASSIFY_TABLE, ROUTE_TABLE, DEAL_TABLE, LAST_RESORT_TABLE = range(4)

SPRAY_PORTS = range(0xFF00, 0x10000)
"""A sender asks for spraying by cycling its UDP source port through the first few of these."""


@dataclass(frozen=True)
class Classify:
    dscp: int | None
    """None matches every DSCP that has no rule of its own."""
    queue: int


@dataclass(frozen=True)
class Route:
    prefix: str
    ports: tuple[int, ...] = field(compare=False)
    hash_basis: int = field(compare=False)
    """Differs between switches, or every tier would repeat the choice of the one below."""


@dataclass(frozen=True)
class Spray:
    prefix: str
    group: int = field(compare=False)


@dataclass(frozen=True)
class Deal:
    group: int
    source_port: int
    port: int


@dataclass(frozen=True)
class LastResort:
    pass


Rule = Classify | Route | Spray | Deal | LastResort
"""Rules are equal if they match the same packets, so that one replaces the other in a switch."""


def rules(network: Network, down: Set[End] = frozenset()) -> dict[str, list[Rule]]:
    """Every switch's rules, by switch name, in an order that is safe to install."""
    fixed: list[Rule] = [Classify(dscp, queue) for dscp, queue in network.queues.items()]
    fixed += [Classify(None, network.default_queue), LastResort()]
    tables = {}
    for name, table in routing.routes(network, down).items():
        basis = random.Random(f"{network.seed}/{name}").getrandbits(16)
        tables[name] = [
            *fixed,
            *_spraying(table, network.spray),
            *(Route(prefix, hop.ports, basis) for prefix, hop in table.items()),
        ]
    return tables


def changes(old: list[Rule], new: list[Rule]) -> tuple[list[Rule], list[Rule]]:
    """The rules to install, and then the rules to remove."""
    before, after = {rule: vars(rule) for rule in old}, set(new)
    return [r for r in new if before.get(r) != vars(r)], [r for r in old if r not in after]


def spray_width(network: Network, states: Iterable[Set[End]]) -> int:
    """How many source ports spread evenly over every path, with each of these sets of ports down.

    If there are too many paths, the aim is to be even over each switch's ports.
    """
    hops = {
        (len(hop.ports), hop.paths_beyond)
        for down in states
        for table in routing.routes(network, down).values()
        for hop in table.values()
    }
    most = len(SPRAY_PORTS)
    if (whole := math.lcm(*(ports * beyond for ports, beyond in hops))) <= most:
        return whole
    each = math.lcm(*(ports for ports, _ in hops))
    return most // each * each or most


def _spraying(table: dict[str, NextHop], width: int) -> Iterator[Rule]:
    groups: dict[NextHop, int] = {}
    for prefix, hop in table.items():
        if not (width and hop.ports[1:]):
            continue
        if hop not in groups:
            digest = hashlib.sha256(repr(hop).encode()).digest()
            groups[hop] = int.from_bytes(digest[:7])
            for turn in range(width):
                # The turn is read as digits, one for each tier, so that tiers choose independently.
                choice = sum(divmod(turn, hop.paths_beyond)) % len(hop.ports)
                yield Deal(groups[hop], SPRAY_PORTS[turn], hop.ports[choice])
        yield Spray(prefix, groups[hop])
