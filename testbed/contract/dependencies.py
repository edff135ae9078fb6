"""Which rank's part in which step waits for which, and how long each rank computes."""

import random
from collections import defaultdict
from collections.abc import Iterator

from testbed.contract.plan import GraphJob, Operation

Task = tuple[int, int]
"""A step and a rank."""


def waits(job: GraphJob) -> dict[Task, list[Task]]:
    """In the order of the steps.

    A rank waits for its own part in each earlier step, or for all of a step with which its own
    shares no rank. It also computes one thing at a time, in the order listed.
    """
    members = [{rank for group in step.groups for rank in group} for step in job.steps]
    last_compute: dict[int, Task] = {}
    tasks: dict[Task, list[Task]] = {}
    for index, step in enumerate(job.steps):
        apart = [other for other in step.after if members[other].isdisjoint(members[index])]
        barrier = [(other, rank) for other in apart for rank in members[other]]
        for rank in sorted(members[index]):
            before = barrier + [(other, rank) for other in step.after if rank in members[other]]
            if not isinstance(step.work, Operation):
                before += [last_compute[rank]] if rank in last_compute else []
                last_compute[rank] = index, rank
            tasks[index, rank] = list(dict.fromkeys(before))
    return tasks


def slowness(job: GraphJob, iteration: int) -> list[float]:
    """What each rank's compute times are multiplied by."""
    rng = random.Random(f"{job.seed}/{iteration}")
    ranks = range(len(job.places))
    return [job.slowdown.get(rank, 1) * (1 + job.jitter * rng.uniform(-1, 1)) for rank in ranks]


def compute_times(job: GraphJob, iterations: int) -> Iterator[float]:
    """How long each iteration would take if messages took no time."""
    tasks = waits(job)
    for iteration in range(iterations):
        factors, ends = slowness(job, iteration), defaultdict[Task, float](float)
        for index, step in enumerate(job.steps):
            for group in step.groups:
                starts = [max((ends[t] for t in tasks[index, r]), default=0) for r in group]
                latest = max(starts)
                for place, (rank, start) in enumerate(zip(group, starts, strict=True)):
                    if not isinstance(step.work, Operation):
                        ends[index, rank] = start + round(step.work * factors[rank])
                    elif step.work.kind == "broadcast":
                        ends[index, rank] = max(start, starts[0])
                    elif step.work.kind == "send_recv":
                        ends[index, rank] = max(start, starts[place - 1])
                    else:
                        ends[index, rank] = latest
        yield max(ends.values())
