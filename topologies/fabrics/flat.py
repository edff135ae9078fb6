"""`fabric: flat`, the fabric with top-of-rack leaves.

`topologies.FABRICS` finds it, and scenarios and `mn --custom` select it by that name.
"""

from topologies.tiers import FabricError, Tier
from topologies.two_tier import TwoTierSite


class FlatSite(TwoTierSite):
    """A site in which all of a server's NICs are on one leaf."""

    fabric = "flat"

    leaves: int | None = None
    """The number of leaves, which take servers in even, consecutive blocks.

    By default each server has its own leaf.
    """

    def tiers(self) -> list[Tier]:
        leaves = self.leaves or self.servers
        return self._leaves_and_spines(
            leaves, lambda gpu: gpu // self.gpus * leaves // self.servers
        )

    def with_servers(self, servers: int) -> dict[str, int]:
        """Leaves keep their servers, and so their spines, unless only two leaves would be left."""
        leaves = self.leaves or self.servers
        fewer, pods = self._fewer(leaves, servers), self._fewer(self.pods, servers)
        factor = servers / fewer / (self.servers / leaves)
        return {"leaves": fewer} | self._with_spines(pods, factor)

    def check(self) -> None:
        super().check()
        if self.leaves and self.leaves > self.servers:
            raise FabricError("leaves", "there are more leaves than servers", "Use fewer leaves.")
        if self.leaves and self.leaves < self.pods:
            cause = "there are fewer leaves than pods"
            raise FabricError("leaves", cause, "Give the number of leaves in the whole site.")
