"""Fabrics for AI clusters, as Mininet topologies.

The planner and `mn --custom` both build on this package, which imports nothing from `testbed`.
"""

import importlib
import pkgutil

from topologies import fabrics
from topologies.fabric import Fabric
from topologies.site import Dci, Nodes, SideNetwork, Site
from topologies.tiers import Tier

FABRICS: dict[str, type[Site]] = {
    member.fabric: member
    for found in pkgutil.iter_modules(fabrics.__path__, f"{fabrics.__name__}.")
    for member in vars(importlib.import_module(found.name)).values()
    if isinstance(member, type) and issubclass(member, Site) and "fabric" in vars(member)
}
"""The class of each fabric in `fabrics/`, by the name that a scenario gives it."""

__all__ = ["FABRICS", "Dci", "Fabric", "Nodes", "SideNetwork", "Site", "Tier"]
