"""`kind: dataset`: GPUs reading training data from storage.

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
    Requests,
)

_REQUEST_BYTES = 64


class Dataset(PairWorkload):
    """Readers at `to` that each ask a node at `from` for `size`, again and again."""

    kind: Literal["dataset"]
    size: Message = Field(examples=["64MB"])
    period: Period | None = None
    count: Count | None = None

    def pattern(self, context: Context) -> Requests:
        size = context.in_bytes(self.size)
        return Requests(_REQUEST_BYTES, size, self.period, self.count, destination_asks=True)

    def match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """Give each reader one node, however many hold the data."""
        return zip(itertools.cycle(sources), destinations)
