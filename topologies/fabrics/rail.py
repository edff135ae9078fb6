"""`fabric: rail`, the rail-aligned fabric.

`topologies.FABRICS` finds it, and scenarios and `mn --custom` select it by that name.
"""

from topologies.tiers import Tier
from topologies.two_tier import TwoTierSite


class RailSite(TwoTierSite):
    """A site in which GPU i of every server is on leaf i."""

    fabric, rail_aligned = "rail", True

    def tiers(self) -> list[Tier]:
        return self._leaves_and_spines(self.gpus, lambda gpu: gpu % self.gpus)
