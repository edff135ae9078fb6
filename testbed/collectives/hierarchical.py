"""All-reduce in three phases: reduce-scatter in each site, all-reduce between, all-gather."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, partial

from testbed.collectives.ring import circulate
from testbed.collectives.steps import Algorithm, Span, Step, part


class Hierarchical(Algorithm):
    """Between sites, each slice of the buffer goes round a ring of its owners, one in each site."""

    @cached_property
    def _slices(self) -> dict[int, list[tuple[Span, list[int]]]]:
        """By rank. Unequal sites cut the buffer differently, so a slice ends at any site's cut."""
        rings = self.layout.site_rings
        cuts = [[Fraction(index, len(ring)) for index in range(len(ring) + 1)] for ring in rings]
        slices = defaultdict(list)
        for start, stop in itertools.pairwise(sorted(set().union(*cuts))):
            owners = [
                ring[bisect.bisect(own, start) - 1] for ring, own in zip(rings, cuts, strict=True)
            ]
            for owner in owners:
                slices[owner].append(((int(start * self.size), int(stop * self.size)), owners))
        return slices

    def steps(self, rank: int, strand: int) -> Iterator[Step]:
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

    @property
    def total_bytes(self) -> int:
        return 2 * (self.ranks - 1) * self.size

    @property
    def largest_message(self) -> float:
        rings = self.layout.site_rings
        inside = [self.size / len(ring) for ring in rings if ring[1:]]
        return max(inside, default=self.size / len(rings))
