"""Builds the summary's `diagnosis` and the tables `critical_path` and `paths`.

`runner` calls it. What it gives is in production units.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd

from testbed.contract.jobs import Episode, Job
from testbed.contract.plan import Plan
from testbed.contract.records import NcclWork, Records
from testbed.diagnosis import advice, causes, credits, stakes, wording
from testbed.diagnosis.causes import Finding
from testbed.diagnosis.critical_path import Burst, Computation, LibraryWork, Stretch, Tracer
from testbed.diagnosis.episodes import EpisodeFinder
from testbed.diagnosis.evidence import Evidence
from testbed.diagnosis.explanation import of_part
from testbed.diagnosis.history import History
from testbed.diagnosis.parts import NCCL_PARTS, PARTS, Delay, Splitter
from testbed.results.summary import DiagnosedCause, WorkloadDiagnosis
from testbed.scenario.model import Scenario
from testbed.support.units import roughly

NOTABLE = 0.05
"""The share of the time that a cause must have cost to be a finding."""
_MOST_FINDINGS = 3
_WORK: dict[int, str] = {NcclWork.REPEATS: "serialisation", NcclWork.LATENCIES: "propagation"}
_STRETCH = {"workload": "str", "start_s": "float", "time_s": "float", "flow": "Int64"}
_STRETCH |= {"rank": "Int64"} | {f"{part}_s": "float" for part in PARTS + NCCL_PARTS}


class Diagnosis:
    """The diagnosis of one run, which explains each workload's slowest iteration or the like."""

    def __init__(
        self,
        scenario: Scenario,
        plan: Plan,
        records: Records,
        series: Callable[[str], pd.DataFrame],
    ) -> None:
        self._scenario, self._plan, self._records, self._series = scenario, plan, records, series
        self._seconds = plan.scale.to_seconds
        self._history = History(plan, records)
        self._evidence = Evidence(self._history, series("queue_samples"), series("sender_samples"))
        self._tracer = Tracer(self._history, series("causes"), series("departures"))
        self._lengths: dict[str, int] = {}
        self._stretches: list[dict[str, Any]] = []

    def summarise(self) -> dict[str, WorkloadDiagnosis]:
        """Diagnose each workload that finished, putting first those that users care most about."""
        episodes = [
            (job, slowest)
            for job in self._plan.jobs
            if not self._records.jobs[job.name].failure and (slowest := self._slowest(job))
        ]
        self._lengths = {job.name: each.end - each.start for job, each in episodes}
        found = [(job, self._explain(job, slowest)) for job, slowest in episodes]
        found.sort(key=lambda each: (bool(each[0].until), not each[0].places))
        return {job.name: entry for job, entry in found}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables `paths` and `critical_path`. The second is empty before `summarise`."""
        history, ports = self._history, self._plan.ports
        paths = [
            (connection.id, number, self._seconds(time), ports[port].name, share)
            for time, routing in history.routings
            for connection in self._plan.connections
            for number, stream in enumerate(connection.all_streams)
            for port, share in self._records.routes[routing][stream.number].shares.items()
        ]
        return {
            "critical_path": pd.DataFrame(self._stretches, columns=list(_STRETCH)).astype(_STRETCH),
            "paths": pd.DataFrame(paths, columns=["flow", "stream", "start_s", "port", "share"]),
        }

    def _slowest(self, job: Job) -> Episode | None:
        record = self._records.jobs[job.name]
        parts = job.episodes(EpisodeFinder(self._plan, job, record, self._tracer, self._series))
        return max(parts, key=lambda each: each.end - each.start, default=None)

    def _explain(self, job: Job, slowest: Episode) -> WorkloadDiagnosis:
        path, total = self._tracer.follow(slowest.event, slowest.start), slowest.end - slowest.start
        split, delays = [], list[Delay]()
        for stretch in path:
            part = (
                _WORK.get(stretch.what, "nccl") if isinstance(stretch, LibraryWork) else "compute"
            )
            own: dict[str, float] = {part: stretch.end - stretch.start}
            more = list[Delay]()
            if isinstance(stretch, Burst):
                own, more = Splitter(self._history, self._evidence, stretch).split()
            if stretch.start < slowest.start:  # it waited for something that was under way already
                within = (stretch.end - slowest.start) / (stretch.end - stretch.start)
                own = {part: time * within for part, time in own.items()}
                more = [delay._replace(time=delay.time * within) for delay in more]
                stretch = stretch._replace(start=slowest.start)
            split.append((stretch, own))
            delays += more
        found = list(credits.findings(self._history, self._evidence, job, split))
        under_nccl = any(isinstance(s, LibraryWork) and s.what not in _WORK for s in path)
        parts = Counter(dict.fromkeys(PARTS + NCCL_PARTS * under_nccl, 0.0))
        for stretch, own in split:
            parts.update(own)
            self._note(job, stretch, own)

        found += [
            *causes.slow_ranks(job, (each for each in path if isinstance(each, Computation))),
            *causes.in_the_network(self._history, self._evidence, delays, slowest[1:3]),
        ]
        notable = [each for each in causes.merged(found) if each.time >= NOTABLE * total]
        entry = WorkloadDiagnosis(
            sentence="",
            of=slowest.what,
            start_s=self._seconds(slowest.start),
            time_s=self._seconds(total),
            parts_s={part: self._seconds(time) for part, time in parts.items()},
            unexplained_s=self._seconds(total - parts.total()),
            findings=[self._finding(job, each, total) for each in notable[:_MOST_FINDINGS]],
        )
        entry.sentence = _sentence(job.name, entry)
        return entry

    def _note(self, job: Job, stretch: Stretch, parts: dict[str, float]) -> None:
        if isinstance(stretch, Burst):
            connection = self._history.streams[stretch.stream][0]
            who = {
                "flow": connection.id,
                "rank": connection.ranks and job.original(connection.ranks[0])[0],
            }
        else:
            is_a_rank = isinstance(stretch, Computation) and job.places
            rank = job.original(stretch[3])[0] if is_a_rank else None
            who = {"flow": None, "rank": rank}
        times = {"start": stretch.start, "time": stretch.end - stretch.start}
        times_s = (times | dict.fromkeys(PARTS + NCCL_PARTS, 0.0) | parts).items()
        self._stretches.append(
            {"workload": job.name, **who} | {f"{key}_s": self._seconds(t) for key, t in times_s}
        )

    def _finding(self, job: Job, finding: Finding, total: int) -> DiagnosedCause:
        at_stake = stakes.weigh(self._history, job.name, finding, self._lengths)
        remedy = advice.best(self._scenario.as_written, self._history, job.name, finding, at_stake)
        blamed = wording.names(self._history, job, finding)
        return DiagnosedCause(
            cause=finding.cause,
            text=wording.describe(self._history, job, finding),
            time_s=self._seconds(finding.time),
            share=finding.time / total,
            **blamed._asdict(),
            advice=remedy.text if remedy else None,
            set=remedy.settings if remedy else {},
        )


def _sentence(name: str, entry: WorkloadDiagnosis) -> str:
    subject = f"{entry.of} of {name} ({roughly(entry.time_s, 's')})"
    if entry.findings:
        first = entry.findings[0]
        return f"{first.share:.0%} of {subject} went to {first.text}."
    shares = {part: time / (entry.time_s or 1) for part, time in entry.parts_s.items()}
    ranked = sorted(shares.items(), key=lambda each: -each[1])
    main = [f"{share:.0%} {of_part(part)}" for part, share in ranked if share >= NOTABLE]
    return f"Nothing stands out in {subject}: it was {', '.join(main)}."
