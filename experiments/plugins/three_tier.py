"""A fabric of your own: `fabric: three_tier`, with pods of leaves and spines under core switches.

It only lists its tiers. The wiring, the links' rates, the capacity plan, the names for events and
the report's map all follow from them.
"""

from testbed.plugins import FabricError, Site, Tier


class ThreeTier(Site):
    """Its fields are its keys. Each server has a leaf of its own, and each pod `spines` spines."""

    fabric = "three_tier"

    pods: int = 2
    spines: int = 1
    cores: int = 1
    oversubscription: float | None = None
    """The ratio of a leaf's capacity down to its capacity up."""
    pod_oversubscription: float | None = None
    """The same for a spine, and so for all that leaves a pod."""

    def tiers(self) -> list[Tier]:
        return [
            Tier("leaf", groups=self.servers, oversubscription=self.oversubscription),
            Tier(
                "spine",
                groups=self.pods,
                width=self.spines,
                oversubscription=self.pod_oversubscription,
                oversubscription_key="pod_oversubscription",
            ),
            Tier("core", width=self.cores),
        ]

    def check(self) -> None:
        if self.pods > self.servers:
            raise FabricError("pods", "there are more pods than servers", "Use fewer pods.")
