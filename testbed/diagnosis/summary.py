"""The summary's `diagnosis` and the tables `critical_path` and `paths`, in production units."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from testbed.contract.plan import CheckpointJob, ExchangeJob, FlowJob, GraphJob, Job, Plan
from testbed.contract.records import Records
from testbed.diagnosis import advice, causes, wording
from testbed.diagnosis.causes import Finding
from testbed.diagnosis.critical_path import Burst, Computation, Tracer
from testbed.diagnosis.evidence import Evidence
from testbed.diagnosis.history import History
from testbed.diagnosis.parts import PARTS, Delay, Splitter
from testbed.scenario.model import Scenario
from testbed.support.units import roughly

NOTABLE = 0.05
"""The share of the time that a cause must have cost to be a finding."""
_MOST_FINDINGS = 3
_STRETCH = {"workload": "str", "start_s": "float", "time_s": "float", "flow": "Int64"}
_STRETCH |= {"rank": "Int64"} | {f"{part}_s": "float" for part in PARTS}


class _Slowest(NamedTuple):
    what: str
    start: int
    end: int
    event: int


class Diagnosis:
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
        self._stretches: list[dict[str, Any]] = []

    def summarise(self) -> dict[str, Any]:
        """By workload, those that users care most about first."""
        found = [
            (job, self._explain(job, slowest))
            for job in self._plan.jobs
            if not self._records.jobs[job.name].failure and (slowest := self._slowest(job))
        ]
        found.sort(
            key=lambda each: (_in_the_background(each[0]), not isinstance(each[0], GraphJob))
        )
        return {job.name: entry for job, entry in found}

    def tables(self) -> dict[str, pd.DataFrame]:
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

    def _slowest(self, job: Job) -> _Slowest | None:
        record = self._records.jobs[job.name]
        if isinstance(job, GraphJob | CheckpointJob):
            what = "iteration" if isinstance(job, GraphJob) else "checkpoint"
            own = enumerate(zip(record.iterations, record.last_events, strict=True))
            choices = [_Slowest(f"{what} {n}", *span, event) for n, (span, event) in own]
        elif isinstance(job, ExchangeJob):
            made = self._series("requests")
            made = made[made["flow"].isin(job.connections)]
            made = made[made["made"] >= max(job.start, self._plan.warmup)]
            rows = made[["made", "answered", "event"]].to_numpy().tolist()
            choices = [_Slowest("the slowest request", *row) for row in rows]
        elif isinstance(job, FlowJob):
            events = record.last_events or self._least_delivered(job)
            what = "the slowest flow" if job.size else "the time of the slowest flow"
            choices = [_Slowest(what, job.start, record.end, row) for row in events]
        else:
            choices = []
        return max(choices, key=lambda each: each.end - each.start, default=None)

    def _least_delivered(self, job: FlowJob) -> list[int]:
        streams = (s for id in job.connections for s in self._plan.connections[id].streams)
        rows = [row for s in streams if (row := self._tracer.last_row(s.number)) is not None]
        return sorted(rows, key=lambda row: self._tracer.event(row).last)[:1]

    def _explain(self, job: Job, slowest: _Slowest) -> dict[str, Any]:
        path, total = self._tracer.follow(slowest.event, slowest.start), slowest.end - slowest.start
        parts, delays = Counter(dict.fromkeys(PARTS, 0.0)), list[Delay]()
        for stretch in path:
            own: dict[str, float] = {"compute": stretch.end - stretch.start}
            if isinstance(stretch, Burst):
                own, more = Splitter(self._history, self._evidence, stretch).split()
                delays += more
            parts.update(own)
            self._note(job, stretch, own)

        found = [
            *causes.slow_ranks(job, (each for each in path if isinstance(each, Computation))),
            *causes.in_the_network(self._history, self._evidence, delays, slowest[1:3]),
        ]
        notable = [each for each in causes.merged(found) if each.time >= NOTABLE * total]
        entry: dict[str, Any] = {
            "of": slowest.what,
            "start_s": self._seconds(slowest.start),
            "time_s": self._seconds(total),
            "parts_s": {part: self._seconds(time) for part, time in parts.items()},
            "unexplained_s": self._seconds(total - parts.total()),
            "findings": [self._finding(job, each, total) for each in notable[:_MOST_FINDINGS]],
        }
        return {"sentence": _sentence(job.name, entry), **entry}

    def _note(self, job: Job, stretch: Burst | Computation, parts: dict[str, float]) -> None:
        if isinstance(stretch, Burst):
            connection = self._history.streams[stretch.stream][0]
            who = {"flow": connection.id, "rank": connection.ranks and connection.ranks[0]}
        else:
            who = {"flow": None, "rank": stretch.rank if isinstance(job, GraphJob) else None}
        times = {"start": stretch.start, "time": stretch.end - stretch.start}
        times_s = (times | dict.fromkeys(PARTS, 0.0) | parts).items()
        self._stretches.append(
            {"workload": job.name, **who} | {f"{key}_s": self._seconds(t) for key, t in times_s}
        )

    def _finding(self, job: Job, finding: Finding, total: int) -> dict[str, Any]:
        remedy = advice.best(self._scenario, self._history, job.name, finding)
        return {
            "cause": finding.cause,
            "text": wording.describe(self._history, job, finding),
            "time_s": self._seconds(finding.time),
            "share": finding.time / total,
            **wording.names(self._history, finding),
            "advice": remedy and remedy.text,
            "set": remedy.settings if remedy else {},
        }


def _in_the_background(job: Job) -> bool:
    return bool(getattr(job, "until", None))


def _sentence(name: str, entry: dict[str, Any]) -> str:
    subject = f"{entry['of']} of {name} ({roughly(entry['time_s'], 's')})"
    if entry["findings"]:
        first = entry["findings"][0]
        return f"{first['share']:.0%} of {subject} went to {first['text']}."
    shares = {part: time / (entry["time_s"] or 1) for part, time in entry["parts_s"].items()}
    ranked = sorted(shares.items(), key=lambda each: -each[1])
    main = [f"{share:.0%} {part.replace('_', ' ')}" for part, share in ranked if share >= NOTABLE]
    return f"Nothing stands out in {subject}: it was {', '.join(main)}."
