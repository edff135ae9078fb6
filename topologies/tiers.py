"""The tiers of switches that a fabric is made of, and the wiring and rates that follow from them.

A fabric lists its `Tier`s, and `Site.layers` works them out with `lay`. Mininet's links, the
planner's ports and the capacity plan all come from those layers, so they cannot disagree.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

BORDER = "border"
"""The role of the switches above the top tier, where DCIs end."""
_RESERVED_ROLES = (BORDER, "nic", "gpu", "dci", "bus", "plane", "rail")


class FabricError(ValueError):
    """A fabric cannot be built as it was asked for. `key` names the setting that is at fault."""

    def __init__(self, key: str, cause: str, advice: str) -> None:
        super().__init__(f"{cause}. {advice}")
        self.key, self.cause, self.advice = key, cause, advice


@dataclass(frozen=True)
class Tier:
    """One tier of one plane: `groups` of `width` switches each, such as pods of spines.

    Every switch has one link to each switch of its group in the tier above. The first tier's
    groups are single switches, and the top tier is a single group.
    """

    role: str
    """The name of the tier's switches, such as `spine` in `east/spine0`."""
    groups: int = 1
    width: int = 1
    group_of: Callable[[int], int] | None = None
    """A function from each group of the tier below, or each GPU, to its group in this tier.

    GPUs are numbered server by server. By default they are dealt in even, consecutive blocks.
    """
    oversubscription: float | None = None
    """The fullest switch's downlink capacity over its uplink capacity, or None for non-blocking."""
    oversubscription_key: str = "oversubscription"
    """The site's key that sets that ratio, which the diagnosis may advise changing."""
    stripes: int = 1
    """If above 1, two switches are linked only if their numbers are equal modulo this.

    It is about the links to the tier below, and divides the width of both tiers.
    """


class Layer(NamedTuple):
    """A tier with its links down, which lead to its members: NICs, or the groups below."""

    role: str
    width: int
    group_of: list[int]
    """The group that each member is wired to."""
    link_bps: list[float]
    """The rate of each link of each member."""
    gpu_groups: int
    """The number of groups that are above GPUs.

    On the first tier, `groups` has one more than this for each group of nodes.
    """
    groups: int
    stripes: int = 1


def links_below(role: str, level: int) -> str:
    """Name the links under a tier as results do. `level` counts from 1 at the leaves."""
    return "NICs" if level == 1 else f"{role} links"


def check(tiers: Sequence[Tier]) -> None:
    """Raise FabricError unless every host can reach every other through these tiers."""
    roles = [tier.role for tier in tiers]
    widths = [(lower.width, upper.width, upper.stripes) for lower, upper in pairwise(tiers)]
    for holds, rule in (
        (all(n > 0 and not (a % n or b % n) for a, b, n in widths), "stripes must divide widths"),
        (bool(tiers) and tiers[0].width == 1, "the first tier must have a width of 1"),
        (bool(tiers) and tiers[-1].groups == 1, "the top tier must be one group"),
        (all(min(t.groups, t.width) > 0 for t in tiers), "each tier must have a switch"),
        (
            len({*roles} - {*_RESERVED_ROLES}) == len(roles) == sum(map(_is_a_word, roles)),
            f"each role must be a new word in lower case, and not {', '.join(_RESERVED_ROLES)}",
        ),
    ):
        if not holds:
            raise FabricError("fabric", f"in this fabric's tiers, {rule}", "Correct its tiers().")


def lay(
    tiers: Sequence[Tier],
    gpus: tuple[int, float],
    nodes: Sequence[tuple[int, float]],
    borders: int,
    border_bps: float | None,
    gpus_a_nic: int = 1,
) -> list[Layer]:
    """Work out each tier's links, and last the borders'. Hosts come as a count and a NIC's rate.

    A NIC that several GPUs share goes where the first of them would. Each group of nodes gets a
    leaf of its own, with non-blocking uplinks, under the first group of the second tier. In a
    fabric of one tier, nodes share the GPUs' switch.
    """
    members, rate_bps = gpus
    layers, lower_width = [], 1
    extra_rates = [nic_bps for count, nic_bps in nodes for _ in range(count)]
    for level, (tier, above) in enumerate(zip(tiers, [*tiers[1:], None], strict=True)):
        step = 1 if level else gpus_a_nic
        group_of = _groups(tier, members * step)[::step]
        upper_width = above.width // above.stripes if above else borders
        own_leaves = nodes if above and not level else ()
        counts = [0] * tier.groups
        for group in group_of:
            counts[group] += 1
        down_bps = [count * lower_width // tier.stripes * rate_bps for count in counts]
        if own_leaves:
            group_of += (
                tier.groups + n for n, (count, _) in enumerate(nodes) for _ in range(count)
            )
        else:
            group_of += [0] * len(extra_rates)
            down_bps[0] += sum(extra_rates)
        rates = [rate_bps] * members + extra_rates
        groups = tier.groups + len(own_leaves)
        layers.append(
            Layer(tier.role, tier.width, group_of, rates, tier.groups, groups, tier.stripes)
        )
        extra_rates = [_uplink_bps(n * nic_bps, nic_bps, upper_width) for n, nic_bps in own_leaves]
        rate_bps = _uplink_bps(max(down_bps), rate_bps, upper_width, tier.oversubscription)
        members, lower_width = tier.groups, tier.width
    return [*layers, Layer(BORDER, borders, [0], [border_bps or rate_bps], 1, 1)]


def _groups(tier: Tier, members: int) -> list[int]:
    if not tier.group_of:
        return [member * tier.groups // members for member in range(members)]
    groups = list(map(tier.group_of, range(members)))
    if not 0 <= min(groups) <= max(groups) < tier.groups:
        cause = f"this fabric wires something to a group of {tier.role} switches that it lacks"
        raise FabricError("fabric", cause, "Correct that tier's group_of.")
    return groups


def _uplink_bps(
    down_bps: float, link_down_bps: float, uplinks: int, oversubscription: float | None = None
) -> float:
    """Give the rate of each uplink of a switch.

    A non-blocking uplink is never slower than a link down, which one flow may fill.
    """
    if oversubscription is None:
        return max(down_bps / uplinks, link_down_bps)
    return down_bps / uplinks / oversubscription


def _is_a_word(role: str) -> bool:
    return bool(re.fullmatch("[a-z]+", role))
