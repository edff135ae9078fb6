"""Finds an iteration's critical path, by following it back from its last event to its start.

`diagnosis.summary` and `diagnosis.episodes` call it.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from testbed.diagnosis.history import History
from testbed.lab.journal import LIBRARY, NOTHING


class JournalEntry(NamedTuple):
    """One message or computation in the lab's journal: a row of `records.SERIES["causes"]`."""

    cause: int
    stream: int
    start: int
    end: int
    first: int
    last: int


class Computation(NamedTuple):
    """A stretch of the critical path in which one rank computed one step."""

    start: int
    end: int
    step: int
    rank: int


class LibraryWork(NamedTuple):
    """A stretch of the critical path in which NCCL launched, copied or held back a slice."""

    start: int
    end: int
    step: int
    what: int
    """One of `contract.records.NcclWork`."""


class Burst(NamedTuple):
    """Messages of one stream, each of which was posted before the one before it had left."""

    start: int
    end: int
    stream: int
    sizes: list[int]
    left: int
    """The time at which the last packet that the burst needed left the sender."""
    held: int
    recovering: int
    stalls: tuple[int, ...]
    """The time for which the sender was silent before each of its timeouts."""


Stretch = Computation | LibraryWork | Burst


class _Leaving(NamedTuple):
    time: int
    held: int
    recovering: int


class Tracer:
    """A reader of the lab's journal, which follows each event back to the one that caused it."""

    def __init__(self, history: History, causes: pd.DataFrame, departures: pd.DataFrame) -> None:
        self._history, self._events, self._departures = history, causes.to_numpy(), departures
        self._rows = causes.groupby("stream").indices
        self._departure_rows = departures.groupby("stream").indices
        self._departures_of = functools.cache(self._read_departures)

    def event(self, row: int) -> JournalEntry:
        """Give the journal's entry in this row."""
        return JournalEntry(*map(int, self._events[row]))

    def last_row(self, stream: int) -> int | None:
        """Give the journal's row of a stream's last message, or None if none arrived."""
        return int(self._rows[stream][-1]) if stream in self._rows else None

    def follow(self, row: int, start: int) -> list[Stretch]:
        """List the stretches that led from `start` to this row, earliest first."""
        path: list[Stretch] = []
        while row != NOTHING and (event := self.event(row)).end > start:
            if event.stream in (NOTHING, LIBRARY):
                work = Computation if event.stream == NOTHING else LibraryWork
                path.append(work(event.start, event.end, event.first, event.last))
                row = event.cause
            else:
                messages = list(self._back_to_back(row, start))[::-1]
                path.append(self._burst(messages))
                row = messages[0].cause
        return path[::-1]

    def _back_to_back(self, row: int, start: int) -> Iterator[JournalEntry]:
        yield (message := self.event(row))
        rows = np.asarray(self._rows[message.stream])
        for earlier in map(self.event, rows[: np.searchsorted(rows, row)][::-1]):
            if earlier.start < start or self._first_leaving(earlier).time <= message.start:
                return
            yield (message := earlier)

    def _burst(self, messages: list[JournalEntry]) -> Burst:
        start, last = messages[0].start, messages[-1]
        own, first = self._departures_of(last.stream), self._first_leaving(last)
        earlier = own["last"] <= messages[0].first
        tcp = bool(self._history.streams[last.stream][1].transport.tcp)
        before = earlier if tcp else earlier & (own["time"] <= start)
        needed = (own["last"] <= last.last) & (own["time"] <= last.end) & (not tcp)
        left = int(own["time"][needed].max(initial=first.time))
        return Burst(
            start=start,
            end=last.end,
            stream=last.stream,
            sizes=[message.last - message.first for message in messages],
            left=left,
            held=first.held - int(own["held"][before].max(initial=0)),
            recovering=first.recovering
            - int(own["recovering"][before].max(initial=0))
            + (left - first.time),
            stalls=self._stalls(last.stream, start, left),
        )

    def _stalls(self, stream: int, start: int, end: int) -> tuple[int, ...]:
        """Find the waits before resent packets that were too long for a NAK to have ended them."""
        connection, own = self._history.streams[stream]
        if not ((roce := own.transport.roce) and connection.id in self._history.timeouts):
            return ()
        times, totals = (self._departures_of(stream)[key] for key in ("time", "recovering"))
        waits = np.minimum(np.diff(totals, prepend=0), times - start)[times <= end]
        return tuple(map(int, waits[waits > roce.timeout / 2]))

    def _first_leaving(self, message: JournalEntry) -> _Leaving:
        """Give the first departure of a message's final packet."""
        own = self._departures_of(message.stream)
        final = np.flatnonzero((own["last"] == message.last) & (own["final"] == 1))
        if not len(final):
            return _Leaving(message.end, 0, 0)
        return _Leaving(*(int(own[key][final[0]]) for key in _Leaving._fields))

    def _read_departures(self, stream: int) -> dict[str, np.ndarray]:
        """Read the departures of a stream's packets.

        TCP's are dated a whole round trip before arrival, so the way back, taken to be idle, is
        added.
        """
        rows = self._departures.iloc[self._departure_rows.get(stream, [])]
        own = {str(name): column.to_numpy() for name, column in rows.items()}
        history = self._history
        if history.streams[stream][1].transport.tcp:
            own["time"] = own["time"] + round(history.propagation(history.route(stream, 0)))
        return own
