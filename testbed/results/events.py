"""The summary's account of failures and repairs."""

import math
from typing import Any

from testbed.plan.model import Plan
from testbed.records import Records, Tally
from testbed.scenario.units import roughly

_SLOW_REROUTE = 1.25  # times the detection delay


def summarise(plan: Plan, records: Records, warnings: list[str]) -> list[dict[str, Any]]:
    seconds, entries = plan.scale.to_seconds, []
    final = {job.name: 0 for job in plan.jobs}
    for connection in plan.connections:
        final[connection.workload] += records.flows[connection.id].delivered_bytes
    later = [record.before for record in records.changes[1:]] + [None]
    settled = records.warm
    for change, record, following in zip(plan.changes, records.changes, later, strict=False):
        what, at_s = " and ".join(change.what), seconds(change.time)
        rerouted_s, recovery_s = (
            math.nan if time is None else seconds(time - change.time)
            for time in (record.rerouted, record.recovered)
        )
        if not record.before:
            warnings.append(
                f"The run ended before {roughly(at_s, 's')}, so '{what}' never happened."
            )
        elif rerouted_s > _SLOW_REROUTE * seconds(plan.detection) > 0:
            warnings.append(
                f"Rerouting after '{what}' took {roughly(rerouted_s, 's')}, because Open vSwitch's "
                "own timers added to the detection delay. Raise scale.dilation."
            )
        until = following or Tally(records.end, final)
        entries.append(
            {
                "at_s": at_s,
                "what": what,
                "happened": record.before is not None,
                "rerouted_s": rerouted_s,
                "recovery_s": recovery_s,
                "capacity_left": min(change.capacity_left.values(), default=1.0),
                "capacity_left_by_tier": change.capacity_left,
                "workloads": {
                    job.name: {
                        key: _goodput(plan, records, job.name, job.start, *window)
                        for key, window in (
                            ("goodput_before_bps", (settled, record.before)),
                            ("goodput_after_bps", (record.after, until)),
                        )
                    }
                    for job in plan.jobs
                },
            }
        )
        settled = record.after
    return entries


def _goodput(
    plan: Plan, records: Records, name: str, start: int, first: Tally | None, last: Tally | None
) -> float:
    """Over the part of the time between two tallies in which the job ran."""
    if not (first and last):
        return math.nan
    elapsed = min(last.time, records.jobs[name].end) - max(first.time, start)
    delivered = last.delivered[name] - first.delivered[name]
    return plan.scale.to_bps(delivered * 1e9 / elapsed) if elapsed > 0 else math.nan
