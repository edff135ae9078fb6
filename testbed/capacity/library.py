"""Adds NCCL's own limits to the time that a job's links need, for `capacity.planning`."""

import functools
from collections.abc import Sequence

from testbed.collectives.split import Operation
from testbed.contract.jobs import Step
from testbed.planner import layout
from testbed.planner.idle_paths import IdlePaths
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.nccl import smallest_message
from testbed.scenario.workloads.wiring import bounds_of


def least_time_s(
    scenario: Scenario, name: str, steps: Sequence[Step], links_s: float, sent_bytes: float = 0
) -> float:
    """Give the least time of one round of a job's steps, given the least that its links need.

    Calls of the same ranks that wait for each other add up. Of the others, the longest counts.
    """
    context, path = scenario.context(name), IdlePaths(scenario)
    calls = [index for index, step in enumerate(steps) if step.operation and step.operation.nccl]

    known: dict[object, float] = {}

    @functools.cache
    def of_groups(operation: Operation | None, groups: tuple[Sequence[int], ...]) -> float:
        """The stages of a pipeline make the same calls, on ranks that are as far apart."""
        assert operation
        gpus = [context.gpus[rank] for rank in groups[0]]
        alike = operation, *map(path, gpus, gpus[1:])
        if alike not in known:
            known[alike] = of_call(operation, groups[0])
        return known[alike]

    def of_call(operation: Operation, group: Sequence[int]) -> float:
        call = operation.nccl
        assert call
        is_all = len(calls) == 1 and len(steps[calls[0]].groups) == steps[calls[0]].times == 1
        shrunk = call.slice_bytes / scenario.scale.shrink
        whole = call.point_to_point and shrunk >= smallest_message(context, call.slice_bytes)
        whole &= not scenario.chooses_shrink or sent_bytes < layout.MANY_PACKETS * scenario.mtu / 2
        bounds = bounds_of(context, operation, group, path)
        return bounds.least_time_s(links_s * is_all, whole_turns=whole)

    ends_s = [0.0] * len(steps)
    for index in calls:
        step = steps[index]
        before = (ends_s[other] for other in step.after if steps[other].groups is step.groups)
        ends_s[index] = max(before, default=0) + step.times * of_groups(step.operation, step.groups)
    return max([links_s, *ends_s])
