"""Running a graph of compute and collective steps, each rank at its own pace.

`lab.scheduling` starts a `RunningGraph` for each `contract.graphs.GraphJob`.
"""

import functools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.collectives.algorithm import Action, Algorithm, Send
from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation, split
from testbed.contract import graphs
from testbed.contract.graphs import GraphJob, Task
from testbed.lab.jobs.base import Equipment, RunningJob

_Tag = tuple[int, int, int]
"""What a message's header would say: its connection, its step, and which program it is for."""


class _Strand(NamedTuple):
    """One rank's part in one strand of one piece of an operation."""

    task: Task
    number: int
    group: Sequence[int]
    channel: int
    steps: Iterator[Action]
    sees_sends_arrive: bool
    """True if the task waits for its sends to arrive.

    Otherwise a rank that mostly sends would be done at once.
    """


class RunningGraph(RunningJob):
    """A job that repeats a graph of steps, such as a training run or one collective.

    An iteration starts when the last rank finishes the one before.

    Logs the iteration, step, rank, start and end of every task.
    """

    carries_out = GraphJob

    def __init__(self, plan: GraphJob, equipment: Equipment) -> None:
        super().__init__(plan.name, plan.start, equipment)
        self._plan = plan
        self._waits = graphs.waits(plan)
        self._followers: dict[Task, list[Task]] = defaultdict(list)
        for task, before in self._waits.items():
            for other in before:
                self._followers[other].append(task)
        self._group_positions = {
            (index, rank): (group, seat)
            for index, step in enumerate(plan.steps)
            for group in step.groups
            for seat, rank in enumerate(group)
        }
        self._layout = functools.cache(self._lay_out)
        self._pieces = functools.cache(self._split)
        self._total_bytes = plan.iterations * sum(
            piece.total_bytes
            for step in plan.steps
            if step.operation
            for group in step.groups
            for piece in self._pieces(step.operation, group)
        )

        self._ready: deque[tuple[Task, int]] = deque()
        self._started: dict[Task, int] = {}
        self._parts_left: Counter[Task] = Counter()
        self._under_way: dict[int, deque[tuple[_Tag, Task | None]]] = defaultdict(deque)
        self._unread: Counter[_Tag] = Counter()  # messages that came before their rank asked
        self._awaited: dict[_Tag, _Strand] = {}

    def progress(self, acknowledged_bytes: int) -> float:
        return acknowledged_bytes / max(self._total_bytes, 1)

    def _lay_out(self, group: Sequence[int], channel: int) -> Layout:
        places = [self._plan.places[rank] for rank in group]
        return Layout(places, channel, self._plan.along_rails)

    def _split(self, operation: Operation, group: Sequence[int]) -> list[Algorithm]:
        return split(operation, [self._layout(group, c) for c in range(operation.channels)])

    def _begin(self) -> None:
        self._iterate(self.start)
        self._run_ready()
        self._watch()

    def _iterate(self, time: int) -> None:
        self._iteration_start = self._latest = time
        self._slowness = graphs.slowness(self._plan, len(self.iterations))
        self._blockers = {task: len(before) for task, before in self._waits.items()}
        self._tasks_left = len(self._waits)
        self._ready.extend((task, time) for task, count in self._blockers.items() if not count)

    def _run_ready(self) -> None:
        while self._ready and self.end is None:
            task, time = self._ready.popleft()
            self._started[task] = time
            step = self._plan.steps[task[0]]
            if step.operation:
                self._communicate(task, step.operation, time)
            else:
                end = time + round(step.compute * self._slowness[task[1]])
                self._clock.at(
                    end, functools.partial(self._on_computed, task, end, self._journal.latest)
                )

    def _communicate(self, task: Task, operation: Operation, time: int) -> None:
        group, seat = self._group_positions[task]
        strands = [
            (p, strand) for p in self._pieces(operation, group) for strand in range(p.strands)
        ]
        self._parts_left[task] = len(strands)
        one_way = operation.algorithm.waits_for_delivery
        for number, (piece, strand) in enumerate(strands):
            steps = piece.steps(seat, strand)
            self._advance(_Strand(task, number, group, piece.layout.channel, steps, one_way), time)

    def _advance(self, program: _Strand, time: int) -> None:
        (index, rank), connections = program.task, self._plan.connections
        for step in program.steps:
            if step.start == step.stop:
                continue
            peer, sending = program.group[step.peer], isinstance(step, Send)
            ends = (rank, peer) if sending else (peer, rank)
            tag = connections[*ends, program.channel], index, program.number
            if sending:
                self._parts_left[program.task] += program.sees_sends_arrive
                waiter = program.task if program.sees_sends_arrive else None
                self._under_way[tag[0]].append((tag, waiter))
                self.channels[tag[0]].send(step.stop - step.start)
            elif self._unread[tag]:
                self._unread[tag] -= 1
            else:
                self._awaited[tag] = program
                return
        self._count_off(program.task, time)

    def _count_off(self, task: Task, time: int) -> None:
        self._parts_left[task] -= 1
        if not self._parts_left[task]:
            self._done(task, time)

    def _on_message(self, connection: int, time: int) -> None:
        tag, sender = self._under_way[connection].popleft()
        if sender:
            self._count_off(sender, time)
        if program := self._awaited.pop(tag, None):
            self._advance(program, max(time, self._started[program.task]))
        else:
            self._unread[tag] += 1
        self._run_ready()

    def _on_computed(self, task: Task, time: int, cause: int) -> None:
        if self.end is None:
            self._journal.computed(cause, self._started[task], time, *task)
            self._done(task, time)
            self._run_ready()

    def _done(self, task: Task, time: int) -> None:
        self._log_task(len(self.iterations), *task, self._started.pop(task), time)
        self._latest = max(self._latest, time)
        for follower in self._followers[task]:
            self._blockers[follower] -= 1
            if not self._blockers[follower]:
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
