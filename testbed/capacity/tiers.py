"""Lists the tiers of links in a scenario, with their capacity and what one failure leaves of it.

`capacity.planning` calls it, and `capacity.placing` lays traffic on the tiers.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from testbed.capacity import graphs
from testbed.capacity.document import TierCapacity, TierTraffic
from testbed.capacity.tallies import Array
from testbed.planner.port_kinds import dci_ports, in_bytes
from testbed.planner.routes import DOWN, UP, borders_of_circuits
from testbed.scenario.model import Scenario
from topologies import Site
from topologies.site import GPU_NETWORK, SCALE_UP
from topologies.tiers import BORDER, links_below

NICS, BUS = links_below("", 1), "bus"


@dataclass(frozen=True, kw_only=True)
class LinkTier:
    """One tier of links, as bundles of parallel links such as one leaf's uplinks.

    Traffic is counted by the bundle.
    """

    site: str = ""
    dci: str = ""
    link_bps: Array
    """The rate of one link of each bundle, in one plane."""
    width: int = 1
    """The number of links in a bundle."""
    planes: int = 1
    directions: tuple[str, str] = (UP, DOWN)
    oversubscription: float | None = None
    bisection_bps: float | None = None
    switch_bps: float = 0
    """The most capacity that ends on any one switch, and so is lost if that switch fails."""
    has_caps: bool = True
    burst_bytes: float = 0
    """What a provider's token bucket lets through each link at `line_bps`, above `link_bps`."""
    line_bps: float = 0

    @property
    def capacity_bps(self) -> float:
        return float(self.link_bps.sum() * self.width * self.planes)

    def describe(self, traffic: dict[str, TierTraffic]) -> TierCapacity:
        """Give the tier's entry in the capacity document, with this traffic."""

        def less(lost_bps: float) -> float:
            return max(round(self.capacity_bps - lost_bps), 0) * 1.0

        return TierCapacity(
            links=len(self.link_bps) * self.width * self.planes,
            capacity_bps=self.capacity_bps,
            bisection_bps=self.bisection_bps,
            oversubscription=self.oversubscription,
            after_link_failure_bps=less(self.link_bps.max()),
            after_switch_failure_bps=less(self.switch_bps),
            traffic=traffic,
        )


def of(scenario: Scenario) -> dict[str, LinkTier]:
    """Give a scenario's tiers of links, under the names that a run's summary gives them."""
    tiers: dict[str, LinkTier] = {}
    for name in scenario.sites:
        tiers |= {f"{name}/{key}": tier for key, tier in _of_site(scenario, name)}
    borders = borders_of_circuits(scenario)
    for name, dci in scenario.dci.items():
        rate_bps, ends = dci.limit.rate if dci.limit else dci.rate, np.array(borders[name]).T
        below = NICS if dci.network == GPU_NETWORK else dci.network
        offered_bps = min(tiers[f"{site}/{below}"].capacity_bps for site in dci.between)
        tiers[f"dci/{name}"] = LinkTier(
            dci=name,
            burst_bytes=_burst_bytes(scenario, name),
            line_bps=dci.rate,
            link_bps=np.full(dci.circuits, rate_bps),
            directions=(">".join(dci.between), ">".join(reversed(dci.between))),
            oversubscription=offered_bps / (dci.circuits * rate_bps),
            bisection_bps=dci.circuits * rate_bps,
            switch_bps=rate_bps * max(int(np.bincount(end).max()) for end in ends),
        )
    return tiers


def _burst_bytes(scenario: Scenario, name: str) -> float:
    dci = scenario.dci[name]
    port = dci_ports(scenario, name, max(dci.delays_s))[0]
    return in_bytes(dci.limit.burst, scenario, port) if dci.limit else 0


