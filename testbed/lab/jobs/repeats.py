"""Calls inside one server, which are sent a few times and then take the time that was measured.

`lab.jobs.graph` hands over each step that is `measured`. NVLink carries little else, so identical
layers would only repeat the measurement.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Sequence

from testbed.collectives.split import Operation
from testbed.contract.graphs import GraphJob
from testbed.contract.precedence import Task
from testbed.contract.records import NcclWork
from testbed.lab.libraries.base import Library

Hold = Callable[[NcclWork, int, int, int, Callable[[int], None]], None]
"""A function that lets some work of a step last from one time to another, and then goes on."""


class Repeats:
    """The measured steps of one job.

    A group's 1st, 2nd, 4th, 8th and so on of an operation are sent, and the quickest so far is the
    time of the others. The count starts again whenever an event changes a link.
    """

    def __init__(
        self, plan: GraphJob, library: Library, hold: Hold, done: Callable[[Task, int], None]
    ) -> None:
        self._plan, self._library, self._hold, self._done = plan, library, hold, done
        self._present: Counter[Task] = Counter()  # by the step and the group's first rank
        self._seen: Counter[object] = Counter()
        self._quickest: dict[object, int] = {}
        self._sending: dict[Task, tuple[object, Sequence[int], int]] = {}

    def arrive(self, task: Task, operation: Operation, group: Sequence[int], time: int) -> None:
        """Note that a rank has come to the step. The call begins when the last one has."""
        index = task[0]
        if not self._is_last(index, group):
            return
        alike = id(operation), group[0], bisect.bisect(self._plan.link_changes, time)
        self._seen[alike] = count = self._seen[alike] + 1
        if count & count - 1 and alike in self._quickest:
            self._repeat(index, group, time, self._plan.steps[index].times * self._quickest[alike])
            return
        self._sending.update(((index, rank), (alike, group, time)) for rank in group)
        for seat, rank in enumerate(group):
            self._library.start((index, rank), operation, group, seat, time)

    def sent(self, task: Task, time: int) -> None:
        """Note that a rank has ended its part in a call that was sent."""
        (alike, group, began), index = self._sending.pop(task), task[0]
        if self._is_last(index, group):
            self._quickest[alike] = took = min(
                time - began, self._quickest.get(alike, time - began)
            )
            self._repeat(index, group, time, (self._plan.steps[index].times - 1) * took)

    def _is_last(self, index: int, group: Sequence[int]) -> bool:
        self._present[index, group[0]] += 1
        if self._present[index, group[0]] < len(group):
            return False
        del self._present[index, group[0]]
        return True

    def _repeat(self, index: int, group: Sequence[int], start: int, length: int) -> None:
        def finish(time: int) -> None:
            for rank in group:
                self._done((index, rank), time)

        self._hold(NcclWork.REPEATS, index, start, start + length, finish)
