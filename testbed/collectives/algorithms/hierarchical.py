"""All-reduce in three phases: reduce-scatter in each site, all-reduce between, all-gather.

`collectives.registry` finds it, and a scenario selects it with `algorithm: hierarchical`.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial

from testbed.collectives.algorithm import Action, ByteRange, part
from testbed.collectives.algorithms.ring import circulate
from testbed.collectives.kinds import AllReduce
from testbed.collectives.messages import Messages, round_a_ring


class Hierarchical(AllReduce):
    """An all-reduce that sums inside each site before it sends anything between sites.

    Between sites, each slice of the buffer goes round a ring of its owners, one in each site.
    """

    name = "hierarchical"
    one_nic_a_channel = site_by_site = True

    def _cut(self) -> Iterator[tuple[ByteRange, list[int]]]:
        """Yield each slice with its owners, counted in parts of `_whole`.

        Unequal sites cut the buffer differently, so a slice ends at any site's cut.
        """
        rings, whole = self.layout.site_rings, self._whole
        cuts = set().union(*(range(0, whole + 1, whole // len(ring)) for ring in rings))
        for start, stop in itertools.pairwise(sorted(cuts)):
            yield (start, stop), [ring[start * len(ring) // whole] for ring in rings]

    @cached_property
    def _whole(self) -> int:
        return math.lcm(*map(len, self.layout.site_rings))

    @cached_property
    def _slices(self) -> dict[int, list[tuple[ByteRange, list[int]]]]:
        """Each rank's slices in bytes, with all their owners."""
        slices = defaultdict(list)
        for (start, stop), owners in self._cut():
            span = start * self.size // self._whole, stop * self.size // self._whole
            for owner in owners:
                slices[owner].append((span, owners))
        return slices

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        slices = self._slices[rank]
        site = slices[0][1].index(rank)
        ring = self.layout.site_rings[site]
        owned = partial(part, (0, self.size), count=len(ring))
        yield from circulate(ring, ring.index(rank), owned, reduce=True)
        for reduce in (True, False):
            programs = (
                circulate(owners, site, partial(part, span, count=len(owners)), reduce=reduce)
                for span, owners in slices
            )
            for together in zip(*programs, strict=True):  # all the sends, then all the receives
                yield from together
        yield from circulate(ring, ring.index(rank), owned, reduce=False)

    def messages(self) -> Iterator[Messages]:
        """Describe the messages, counting uneven slices as so many slices of the mean size."""
        rings = self.layout.site_rings
        for ring in (ring for ring in rings if ring[1:]):
            yield round_a_ring(ring, self.size / len(ring), 2 * (len(ring) - 1))
        slices = list(self._cut()) if rings[1:] else []
        by_length: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for (start, stop), owners in slices:
            senders, receivers = by_length[stop - start]
            senders += owners
            receivers += owners[1:] + owners[:1]
        for length, ends in by_length.items():
            times = 2 * (len(rings) - 1) * length * len(slices) / self._whole
            yield Messages(*ends, self.size / len(slices) / len(rings), times)

    def stages(self) -> list[Messages]:
        own, rings = list(self.messages()), sum(len(ring) > 1 for ring in self.layout.site_rings)
        return own[: min(rings, 1)] + own[rings : rings + 1]
