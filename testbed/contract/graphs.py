"""Jobs with ranks: the order in which ranks go through their steps, and how long each computes.

`scenario.workloads.ranked` makes them.

`lab.jobs.graph` runs them by these rules, and results use the same rules for `compute_s`.
"""

import functools
import operator
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from testbed.collectives.split import Operation
from testbed.contract.jobs import Episode, Episodes, Job
from testbed.contract.nccl import NcclWiring
from testbed.contract.precedence import Precedence, Task
from testbed.contract.scale import Nanos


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
    leads: dict[Operation, Nanos] = field(default_factory=dict)
    """The latencies of all calls but the first, for each operation that stands for several."""
    link_changes: tuple[Nanos, ...] = ()
    """The times at which events change links."""

    @functools.cached_property
    def precedence(self) -> Precedence:
        """The order of its tasks."""
        return Precedence(self.steps)

    def __getstate__(self) -> dict[str, object]:
        """A precedence knows its sets by their addresses, so each process makes its own."""
        return {key: value for key, value in vars(self).items() if key != "precedence"}

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        times = (sending(s.operation.size) if s.operation else s.compute for s in self.steps)
        return max(times) * self.iterations

    def episodes(self, found: Episodes) -> list[Episode]:
        return found.iterations("iteration")

    def compute_time(self) -> float:
        return sum(compute_times(self, self.iterations)) / self.iterations

    def busy_time(self) -> float:
        own = [0] * len(self.places)
        for step in (step for step in self.steps if step.compute):
            for rank in step.groups[0]:
                own[rank] += step.compute
        factors = (slowness(self, iteration) for iteration in range(self.iterations))
        total = sum(sum(map(operator.mul, own, each)) for each in factors)
        return float(total / self.iterations / len(own))

    def waiting(self, spans: Mapping[Task, tuple[int, int]]) -> dict[str, int]:
        found = {step.purpose: 0 for step in self.steps if step.operation}
        task = max(spans, key=lambda each: spans[each][1], default=None)
        while task:
            (index, rank), end = task, spans[task][1]
            if (step := self.steps[index]).operation:
                peers = ((index, peer) for group in step.groups if rank in group for peer in group)
                task = max((p for p in peers if spans[p][0] <= end), key=lambda p: spans[p][0])
                found[step.purpose] += end - spans[task][0]
            task = max(self.precedence.before(task), key=lambda each: spans[each][1], default=None)
        return found


def slowness(job: GraphJob, iteration: int) -> list[float]:
    """Give the factor by which each rank's compute times are multiplied in one iteration."""
    rng = random.Random(f"{job.seed}/{iteration}")
    ranks = range(len(job.places))
    return [job.slowdown.get(rank, 1) * (1 + job.jitter * rng.uniform(-1, 1)) for rank in ranks]


def compute_times(job: GraphJob, iterations: int) -> Iterator[float]:
    """Yield the time that each iteration would take if messages took no time."""
    before = job.precedence.before
    for iteration in range(iterations):
        factors, ends = slowness(job, iteration), defaultdict[Task, float](float)
        for index, step in enumerate(job.steps):
            for group in step.groups:
                starts = [max((ends[t] for t in before((index, r))), default=0) for r in group]
                if step.operation:
                    done = step.operation.algorithm.finish_times(starts)
                else:
                    own = zip(group, starts, strict=True)
                    done = [start + round(step.compute * factors[rank]) for rank, start in own]
                ends.update(zip(((index, rank) for rank in group), done, strict=True))
        yield max(ends.values())
