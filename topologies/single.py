"""A site with one switch, which is also its border. Several planes get a border above them."""

from dataclasses import dataclass

from topologies.fabric import Fabric
from topologies.site import Ladder, Nodes, Site


@dataclass(frozen=True, kw_only=True)
class SingleSite(Site):
    @property
    def switch_links(self) -> int:
        return self.planes

    @property
    def border_link_bps(self) -> float:
        nodes_bps = sum(group.count * group.nic_bps for group in self.fabric_nodes)
        return self.servers * self.gpus * self.nic_bps + nodes_bps

    def climb(self, group: Nodes | None, *, with_border: bool) -> Ladder:
        tiers = [("switch", (group or self).nic_bps)]
        has_border = with_border and self.planes > 1
        return [*tiers, ("border", self.border_link_bps)] if has_border else tiers

    def build(self, fabric: Fabric, *, with_border: bool) -> list[str]:
        switches = []
        for plane in range(self.planes):
            (switch,) = fabric.add_tier(self, "switch", 1, plane)
            switches.append(switch)
            for server in range(self.servers):
                for gpu in range(self.gpus):
                    fabric.attach_gpu(self, server, gpu, switch)
            for group in self.fabric_nodes:
                fabric.attach_nodes(self, group, switch)
        if self.planes == 1 or not with_border:
            return switches
        borders = fabric.add_tier(self, "border", 1)
        fabric.join_tiers(switches, borders, self.border_link_bps)
        return borders
