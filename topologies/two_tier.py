"""The base of `fabrics.rail` and `fabrics.flat`: leaves below one group of spines."""

from collections.abc import Callable

from topologies.site import Site
from topologies.tiers import FabricError, Tier

_MOST_SPINES = 100_000


class TwoTierSite(Site):
    """A site in which every leaf has a link to every spine of its plane."""

    spines: int = 1
    oversubscription: float | None = None

    def check(self) -> None:
        if self.spines > _MOST_SPINES:
            cause = f"'{self.spines}' is out of range"
            raise FabricError("spines", cause, f"Make it less than or equal to {_MOST_SPINES}.")

    def with_servers(self, servers: int) -> dict[str, int]:
        return {"spines": max(round(self.spines * servers / self.servers), 1)}

    def _leaves_and_spines(self, leaves: int, leaf_of: Callable[[int], int]) -> list[Tier]:
        return [
            Tier("leaf", groups=leaves, group_of=leaf_of, oversubscription=self.oversubscription),
            Tier("spine", width=self.spines),
        ]
