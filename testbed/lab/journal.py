"""What set off what, so that the critical path can be followed back afterwards.

`lab.jobs` and `lab.nic` write the journal, and `diagnosis.critical_path` reads it.
"""

from collections.abc import Callable

NOTHING = -1
"""The value for no cause (the clock started it) and for no stream (it is a computation)."""
LIBRARY = -2
"""The value in place of a stream for the collective library's own work."""


class Journal:
    """The log of a run's events, each with the event that caused it.

    Each event is a row of `contract.records.SERIES["causes"]`, and is known by the row's number.

    A job reacts to an event at once, so whatever it starts was caused by the latest one.
    """

    def __init__(
        self, now: Callable[[], int], log: Callable[..., None], log_departure: Callable[..., None]
    ) -> None:
        self.now, self._log, self.departed = now, log, log_departure
        self.latest = NOTHING
        self._rows = 0

    def start_afresh(self) -> None:
        """Note that what starts next is started by the clock, and not by an earlier event."""
        self.latest = NOTHING

    def arrived(self, cause: int, stream: int, start: int, end: int, first: int, last: int) -> None:
        """Log the arrival of a message, which spans bytes `first` to `last` of its stream."""
        self._log(cause, stream, start, end, first, last)
        self.latest = self._rows
        self._rows += 1

    def computed(self, cause: int, start: int, end: int, step: int, rank: int) -> None:
        """Log the end of a computation."""
        self.arrived(cause, NOTHING, start, end, step, rank)

    def working(
        self, start: int, end: int, step: int, what: int, then: Callable[[int], None]
    ) -> Callable[[], None]:
        """Begin some work of the collective library. Call what this gives when the work ends."""
        cause = self.latest

        def finish() -> None:
            self.arrived(cause, LIBRARY, start, end, step, what)
            then(end)

        return finish
