"""Leaves below spines, with border switches above. Subclasses say which leaf a NIC is on."""

from abc import abstractmethod
from dataclasses import dataclass

from topologies.fabric import Fabric
from topologies.site import Site


@dataclass(frozen=True, kw_only=True)
class TwoTierSite(Site):
    spines: int = 1
    oversubscription: float | None = None
    borders: int = 1
    border_uplink_bps: float | None = None

    @property
    @abstractmethod
    def leaf_count(self) -> int: ...

    @property
    @abstractmethod
    def nics_per_leaf(self) -> int:
        """The number of NICs on the fullest leaf."""

    @abstractmethod
    def leaf_of(self, server: int, gpu: int) -> int: ...

    @property
    def switch_links(self) -> int:
        return self.spines * (self.leaf_count + self.borders)

    @property
    def spine_link_bps(self) -> float:
        """Left to itself a leaf is non-blocking, and no uplink is slower than a NIC."""
        share_bps = self.nics_per_leaf * self.nic_bps / self.spines
        if self.oversubscription is None:
            return max(share_bps, self.nic_bps)
        return share_bps / self.oversubscription

    @property
    def border_link_bps(self) -> float:
        """By default the borders together take all that a spine's leaves can send."""
        share_bps = self.leaf_count * self.spine_link_bps / self.borders
        return self.border_uplink_bps or max(share_bps, self.spine_link_bps)

    def climb(self, *, with_border: bool) -> list[tuple[str, float]]:
        tiers = [("leaf", self.nic_bps), ("spine", self.spine_link_bps)]
        return [*tiers, ("border", self.border_link_bps)] if with_border else tiers

    def build(self, fabric: Fabric, *, with_border: bool) -> list[str]:
        leaves = fabric.add_tier(self, "leaf", self.leaf_count)
        spines = fabric.add_tier(self, "spine", self.spines)
        borders = fabric.add_tier(self, "border", self.borders if with_border else 0)
        for server in range(self.servers):
            for gpu in range(self.gpus):
                fabric.add_gpu(self, server, gpu, leaves[self.leaf_of(server, gpu)])
        fabric.join_tiers(leaves, spines, self.spine_link_bps)
        fabric.join_tiers(spines, borders, self.border_link_bps)
        return borders
