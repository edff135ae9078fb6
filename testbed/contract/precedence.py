"""The order in which ranks go through a job's steps.

`contract.graphs` gives each job a `Precedence`, by which `lab.jobs.graph` runs it. It keeps
little for each task, because a long pipeline has millions and a guest's program must stay small.
"""

import bisect
import functools
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

from testbed.contract.jobs import Step

Task = tuple[int, int]
"""One rank's part in one step, as the step's index and the rank."""


class Precedence:
    """A rank waits for its own part in each earlier step, or for all of one that shares no rank.

    It also computes one thing at a time, in the order listed.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        ranks_of = functools.cache(lambda groups: frozenset(r for own in groups for r in own))
        self._steps, self._members = steps, [ranks_of(step.groups) for step in steps]
        self._disjoint: dict[tuple[int, int], bool] = {}
        self._followers: list[list[int]] = [[] for _ in steps]
        self._turns: dict[int, array[int]] = defaultdict(functools.partial(array, "i"))
        for index, step in enumerate(steps):
            for other in step.after:
                self._followers[other].append(index)
            for rank in self._members[index] if _takes_a_turn(step) else ():
                self._turns[rank].append(index)

    def __len__(self) -> int:
        return sum(map(len, self._members))

    def __iter__(self) -> Iterator[Task]:
        return ((index, rank) for index, own in enumerate(self._members) for rank in sorted(own))

    def before(self, task: Task) -> list[Task]:
        """List the tasks that this one waits for."""
        (index, rank), members = task, self._members
        after = self._steps[index].after
        own = [other for other in after if rank in members[other]]
        apart = (other for other in after if other not in own and self._are_apart(other, index))
        found = [(other, each) for other in apart for each in members[other]]
        found += [(other, rank) for other in own + self._turn(task, -1)]
        return list(dict.fromkeys(found))

    def after(self, task: Task) -> Iterator[Task]:
        """Yield the tasks that wait for this one, in the order of their steps and ranks."""
        index, rank = task
        for other in sorted({*self._followers[index], *self._turn(task, 1)}):
            if rank in self._members[other]:
                yield other, rank
            elif self._are_apart(index, other):
                yield from ((other, each) for each in sorted(self._members[other]))

    def _turn(self, task: Task, offset: int) -> list[int]:
        """Give the step of compute that the rank has so many turns later, if there is one."""
        index, rank = task
        if not _takes_a_turn(self._steps[index]):
            return []
        turns = self._turns[rank]
        place = bisect.bisect_left(turns, index) + offset
        return [turns[place]] if 0 <= place < len(turns) else []

    def _are_apart(self, one: int, other: int) -> bool:
        first, second = self._members[one], self._members[other]
        if (key := (id(first), id(second))) not in self._disjoint:
            self._disjoint[key] = first.isdisjoint(second)
        return self._disjoint[key]


def _takes_a_turn(step: Step) -> bool:
    return step.in_turn and not step.operation
