"""The rules that a packet meets as it comes in from a host: isolation, and then re-marking.

Two tables look up the sender and the receiver. Each leaves a set of bits: the edge rules that name
that host, and the domains that it is in. So a rule is one entry, however many hosts it names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from controllers.network import Network, Switch
from controllers.policy import TCP, UDP, ForwardingPolicy, RemarkRule


class RuleCounter(NamedTuple):
    """What a rule's packets are booked to."""

    policy: int
    kind: str
    number: int
    """Of the queue, the edge rule or the domain."""


COUNTER_KINDS = ("class", "edge", "admitted", "blocked")


@dataclass(frozen=True)
class SenderLookup:
    port: int | None
    """None matches what comes from another switch, which skips the edge."""
    rules: int = field(default=0, compare=False)
    domains: int = field(default=0, compare=False)


@dataclass(frozen=True)
class ReceiverLookup:
    address: str | None
    rules: int = field(compare=False)
    domains: int = field(compare=False)


@dataclass(frozen=True)
class AdmitRule:
    domain: int | None
    """Of both hosts. None admits everything."""
    counter: RuleCounter | None = field(default=None, compare=False)


@dataclass(frozen=True)
class BlockRule:
    domain: int
    """Of the sender."""
    counter: RuleCounter = field(compare=False)


@dataclass(frozen=True)
class Remark:
    rule: int | None
    """None matches what no rule does, and leaves it as it is."""
    match: tuple[tuple[str, int], ...] = ()
    dscp: int = field(default=0, compare=False)
    counter: RuleCounter | None = field(default=None, compare=False)


EdgeEntry = SenderLookup | ReceiverLookup | AdmitRule | BlockRule | Remark


def entries(network: Network, switch: Switch, number: int) -> Iterator[EdgeEntry]:
    """For the policy with this number, the later tables first."""
    policy = network.policies[number]
    yield SenderLookup(None)
    if not (policy.edge or policy.domains) or not switch.hosts or switch.exempt:
        return
    yield Remark(None)
    for index, rule in enumerate(policy.edge):
        counter = RuleCounter(number, "edge", index)
        yield from (Remark(index, match, rule.remark, counter) for match in _matches(rule))
    for index in range(len(policy.domains)):
        yield AdmitRule(index, RuleCounter(number, "admitted", index))
        yield BlockRule(index, RuleCounter(number, "blocked", index))
    if not policy.domains:
        yield AdmitRule(None)

    anyone = _bits([rule.destinations is None for rule in policy.edge])
    yield ReceiverLookup(None, anyone, 0)
    for address in network.ways_in:
        rules = _bits([rule.takes_to(address) for rule in policy.edge])
        if (domains := _domain_bits(policy, address)) or rules != anyone:
            yield ReceiverLookup(address, rules, domains)
    for port, address in switch.hosts.items():
        rules = _bits([rule.takes_from(address) for rule in policy.edge])
        yield SenderLookup(port, rules, _domain_bits(policy, address))


def _bits(flags: list[bool]) -> int:
    return sum(flag << index for index, flag in enumerate(flags))


def _domain_bits(policy: ForwardingPolicy, address: str) -> int:
    return _bits([address in members for members in policy.domains.values()])


def _matches(rule: RemarkRule) -> Iterator[tuple[tuple[str, int], ...]]:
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
