"""A policy's edge rules and domains, over hosts' labels, and what they do to each workload.

`planner.classes` calls this to find the classes that a workload's packets end up in.
"""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from controllers import policy as enforced
from controllers.policy import TCP, UDP, PacketHeaders
from testbed.contract.frames import UDP_PORTS
from testbed.scenario.endpoints import Endpoint, Gpu, Zone, host_label, select
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.separation import EdgeRule
from topologies.site import GPU_NETWORK

CNP_DSCP = 48
NO_DOMAIN = "(none)"
"""The domain of the hosts that the policy puts in none."""


class Exchange(NamedTuple):
    """The headers of one connection's data and replies, as its hosts send them."""

    data: PacketHeaders
    replies: PacketHeaders

    @property
    def cnps(self) -> PacketHeaders:
        """The headers of the connection's CNPs, which are those of a reply with the CNPs' DSCP."""
        return self.replies._replace(dscp=CNP_DSCP)


def rules(scenario: Scenario) -> enforced.ForwardingPolicy:
    """Put the policy's edge rules and domains in the controller's form, with labels for hosts."""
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
    found = enforced.ForwardingPolicy(edge=tuple(edge), domains=domains)
    _check_servers(scenario, found)
    return found


def _rule(scenario: Scenario, rule: EdgeRule, path: KeyPath) -> enforced.RemarkRule:
    remark = rule.remark
    return enforced.RemarkRule(
        remark=remark if isinstance(remark, int) else scenario.policy.classes[remark].dscp[0],
        sources=_hosts(scenario, rule.source, (*path, "from")) if rule.source else None,
        destinations=_hosts(scenario, rule.destination, (*path, "to"))
        if rule.destination
        else None,
        protocol=TCP if rule.protocol == "tcp" else UDP if rule.protocol else None,
        ports=(UDP_PORTS[rule.protocol],) if rule.protocol in UDP_PORTS else tuple(rule.port or ()),
        dscps=tuple(rule.dscp or ()),
    )


def _hosts(scenario: Scenario, texts: Sequence[str], path: KeyPath) -> frozenset[str]:
    """Give the labels of the hosts that these endpoints name.

    A GPU brings its server's ports on the side networks, and a whole site brings its nodes.
    """
    labels: set[str] = set()
    for index, text in enumerate(texts):
        chosen = select(text, scenario.sites, (*path, index), whole_server=True)
        site = scenario.sites[chosen.site]
        networks = (GPU_NETWORK, *(site.networks or ()))
        labels |= {
            host_label(end, network, scenario.sites) for end in chosen for network in networks
        }
        for group in (site.nodes or {}) if "/" not in text else ():
            labels |= set(map(str, select(f"{chosen.site}/{group}", scenario.sites, path)))
    return frozenset(labels)


def _check_servers(scenario: Scenario, policy: enforced.ForwardingPolicy) -> None:
    for name, site in scenario.sites.items():
        for server in range(site.servers) if policy.domains and site.scale_up else ():
            own = (Gpu(name, server, gpu) for gpu in range(site.gpus))
            gpus = (host_label(gpu, GPU_NETWORK, scenario.sites) for gpu in own)
            if len(set(map(policy.domains_of, gpus))) > 1:
                cause = f"they split {name}/{server}, whose scale_up links no switch can police"
                raise Problem(("policy", "domains"), cause, "Keep its GPUs together.")


def exchanges(
    scenario: Scenario, policy: enforced.ForwardingPolicy, dscp_of: dict[str, int]
) -> Iterator[tuple[str, Exchange]]:
    """Yield a sender and its headers for each sort of connection that the policy can tell apart."""
    for name in scenario.workloads:
        network = scenario.zones(name)[0][0].network
        workload, sort_of = (
            scenario.workloads[name],
            functools.partial(_sort_of, scenario, policy, network),
        )
        for one, other in workload.sample_pairs(scenario.context(name), sort_of):
            sender = scenario.sender(name, Zone(one.site, network), Zone(other.site, network))
            if sender not in dscp_of:
                continue
            tcp, ports = scenario.senders[sender].tcp, scenario.senders[sender].ports
            if isinstance(one, Gpu) and isinstance(other, Gpu) and one.site == other.site:
                hops = network == GPU_NETWORK and scenario.sites[one.site].hops_rails
                hops = hops and not workload.runs_program
                one = one._replace(gpu=other.gpu) if hops else one
            ends = (
                host_label(one, network, scenario.sites),
                host_label(other, network, scenario.sites),
            )
            data = PacketHeaders(*ends, TCP if tcp else UDP, ports, dscp_of[sender])
            yield sender, Exchange(data, data._replace(source=ends[1], destination=ends[0]))


def _sort_of(
    scenario: Scenario, policy: enforced.ForwardingPolicy, network: str, end: Endpoint
) -> Hashable:
    label = host_label(end, network, scenario.sites)
    named = tuple((rule.takes_from(label), rule.takes_to(label)) for rule in policy.edge)
    return end.site, isinstance(end, Gpu) and end.gpu, named, policy.domains_of(label)
