"""The rail-aligned fabric: GPU i of every server is on leaf i."""

from dataclasses import dataclass

from topologies.two_tier import TwoTierSite


@dataclass(frozen=True, kw_only=True)
class RailSite(TwoTierSite):
    @property
    def leaf_count(self) -> int:
        return self.gpus

    @property
    def nics_per_leaf(self) -> int:
        return self.servers

    def leaf_of(self, server: int, gpu: int) -> int:
        return gpu
