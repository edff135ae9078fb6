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
from typing import ClassVar, NamedTuple, dataclass_transform

from topologies import blueprint, tiers
from topologies.blueprint import Blueprint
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


class LinkKind(NamedTuple):
    """A kind of link inside a site, by the roles at its ends. A host's is `nic`."""

    lower: str
    upper: str
    rate_bps: float


Way = tuple[LinkKind, ...]
"""The kinds of link on a path."""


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
    is_layered: ClassVar[bool] = True
    """True if its links follow from its `tiers`, and false if only its `blueprint` has them."""

    name: str
    servers: int
    gpus: int = 1
    nic_bps: float
    nics: int | None = None
    """The number of NICs in a server, if its GPUs share them."""
    planes: int = 1
    adapts: bool = False
    """True if its switches choose among equal paths by load, and false if by a hash."""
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
    def nics_a_server(self) -> int:
        """The number of NICs that a server has on each plane."""
        return self.nics or self.gpus

    @property
    def follows_rails(self) -> bool:
        """True if each leaf serves one rail. It is `rail_aligned`, unless the wiring decides."""
        return self.rail_aligned

    def nic_name(self, number: int) -> str:
        """Name the host of a NIC within its site, as in `0/1`, `0/nic1` or `storage/0`."""
        server, nic = divmod(number, self.nics_a_server)
        if server < self.servers:
            return f"{server}/{'nic' * (self.nics_a_server < self.gpus)}{nic}"
        number -= self.servers * self.nics_a_server
        for group in self.fabric_nodes:
            if number < group.count:
                return f"{group.name}/{number}"
            number -= group.count
        raise IndexError(number)

    @property
    def fabric_nodes(self) -> list[Nodes]:
        """The groups of nodes that are on the GPUs' network."""
        return [group for group in self.nodes if group.network == GPU_NETWORK]

    @property
    def host_ports(self) -> int:
        """The number of ports that the site's hosts have, on all networks together."""
        each = self.nics_a_server * self.planes + self.gpus * bool(self.scale_up_bps)
        return self.servers * (each + len(self.networks)) + sum(
            group.count * (self.planes if group.network == GPU_NETWORK else 1)
            for group in self.nodes
        )

    @property
    def switch_links(self) -> int:
        """The number of links between the site's switches, counting those to its borders."""
        layers = _layers(self)
        return self.planes * sum(
            lower.groups * lower.width * upper.width // upper.stripes
            for lower, upper in itertools.pairwise(layers)
        )

    def layers(self, *, with_border: bool) -> list[Layer]:
        """Give its tiers with their links. A site of one switch is its own border."""
        *own, borders = _layers(self)
        return [*own, borders] if with_border and (own[1:] or self.planes > 1) else own

    def first_host(self, network: str, group: str) -> int:
        """Give the number of a group's first node on its network. Servers' NICs come first."""
        if not group:
            return 0
        own = [nodes for nodes in self.nodes if nodes.network == network]
        before = own[: [nodes.name for nodes in own].index(group)]
        others = self.servers * (self.nics_a_server if network == GPU_NETWORK else 1)
        return others + sum(nodes.count for nodes in before)

    @property
    def exits(self) -> int:
        """The number of switches among which its DCIs' circuits are dealt."""
        return self.borders

    def blueprint(self, *, with_border: bool) -> Blueprint:
        """List the switches and links of one plane."""
        nodes = [group.count for group in self.fabric_nodes]
        layers = self.layers(with_border=with_border)
        return blueprint.of_layers(layers, self.servers * self.nics_a_server, nodes)

    def ways_out(self, group: str) -> list[Way]:
        """List the kinds of path from a group of nodes, or else from a GPU, to a DCI."""
        return [self._climb(group, with_border=True)]

    def ways_between(self, one: str, other: str) -> list[Way]:
        """List the longest kinds of path between two groups of nodes, with "" for the GPUs."""
        return [self._climb(one, with_border=False) + self._climb(other, with_border=False)]

    def hops(self, *, with_border: bool) -> list[LinkKind]:
        """List every kind of link that the fabric has. A kind may repeat."""
        groups = ["", *(group.name for group in self.fabric_nodes)]
        return [hop for group in groups for hop in self._climb(group, with_border=with_border)]

    def _climb(self, group: str, *, with_border: bool) -> Way:
        member, way = self.first_host(GPU_NETWORK, group), list[LinkKind]()
        for layer in self.layers(with_border=with_border):
            way.append(
                LinkKind(way[-1].upper if way else "nic", layer.role, layer.link_bps[member])
            )
            member = layer.group_of[member]
        return tuple(way)


@functools.lru_cache(maxsize=256)
def _layers(site: Site) -> list[Layer]:
    tiers.check(own := site.tiers())
    nodes = [(group.count, group.nic_bps) for group in site.fabric_nodes]
    nics, sharing = (
        (site.servers * site.nics_a_server, site.nic_bps),
        site.gpus // site.nics_a_server,
    )
    return tiers.lay(own, nics, nodes, site.borders, site.border_uplink_bps, sharing)


@dataclass(frozen=True, kw_only=True)
class Dci:
    """Parallel circuits between the borders of two sites, or between their side networks."""

    name: str
    between: tuple[str, str]
    rate_bps: float
    circuits: int = 1
    network: str = GPU_NETWORK
    limit_bps: float | None = None
    """The rate of each circuit that its provider allows, if that is less."""


def circuit_ends(sites: Sequence[Site], dcis: Sequence[Dci]) -> dict[str, list[tuple[int, ...]]]:
    """For each DCI and circuit, give the number of the border at either end.

    A site deals the circuits of all its DCIs to its borders in turn. A side network has one switch.
    """
    borders = {(site.name, GPU_NETWORK): site.exits for site in sites}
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
