"""`fabric: single`, the smallest fabric.

`topologies.FABRICS` finds it, and scenarios and `mn --custom` select it by that name.
"""

from topologies.site import Site
from topologies.tiers import Tier


class SingleSite(Site):
    """A site with one switch, which is also its border. Several planes get a border above them."""

    fabric = "single"

    def tiers(self) -> list[Tier]:
        return [Tier("switch")]
