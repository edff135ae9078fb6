"""What all jobs share: starting, failing, giving up on a wait, and ending.

The other modules of `lab.jobs`, and `lab.programs.command`, subclass `RunningJob`. `lab.scheduling`
gives each job its `Equipment`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Protocol

from testbed.contract.jobs import Job
from testbed.lab.journal import Journal
from testbed.lab.nic.channel import Channel


class Clock(Protocol):
    """What a job needs from the event loop: the time, and a way to be called at a later one."""

    now: int

    def at(self, time: int, callback: Callable[[], None]) -> None: ...


class Equipment(NamedTuple):
    """What a job is given to work with."""

    clock: Clock
    channels: Mapping[int, Channel]
    patience: int
    log_task: Callable[..., None]
    """The function that logs a row of the `tasks` series, given without the job's number."""
    log_request: Callable[..., None]
    """The function that logs a row of the `requests` series."""
    journal: Journal


@dataclass
class Ending:
    """How one connection's part in a job ended."""

    time: int
    delivered_bytes: int
    completed: bool


class RunningJob(ABC):
    """A job of the plan while it runs."""

    carries_out: ClassVar[type[Job] | None] = None
    """The type of job that `lab.scheduling` gives to this class."""

    def __init__(self, name: str, start: int, equipment: Equipment) -> None:
        self.name = name
        self.start = start
        self.end: int | None = None
        self.failure: tuple[int | None, str] | None = None
        """The connection that failed first, if one did, and why."""
        self.endings: dict[int, Ending] = {}
        self.iterations: list[tuple[int, int]] = []
        self.last_events: list[int] = []
        self.exit_status: int | None = None
        self.starts_cut_off = False
        """True if a change at time zero has left one of its connections without a route."""
        self.on_end: list[Callable[[], None]] = []
        self._clock, self.channels, self._patience = equipment[:3]
        self._log_task, self._log_request, self._journal = equipment[3:]
        for id, channel in self.channels.items():
            channel.on_message = partial(self._on_arrival, id)
            channel.on_failure = partial(self._on_failure, id)
        self._clock.at(start, self._on_start)

    @abstractmethod
    def progress(self, acknowledged_bytes: int) -> float | None:
        """Give the fraction of the job that is done, or None if another job decides its end."""

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _on_message(self, connection: int, time: int) -> None: ...

    def stop(self) -> None:  # noqa: B027
        """End the job, because the one that it runs `until` has ended. Not all can be stopped."""

    def delivered_bytes(self) -> int:
        return sum(map(self._payload_bytes, self.channels))

    def _payload_bytes(self, connection: int) -> int:
        """Count what a connection has delivered of the job's own data."""
        return self.channels[connection].delivered_bytes()

    def _on_start(self) -> None:
        if self.end is None:
            self._journal.start_afresh()
            self._begin()

    def _on_arrival(self, connection: int, time: int) -> None:
        if self.end is None:
            self._on_message(connection, time)

    def _on_failure(self, connection: int | None, reason: str) -> None:
        if self.end is None:
            self.failure = connection, reason
            self._finish(self._clock.now)

    def _watch(self) -> None:
        """Fail the job if it waits for data and none comes in time. It may compute for any time."""
        before = {id: channel.delivered_bytes() for id, channel in self.channels.items()}
        waiting = [id for id, c in self.channels.items() if before[id] < c.posted_bytes]

        def check() -> None:
            if self.end is not None:
                return
            if waiting and all(
                c.delivered_bytes() == before[id] for id, c in self.channels.items()
            ):
                self._on_failure(waiting[0], "nothing more arrived")
            else:
                self._watch()

        self._clock.at(self._clock.now + self._patience, check)

    def _finish(self, time: int) -> None:
        self.end = time
        for id, channel in self.channels.items():
            self.endings.setdefault(id, Ending(time, self._payload_bytes(id), not self.failure))
            channel.stop()
        for callback in self.on_end:
            callback()
