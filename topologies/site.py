"""What a site and a datacenter interconnect (DCI) are made of. All rates are in bit/s."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topologies.fabric import Fabric


@dataclass(frozen=True, kw_only=True)
class Site(ABC):
    """One datacenter. A subclass is a way to wire it."""

    name: str
    servers: int
    gpus: int = 1
    nic_bps: float

    @property
    def switch_links(self) -> int:
        """How many links join this site's switches to each other, at most."""
        return 0

    @abstractmethod
    def build(self, fabric: "Fabric", *, with_border: bool) -> list[str]:
        """Add this site's hosts, switches and links. Return the switches where DCIs may end."""

    @abstractmethod
    def climb(self, *, with_border: bool) -> list[tuple[str, float]]:
        """The switch tiers from the NICs up: each one's role, and the rate of its links down."""


@dataclass(frozen=True, kw_only=True)
class Dci:
    """Parallel circuits between the borders of two sites."""

    name: str
    between: tuple[str, str]
    rate_bps: float
    circuits: int = 1