def _of_site(scenario: Scenario, name: str) -> Iterator[tuple[str, LinkTier]]:
    settings = scenario.sites[name]
    site = settings.topology(name)
    if site.scale_up_bps:
        yield (
            SCALE_UP,
            LinkTier(
                site=name,
                link_bps=np.full(site.servers * site.gpus, site.scale_up_bps),
                bisection_bps=site.servers * (site.gpus // 2) * site.scale_up_bps,
                switch_bps=site.gpus * site.scale_up_bps,
                has_caps=False,
            ),
        )
    if bus_bps := settings.host_bus:
        nics_bps = site.nics_a_server * site.planes * site.nic_bps + sum(
            n.nic_bps for n in site.networks
        )
        buses = np.full(site.servers, bus_bps)
        yield (
            BUS,
            LinkTier(
                site=name, link_bps=buses, oversubscription=nics_bps / bus_bps, has_caps=False
            ),
        )
    if site.is_layered:
        yield from _of_fabric(site, with_border=scenario.has_border(name))
    else:
        yield from _of_graph(site, graphs.of(scenario, name))
    for network in site.networks:
        own = [nodes for nodes in site.nodes if nodes.network == network.name]
        counts = [site.servers, *(nodes.count for nodes in own)]
        rates = np.repeat([network.nic_bps, *(nodes.nic_bps for nodes in own)], counts)
        whole_bps = float(rates.sum())
        yield (
            network.name,
            LinkTier(
                site=name,
                link_bps=rates,
                bisection_bps=_half(site.servers, network.nic_bps),
                switch_bps=whole_bps,
            ),
        )


def groups_above(site: Site) -> list[Array]:
    """For each tier of a plane, give the group of switches above each NIC, and then each node."""
    first, *others = site.layers(with_border=False)
    found = [np.array(first.group_of)]
    for layer in others:
        found.append(np.array(layer.group_of)[found[-1]])
    return found


def _of_fabric(site: Site, *, with_border: bool) -> Iterator[tuple[str, LinkTier]]:
    """A bundle is a host's link, all the uplinks of one group, or all the links of one border."""
    layers, groups, planes = site.layers(with_border=with_border), groups_above(site), site.planes
    nics = np.array(layers[0].link_bps)
    yield (
        NICS,
        LinkTier(
            site=site.name,
            planes=planes,
            link_bps=nics,
            bisection_bps=_half(site.servers * site.nics_a_server, site.nic_bps * planes),
            switch_bps=float(np.bincount(groups[0], nics).max()),
        ),
    )
    for level, (lower, upper) in enumerate(itertools.pairwise(layers), 2):
        uplinks, width = np.array(upper.link_bps), lower.width * upper.width // upper.stripes
        if upper.role == BORDER:
            tier = LinkTier(
                site=site.name,
                planes=planes,
                link_bps=uplinks.repeat(upper.width),
                width=lower.width,
                oversubscription=float(nics.sum()) / (width * upper.link_bps[0]),
                bisection_bps=planes * width * upper.link_bps[0],
                switch_bps=max(planes * lower.width, upper.width) * upper.link_bps[0],
            )
        else:
            below_bps = np.bincount(groups[level - 2], nics, len(uplinks))
            on_upper_bps = np.bincount(upper.group_of, uplinks).max() * lower.width / upper.stripes
            tier = LinkTier(
                site=site.name,
                planes=planes,
                link_bps=uplinks,
                width=width,
                oversubscription=float((below_bps / uplinks).max() / width),
                bisection_bps=_half(lower.gpu_groups, upper.link_bps[0] * width * planes),
                switch_bps=float(max(on_upper_bps, uplinks.max() * upper.width / upper.stripes)),
            )
        yield links_below(upper.role, level), tier


def _of_graph(site: Site, graph: graphs.GraphFabric) -> Iterator[tuple[str, LinkTier]]:
    nics_bps = sum(link.rate_bps for link in graph.nics)
    for name, links in {NICS: graph.nics, **graph.tiers}.items():
        rates = np.array([link.rate_bps for link in links])
        half_bps = _half(site.servers * site.nics_a_server, site.nic_bps * site.planes)
        yield (
            name,
            LinkTier(
                site=site.name,
                planes=site.planes,
                link_bps=rates,
                oversubscription=nics_bps / up_bps if (up_bps := graph.upward_bps[name]) else None,
                bisection_bps=half_bps if name == NICS else None,
                switch_bps=graph.most_on_a_switch_bps(links),
            ),
        )


def _half(count: int, each_bps: float) -> float | None:
    return count // 2 * each_bps or None
