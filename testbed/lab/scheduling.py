"""Setting each job of a plan to start on time. `lab.experiment` calls this."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from testbed.contract.connections import Connection
from testbed.contract.jobs import Job
from testbed.contract.plan import Plan
from testbed.lab import jobs
from testbed.lab.jobs.base import Clock, Equipment, RunningJob
from testbed.lab.journal import Journal
from testbed.lab.nic.channel import Channel
from testbed.support import discovery

Starters = Mapping[type[Job], Callable[[Any, Equipment], RunningJob]]
"""What starts the running job for each type of job in a plan."""

_STARTERS: Starters = {
    each.carries_out: each
    for each in discovery.subclasses_in(discovery.modules_in(jobs), RunningJob)
    if each.carries_out
}


def schedule(
    plan: Plan,
    clock: Clock,
    channels: Mapping[int, Channel],
    log_task: Callable[..., None],
    log_request: Callable[..., None],
    journal: Journal,
    with_io: Starters,
) -> list[RunningJob]:
    """Make every job of the plan. `with_io` starts those that need more than `Equipment`."""
    starters, running = {**_STARTERS, **with_io}, {}
    connections: dict[str, list[Connection]] = defaultdict(list)
    for connection in plan.connections:
        connections[connection.workload].append(connection)
    for index, job in enumerate(plan.jobs):
        own = connections[job.name]
        equipment = Equipment(
            clock,
            {connection.id: channels[connection.id] for connection in own},
            max((stream.transport.patience for c in own for stream in c.all_streams), default=0),
            partial(log_task, index),
            log_request,
            journal,
        )
        running[job.name] = starters[type(job)](job, equipment)
    for job in plan.jobs:
        if job.until:
            running[job.until].on_end.append(running[job.name].stop)
    return list(running.values())
