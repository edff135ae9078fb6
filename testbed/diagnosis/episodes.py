"""Finds a job's iterations, requests or flows in the records. The longest one is explained.

`diagnosis.summary` gives a finder to each job, which asks it for the parts that it has.
"""

from collections.abc import Callable, Sequence

import pandas as pd

from testbed.contract.jobs import Episode, Job
from testbed.contract.plan import Plan
from testbed.contract.records import JobRecord
from testbed.diagnosis.critical_path import Tracer


class EpisodeFinder:
    """One job's `contract.jobs.Episodes`, which describes these methods."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        record: JobRecord,
        tracer: Tracer,
        series: Callable[[str], pd.DataFrame],
    ) -> None:
        self._plan, self._job, self._record = plan, job, record
        self._tracer, self._series = tracer, series

    def iterations(self, word: str) -> list[Episode]:
        own = enumerate(zip(self._record.iterations, self._record.last_events, strict=True))
        return [Episode(f"{word} {number}", *span, event) for number, (span, event) in own]

    def requests(self, connections: Sequence[int]) -> list[Episode]:
        made = self._series("requests")
        made = made[made["flow"].isin(connections)]
        made = made[made["made"] >= max(self._job.start, self._plan.warmup)]
        rows = made[["made", "answered", "event"]].to_numpy().tolist()
        return [Episode("the slowest request", *row) for row in rows]

    def slowest_flow(self, what: str, connections: Sequence[int]) -> list[Episode]:
        events = self._record.last_events or self._least_delivered(connections)
        return [Episode(what, self._job.start, self._record.end, row) for row in events]

    def _least_delivered(self, connections: Sequence[int]) -> list[int]:
        streams = (s for id in connections for s in self._plan.connections[id].streams)
        rows = [row for s in streams if (row := self._tracer.last_row(s.number)) is not None]
        return sorted(rows, key=lambda row: self._tracer.event(row).last)[:1]
