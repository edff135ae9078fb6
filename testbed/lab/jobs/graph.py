"""Running a graph of compute and collective steps, each rank at its own pace.

`lab.scheduling` starts a `RunningGraph` for each `contract.graphs.GraphJob`.
"""

import functools
from collections import deque
from collections.abc import Callable

from testbed.contract import graphs
from testbed.contract.graphs import GraphJob
from testbed.contract.jobs import distinct
from testbed.contract.precedence import Task
from testbed.contract.records import NcclWork
from testbed.lab.jobs.base import Equipment, RunningJob
from testbed.lab.jobs.repeats import Repeats
from testbed.lab.libraries.base import Caller
from testbed.lab.libraries.ideal import Ideal
from testbed.lab.libraries.nccl import Nccl


class RunningGraph(RunningJob):
    """A job that repeats a graph of steps, such as a training run or one collective.

    An iteration starts when the last rank finishes the one before.

    Logs the iteration, step, rank, start and end of every task.
    """

    carries_out = GraphJob

    def __init__(self, plan: GraphJob, equipment: Equipment) -> None:
        super().__init__(plan.name, plan.start, equipment)
        self._plan = plan
        self._order = order = plan.precedence
        self._first = [task for task in order if not order.before(task)]
        self._blockers: dict[Task, int] = {}  # of the tasks that have lost some, and not all
        self._parts = {
            step.likeness: {
                rank: (operation, group, seat)
                for operation, group in step.calls()
                for seat, rank in enumerate(group)
            }
            for step, *_ in distinct(plan.steps)
        }
        caller = Caller(plan, self.channels, self._journal, self._later, self._sent)
        self._library = Nccl(caller) if plan.nccl else Ideal(caller)
        self._repeats = Repeats(plan, self._library, self._hold, self._done)
        self._total_bytes = plan.iterations * sum(
            count * piece.total_bytes
            for step, count, _ in distinct(plan.steps)
            for call in (() if step.measured else step.calls())
            for piece in self._library.pieces(*call)
        )
        self._ready: deque[tuple[Task, int]] = deque()
        self._started: dict[Task, int] = {}

    def progress(self, acknowledged_bytes: int) -> float:
        sent = self.delivered_bytes() if self._plan.nccl else acknowledged_bytes
        return min(sent / max(self._total_bytes, 1), 1)

    def _payload_bytes(self, connection: int) -> int:
        return self._library.payload_bytes(connection)

    def _begin(self) -> None:
        self._iterate(self.start)
        self._run_ready()
        self._watch()

    def _iterate(self, time: int) -> None:
        self._iteration_start = self._latest = time
        self._slowness = graphs.slowness(self._plan, len(self.iterations))
        self._tasks_left = len(self._order)
        self._ready.extend((task, time) for task in self._first)

    def _run_ready(self) -> None:
        while self._ready and self.end is None:
            task, time = self._ready.popleft()
            self._started[task] = time
            if self._plan.steps[task[0]].operation:
                self._call(task, time)
            else:
                end = time + round(self._plan.steps[task[0]].compute * self._slowness[task[1]])
                cause = self._journal.latest
                self._later(end, functools.partial(self._on_computed, task, end, cause))

    def _call(self, task: Task, time: int) -> None:
        operation, group, seat = self._parts[self._plan.steps[task[0]].likeness][task[1]]
        if self._plan.steps[task[0]].measured:
            self._repeats.arrive(task, operation, group, time)
        elif operation.calls > 1:
            start = functools.partial(self._library.start, task, operation, group, seat)
            self._hold(NcclWork.LATENCIES, task[0], time, time + self._plan.leads[operation], start)
        else:
            self._library.start(task, operation, group, seat, time)

    def _sent(self, task: Task, time: int) -> None:
        (self._repeats.sent if self._plan.steps[task[0]].measured else self._done)(task, time)

    def _hold(
        self, what: NcclWork, step: int, start: int, end: int, then: Callable[[int], None]
    ) -> None:
        self._later(end, self._journal.working(start, end, step, what, then))

    def _later(self, time: int, callback: Callable[[], None]) -> None:
        def call() -> None:
            if self.end is None:
                callback()
                self._run_ready()

        self._clock.at(time, call)

    def _on_message(self, connection: int, time: int) -> None:
        self._library.on_message(connection, time)
        self._run_ready()

    def _on_computed(self, task: Task, time: int, cause: int) -> None:
        self._journal.computed(cause, self._started[task], time, *task)
        self._done(task, time)

    def _done(self, task: Task, time: int) -> None:
        self._log_task(len(self.iterations), *task, self._started.pop(task), time)
        self._latest = max(self._latest, time)
        for follower in self._order.after(task):
            left = self._blockers.pop(follower, 0) or len(self._order.before(follower))
            if left > 1:
                self._blockers[follower] = left - 1
            else:
                self._ready.append((follower, time))
        self._tasks_left -= 1
        if self._tasks_left:
            return
        self.iterations.append((self._iteration_start, self._latest))
        self.last_events.append(self._journal.latest)
        if len(self.iterations) == self._plan.iterations:
            self._finish(self._latest)
        else:
            self._iterate(self._latest)
