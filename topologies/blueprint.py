"""One plane of a site as plain lists of switches and links, and the borders above it.

A `Site` gives one, and `topologies.fabric` builds it. The order decides each port's number.
"""

from collections.abc import Sequence
from typing import NamedTuple

from topologies.tiers import BORDER, Layer


class PlannedSwitch(NamedTuple):
    """A switch, under the name that follows its site and plane in its label."""

    name: str
    role: str
    level: int


class PlannedLink(NamedTuple):
    """A link from a lower switch or a NIC to an upper switch.

    NICs are numbered server by server, and then come the nodes.
    """

    lower: str | int
    upper: str
    rate_bps: float


class Blueprint(NamedTuple):
    """The switches and links that each plane has. Those with the role `border` serve all planes."""

    switches: list[PlannedSwitch]
    links: list[PlannedLink]
    exits: list[str]
    """The switches at which DCIs end."""


def of_layers(layers: Sequence[Layer], nics: int, nodes: Sequence[int]) -> Blueprint:
    """Wire these layers above so many servers' NICs, and groups of so many nodes."""
    names = [
        [
            [f"{layer.role}{g * layer.width + n}" for n in range(layer.width)]
            for g in range(layer.groups)
        ]
        for layer in layers
    ]
    first, links = layers[0], list[PlannedLink]()

    def attach(members: range) -> None:
        links.extend(
            PlannedLink(n, names[0][first.group_of[n]][0], first.link_bps[n]) for n in members
        )

    def join_upward(level: int, members: range) -> None:
        for member in members if layers[level:] else ():
            layer = layers[level]
            links.extend(
                PlannedLink(below, above, layer.link_bps[member])
                for n, below in enumerate(names[level - 1][member])
                for above in names[level][layer.group_of[member]][
                    n % layer.stripes :: layer.stripes
                ]
            )

    attach(range(nics))
    if layers[1:] and layers[1].role != BORDER:
        join_upward(1, range(first.gpu_groups))
    for count in nodes:
        attach(range(nics, nics + count))
        if (own := first.group_of[nics]) >= first.gpu_groups:
            join_upward(1, range(own, own + 1))
        nics += count
    for level in range(1, len(layers)):
        if level > 1 or layers[level].role == BORDER:
            join_upward(level, range(layers[level - 1].groups))
    switches = [
        PlannedSwitch(name, layer.role, level)
        for level, (layer, groups) in enumerate(zip(layers, names, strict=True), 1)
        for group in groups
        for name in group
    ]
    return Blueprint(switches, links, names[-1][0])
