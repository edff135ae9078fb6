"""What set off what, so that the critical path can be followed back afterwards."""

from collections.abc import Callable

NOTHING = -1
"""The cause of what the clock starts, and the stream of a computation."""


class Journal:
    """Each event is a row of `records.SERIES["causes"]`, and is known by the row's number.

    A job reacts to an event at once, so whatever it starts was caused by the latest one.
    """

    def __init__(
        self, now: Callable[[], int], log: Callable[..., None], log_departure: Callable[..., None]
    ) -> None:
        self.now, self._log, self.departed = now, log, log_departure
        self.latest = NOTHING
        self._rows = 0

    def start_afresh(self) -> None:
        self.latest = NOTHING

    def arrived(self, cause: int, stream: int, start: int, end: int, first: int, last: int) -> None:
        self._log(cause, stream, start, end, first, last)
        self.latest = self._rows
        self._rows += 1

    def computed(self, cause: int, start: int, end: int, step: int, rank: int) -> None:
        self.arrived(cause, NOTHING, start, end, step, rank)
