"""The flow pipeline: which rules each switch holds. No I/O, and no OpenFlow library.

`controllers.app` installs these rules. The planner and the lab use the same spray ports and hash
seeds as the switches, and take them from here.

A packet from a host first passes the tables of `controllers.edge`. The next picks a queue by DSCP,
and with it a set of paths. The next forwards by destination address, choosing among equal ports by
a hash of the flow. Sprayed packets go on to a table that deals them out in turn. A switch
that adapts does neither, but marks the packet with the group for its ports to choose in. The last
catches a packet whose ports have all just died. Nothing floods and nothing goes to the controller,
so a packet for an unknown address is dropped.
"""

import hashlib
import math
import random
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field

from controllers import edge, routing
from controllers.edge import EdgeEntry, RuleCounter
from controllers.network import End, Network, Switch
from controllers.routing import NextHop

SPRAY_PORTS = range(0xFF00, 0x10000)
"""A sender asks for spraying by cycling its UDP source port through the first few of these."""


@dataclass(frozen=True)
class Classify:
    """A rule that picks a packet's queue, and its set of routes, by its DSCP."""

    dscp: int | None
    """The DSCP to match. None matches every DSCP that has no rule of its own."""
    queue: int = field(compare=False)
    paths: int = field(compare=False)
    """The set of routes to use: 0 for the ordinary one, or a pinned queue's number plus one."""
    counter: RuleCounter = field(compare=False)


@dataclass(frozen=True)
class RouteRule:
    """A rule that forwards a prefix to one port of an ECMP group, by a hash of the flow."""

    paths: int
    prefix: str
    ports: tuple[int, ...] = field(compare=False)
    hash_basis: int = field(compare=False)
    """The hash seed. Switches differ in it, or each tier would repeat the choice below it."""
    mark: int = field(default=0, compare=False)
    """If not 0, the packet gets this mark and goes to the first port, and nothing is hashed."""


@dataclass(frozen=True)
class Spray:
    """A rule that sends a prefix's sprayed packets to a group of `SprayBucket` rules."""

    paths: int
    prefix: str
    group: int = field(compare=False)


@dataclass(frozen=True)
class SprayBucket:
    """A rule that maps one UDP source port of a spray group to an output port."""

    group: int
    source_port: int
    port: int


@dataclass(frozen=True)
class LastResort:
    """The rule that sends a packet to its ECMP group's first port if all the ports are down."""


Rule = EdgeEntry | Classify | RouteRule | Spray | SprayBucket | LastResort
"""Any flow rule. Two are equal if they match the same packets, so one replaces the other."""


def rules(network: Network, down: Set[End] = frozenset(), number: int = 0) -> dict[str, list[Rule]]:
    """List each switch's rules under policy `number`, in an order that is safe to install."""
    policy = network.policies[number]
    classes = [
        Classify(
            dscp, queue, (queue + 1) * (queue in policy.pins), RuleCounter(number, "class", queue)
        )
        for dscp, queue in (*policy.queues.items(), (None, policy.default_queue))
    ]
    pins = {0: None} | {queue + 1: pin for queue, pin in policy.pins.items()}
    routes = {paths: routing.routes(network, down, pin) for paths, pin in pins.items()}
    tables = {}
    for name, switch in network.switches.items():
        basis = hash_basis(network, name)
        own: list[Rule] = [LastResort()]
        for paths, table in ((paths, each[name]) for paths, each in routes.items()):
            own += _spraying(paths, table, 0 if switch.adapts else network.spray)
            own += (
                RouteRule(paths, prefix, hop.ports, basis, group_mark(switch, hop.ports))
                for prefix, hop in table.items()
            )
        tables[name] = list(dict.fromkeys([*own, *classes, *edge.entries(network, switch, number)]))
    return tables


def hash_basis(network: Network, switch: str) -> int:
    """Give a switch's 16-bit ECMP hash seed, which follows from the network's seed."""
    return random.Random(f"{network.seed}/{switch}").getrandbits(16)


def group_mark(switch: Switch, ports: tuple[int, ...]) -> int:
    """Give the 32-bit mark that names a group of a switch that adapts, or else 0."""
    if not (switch.adapts and ports[1:]):
        return 0
    digest = hashlib.sha256(repr(ports).encode()).digest()
    return int.from_bytes(digest[:4]) or 1


def changes(old: list[Rule], new: list[Rule]) -> tuple[list[Rule], list[Rule]]:
    """List the rules to install, and then the rules to remove, to get from `old` to `new`."""
    before, after = {rule: vars(rule) for rule in old}, set(new)
    return [r for r in new if before.get(r) != vars(r)], [r for r in old if r not in after]


def spray_width(network: Network, states: Iterable[Set[End]]) -> int:
    """Give the number of UDP source ports that spreads sprayed packets evenly over every path.

    It holds for each of the `states`, which are sets of ports that are down.

    If there are too many paths, the aim is to be even over each switch's ports.
    """
    hops = {
        (len(hop.ports), hop.paths_beyond)
        for down in states
        for pin in {None, *(pin for each in network.policies for pin in each.pins.values())}
        for name, table in routing.routes(network, down, pin).items()
        if not network.switches[name].adapts
        for hop in table.values()
    }
    most = len(SPRAY_PORTS)
    if (whole := math.lcm(*(ports * beyond for ports, beyond in hops))) <= most:
        return whole
    each = math.lcm(*(ports for ports, _ in hops))
    return most // each * each or most


def _spraying(paths: int, table: dict[str, NextHop], width: int) -> Iterator[Rule]:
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
                yield SprayBucket(groups[hop], SPRAY_PORTS[turn], hop.ports[choice])
        yield Spray(paths, prefix, groups[hop])
