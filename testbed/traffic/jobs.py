"""Workloads at run time: what to send when, and when each is over. No I/O."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from testbed.plan import model
from testbed.traffic import collectives
from testbed.traffic.channel import ENDLESS, Channel
from testbed.traffic.collectives.steps import Send, Step


class Clock(Protocol):
    now: int

    def at(self, time: int, callback: Callable[[], None]) -> None: ...


@dataclass
class Ending:
    """How one connection's part in a job ended."""

    time: int
    delivered_bytes: int
    completed: bool


class Job(ABC):
    def __init__(
        self, name: str, start: int, clock: Clock, channels: Mapping[int, Channel], patience: int
    ) -> None:
        self.name = name
        self.start = start
        self.end: int | None = None
        self.failure: tuple[int | None, str] | None = None
        """The connection that failed first, if one did, and why."""
        self.endings: dict[int, Ending] = {}
        self.iterations: list[tuple[int, int]] = []
        self.on_end: list[Callable[[], None]] = []
        self.channels = channels
        self._clock = clock
        self._patience = patience
        self._seen_bytes = 0
        for id, channel in channels.items():
            channel.on_message = partial(self._on_message, id)
            channel.on_failure = partial(self._on_failure, id)
        clock.at(start, self._begin)

    @abstractmethod
    def progress(self, acknowledged_bytes: int) -> float | None:
        """The fraction that is done, or None if another job decides."""

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _on_message(self, connection: int, time: int) -> None: ...

    def _on_failure(self, connection: int | None, reason: str) -> None:
        if self.end is None:
            self.failure = connection, reason
            self._finish(self._clock.now)

    def _delivered_bytes(self) -> int:
        return sum(channel.delivered_bytes() for channel in self.channels.values())

    def _watch(self) -> None:
        """A job that waits for data must not wait for ever."""

        def check() -> None:
            if self.end is not None:
                return
            before, self._seen_bytes = self._seen_bytes, self._delivered_bytes()
            if before == self._seen_bytes:
                waiting = (
                    id for id, c in self.channels.items() if c.delivered_bytes() < c.posted_bytes
                )
                self._on_failure(next(waiting, None), "nothing more arrived")
            else:
                self._watch()

        self._clock.at(self._clock.now + self._patience, check)

    def _finish(self, time: int) -> None:
        self.end = time
        for id, channel in self.channels.items():
            self.endings.setdefault(id, Ending(time, channel.delivered_bytes(), not self.failure))
            channel.stop()
        for callback in self.on_end:
            callback()


class Flows(Job):
    def __init__(
        self, plan: model.FlowJob, clock: Clock, channels: Mapping[int, Channel], patience: int
    ) -> None:
        super().__init__(plan.name, plan.start, clock, channels, patience)
        self._plan = plan

    def progress(self, acknowledged_bytes: int) -> float | None:
        if self._plan.size:
            return acknowledged_bytes / (self._plan.size * len(self.channels))
        if self._plan.duration:
            return self._clock.now / (self.start + self._plan.duration)
        return None

    def stop(self) -> None:
        """End a flow that has no size."""
        if self.end is not None:
            return
        now = self._clock.now
        if now <= self.start:
            self.failure = None, f"{self._plan.until} ended before it started"
        elif not self._delivered_bytes():
            self.failure = next(iter(self.channels)), "nothing arrived"
        elif self._plan.duration:
            now = self.start + self._plan.duration
        self._finish(now)

    def _begin(self) -> None:
        if self.end is not None:
            return
        for channel in self.channels.values():
            channel.send(self._plan.size or ENDLESS)
        if self._plan.size:
            self._watch()
        elif self._plan.duration:
            self._clock.at(self.start + self._plan.duration, self.stop)

    def _on_message(self, connection: int, time: int) -> None:
        if self.end is not None:
            return
        self.endings[connection] = Ending(time, self._plan.size or 0, completed=True)
        if len(self.endings) == len(self.channels):
            self._finish(max(ending.time for ending in self.endings.values()))


class Collective(Job):
    """Runs every rank's program. An iteration starts when the last rank finishes the one before."""

    def __init__(
        self,
        plan: model.CollectiveJob,
        clock: Clock,
        channels: Mapping[int, Channel],
        patience: int,
    ) -> None:
        super().__init__(plan.name, plan.start, clock, channels, patience)
        self._plan = plan
        self._algorithm = collectives.algorithm(
            plan.kind, plan.algorithm, plan.rank_sites, plan.size
        )
        self._receivers = {id: receiver for (_, receiver), id in plan.connections.items()}
        self._programs: dict[int, Iterator[Step]] = {}
        self._unread: Counter[int] = Counter()  # messages that came before their rank asked
        self._awaited: set[int] = set()
        self._iteration_start: int = plan.start

    def progress(self, acknowledged_bytes: int) -> float:
        return acknowledged_bytes / (self._algorithm.total_bytes * self._plan.iterations)

    def _begin(self) -> None:
        self._watch()
        self._iterate()

    def _iterate(self) -> None:
        ranks = range(len(self._plan.rank_sites))
        self._programs = {rank: self._algorithm.steps(rank) for rank in ranks}
        for rank in ranks:
            self._advance(rank)

    def _advance(self, rank: int) -> None:
        connections = self._plan.connections
        for step in self._programs[rank]:
            if isinstance(step, Send):
                self.channels[connections[rank, step.peer]].send(step.stop - step.start)
            elif self._unread[connection := connections[step.peer, rank]]:
                self._unread[connection] -= 1
            else:
                self._awaited.add(connection)
                return
        del self._programs[rank]

    def _on_message(self, connection: int, time: int) -> None:
        if self.end is not None:
            return
        if connection not in self._awaited:
            self._unread[connection] += 1
            return
        self._awaited.remove(connection)
        self._advance(self._receivers[connection])
        if self._programs:
            return
        self.iterations.append((self._iteration_start, time))
        self._iteration_start = time
        if len(self.iterations) == self._plan.iterations:
            self._finish(time)
        else:
            self._iterate()


def schedule(plan: model.Plan, clock: Clock, channels: Mapping[int, Channel]) -> list[Job]:
    """Every job of the plan, set to start on time."""
    jobs: dict[str, Job] = {}
    followers: list[tuple[str, Flows]] = []
    for job in plan.jobs:
        own = {c.id: channels[c.id] for c in plan.connections if c.workload == job.name}
        patience = plan.connections[next(iter(own))].transport.patience
        if isinstance(job, model.CollectiveJob):
            jobs[job.name] = Collective(job, clock, own, patience)
        else:
            jobs[job.name] = flows = Flows(job, clock, own, patience)
            if job.until:
                followers.append((job.until, flows))
    for leader, flows in followers:
        jobs[leader].on_end.append(flows.stop)
    return list(jobs.values())
