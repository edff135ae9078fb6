"""Adds up the workloads on one direction of a tier: how long they need, and how full it gets.

`capacity.planning` calls it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from testbed.capacity.document import TierTraffic, Volume
from testbed.capacity.placing import Direction, Placed
from testbed.capacity.tallies import Array
from testbed.planner.routes import UP
from topologies.tiers import BORDER


class Load:
    """The traffic of all workloads on one direction of one tier."""

    def __init__(self, own: list[tuple[Placed, Direction]]) -> None:
        self._own = own
        self._limits = list(self._bits_and_capacities())

    def _bits_and_capacities(self) -> Iterator[tuple[Array, Array, Array, float]]:
        """Yield each bundle's bits of one round, steady bit/s, capacity and bits of burst above it.

        They come first for all classes together, and then for each class that has a cap.
        """
        first, where = self._own[0]
        tier = first.tiers[where.tier]
        bits, burst_bits = self._bits(self._own), 8 * tier.burst_bytes * tier.width
        yield *bits, tier.link_bps * tier.width, burst_bits
        if burst_bits:
            yield *bits, np.full_like(tier.link_bps, tier.line_bps * tier.width), 0
        for name, entry in first.classes.by_name.items():
            cap = (entry.on_dci() if tier.dci else entry.on(*_sender(first, where))).cap
            own = [each for each in self._own if each[1].traffic_class == name]
            if cap and own and tier.has_caps:
                port_bps = first.scenario.dci[tier.dci].rate if tier.dci else tier.link_bps
                cap_bps = port_bps * cap.value / 100 if cap.unit == "%" else cap.value
                capacity = np.full_like(tier.link_bps, cap_bps * tier.width, dtype=float)
                yield *self._bits(own), capacity, 8 * _cap_burst_bytes(first) * tier.width

    @staticmethod
    def _bits(own: list[tuple[Placed, Direction]]) -> tuple[Array, Array]:
        once, steady = np.zeros((2, *own[0][0].line_bytes[own[0][1]].shape))
        for placed, where in own:
            if rate := placed.demand.rounds_per_s:
                steady += placed.line_bytes[where] * 8 * rate
            else:
                once += placed.line_bytes[where] * 8
        return once, steady

    @property
    def least_time_s(self) -> float:
        """The time that one round needs on the busiest bundle.

        It is infinite if steady traffic leaves a round no room.
        """
        times = [0.0]
        for once, steady, capacity, burst_bits in self._limits:
            room_bps = (capacity - steady)[once > 0]
            if (room_bps <= 0).any():
                return float("inf")
            times.append(float(((once[once > 0] - burst_bits) / room_bps).max(initial=0)))
        return max(times)

    def describe(self, window_s: float) -> TierTraffic:
        """Give this direction's entry in the capacity document, for a window of this length."""
        classes: dict[str, Volume] = defaultdict(lambda: Volume(payload_bytes=0.0, line_bytes=0.0))
        for placed, where in self._own:
            rounds, own = placed.demand.rounds_in(window_s), classes[where.traffic_class]
            own.payload_bytes += rounds * placed.payload_bytes[where]
            own.line_bytes += rounds * float(placed.line_bytes[where].sum())
        payload_bytes = sum(own.payload_bytes for own in classes.values())
        line_bytes = sum(own.line_bytes for own in classes.values())
        shares = ((once / window_s + steady) / limit for once, steady, limit, _ in self._limits)
        return TierTraffic(
            payload_bytes=payload_bytes,
            line_bytes=line_bytes,
            classes=classes,
            needed_payload_bps=payload_bytes * 8 / window_s,
            needed_line_bps=line_bytes * 8 / window_s,
            least_time_s=finite(self.least_time_s),
            spare=round(1 - max(float(share.max()) for share in shares), 12) + 0.0,  # never -0
        )


def _sender(placed: Placed, where: Direction) -> list[str]:
    """Name the block of a class that covers the ports which send in this direction of a tier."""
    name, _, links = where.tier.partition("/")
    site, upper = placed.scenario.sites[name], links.removesuffix(" links")
    if upper == links:  # a host's link
        return [] if where.direction == UP else ["leaf"]
    roles = [*(tier.role for tier in site.topology(name).tiers()), BORDER]
    return [site.block_of(roles[max(roles.index(upper) - (where.direction == UP), 0)])]


def _cap_burst_bytes(placed: Placed) -> float:
    """A capped class keeps the credit that it earns while the others have their turns.

    A turn is one emulated frame, but on stock queues it is as many as the class's weight.
    """
    scenario, classes = placed.scenario, placed.classes.by_name.values()
    frames = len(classes) + 2.0
    if scenario.queues == "stock":
        weights = [each.weight or 1 for entry in classes for each in entry.treatments]
        frames += sum(weights) / min(weights)
    return frames * scenario.frame_bytes * scenario.scale.shrink


def finite(time_s: float) -> float | None:
    """Give the time if it is positive and finite, and otherwise None."""
    return time_s if 0 < time_s < float("inf") else None


def of(workloads: Iterable[Placed]) -> dict[tuple[str, str], Load]:
    """Give the load on each tier and direction that carries a known amount of traffic."""
    found: dict[tuple[str, str], list[tuple[Placed, Direction]]] = defaultdict(list)
    for placed in workloads:
        for where, size in placed.payload_bytes.items():
            if size:
                found[where.tier, where.direction].append((placed, where))
    return {key: Load(own) for key, own in found.items()}
