"""Leaves below spines, with border switches above. Subclasses say which leaf a NIC is on."""

from abc import abstractmethod
from dataclasses import dataclass

from topologies.fabric import Fabric
from topologies.site import Ladder, Nodes, Site


@dataclass(frozen=True, kw_only=True)
class TwoTierSite(Site):
    """Each plane has its own leaves and spines. A group of nodes has a leaf after the GPUs'."""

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
        return self.planes * self.spines * (self.leaf_count + len(self.fabric_nodes) + self.borders)

    @property
    def spine_link_bps(self) -> float:
        if self.oversubscription is None:
            return self._non_blocking_bps(self.nics_per_leaf, self.nic_bps)
        return self.nics_per_leaf * self.nic_bps / self.spines / self.oversubscription

    @property
    def border_link_bps(self) -> float:
        """By default the borders together take all that a spine's leaves can send."""
        below_bps = self.leaf_count * self.spine_link_bps + sum(
            map(self._node_uplink_bps, self.fabric_nodes)
        )
        return self.border_uplink_bps or max(below_bps / self.borders, self.spine_link_bps)

    def _non_blocking_bps(self, nics: int, nic_bps: float) -> float:
        """No uplink is slower than a NIC, or one flow could not fill it."""
        return max(nics * nic_bps / self.spines, nic_bps)

    def _node_uplink_bps(self, group: Nodes) -> float:
        return self._non_blocking_bps(group.count, group.nic_bps)

    def climb(self, group: Nodes | None, *, with_border: bool) -> Ladder:
        uplink_bps = self._node_uplink_bps(group) if group else self.spine_link_bps
        tiers = [("leaf", (group or self).nic_bps), ("spine", uplink_bps)]
        return [*tiers, ("border", self.border_link_bps)] if with_border else tiers

    def build(self, fabric: Fabric, *, with_border: bool) -> list[str]:
        all_spines = []
        for plane in range(self.planes):
            leaves = fabric.add_tier(self, "leaf", self.leaf_count + len(self.fabric_nodes), plane)
            spines = fabric.add_tier(self, "spine", self.spines, plane)
            all_spines += spines
            for server in range(self.servers):
                for gpu in range(self.gpus):
                    fabric.attach_gpu(self, server, gpu, leaves[self.leaf_of(server, gpu)])
            fabric.join_tiers(leaves[: self.leaf_count], spines, self.spine_link_bps)
            for group, leaf in zip(self.fabric_nodes, leaves[self.leaf_count :], strict=True):
                fabric.attach_nodes(self, group, leaf)
                fabric.join_tiers([leaf], spines, self._node_uplink_bps(group))
        borders = fabric.add_tier(self, "border", self.borders if with_border else 0)
        fabric.join_tiers(all_spines, borders, self.border_link_bps)
        return borders
