"""Workloads at run time: what to send when, and when each is over. No I/O."""

from collections.abc import Callable, Mapping
from functools import partial

from testbed.contract import plan as model
from testbed.lab.jobs.base import Clock, Equipment, Job
from testbed.lab.jobs.graph import Graph
from testbed.lab.jobs.pairs import Checkpoints, Exchanges, Flows, Stoppable
from testbed.lab.journal import Journal
from testbed.lab.nic.channel import Channel

__all__ = ["Job", "schedule"]


def schedule(
    plan: model.Plan,
    clock: Clock,
    channels: Mapping[int, Channel],
    log_task: Callable[..., None],
    log_request: Callable[..., None],
    journal: Journal,
    launch: Callable[[model.CommandJob, Equipment], Job],
) -> list[Job]:
    """Every job of the plan, set to start on time. A task is logged after its job's index."""
    jobs: dict[str, Job] = {}
    for index, job in enumerate(plan.jobs):
        own = [connection for connection in plan.connections if connection.workload == job.name]
        equipment = Equipment(
            clock,
            {connection.id: channels[connection.id] for connection in own},
            max((stream.transport.patience for c in own for stream in c.all_streams), default=0),
            partial(log_task, index) if isinstance(job, model.GraphJob) else log_request,
            journal,
        )
        match job:
            case model.GraphJob():
                jobs[job.name] = Graph(job, equipment)
            case model.FlowJob():
                jobs[job.name] = Flows(job, equipment)
            case model.CheckpointJob():
                jobs[job.name] = Checkpoints(job, equipment)
            case model.ExchangeJob():
                jobs[job.name] = Exchanges(job, equipment)
            case model.CommandJob():
                jobs[job.name] = launch(job, equipment)
    for job in plan.jobs:
        if isinstance(job, model.PairJob) and job.until:
            follower = jobs[job.name]
            assert isinstance(follower, Stoppable)
            jobs[job.until].on_end.append(follower.stop)
    return list(jobs.values())
