"""`kind: flow`: one transfer between each pair, of a given size or for a given time.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

from collections.abc import Mapping
from typing import Literal

from testbed.scenario.endpoints import Zone
from testbed.scenario.fields import Message
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import Context
from testbed.scenario.workloads.pairs import PairWorkload
from testbed.scenario.workloads.patterns import Transfers


class Flow(PairWorkload):
    """Transfers that all start together. Wildcards pair by index."""

    endings = ("size", "duration", "until")

    kind: Literal["flow"]
    size: Message | None = None

    def pattern(self, context: Context) -> Transfers:
        return Transfers(context.in_bytes(self.size) if self.size else None)

    @property
    def timed_end_s(self) -> float | None:
        return None if self.size else self.start + (self.duration or 0)

    def twice_the_load(self) -> Mapping[str, object]:
        """Double its size. A timed flow takes what it can get, so it gets twice the streams."""
        across = self.dci.twice_the_streams if self.dci else {}
        streams = self.twice_the_streams | {f"dci.{key}": across[key] for key in across}
        return super().twice_the_load() or streams

    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        pairing = self.pairing(context)
        sources, destinations = len(pairing.sources), len(pairing.destinations)
        if min(sources, destinations) > 1 and sources != destinations:
            raise Problem(
                (*context.path, "to"),
                f"wildcards pair by index, but there are {sources} senders and {destinations} "
                "receivers",
                "Name one endpoint on either side, or the same number on both.",
            )
        return super().zones(context)
