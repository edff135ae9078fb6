"""`library: ideal`, which posts each message the moment that the algorithm allows it.

It has no latency, no credits and no limit of its own, so its times are those of the network alone.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.collectives.algorithm import Action, Send
from testbed.collectives.split import Operation
from testbed.contract.precedence import Task
from testbed.lab.libraries.base import Caller, Library

_Tag = tuple[int, int, int]
"""What a message's header would say: its connection, its step, and which program it is for."""


class _Strand(NamedTuple):
    """One rank's part in one strand of one piece of an operation."""

    task: Task
    number: int
    group: Sequence[int]
    channel: int
    steps: Iterator[Action]
    started: int
    sees_sends_arrive: bool
    """True if the task waits for its sends to arrive.

    Otherwise a rank that mostly sends would be done at once.
    """


class Ideal(Library):
    """The library in which all pieces of an operation run side by side."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller)
        self._parts_left: Counter[Task] = Counter()
        self._under_way: dict[int, deque[tuple[_Tag, Task | None]]] = defaultdict(deque)
        self._unread: Counter[_Tag] = Counter()  # messages that came before their rank asked
        self._awaited: dict[_Tag, _Strand] = {}

    def start(
        self, task: Task, operation: Operation, group: Sequence[int], seat: int, time: int
    ) -> None:
        strands = [
            (p, strand) for p in self.pieces(operation, group) for strand in range(p.strands)
        ]
        self._parts_left[task] = len(strands)
        one_way = operation.algorithm.waits_for_delivery
        for number, (piece, strand) in enumerate(strands):
            steps, channel = piece.steps(seat, strand), piece.layout.channel
            self._advance(_Strand(task, number, group, channel, steps, time, one_way), time)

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
                self._channels[tag[0]].send(step.stop - step.start)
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

    def on_message(self, connection: int, time: int) -> None:
        tag, sender = self._under_way[connection].popleft()
        if sender:
            self._count_off(sender, time)
        if program := self._awaited.pop(tag, None):
            self._advance(program, max(time, program.started))
        else:
            self._unread[tag] += 1
