"""Jobs between pairs of endpoints: flows, checkpoints, and requests with their responses.

`lab.scheduling` starts them, and `lab.programs.command` builds on `Stoppable`.
"""

import random
from abc import abstractmethod
from collections import Counter, defaultdict, deque
from functools import partial

from testbed.contract.jobs import CheckpointJob, ExchangeJob, FlowJob, Job
from testbed.lab.jobs.base import Ending, Equipment, RunningJob
from testbed.lab.journal import NOTHING
from testbed.lab.nic.channel import ENDLESS


class Stoppable(RunningJob):
    """A job that may last for a time, or until another ends."""

    def __init__(self, plan: Job, equipment: Equipment) -> None:
        super().__init__(plan.name, plan.start, equipment)
        self._duration, self._until = plan.duration, plan.until
        self._stopped = False
        if plan.duration:
            self._clock.at(plan.start + plan.duration, self.stop)

    def stop(self) -> None:
        if self.end is not None:
            return
        self._stopped = True
        if self._clock.now <= self.start:
            self._on_failure(None, f"{self._until} ended before it started")
        else:
            self._wind_down(self.start + self._duration if self._duration else self._clock.now)

    def progress(self, acknowledged_bytes: int) -> float | None:
        if self._duration:
            return min(self._clock.now / (self.start + self._duration), 1)
        return None if self._until else self._fraction(acknowledged_bytes)

    @abstractmethod
    def _fraction(self, acknowledged_bytes: int) -> float: ...

    @abstractmethod
    def _wind_down(self, time: int) -> None: ...


class Flows(Stoppable):
    """A job that sends one message on every connection, all starting together."""

    carries_out = FlowJob

    def __init__(self, plan: FlowJob, equipment: Equipment) -> None:
        super().__init__(plan, equipment)
        self._size = plan.size or ENDLESS

    def _fraction(self, acknowledged_bytes: int) -> float:
        return acknowledged_bytes / (self._size * len(self.channels))

    def _wind_down(self, time: int) -> None:
        if self.delivered_bytes():
            self._finish(time)
        else:
            self._on_failure(next(iter(self.channels)), "nothing arrived")

    def _begin(self) -> None:
        for channel in self.channels.values():
            channel.send(self._size)
        if self._size != ENDLESS:
            self._watch()

    def _on_message(self, connection: int, time: int) -> None:
        self.endings[connection] = Ending(time, self._size, completed=True)
        if len(self.endings) == len(self.channels):
            self.last_events.append(self._journal.latest)
            self._finish(max(ending.time for ending in self.endings.values()))


class Checkpoints(Stoppable):
    """A job whose writers all start a checkpoint each period, even if the last is still going."""

    carries_out = CheckpointJob

    def __init__(self, plan: CheckpointJob, equipment: Equipment) -> None:
        super().__init__(plan, equipment)
        self._plan = plan
        self._started = 0
        self._saved: Counter[int] = Counter()  # by connection
        self._writers_done: Counter[int] = Counter()  # by checkpoint

    def _fraction(self, acknowledged_bytes: int) -> float:
        return acknowledged_bytes / (self._plan.size * len(self.channels) * (self._plan.count or 1))

    def _begin(self) -> None:
        self._save()
        self._watch()

    def _save(self) -> None:
        if self._stopped or self.end is not None:
            return
        self._journal.start_afresh()
        for channel in self.channels.values():
            channel.send(self._plan.size)
        self._started += 1
        if self._started == self._plan.count:
            self._stopped = True
        else:
            self._clock.at(self.start + self._started * self._plan.period, self._save)

    def _on_message(self, connection: int, time: int) -> None:
        number = self._saved[connection]
        self._saved[connection] += 1
        self._writers_done[number] += 1
        if self._writers_done[number] == len(self.channels):
            self.iterations.append((self.start + number * self._plan.period, time))
            self.last_events.append(self._journal.latest)
            self._wind_down(time)

    def _wind_down(self, time: int) -> None:
        if self._stopped and len(self.iterations) == self._started:
            self._finish(time)


