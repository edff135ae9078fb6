"""What a site and a datacenter interconnect (DCI) are made of. All rates are in bit/s."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topologies.fabric import Fabric

GPU_NETWORK = "gpu"
"""The fabric itself, as opposed to a side network."""
SCALE_UP = "scale_up"
"""The network inside each server, and the role of its switch."""

Ladder = list[tuple[str, float]]
"""The switch tiers from a host up: each one's role, and the rate of its links down."""


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """Machines without GPUs, such as storage."""

    name: str
    count: int
    nic_bps: float
    network: str = GPU_NETWORK


@dataclass(frozen=True, kw_only=True)
class SideNetwork:
    """One switch that shares nothing with the fabric. Every server has one NIC on it."""

    name: str
    nic_bps: float


@dataclass(frozen=True, kw_only=True)
class Site(ABC):
    """One datacenter. A subclass is a way to wire one plane of its fabric."""

    name: str
    servers: int
    gpus: int = 1
    nic_bps: float
    planes: int = 1
    scale_up_bps: float | None = None
    nodes: tuple[Nodes, ...] = ()
    networks: tuple[SideNetwork, ...] = ()

    @property
    def fabric_nodes(self) -> list[Nodes]:
        return [group for group in self.nodes if group.network == GPU_NETWORK]

    @property
    def host_ports(self) -> int:
        per_gpu = self.planes + bool(self.scale_up_bps)
        return self.servers * (self.gpus * per_gpu + len(self.networks)) + sum(
            group.count * (self.planes if group.network == GPU_NETWORK else 1)
            for group in self.nodes
        )

    @property
    @abstractmethod
    def switch_links(self) -> int:
        """How many links join this site's switches to each other, at most."""

    @abstractmethod
    def build(self, fabric: "Fabric", *, with_border: bool) -> list[str]:
        """Add the fabric's switches and links. Return the switches where DCIs may end."""

    @abstractmethod
    def climb(self, group: Nodes | None, *, with_border: bool) -> Ladder:
        """The way up through the fabric from one of these nodes, or from a GPU."""


@dataclass(frozen=True, kw_only=True)
class Dci:
    """Parallel circuits between the borders of two sites, or between their side networks."""

    name: str
    between: tuple[str, str]
    rate_bps: float
    circuits: int = 1
    network: str = GPU_NETWORK
