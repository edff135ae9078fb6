"""The rules that a packet meets as it comes in from a host: isolation, and then re-marking.

`controllers.pipeline` adds them to each switch's rules, and `controllers.openflow` encodes them.

Two tables look up the sender and the receiver. Each leaves a set of bits: the edge rules that name
that host, and the domains that it is in. So a rule is one entry, however many hosts it names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from controllers.network import Network, Switch
from controllers.policy import TCP, UDP, ForwardingPolicy, RemarkRule


class RuleCounter(NamedTuple):
    """The counter that a rule's packets are added to."""

    policy: int
    kind: str
    number: int
    """The index of the queue, the edge rule or the domain, according to `kind`."""


COUNTER_KINDS = ("class", "edge", "admitted", "blocked")


@dataclass(frozen=True)
class SenderLookup:
    """An entry that gives the sender's edge rules and domains, as bits, by its ingress port."""

    port: int | None
    """The host's port. None matches what comes from another switch, which skips the edge."""
    rules: int = field(default=0, compare=False)
    domains: int = field(default=0, compare=False)


@dataclass(frozen=True)
class ReceiverLookup:
    """An entry that gives the receiver's edge rules and domains, as bits, by its address."""

    address: str | None
    rules: int = field(compare=False)
    domains: int = field(compare=False)


@dataclass(frozen=True)
class AdmitRule:
    """An entry that lets a packet through if its sender and receiver share a domain."""

    domain: int | None
    """The index of the domain that both hosts must be in. None admits everything."""
    counter: RuleCounter | None = field(default=None, compare=False)


@dataclass(frozen=True)
class BlockRule:
    """An entry that counts and discards a domain's packets that no `AdmitRule` let through."""

    domain: int
    """The index of the sender's domain."""
    counter: RuleCounter = field(compare=False)


@dataclass(frozen=True)
class Remark:
    """An entry that rewrites the DSCP of the packets that match an edge rule."""

    rule: int | None
    """The edge rule's index. None matches all other packets, and leaves their DSCP alone."""
    match: tuple[tuple[str, int], ...] = ()
    dscp: int = field(default=0, compare=False)
    counter: RuleCounter | None = field(default=None, compare=False)


EdgeEntry = SenderLookup | ReceiverLookup | AdmitRule | BlockRule | Remark


def entries(network: Network, switch: Switch, number: int) -> Iterator[EdgeEntry]:
    """Yield a switch's edge entries under the policy with this number, the later tables first."""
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
    for address in network.host_ports:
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
    """Yield OpenFlow's match fields for each way in which a packet can match the rule."""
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
