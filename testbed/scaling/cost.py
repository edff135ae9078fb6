"""Estimating the work of a run from its outline, for `scaling.choice`."""

from testbed.collectives import likeness
from testbed.contract.jobs import alike_groups, distinct
from testbed.planner.outline import Outline
from testbed.scenario.workloads.nccl import smallest_message


def events(planned: Outline) -> float:
    """Count the tasks and the messages of its jobs, each of which takes a turn of Python."""
    total = 0.0
    for name, steps in planned.steps.items():
        context, own = planned.scenario.context(name), 0.0
        for step, count, times in distinct(steps):
            own += times * sum(map(len, step.groups)) / (times / count if step.measured else 1)
            for operation, group, groups in () if step.measured else alike_groups(step):
                loads = likeness.loads(operation.algorithm, context.seating(group))
                messages = loads.messages * operation.channels * operation.pieces
                if call := operation.nccl:
                    shrunk = call.slice_bytes / planned.scale.shrink
                    largest = max(shrunk, smallest_message(context, call.slice_bytes), 1)
                    messages = max(messages, loads.total * operation.size / largest)
                own += times * groups * messages
        total += own * getattr(planned.scenario.workloads[name], "iterations", 1)
    return total
