"""`fabric: single`, the smallest fabric."""

from topologies.site import Site
from topologies.tiers import Tier


class SingleSite(Site):
    """A site with one switch, which is also its border. Several planes get a border above them."""

    fabric = "single"

    def tiers(self) -> list[Tier]:
        return [Tier("switch")]
