"""The flat fabric: all of a server's NICs are on one leaf."""

import math
from dataclasses import dataclass

from topologies.two_tier import TwoTierSite


@dataclass(frozen=True, kw_only=True)
class FlatSite(TwoTierSite):
    leaves: int | None = None
    """Servers are dealt to leaves in even, consecutive blocks. By default each has its own."""

    @property
    def leaf_count(self) -> int:
        return self.leaves or self.servers

    @property
    def nics_per_leaf(self) -> int:
        return math.ceil(self.servers / self.leaf_count) * self.gpus

    def leaf_of(self, server: int, gpu: int) -> int:
        return server * self.leaf_count // self.servers
