"""Reducing a graph of recorded work to the longest paths between its calls.

A call takes no time here, so the time that it spent waiting is gone, and the run supplies its own.
Both readers add their work to a `Paths` in an order in which nothing waits for something later.
"""

from collections.abc import Iterable
from typing import NamedTuple

from testbed.traces.recording import START, RecordedCall, RecordedStep, Waits


class Moment(NamedTuple):
    """When something happens: `later_s` after all of `waits` are over."""

    waits: Waits
    later_s: float = 0

    def after(self, time_s: float) -> "Moment":
        """Give the moment that follows this one by some time."""
        return Moment(self.waits, self.later_s + time_s)


BEGINNING = Moment({START: 0})


class Paths:
    """The calls of one step so far."""

    def __init__(self) -> None:
        self._calls: list[RecordedCall] = []
        self._waits: list[Waits] = []
        self._behind: list[Waits] = []  # each call's waits, and those of the calls in them

    def latest(self, moments: Iterable[Moment]) -> Moment:
        """Give the moment by which all of these have come."""
        first, *others = moments
        if all(each.waits is first.waits for each in others):
            return Moment(first.waits, max(each.later_s for each in (first, *others)))
        waits: Waits = {}
        for own, later_s in (first, *others):
            for call, time_s in own.items():
                waits[call] = max(waits.get(call, 0), time_s + later_s)
        return Moment({call: waits[call] for call in waits if not self._is_implied(call, waits)})

    def _is_implied(self, call: int, waits: Waits) -> bool:
        """Tell whether waiting for a later call already covers the wait for this one."""
        return any(
            self._behind[other].get(call, -1e9) + time_s >= waits[call] - 1e-10
            for other, time_s in waits.items()
            if other > call
        )

    def call(self, call: RecordedCall, start: Moment) -> Moment:
        """Add a call that starts at this moment, and give the moment at which it ends."""
        waits = {other: time_s + start.later_s for other, time_s in start.waits.items()}
        behind = dict(waits)
        for other, time_s in waits.items():
            for earlier, more_s in self._waits[other].items() if other != START else ():
                behind[earlier] = max(behind.get(earlier, 0), time_s + more_s)
            if other != START:
                from_start_s = time_s + self._behind[other][START]
                behind[START] = max(behind.get(START, 0), from_start_s)
        self._calls.append(call)
        self._waits.append(waits)
        self._behind.append(behind)
        return Moment({len(self._calls) - 1: 0})

    def step(self, number: int | None, time_s: float | None, end: Moment) -> RecordedStep:
        """Give the finished step, which ends at this moment."""
        waits = {call: each_s + end.later_s for call, each_s in end.waits.items()}
        return RecordedStep(number, time_s, self._calls, self._waits, waits)
