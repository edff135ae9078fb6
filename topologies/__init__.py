"""Fabrics for AI clusters, as Mininet topologies. Nothing here depends on `testbed`."""

from topologies.fabric import Fabric
from topologies.flat import FlatSite
from topologies.rail import RailSite
from topologies.single import SingleSite
from topologies.site import Dci, Nodes, SideNetwork, Site

FABRICS: dict[str, type[Site]] = {"rail": RailSite, "flat": FlatSite, "single": SingleSite}

__all__ = [
    "FABRICS",
    "Dci",
    "Fabric",
    "FlatSite",
    "Nodes",
    "RailSite",
    "SideNetwork",
    "SingleSite",
    "Site",
]