class Exchanges(Stoppable):
    """A job of requests and their responses.

    It logs each request's connection, when it was made, arrived and was answered, and the journal's
    event for the answer.

    When it stops, it waits for the answers that are due: leaving them out would hide the slowest.
    """

    carries_out = ExchangeJob

    def __init__(self, plan: ExchangeJob, equipment: Equipment) -> None:
        super().__init__(plan, equipment)
        self._plan = plan
        self._random = random.Random(plan.seed)
        self._return_of = dict(zip(plan.connections, plan.returns, strict=True))
        self._asker_of = dict(zip(plan.returns, plan.connections, strict=True))
        self._pending: dict[int, deque[tuple[int, ...]]] = defaultdict(deque)
        self._asked: Counter[int] = Counter()
        self._open = 0
        pairs = 1 if plan.poisson else len(plan.connections)
        self._total = plan.count * pairs if plan.count else None
        self._made = 0
        for connection in plan.connections:
            first = self._phase() - plan.lead_in
            for turn in range(plan.idle_requests):
                self._clock.at(
                    round(first + turn * self._gap()), partial(self._ask_early, connection)
                )

    def _fraction(self, acknowledged_bytes: int) -> float:
        return max(self._made - self._open, 0) / (self._total or 1)

    def _phase(self) -> float:
        return self._random.random() * (self._plan.period or 0)

    def _begin(self) -> None:
        if self._plan.poisson:
            self._schedule(None, self.start + self._gap())
        else:
            for connection in self._plan.connections:
                self._schedule(connection, self.start + self._phase())
        self._watch()

    def _gap(self) -> float:
        period = self._plan.period or 0
        return self._random.expovariate(1) * period if self._plan.poisson else period

    def _schedule(self, connection: int | None, time: float) -> None:
        """Make a request at `time`, on this connection or, given None, on one picked at random."""

        def on_time() -> None:
            if self._stopped or self.end is not None:
                return
            chosen = (
                self._random.choice(self._plan.connections) if connection is None else connection
            )
            self._asked[chosen] += 1
            self._made += 1
            self._stopped = self._made == self._total
            self._ask(chosen)
            if self._plan.period:
                self._schedule(connection, time + self._gap())

        if connection is None or self._asked[connection] != self._plan.count:
            self._clock.at(round(time), on_time)

    def _ask_early(self, connection: int) -> None:
        """An idle network without a route has no delay to measure."""
        if not self.starts_cut_off:
            self._ask(connection)

    def _ask(self, connection: int) -> None:
        if self.end is not None:
            return
        self._open += 1
        self._journal.start_afresh()
        self._pending[connection].append((self._clock.now,))
        self.channels[connection].send(self._plan.request)

    def _on_message(self, connection: int, time: int) -> None:
        times = (*self._pending[connection].popleft(), time)
        if connection in self._return_of:
            back = self._return_of[connection]
            self._pending[back].append(times)
            answer = partial(self._answer, back, time, self._journal.latest)
            self._clock.at(time + self._plan.service, answer) if self._plan.service else answer()
            return
        self._log_request(self._asker_of[connection], *times, self._journal.latest)
        self._open -= 1
        if not self._plan.period:
            self._schedule(self._asker_of[connection], time)
        self._wind_down(time)

    def _answer(self, connection: int, asked: int, cause: int) -> None:
        if self.end is None:
            self._journal.computed(cause, asked, asked + self._plan.service, NOTHING, NOTHING)
            self.channels[connection].send(self._plan.response)

    def _wind_down(self, time: int) -> None:
        if self._stopped and not self._open:
            self._finish(time)

    def _payload_bytes(self, connection: int) -> int:
        """Leave out the probes of the idle network, which were sent before time zero."""
        early_bytes = self._plan.idle_requests * self._plan.request  # probes echo what they get
        early_bytes *= not self.starts_cut_off
        return max(super()._payload_bytes(connection) - early_bytes, 0)
