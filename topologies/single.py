"""A site with one switch, which is also its border."""

from dataclasses import dataclass

from topologies.fabric import Fabric
from topologies.site import Site


@dataclass(frozen=True, kw_only=True)
class SingleSite(Site):
    def climb(self, *, with_border: bool) -> list[tuple[str, float]]:
        return [("switch", self.nic_bps)]

    def build(self, fabric: Fabric, *, with_border: bool) -> list[str]:
        switches = fabric.add_tier(self, "switch", 1)
        for server in range(self.servers):
            for gpu in range(self.gpus):
                fabric.add_gpu(self, server, gpu, switches[0])
        return switches
