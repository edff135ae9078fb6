"""Sampling queues and senders while the traffic runs. `lab.experiment` starts the sampler."""

import random
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

from testbed.contract.plan import Plan
from testbed.lab.jobs.base import RunningJob
from testbed.lab.loop import Loop
from testbed.lab.queues.backend import Backend

_MOST_SAMPLES = 1000
_FEWEST_SAMPLES = 100
_READINGS = 50_000, 500_000
"""A reading of one queue or sender costs a tenth of a packet. A large fabric is sampled less often,
to stay near one reading for two packets, within these bounds."""
_NOTHING = (0,) * 4


class Series:
    """A buffered writer of rows of 64-bit integers, for one file of `contract.records.SERIES`."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._rows = array("q")

    def add(self, *row: int) -> None:
        self._rows.extend(row)
        if len(self._rows) > 2**16:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _flush(self) -> None:
        self._rows.tofile(self._file)
        del self._rows[:]


class Sampler:
    """Takes one sample at a random moment of each interval, so as not to beat with the traffic.

    The run's length is not known ahead. Whenever it doubles, so does the interval.
    """

    def __init__(
        self,
        plan: Plan,
        loop: Loop,
        backend: Backend,
        queues: Sequence[tuple[int, int]],
        jobs: Sequence[RunningJob],
        work: Path,
        report: Callable[[float], None],
    ) -> None:
        self._loop, self._backend, self._jobs, self._report = loop, backend, jobs, report
        backend.watch(queues)
        self._before = {sample[:2]: sample[4:] for sample in backend.sample()}
        self._queue_samples = Series(work / "queue_samples")
        self._sender_samples = Series(work / "sender_samples")
        self._random = random.Random(plan.seed)
        per_sample = max(len(queues) + len(plan.streams), 1)
        readings = max(_READINGS[0], min(_READINGS[1], plan.packets // 2))
        self._count = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, readings // per_sample))
        self._interval_start = min(job.start for job in jobs)
        self._first = self._interval_start
        self.interval = max(
            (plan.shortest_run - self._first) // self._count, plan.shortest_frame_time
        )
        self._schedule()

    def _schedule(self) -> None:
        if self._interval_start - self._first >= 2 * self._count * self.interval:
            self.interval *= 2
        self._loop.at(self._interval_start + self._random.randrange(self.interval), self._on_time)
        self._interval_start += self.interval

    def _on_time(self) -> None:
        if any(job.end is None for job in self._jobs):
            self._sample()
            self._schedule()

    def sample_queues(self) -> None:
        """Log each watched queue's depth and peak, and its counters since the sampler began."""
        now, add, before = self._loop.now, self._queue_samples.add, self._before.get
        for port, queue, depth, peak, sent, drops, marks, paused in self._backend.sample():
            a, b, c, d = before((port, queue), _NOTHING)
            add(now, port, queue, depth, peak, sent - a, drops - b, marks - c, paused - d)

    def _sample(self) -> None:
        now = self._loop.now
        self.sample_queues()
        fractions = []
        for job in self._jobs:
            acknowledged = 0
            if job.start <= now and job.end is None:
                for flow, channel in job.channels.items():
                    state = channel.sample(now)
                    self._sender_samples.add(now, flow, *state)
                    acknowledged += state.acknowledged
            fractions.append(job.progress(acknowledged) if job.end is None else 1.0)
        self._report(min((fraction for fraction in fractions if fraction is not None), default=1))

    def close(self) -> None:
        self._queue_samples.close()
        self._sender_samples.close()
