"""Timing how long traffic takes to get over a change. `lab.faults` times each one with this."""

from collections.abc import Mapping, Sequence, Set

from testbed.contract.plan import Plan
from testbed.contract.records import ChangeRecord, Tally
from testbed.lab.jobs.base import Clock, RunningJob
from testbed.lab.nic.channel import Carrier

_RESOLUTION = 0.01  # of the time since the change
_FEWEST_FRAMES_BETWEEN_LOOKS = 16


def tallies(clock: Clock, jobs: Sequence[RunningJob]) -> dict[str, Tally]:
    """Give the bytes that each job has delivered by now, by job name."""
    return {job.name: Tally(clock.now, job.delivered_bytes()) for job in jobs}


class Recovery:
    """The measurement of when the traffic has recovered from one change.

    Traffic has recovered when all that was sent before the reroute has been acknowledged.

    Every stream must have a route, too. Those that lost neither it nor a packet do not count, so
    without loss the traffic recovers with the reroute.
    """

    def __init__(
        self, plan: Plan, clock: Clock, carriers: Mapping[int, Carrier], jobs: Sequence[RunningJob]
    ) -> None:
        self._plan, self._clock, self._carriers, self._jobs = plan, clock, carriers, jobs
        self.record = ChangeRecord()

    def begin(self) -> None:
        """Note that the change is made now, and what each job has delivered so far."""
        self._start, self.record.happened = self._clock.now, True
        self.record.before = tallies(self._clock, self._jobs)
        self.record.after = dict(self.record.before)
        self._resent = {n: carrier.counts().retransmits for n, carrier in self._carriers.items()}

    def watch(self, stranded: Set[int]) -> None:
        """Start polling for recovery, now that the routes are as good as they will get.

        `stranded` holds the streams that have no route, and the caller keeps it up to date.
        """
        self._latest, self._stranded, self._cut_off = self._clock.now, stranded, set(stranded)
        self.record.after = tallies(self._clock, self._jobs)
        self._unacknowledged = {
            stream.number: (job, self._carriers[stream.number].sent_bytes())
            for job in self._jobs
            if job.end is None
            for id in job.channels
            for stream in self._plan.connections[id].all_streams
        }
        for job in self._jobs:
            job.on_end.append(self._look)
        self._look_and_repeat()

    def _look_and_repeat(self) -> None:
        self._look()
        if any(job.end is None for job, _ in self._unacknowledged.values()):
            now, soonest = self._clock.now, self._plan.shortest_frame_time
            pause = max((now - self._start) * _RESOLUTION, soonest * _FEWEST_FRAMES_BETWEEN_LOOKS)
            self._clock.at(now + round(pause), self._look_and_repeat)

    def _look(self) -> None:
        mended = set()
        for number, (job, mark) in list(self._unacknowledged.items()):
            carrier = self._carriers[number]
            if number in self._stranded and (job.end is None or job.failure):
                continue
            finished = job.end is not None and carrier.delivered_bytes() == carrier.posted_bytes
            if finished or carrier.acknowledged_bytes() >= mark:
                del self._unacknowledged[number]
                if number in self._cut_off or carrier.counts().retransmits > self._resent[number]:
                    self._latest = self._clock.now
                    mended.add(job)
        self.record.after |= tallies(self._clock, [job for job in self._jobs if job in mended])
        if not self._unacknowledged and self.record.recovered is None:
            self.record.recovered = self._latest
