"""What a site and a datacenter interconnect (DCI) are made of. All rates are in bit/s.

Each fabric is a subclass of `Site`. `topologies.fabric` wires them, and the planner, capacity and
the diagnosis ask them for their tiers.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from topologies import tiers
from topologies.tiers import Layer, Tier

GPU_NETWORK = "gpu"
"""The name of the network that joins the GPUs: the fabric itself, as opposed to a side network."""
SCALE_UP = "scale_up"
"""The name of the network inside each server, which is also the role of its switch."""


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """A group of machines without GPUs, such as storage."""

    name: str
    count: int
    nic_bps: float
    network: str = GPU_NETWORK


@dataclass(frozen=True, kw_only=True)
class SideNetwork:
    """A one-switch network that shares nothing with the fabric. Each server has one NIC on it."""

    name: str
    nic_bps: float


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _Record(ABC):  # noqa: B024
    """Makes every subclass a frozen dataclass, so that a fabric need only list its fields."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Site(_Record):
    """One datacenter. A subclass is a fabric, and the fields that it adds are its keys."""

    fabric: ClassVar[str]
    """The name by which a scenario's `fabric` key selects this class."""
    rail_aligned: ClassVar[bool] = False
    """True if all GPUs on a leaf have the same number in their servers, which is its rail."""

    name: str
    servers: int
    gpus: int = 1
    nic_bps: float
    planes: int = 1
    scale_up_bps: float | None = None
    nodes: tuple[Nodes, ...] = ()
    networks: tuple[SideNetwork, ...] = ()
    borders: int = 1
    border_uplink_bps: float | None = None
    """The rate of a link to a border. By default the borders are non-blocking."""

    @abstractmethod
    def tiers(self) -> Sequence[Tier]:
        """List the tiers of one plane, from the leaves up. Borders are added above them."""

    def check(self) -> None:
        """Raise FabricError if its settings do not go together."""

    def with_servers(self, servers: int) -> dict[str, int]:
        """Give the fields to change so that its links keep their rates with this many servers."""
        return {}

    @property
    def fabric_nodes(self) -> list[Nodes]:
        """The groups of nodes that are on the GPUs' network."""
        return [group for group in self.nodes if group.network == GPU_NETWORK]

    @property
    def host_ports(self) -> int:
        """The number of ports that the site's hosts have, on all networks together."""
        per_gpu = self.planes + bool(self.scale_up_bps)
        return self.servers * (self.gpus * per_gpu + len(self.networks)) + sum(
            group.count * (self.planes if group.network == GPU_NETWORK else 1)
            for group in self.nodes
        )

    @property
    def switch_links(self) -> int:
        """The number of links between the site's switches, counting those to its borders."""
        layers = _layers(self)
        return self.planes * sum(
            lower.groups * lower.width * upper.width for lower, upper in itertools.pairwise(layers)
        )

    def layers(self, *, with_border: bool) -> list[Layer]:
        """Give its tiers with their links. A site of one switch is its own border."""
        *own, borders = _layers(self)
        return [*own, borders] if with_border and (own[1:] or self.planes > 1) else own

    def first_host(self, network: str, group: str) -> int:
        """Give the number of a group's first node on its network. GPUs or servers come first."""
        if not group:
            return 0
        own = [nodes for nodes in self.nodes if nodes.network == network]
        before = own[: [nodes.name for nodes in own].index(group)]
        others = self.servers * (self.gpus if network == GPU_NETWORK else 1)
        return others + sum(nodes.count for nodes in before)

    def climb(self, group: str, *, with_border: bool) -> list[tuple[str, float]]:
        """List each role and link rate on the way up from a group of nodes, or else from a GPU."""
        member, way = self.first_host(GPU_NETWORK, group), []
        for layer in self.layers(with_border=with_border):
            way.append((layer.role, layer.link_bps[member]))
            member = layer.group_of[member]
        return way


@functools.lru_cache(maxsize=256)
def _layers(site: Site) -> list[Layer]:
    tiers.check(own := site.tiers())
    nodes = [(group.count, group.nic_bps) for group in site.fabric_nodes]
    gpus = site.servers * site.gpus, site.nic_bps
    return tiers.lay(own, gpus, nodes, site.borders, site.border_uplink_bps)


@dataclass(frozen=True, kw_only=True)
class Dci:
    """Parallel circuits between the borders of two sites, or between their side networks."""

    name: str
    between: tuple[str, str]
    rate_bps: float
    circuits: int = 1
    network: str = GPU_NETWORK


def circuit_ends(sites: Sequence[Site], dcis: Sequence[Dci]) -> dict[str, list[tuple[int, ...]]]:
    """For each DCI and circuit, give the number of the border at either end.

    A site deals the circuits of all its DCIs to its borders in turn. A side network has one switch.
    """
    borders = {(site.name, GPU_NETWORK): site.borders for site in sites}
    dealt: Counter[tuple[str, str]] = Counter()
    ends = {}
    for dci in dcis:
        places = [(site, dci.network) for site in dci.between]
        ends[dci.name] = [
            tuple((dealt[place] + circuit) % borders.get(place, 1) for place in places)
            for circuit in range(dci.circuits)
        ]
        dealt.update(dict.fromkeys(places, dci.circuits))
    return ends
