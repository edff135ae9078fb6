"""What the controller enforces on top of routing, as one entry of the network's `policies`:

    {"queues": {"26": 1, "48": 0}, "default_queue": 2,
     "pins": {"1": {"avoided": [["s1", 2], ["s2", 5]], "falls_back": true}},
     "edge": [{"remark": 10, "sources": ["10.0.16.1"], "protocol": 6, "ports": [2049]}],
     "domains": {"a": ["10.0.16.1", "10.0.32.1"], "b": ["10.0.16.2"]}}

`queues` maps a DSCP to an OpenFlow queue, and `pins` are by queue. Every key is optional.

`planner.classes`, `planner.edge` and `planner.pins` build policies. The controller turns them into
rules, and the backends in `lab.queues` follow their map from DSCP to queue.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

End = tuple[str, int]
"""A switch and one of its ports."""

JsonObject = Mapping[str, Any]
"""A part of the network's description, as it is parsed or about to be written."""

TCP, UDP = 6, 17
MOST_RULES = MOST_DOMAINS = 32
"""The most edge rules, and the most domains, in a policy. Each takes one bit of a register."""


class PacketHeaders(NamedTuple):
    """The header fields of a packet that an edge rule can match."""

    source: str
    destination: str
    protocol: int
    ports: Collection[int]
    dscp: int


@dataclass(frozen=True)
class RemarkRule:
    """An edge rule, which re-marks the DSCP of packets from hosts. An unset field matches all."""

    remark: int
    sources: frozenset[str] | None = None
    destinations: frozenset[str] | None = None
    protocol: int | None = None
    ports: tuple[int, ...] = ()
    """The TCP or UDP ports to match, as either the source or the destination port."""
    dscps: tuple[int, ...] = ()

    def takes_from(self, host: str) -> bool:
        """Tell whether the rule covers packets from this host."""
        return self.sources is None or host in self.sources

    def takes_to(self, host: str) -> bool:
        """Tell whether the rule covers packets to this host."""
        return self.destinations is None or host in self.destinations

    def matches(self, packet: PacketHeaders) -> bool:
        return (
            self.takes_from(packet.source)
            and self.takes_to(packet.destination)
            and self.protocol in (None, packet.protocol)
            and (not self.ports or any(port in self.ports for port in packet.ports))
            and (not self.dscps or packet.dscp in self.dscps)
        )


@dataclass(frozen=True)
class PathPin:
    """A restriction of one queue's packets to some of the network's links."""

    avoided: frozenset[End]
    """Both ends of each link that a queue's packets must keep off."""
    falls_back: bool
    """True if the packets may use the avoided links once no other path is left."""


@dataclass(frozen=True)
class ForwardingPolicy:
    """The queues, path pins, edge rules and isolation domains that are in force at one time."""

    queues: dict[int, int] = field(default_factory=dict)
    default_queue: int = 0
    pins: dict[int, PathPin] = field(default_factory=dict)
    edge: tuple[RemarkRule, ...] = ()
    """The re-marking rules, of which the first that matches a packet applies."""
    domains: dict[str, frozenset[str]] = field(default_factory=dict)
    """The hosts of each isolation domain. If there are any, hosts must share one to talk."""

    def queue_of(self, dscp: int) -> int:
        return self.queues.get(dscp, self.default_queue)

    def rule_for(self, packet: PacketHeaders) -> int | None:
        """Give the index of the first edge rule that matches a packet, or None."""
        return next((n for n, rule in enumerate(self.edge) if rule.matches(packet)), None)

    def dscp_of(self, packet: PacketHeaders) -> int:
        """Give the DSCP that a packet has once it has passed the edge rules."""
        number = self.rule_for(packet)
        return packet.dscp if number is None else self.edge[number].remark

    def domains_of(self, host: str) -> tuple[str, ...]:
        return tuple(name for name, members in self.domains.items() if host in members)

    def joins(self, one: str, other: str) -> bool:
        """Tell whether the domains let two hosts reach each other."""
        return not self.domains or bool({*self.domains_of(one)} & {*self.domains_of(other)})

    def with_hosts(self, addresses: Callable[[str], Iterable[str]]) -> "ForwardingPolicy":
        """Give a copy of the policy with each host's name replaced by its addresses."""

        def resolve(hosts: frozenset[str]) -> frozenset[str]:
            return frozenset(address for host in hosts for address in addresses(host))

        edge = tuple(
            replace(
                rule,
                sources=rule.sources and resolve(rule.sources),
                destinations=rule.destinations and resolve(rule.destinations),
            )
            for rule in self.edge
        )
        return replace(self, edge=edge, domains={n: resolve(h) for n, h in self.domains.items()})

    def to_json(self) -> JsonObject:
        return asdict(
            self,
            dict_factory=lambda pairs: {
                key: sorted(value) if isinstance(value, frozenset) else value
                for key, value in pairs
                if value is not None
            },
        ) | {"domains": {name: sorted(members) for name, members in self.domains.items()}}

    @classmethod
    def from_json(cls, document: JsonObject) -> "ForwardingPolicy":
        kinds: dict[str, Any] = dict.fromkeys(("sources", "destinations"), frozenset)
        kinds |= dict.fromkeys(("ports", "dscps"), tuple)
        return cls(
            queues={int(dscp): queue for dscp, queue in document.get("queues", {}).items()},
            default_queue=document.get("default_queue", 0),
            pins={
                int(queue): PathPin(frozenset(map(tuple, pin["avoided"])), pin["falls_back"])
                for queue, pin in document.get("pins", {}).items()
            },
            edge=tuple(
                RemarkRule(**{key: kinds.get(key, int)(value) for key, value in rule.items()})
                for rule in document.get("edge", ())
            ),
            domains={name: frozenset(each) for name, each in document.get("domains", {}).items()},
        )
