"""`kind: probe`: small echoes that measure delay, as ping does.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

from typing import Literal

from testbed.scenario.fields import Count, Message, Period
from testbed.scenario.workloads.base import Context, Headline
from testbed.scenario.workloads.pairs import PairWorkload
from testbed.scenario.workloads.patterns import Requests
from testbed.support.units import Amount

_IDLE_PROBES = 100


class Probe(PairWorkload):
    """Echoes at a steady rate. The first are sent before time zero, on the idle network."""

    is_load, measures_latency = False, True

    kind: Literal["probe"]
    size: Message = Amount(64, "B")
    period: Period = 20e-6
    count: Count | None = None

    def pattern(self, context: Context) -> Requests:
        size = context.in_bytes(self.size)
        return Requests(size, size, self.period, self.count, idle_requests=_IDLE_PROBES)

    def headline(self, context: Context) -> Headline:
        loaded = any(workload.is_load for workload in context.workloads.values())
        return Headline(("loaded" if loaded else "idle", "round_trip_s", "p99"))
