"""`kind: checkpoint`: a job saving its state to storage, again and again.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import itertools
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from testbed.scenario.endpoints import Pair, Selection
from testbed.scenario.fields import Count, Message, Period
from testbed.scenario.workloads.base import (
    Context,
)
from testbed.scenario.workloads.pairs import PairWorkload
from testbed.scenario.workloads.patterns import (
    Bursts,
)


class Checkpoint(PairWorkload):
    """Writers that each save `size` once a period, all at the same moment."""

    kind: Literal["checkpoint"]
    size: Message = Field(examples=["64MB"])
    period: Period = Field(examples=["10ms"])
    count: Count | None = None

    def pattern(self, context: Context) -> Bursts:
        return Bursts(context.in_bytes(self.size), self.period, self.count)

    def match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """Give each writer one node, however many could take its data."""
        return zip(sources, itertools.cycle(destinations))
