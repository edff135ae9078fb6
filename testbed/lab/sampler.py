"""Sampling queues and senders while the traffic runs. `lab.experiment` starts the sampler."""

import random
from collections.abc import Callable, Mapping, Sequence

from testbed.contract.plan import Plan
from testbed.lab.jobs.base import RunningJob
from testbed.lab.loop import Loop
from testbed.lab.queues.backend import Backend
from testbed.lab.series import Series

_MOST_SAMPLES = 1000
_FEWEST_SAMPLES = 100
_READINGS = 50_000, 500_000
"""A large fabric is sampled less often, to stay near one reading of a queue or a sender for two
packets, within these bounds."""
_LONGEST_ROUND, _ROWS_IN_A_ROUND, _PACKETS_IN_A_ROUND = 32, 2**15, 10**6


class Sampler:
    """Takes one sample at a random moment of each interval, so as not to beat with the traffic.

    The run's length is not known ahead. Whenever it doubles, so does the interval.

    Samples are scheduled in rounds. The lab wakes to collect each round and report progress, and
    in between only for what the kernel cannot sample itself.
    """

    def __init__(
        self,
        plan: Plan,
        loop: Loop,
        backend: Backend,
        queues: Sequence[tuple[int, int]],
        jobs: Sequence[RunningJob],
        logs: Mapping[str, Series],
        report: Callable[[float], None],
    ) -> None:
        self._loop, self._backend, self._jobs, self._report = loop, backend, jobs, report
        backend.watch(queues, loop.origin)
        self._queue_samples, self._sender_samples = logs["queue_samples"], logs["sender_samples"]
        self._asked = [
            (job, flow, channel)
            for job in jobs
            for flow, channel in job.channels.items()
            if not channel.is_sampled_by_nic
        ]
        self._random = random.Random(plan.seed)
        per_sample = max(len(queues) + len(plan.streams), 1)
        readings = max(_READINGS[0], min(_READINGS[1], plan.packets // 2))
        self._count = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, readings // per_sample))
        self._interval_start = min(job.start for job in jobs)
        self._first = self._interval_start
        self.interval = max(
            (plan.shortest_run - self._first) // self._count, plan.shortest_frame_time
        )
        self._round_by_rows = min(_LONGEST_ROUND, _ROWS_IN_A_ROUND // per_sample)
        self._round_by_packets = _PACKETS_IN_A_ROUND * self._count // max(plan.packets, 1)
        self._schedule()

    def finish(self) -> None:
        """Collect what is left. The kernel's queues get a last sample, for their latest peaks."""
        self._collect()
        if self._backend.samples_itself:
            self._backend.sample(self._loop.now)
            self._queue_samples.add_packed(self._backend.take_samples()[0])

    def _next_time(self) -> int:
        if self._interval_start - self._first >= 2 * self._count * self.interval:
            self.interval *= 2
            self._round_by_packets //= 2  # or progress would be reported less and less often
        start, self._interval_start = self._interval_start, self._interval_start + self.interval
        return start + self._random.randrange(self.interval)

    def _schedule(self) -> None:
        samples = max(min(self._round_by_rows, self._round_by_packets), 1)
        times = [self._next_time() for _ in range(samples)]
        self._backend.schedule(times)
        for time in times if self._asked or not self._backend.samples_itself else ():
            self._loop.at(time, self._sample)
        self._loop.at(times[-1], self._end_round)

    def _is_running(self) -> bool:
        return any(job.end is None for job in self._jobs)

    def _sample(self) -> None:
        now = self._loop.now
        if not self._backend.samples_itself and self._is_running():
            self._backend.sample(now)
        for job, flow, channel in self._asked:
            if job.start <= now and job.end is None:
                self._sender_samples.add(now, flow, *channel.sample(now))

    def _end_round(self) -> None:
        if self._is_running():
            self._collect()
            self._schedule()
            known = (each for each in map(_progress, self._jobs) if each is not None)
            self._report(min(known, default=1))

    def _collect(self) -> None:
        of_queues, of_senders = self._backend.take_samples()
        self._queue_samples.add_packed(of_queues)
        self._sender_samples.add_packed(of_senders)


def _progress(job: RunningJob) -> float | None:
    if job.end is not None:
        return 1
    return job.progress(sum(channel.known_acknowledged() for channel in job.channels.values()))
