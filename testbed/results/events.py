"""Summarises a run's failures and repairs, for `results.summarising`."""

import math
from collections.abc import Mapping

from testbed.contract.jobs import Job
from testbed.contract.plan import Plan
from testbed.contract.records import Records, Tally
from testbed.results.summary import EventSummary, GoodputAround
from testbed.support.units import roughly

_SLOW_REROUTE = 1.25  # times the detection delay


def summarise(
    plan: Plan, records: Records, factors: Mapping[str, float], warnings: list[str]
) -> list[EventSummary]:
    """Give each event's rerouting and recovery times and the goodput around it.

    An event that never happened, or was slow to be rerouted, adds to `warnings`. `factors` lead
    from each workload's emulated traffic to its whole.
    """
    seconds, entries = plan.scale.to_seconds, []
    final = dict.fromkeys(records.jobs, 0)
    for connection in plan.connections:
        final[connection.workload] += records.flows[connection.id].delivered_bytes
    at_end = {name: Tally(records.end, delivered) for name, delivered in final.items()}
    later = [record.before or at_end for record in records.changes[1:]] + [at_end]
    settled = records.warm
    for change, record, following in zip(plan.changes, records.changes, later, strict=False):
        what, at_s = " and ".join(change.what), seconds(change.time)
        rerouted_s, recovery_s = (
            math.nan if time is None else seconds(max(time - change.time, 0))
            for time in (record.rerouted, record.recovered)
        )
        if not record.happened:
            warnings.append(
                f"The run ended before {roughly(at_s, 's')}, so '{what}' never happened."
            )
        elif change.conditions and rerouted_s > _SLOW_REROUTE * seconds(plan.detection) > 0:
            warnings.append(
                f"Rerouting after '{what}' took {roughly(rerouted_s, 's')}, because Open vSwitch's "
                "own timers added to the detection delay. Raise scale.dilation."
            )
        entries.append(
            EventSummary(
                at_s=at_s,
                what=what,
                happened=record.happened,
                rerouted_s=rerouted_s,
                recovery_s=recovery_s if plan.connections else None,
                capacity_left=min(change.capacity_left.values(), default=1.0),
                capacity_left_by_tier=change.capacity_left,
                workloads={
                    job.name: GoodputAround(
                        goodput_before_bps=_goodput(plan, records, job, settled, record.before)
                        * factor,
                        goodput_after_bps=_goodput(plan, records, job, record.after, following)
                        * factor,
                    )
                    for job in plan.jobs
                    for factor in [factors.get(job.name, 1)]
                },
            )
        )
        settled = record.after
    return entries


def _goodput(
    plan: Plan, records: Records, job: Job, since: Mapping[str, Tally], until: Mapping[str, Tally]
) -> float:
    """Give a job's goodput over the part of the time between two tallies in which it ran."""
    if job.commands() or job.name not in since or job.name not in until:
        return math.nan
    first, last = since[job.name], until[job.name]
    elapsed = min(last.time, records.jobs[job.name].end) - max(first.time, job.start)
    delivered = last.delivered_bytes - first.delivered_bytes
    return plan.scale.to_bps(delivered * 1e9 / elapsed) if elapsed > 0 else math.nan
