"""Adds NCCL's own limits to the time that a job's links need, for `capacity.planning`."""

import functools
from collections.abc import Sequence

from testbed.collectives.split import Operation
from testbed.contract.jobs import Step
from testbed.planner.idle_paths import IdlePaths
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.wiring import bounds_of


def least_time_s(scenario: Scenario, name: str, steps: Sequence[Step], links_s: float) -> float:
    """Give the least time of one round of a job's steps, given the least that its links need.

    Calls of the same ranks that wait for each other add up. Of the others, the longest counts.
    """
    context, path = scenario.context(name), IdlePaths(scenario)

    @functools.cache
    def of_call(operation: Operation, group: Sequence[int]) -> float:
        return bounds_of(context, operation, group, path).least_time_s()

    ends_s, launches_s = [0.0] * len(steps), []
    for index, step in enumerate(steps):
        if step.operation and (call := step.operation.nccl):
            launches_s.append(call.launch_s)
            before = (ends_s[other] for other in step.after if steps[other].groups == step.groups)
            ends_s[index] = max(before, default=0) + of_call(step.operation, step.groups[0])
    return max([links_s + min(launches_s, default=0), *ends_s])
