"""The GPUs that are emulated, as a choice of positions along each axis of a cluster's symmetry.

A site's GPUs are numbered server by server. An axis is a digit of that number, such as the place
in a group of tensor parallelism, or the replica. `scaling.search` varies how many each keeps.
"""

import bisect
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from testbed.scenario.endpoints import Gpu, Selection, Sites


class SymmetryAxis(NamedTuple):
    """One digit of a GPU's number in its site."""

    stride: int
    size: int
    needed: frozenset[int]
    """The positions that hold a GPU which the scenario singles out."""

    def positions(self, count: int) -> set[int]:
        """Choose this many positions: the needed ones, and then the lowest."""
        others = (position for position in range(self.size) if position not in self.needed)
        return {*self.needed, *itertools.islice(others, max(count - len(self.needed), 0))}


@dataclass(frozen=True, eq=False)
class Subset:
    """Some servers of each site, and the same GPUs of each of those."""

    sites: Sites
    axes: tuple[SymmetryAxis, ...]
    counts: tuple[int, ...]

    @classmethod
    def whole(cls, sites: Sites, periods: Iterable[int], needed: Iterable[Gpu]) -> "Subset":
        """Give all GPUs, with an axis for each period that fits the servers.

        If the sites' servers differ in size, the servers themselves are the only axis.
        """
        gpus, *others = {site.gpus for site in sites.values()}
        strides = [1, gpus]
        for period in () if others else sorted({*periods}):
            if all(not max(period, each) % min(period, each) for each in strides):
                strides.append(period)
        unit, total = gpus, gpus * max(site.servers for site in sites.values())
        strides = [unit] if others else sorted({each for each in strides if each < total})
        numbers = {gpu.server * unit + gpu.gpu * (not others) for gpu in needed}
        axes = tuple(
            SymmetryAxis(stride, size, frozenset(number // stride % size for number in numbers))
            for stride, above in itertools.pairwise([*strides, total])
            for size in [math.ceil(above / stride)]
        )
        return cls(sites, axes, tuple(axis.size for axis in axes))

    def keeping(self, axis: int, count: int) -> "Subset":
        """Give the subset that keeps this many positions along one axis."""
        count = min(max(count, len(self.axes[axis].needed)), self.axes[axis].size)
        return replace(self, counts=(*self.counts[:axis], count, *self.counts[axis + 1 :]))

    def _along(self, count: int, unit: int, *, in_a_server: bool) -> list[int]:
        own = [
            (axis, axis.positions(kept))
            for axis, kept in zip(self.axes, self.counts, strict=True)
            if (axis.stride < self._server_stride) == in_a_server
        ]
        return [
            number
            for number in range(count)
            if all(number * unit // axis.stride % axis.size in kept for axis, kept in own)
        ]

    @cached_property
    def _server_stride(self) -> int:
        gpus, *others = {site.gpus for site in self.sites.values()}
        return self.axes[0].stride if others else gpus

    @cached_property
    def servers(self) -> dict[str, list[int]]:
        """The numbers of each site's emulated servers."""
        return {
            name: self._along(site.servers, self._server_stride, in_a_server=False) or [0]
            for name, site in self.sites.items()
        }

    @cached_property
    def rails(self) -> dict[str, list[int]]:
        """The numbers of the emulated GPUs in each site's servers."""
        return {name: self._along(s.gpus, 1, in_a_server=True) for name, s in self.sites.items()}

    @cached_property
    def gpus(self) -> dict[Gpu, Gpu]:
        """The place in the smaller cluster of each emulated GPU."""
        return {
            Gpu(site, server, rail): Gpu(site, new_server, new_rail)
            for site in self.sites
            for new_server, server in enumerate(self.servers[site])
            for new_rail, rail in enumerate(self.rails[site])
        }

    def __len__(self) -> int:
        return sum(len(self.servers[site]) * len(self.rails[site]) for site in self.sites)

    def within(self, chosen: Selection) -> Selection:
        """Give the emulated GPUs of a selection, by their numbers in the smaller cluster."""

        def renumbered(kept: list[int], span: range) -> range:
            return range(bisect.bisect_left(kept, span.start), bisect.bisect_left(kept, span.stop))

        servers, rails = self.servers[chosen.site], self.rails[chosen.site]
        return replace(
            chosen, servers=renumbered(servers, chosen.servers), gpus=renumbered(rails, chosen.gpus)
        )
