"""`fabric: rail`, the rail-aligned fabric.

`topologies.FABRICS` finds it, and scenarios and `mn --custom` select it by that name.
"""

from topologies.tiers import Tier
from topologies.two_tier import TwoTierSite


class RailSite(TwoTierSite):
    """A site in which NIC i of every server is on leaf i of its pod."""

    fabric, rail_aligned = "rail", True

    def tiers(self) -> list[Tier]:
        rails = self.nics_a_server

        def leaf_of(number: int) -> int:
            server, gpu = divmod(number, self.gpus)
            return server * self.pods // self.servers * rails + gpu * rails // self.gpus

        return self._leaves_and_spines(self.pods * rails, leaf_of)
