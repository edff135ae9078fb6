"""Jobs with ranks: the order in which ranks go through their steps, and how long each computes.

`scenario.workloads.ranked` makes them.

`lab.jobs.graph` runs them by these rules, and results use the same rules for `compute_s`.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from testbed.contract.jobs import Episode, Episodes, Job
from testbed.contract.nccl import NcclWiring

Task = tuple[int, int]
"""One rank's part in one step, as the step's index and the rank."""


@dataclass(frozen=True, kw_only=True)
class GraphJob(Job):
    """A job whose ranks go through a graph of steps in each iteration, as in training."""

    along_rails: tuple[str, ...]
    connections: dict[tuple[int, int, int], int]
    """The connection for each sending rank, receiving rank and channel."""
    iterations: int
    jitter: float
    seed: str
    nccl: NcclWiring | None = None
    """What NCCL adds to the connections, or None under the ideal library."""

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        times = (sending(s.operation.size) if s.operation else s.compute for s in self.steps)
        return max(times) * self.iterations

    def episodes(self, found: Episodes) -> list[Episode]:
        return found.iterations("iteration")

    def compute_time(self) -> float:
        return sum(compute_times(self, self.iterations)) / self.iterations


def waits(job: GraphJob) -> dict[Task, list[Task]]:
    """Give the tasks that each task waits for, in the order of the steps.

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
            if not step.operation:
                before += [last_compute[rank]] if rank in last_compute else []
                last_compute[rank] = index, rank
            tasks[index, rank] = list(dict.fromkeys(before))
    return tasks


def slowness(job: GraphJob, iteration: int) -> list[float]:
    """Give the factor by which each rank's compute times are multiplied in one iteration."""
    rng = random.Random(f"{job.seed}/{iteration}")
    ranks = range(len(job.places))
    return [job.slowdown.get(rank, 1) * (1 + job.jitter * rng.uniform(-1, 1)) for rank in ranks]


def compute_times(job: GraphJob, iterations: int) -> Iterator[float]:
    """Yield the time that each iteration would take if messages took no time."""
    tasks = waits(job)
    for iteration in range(iterations):
        factors, ends = slowness(job, iteration), defaultdict[Task, float](float)
        for index, step in enumerate(job.steps):
            for group in step.groups:
                starts = [max((ends[t] for t in tasks[index, r]), default=0) for r in group]
                if step.operation:
                    done = step.operation.algorithm.finish_times(starts)
                else:
                    own = zip(group, starts, strict=True)
                    done = [start + round(step.compute * factors[rank]) for rank, start in own]
                ends.update(zip(((index, rank) for rank in group), done, strict=True))
        yield max(ends.values())
