"""The rules that a packet meets as it comes in from a host: isolation, and then re-marking.

Two tables look up the sender and the receiver. Each leaves a set of bits: the edge rules that name
that host, and the domains that it is in. So a rule is one entry, however many hosts it names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from controllers.network import Network, Switch
from controllers.policy import TCP, UDP, EdgeRule, Policy


class Counter(NamedTuple):
    """What a rule's packets are booked to."""

    policy: int
    kind: str
    number: int
    """Of the queue, the edge rule or the domain."""


COUNTER_KINDS = ("class", "edge", "admitted", "blocked")


@dataclass(frozen=True)
class Sender:
    port: int | None
    """None matches what comes from another switch, which skips the edge."""
    rules: int = field(default=0, compare=False)
    domains: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Receiver:
    address: str | None
    rules: int = field(compare=False)
    domains: int = field(compare=False)


@dataclass(frozen=True)
class Admit:
    domain: int | None
    """Of both hosts. None admits everything."""
    counter: Counter | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Block:
    domain: int
    """Of the sender."""
    counter: Counter = field(compare=False)


@dataclass(frozen=True)
class Remark:
    rule: int | None
    """None matches what no rule does, and leaves it as it is."""
    match: tuple[tuple[str, int], ...] = ()
    dscp: int = field(default=0, compare=False)
    counter: Counter | None = field(default=None, compare=False)


EdgeEntry = Sender | Receiver | Admit | Block | Remark


def entries(network: Network, switch: Switch, number: int) -> Iterator[EdgeEntry]:
    """For the policy with this number, the later tables first."""
    policy = network.policies[number]
    yield Sender(None)
    if not (policy.edge or policy.domains) or not switch.hosts or switch.exempt:
        return
    yield Remark(None)
    for index, rule in enumerate(policy.edge):
        counter = Counter(number, "edge", index)
        yield from (Remark(index, match, rule.remark, counter) for match in _matches(rule))
    for index in range(len(policy.domains)):
        yield Admit(index, Counter(number, "admitted", index))
        yield Block(index, Counter(number, "blocked", index))
    if not policy.domains:
        yield Admit(None)

    anyone = _bits([rule.destinations is None for rule in policy.edge])
    yield Receiver(None, anyone, 0)
    for address in network.ways_in:
        rules = _bits([rule.takes_to(address) for rule in policy.edge])
        if (domains := _domain_bits(policy, address)) or rules != anyone:
            yield Receiver(address, rules, domains)
    for port, address in switch.hosts.items():
        rules = _bits([rule.takes_from(address) for rule in policy.edge])
        yield Sender(port, rules, _domain_bits(policy, address))


def _bits(flags: list[bool]) -> int:
    return sum(flag << index for index, flag in enumerate(flags))


def _domain_bits(policy: Policy, address: str) -> int:
    return _bits([address in members for members in policy.domains.values()])


def _matches(rule: EdgeRule) -> Iterator[tuple[tuple[str, int], ...]]:
    """OpenFlow's fields for each way in which a packet can match."""
    protocols = [rule.protocol] if rule.protocol else [TCP, UDP] if rule.ports else []
    transports: list[tuple[tuple[str, int], ...]] = [(("ip_proto", each),) for each in protocols]
    if rule.ports:
        transports = [
            (("ip_proto", protocol), (f"{'tcp' if protocol == TCP else 'udp'}_{end}", port))
            for protocol in protocols
            for port in rule.ports
            for end in ("src", "dst")
        ]
    for transport in transports or [()]:
        yield from [(*transport, ("ip_dscp", dscp)) for dscp in rule.dscps] or [transport]
