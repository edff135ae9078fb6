"""A policy's edge rules and domains, over hosts' labels, and what they do to each workload."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from controllers import policy as enforced
from controllers.policy import TCP, UDP, Packet
from testbed.lab.nic.roce.frames import ROCE_PORT
from testbed.scenario.endpoints import Endpoint, Gpu, Zone, select
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.separation import EdgeRule
from testbed.scenario.workloads.pairs import Pairwise, Probe, Serving
from topologies.site import GPU_NETWORK, SCALE_UP

CNP_DSCP = 48
NO_DOMAIN = "(none)"
"""The domain of the hosts that the policy puts in none."""


class Exchange(NamedTuple):
    """The packets of one connection, as its hosts send them."""

    data: Packet
    replies: Packet

    @property
    def notices(self) -> Packet:
        return self.replies._replace(dscp=CNP_DSCP)


def host_label(end: Endpoint, network: str) -> str:
    on_the_side = isinstance(end, Gpu) and network not in (GPU_NETWORK, SCALE_UP)
    return f"{end.site}/{end[1]}/{network}" if on_the_side else str(end)


def rules(scenario: Scenario) -> enforced.Policy:
    policy = scenario.policy
    edge = (_rule(scenario, r, ("policy", "edge", i)) for i, r in enumerate(policy.edge or ()))
    domains = {
        name: _hosts(scenario, members, ("policy", "domains", name))
        for name, members in (policy.domains or {}).items()
    }
    if domains and (
        rest := _hosts(scenario, list(scenario.sites), ()).difference(*domains.values())
    ):
        domains[NO_DOMAIN] = rest
    found = enforced.Policy(edge=tuple(edge), domains=domains)
    _check_servers(scenario, found)
    return found


def _rule(scenario: Scenario, rule: EdgeRule, path: KeyPath) -> enforced.EdgeRule:
    remark = rule.remark
    return enforced.EdgeRule(
        remark=remark if isinstance(remark, int) else scenario.policy.classes[remark].dscp[0],
        sources=_hosts(scenario, rule.source, (*path, "from")) if rule.source else None,
        destinations=_hosts(scenario, rule.destination, (*path, "to"))
        if rule.destination
        else None,
        protocol=TCP if rule.protocol == "tcp" else UDP if rule.protocol else None,
        ports=(ROCE_PORT,) if rule.protocol == "roce" else tuple(rule.port or ()),
        dscps=tuple(rule.dscp or ()),
    )


def _hosts(scenario: Scenario, texts: Sequence[str], path: KeyPath) -> frozenset[str]:
    """A GPU brings its server's ports on the side networks, and a whole site its nodes."""
    labels: set[str] = set()
    for index, text in enumerate(texts):
        chosen = select(text, scenario.sites, (*path, index), whole_server=True)
        site = scenario.sites[chosen.site]
        networks = (GPU_NETWORK, *(site.networks or ()))
        labels |= {host_label(end, network) for end in chosen for network in networks}
        for group in (site.nodes or {}) if "/" not in text else ():
            labels |= set(map(str, select(f"{chosen.site}/{group}", scenario.sites, path)))
    return frozenset(labels)


def _check_servers(scenario: Scenario, policy: enforced.Policy) -> None:
    for name, site in scenario.sites.items():
        for server in range(site.servers) if policy.domains and site.scale_up else ():
            gpus = (str(Gpu(name, server, gpu)) for gpu in range(site.gpus))
            if len(set(map(policy.domains_of, gpus))) > 1:
                cause = f"they split {name}/{server}, whose scale_up links no switch can police"
                raise Problem(("policy", "domains"), cause, "Keep its GPUs together.")


def exchanges(
    scenario: Scenario, policy: enforced.Policy, dscp_of: dict[str, int]
) -> Iterator[tuple[str, Exchange]]:
    """By sender, one for each sort of connection that the policy can tell apart."""
    for name in scenario.workloads:
        network = scenario.zones(name)[0][0].network
        for one, other in _pairs(scenario, policy, name, network):
            sender = scenario.sender(name, Zone(one.site, network), Zone(other.site, network))
            if sender not in dscp_of:
                continue
            tcp = scenario.senders[sender].tcp
            ports = (ROCE_PORT,) if not tcp else (tcp.port,) if tcp.port else ()
            if isinstance(one, Gpu) and isinstance(other, Gpu) and one.site == other.site:
                hops = network == GPU_NETWORK and scenario.sites[one.site].hops_rails
                hops = hops and name not in scenario.commands
                one = one._replace(gpu=other.gpu) if hops else one
            ends = host_label(one, network), host_label(other, network)
            data = Packet(*ends, TCP if tcp else UDP, ports, dscp_of[sender])
            yield sender, Exchange(data, data._replace(source=ends[1], destination=ends[0]))


def _pairs(
    scenario: Scenario, policy: enforced.Policy, name: str, network: str
) -> Iterable[tuple[Endpoint, Endpoint]]:
    def sort_of(end: Endpoint) -> object:
        label = host_label(end, network)
        named = tuple((rule.takes_from(label), rule.takes_to(label)) for rule in policy.edge)
        return end.site, isinstance(end, Gpu) and end.gpu, named, policy.domains_of(label)

    def examples(ends: Iterable[Endpoint]) -> list[Endpoint]:
        """Up to two of each sort, since they may talk to each other."""
        by_sort: dict[object, list[Endpoint]] = {}
        for end in ends:
            by_sort.setdefault(sort_of(end), []).append(end)
        return [end for alike in by_sort.values() for end in alike[:2]]

    if name in scenario.commands:
        host, *others = scenario.company[name][1]
        return [(host, other) for other in others]
    workload = scenario.workloads[name]
    if not isinstance(workload, Pairwise):
        return itertools.permutations(examples(scenario.ranks[name]), 2)
    pairs = workload.pairs(scenario.sites)
    if isinstance(workload, Serving):
        ends = (
            select(text, scenario.sites, ()) for text in (workload.source, workload.destination)
        )
        pairs = ((a, b) for a, b in itertools.product(*map(examples, ends)) if a != b)
    distinct = list({(sort_of(a), sort_of(b)): (a, b) for a, b in pairs}.values())
    both_ways = isinstance(workload, Serving | Probe)
    return distinct + [(b, a) for a, b in distinct if both_ways]
