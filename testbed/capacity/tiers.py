"""The tiers of links in a scenario: their capacity, and what one failure leaves of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.capacity.messages import Array
from testbed.scenario.model import Scenario
from topologies import Site
from topologies.site import GPU_NETWORK, SCALE_UP
from topologies.two_tier import TwoTierSite

NICS, SPINE_LINKS, BORDER_LINKS, BUS = "NICs", "spine links", "border links", "bus"
UP, DOWN = "up", "down"


@dataclass(frozen=True, kw_only=True)
class Tier:
    """Bundles of parallel links, such as one leaf's uplinks. Traffic is counted by the bundle."""

    site: str = ""
    dci: str = ""
    link_bps: Array
    """By bundle, in one plane."""
    width: int = 1
    """The links in a bundle."""
    planes: int = 1
    directions: tuple[str, str] = (UP, DOWN)
    oversubscription: float | None = None
    bisection_bps: float | None = None
    switch_bps: float = 0
    """The most that ends on any one switch."""
    has_caps: bool = True

    @property
    def capacity_bps(self) -> float:
        return float(self.link_bps.sum() * self.width * self.planes)

    def describe(self) -> dict[str, Any]:
        links, fastest_bps = len(self.link_bps) * self.width * self.planes, self.link_bps.max()
        lost = {"link": fastest_bps, "switch": self.switch_bps}
        return {
            "links": links,
            "capacity_bps": self.capacity_bps,
            "bisection_bps": self.bisection_bps,
            "oversubscription": self.oversubscription,
        } | {
            f"after_{part}_failure_bps": max(round(self.capacity_bps - bps), 0) * 1.0
            for part, bps in lost.items()
        }


def of(scenario: Scenario) -> dict[str, Tier]:
    """By the names that a run's summary gives them."""
    tiers: dict[str, Tier] = {}
    for name in scenario.sites:
        tiers |= {f"{name}/{key}": tier for key, tier in _of_site(scenario, name)}
    for name, dci in scenario.dci.items():
        rate_bps, ends = dci.limit.rate if dci.limit else dci.rate, circuit_ends(scenario)[name]
        below = NICS if dci.network == GPU_NETWORK else dci.network
        offered_bps = min(tiers[f"{site}/{below}"].capacity_bps for site in dci.between)
        tiers[f"dci/{name}"] = Tier(
            dci=name,
            link_bps=np.full(dci.circuits, rate_bps),
            directions=(">".join(dci.between), ">".join(reversed(dci.between))),
            oversubscription=offered_bps / (dci.circuits * rate_bps),
            bisection_bps=dci.circuits * rate_bps,
            switch_bps=rate_bps * max(int(np.bincount(borders).max()) for borders in ends),
        )
    return tiers


def circuit_ends(scenario: Scenario) -> dict[str, list[Array]]:
    """By DCI, for each of its two sites, the border switch of each circuit."""
    dealt: Counter[tuple[str, str]] = Counter()
    ends: dict[str, list[Array]] = {name: [] for name in scenario.dci}
    for name, dci in scenario.dci.items():
        for site in dci.between:
            border = scenario.sites[site].border if dci.network == GPU_NETWORK else None
            turns = dealt[site, dci.network] + np.arange(dci.circuits)
            ends[name].append(turns % (border.count if border else 1))
            dealt[site, dci.network] += dci.circuits
    return ends


def first_host(site: Site, network: str, group: str) -> int:
    """Where a group starts among its network's bundles. GPUs, or servers, come first."""
    own = [nodes for nodes in site.nodes if nodes.network == network]
    if not group:
        return 0
    before = own[: [nodes.name for nodes in own].index(group)]
    return site.servers * (site.gpus if network == GPU_NETWORK else 1) + sum(
        n.count for n in before
    )


def leaves(site: Site) -> Array:
    """The leaf of each GPU, and then of each node, within a plane."""
    groups = [nodes.count for nodes in site.fabric_nodes]
    if not isinstance(site, TwoTierSite):
        return np.zeros(site.servers * site.gpus + sum(groups), int)
    of_gpus = [site.leaf_of(s, gpu) for s in range(site.servers) for gpu in range(site.gpus)]
    return np.append(of_gpus, np.arange(len(groups)).repeat(groups) + site.leaf_count)


def _of_site(scenario: Scenario, name: str) -> Iterator[tuple[str, Tier]]:
    settings = scenario.sites[name]
    site = settings.topology(name)
    if site.scale_up_bps:
        yield (
            SCALE_UP,
            Tier(
                site=name,
                link_bps=np.full(site.servers * site.gpus, site.scale_up_bps),
                bisection_bps=site.servers * (site.gpus // 2) * site.scale_up_bps,
                switch_bps=site.gpus * site.scale_up_bps,
                has_caps=False,
            ),
        )
    if bus_bps := settings.host_bus:
        nics_bps = site.gpus * site.planes * site.nic_bps + sum(n.nic_bps for n in site.networks)
        buses = np.full(site.servers, bus_bps)
        yield (
            BUS,
            Tier(site=name, link_bps=buses, oversubscription=nics_bps / bus_bps, has_caps=False),
        )
    yield from _of_fabric(site, with_border=scenario.has_border(name))
    for network in site.networks:
        rates = _host_rates(site, network.name, site.servers, network.nic_bps)
        whole_bps = float(rates.sum())
        yield (
            network.name,
            Tier(
                site=name,
                link_bps=rates,
                bisection_bps=_half(site.servers, network.nic_bps),
                switch_bps=whole_bps,
            ),
        )


def _of_fabric(site: Site, *, with_border: bool) -> Iterator[tuple[str, Tier]]:
    rates, planes = (
        _host_rates(site, GPU_NETWORK, site.servers * site.gpus, site.nic_bps),
        site.planes,
    )
    below_leaves = np.bincount(leaves(site), rates)
    common: dict[str, Any] = {"site": site.name, "planes": planes}
    fullest_bps = float(below_leaves.max())
    yield (
        NICS,
        Tier(
            **common,
            link_bps=rates,
            bisection_bps=_half(site.servers * site.gpus, site.nic_bps * planes),
            switch_bps=fullest_bps,
        ),
    )

    spines, borders = 1, 1
    if isinstance(site, TwoTierSite):
        spines, borders = site.spines, site.borders
        of_nodes = [dict(site.climb(n, with_border=False))["spine"] for n in site.fabric_nodes]
        uplinks = np.array([site.spine_link_bps] * site.leaf_count + of_nodes)
        yield (
            SPINE_LINKS,
            Tier(
                **common,
                link_bps=uplinks,
                width=spines,
                oversubscription=float((below_leaves / uplinks).max() / spines),
                bisection_bps=_half(site.leaf_count, site.spine_link_bps * spines * planes),
                switch_bps=float(max(uplinks.sum(), uplinks.max() * spines)),
            ),
        )
    if border_bps := dict(site.climb(None, with_border=with_border)).get("border"):
        yield (
            BORDER_LINKS,
            Tier(
                **common,
                link_bps=np.full(borders, border_bps),
                width=spines,
                oversubscription=float(rates.sum()) / (spines * borders * border_bps),
                bisection_bps=planes * spines * borders * border_bps,
                switch_bps=max(planes * spines, borders) * border_bps,
            ),
        )


def _host_rates(site: Site, network: str, count: int, rate_bps: float) -> Array:
    own = [nodes for nodes in site.nodes if nodes.network == network]
    return np.repeat([rate_bps, *(n.nic_bps for n in own)], [count, *(n.count for n in own)])


def _half(count: int, each_bps: float) -> float | None:
    return count // 2 * each_bps or None
