"""Builds each workload's part of the summary, for `results.summarising`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import pandas as pd

from testbed.contract.connections import Connection
from testbed.contract.jobs import Job
from testbed.contract.plan import Plan
from testbed.contract.records import COMMANDS, Records
from testbed.results import choices, metrics
from testbed.results.summary import (
    Percentiles,
    ProbeDelays,
    Unreachable,
    WorkloadSummary,
)
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.base import Figures

RunTables = Mapping[str, pd.DataFrame]

_BY_WORKLOAD = ("flows", "iterations", "requests")
_MOST_NAMED = 4


def summarise(
    job: Job,
    scenario: Scenario,
    plan: Plan,
    records: Records,
    tables: RunTables,
    tasks: pd.DataFrame,
) -> WorkloadSummary:
    """Give the figures that every workload has, and those that its kind asks for."""
    record, stand_in = records.jobs[job.name], scenario.stand_in
    measured = _Measured(job, scenario, plan, records, tables, tasks)
    flows, elapsed_s = measured.flows, plan.scale.to_seconds(record.end - job.start)
    size_bytes = flows["bytes"].sum() * stand_in.factors.get(job.name, 1)
    if job.name in stand_in.step_bytes and not record.failure:  # not every call was sent
        size_bytes = stand_in.step_bytes[job.name] * len(record.iterations)
    written = scenario.as_written
    figures = {
        "completed": record.failure is None,
        "time_s": math.nan if record.failure else elapsed_s,
        "bytes": size_bytes,
        "goodput_bps": size_bytes * 8 / elapsed_s if elapsed_s > 0 else 0.0,
        **{count: flows[count].sum() for count in ("retransmits", "timeouts", "cnps", "trims")},
        "dscp": plan.sorting[job.name].dscp,
        "class": "/".join(plan.sorting[job.name].classes),
        **written.workloads[job.name].figures(written.context(job.name), measured),
    }
    if metrics.has_a_head_start(scenario, job.name):
        since = next(other.start for other in plan.jobs if other.name == job.until)
        goodput_bps = _goodput_since(tables["sender_samples"], job, plan.scale.to_seconds(since))
        figures[metrics.CONTENDED] = goodput_bps * stand_in.factors.get(job.name, 1)
    if record.failure:
        cut_off = [plan.connections[id] for id in record.unreachable]
        id, reason = record.failure
        reason += ", as the policy's domains keep them apart" * record.isolated
        named = cut_off or ([] if id is None else [plan.connections[id]])
        named = [_as_written(job, connection) for connection in named]
        figures |= {"failure": _failure(named, reason), "unreachable": list(map(_ends, named))}
    return WorkloadSummary.model_validate(figures)


class _Measured:
    """One workload's `scenario.workloads.base.Measured`, which describes these methods."""

    def __init__(
        self,
        job: Job,
        scenario: Scenario,
        plan: Plan,
        records: Records,
        tables: RunTables,
        tasks: pd.DataFrame,
    ) -> None:
        self._tasks, self._crossing = tasks, scenario.stand_in.crossing_factors.get(job.name, 1)
        self._job, self._plan, self._record = job, plan, records.jobs[job.name]
        self.scale = plan.scale
        self.flows, iterations, requests = (
            tables[name].loc[tables[name]["workload"] == job.name] for name in _BY_WORKLOAD
        )
        self._times = iterations["time_s"]
        self._requests = requests[
            ~requests["start_s"].between(0, scenario.warmup, inclusive="left")
        ]

    @property
    def iteration_s(self) -> float:
        return math.nan if self._record.failure else float(self._times.mean())

    @cached_property
    def compute_s(self) -> float:
        return float(self.scale.to_seconds(self._job.compute_time()))

    @property
    def idle_s(self) -> float:
        return max(self.compute_s - float(self.scale.to_seconds(self._job.busy_time())), 0)

    def exposed_s(self) -> Mapping[str, float]:
        waited = Counter[str]()
        for _, own in () if self._record.failure else self._tasks.groupby("iteration"):
            step, rank, start, end = (own[key].tolist() for key in ("step", "rank", "start", "end"))
            tasks, spans = zip(step, rank, strict=True), zip(start, end, strict=True)
            waited.update(self._job.waiting(dict(zip(tasks, spans, strict=True))))
        each_s = (self.iteration_s - self.compute_s) / (waited.total() or 1)
        return {purpose: time * each_s for purpose, time in waited.items()}

    def iterations(self) -> Figures:
        crossing = [self._plan.connections[id].crosses_sites for id in self.flows["flow"]]
        steps = math.nan if self._record.failure else len(self._times)
        return {
            "time_s": self.iteration_s,
            "iterations": len(self._times),
            "slowest_iteration_s": self._times.max(),
            "dci_bytes_per_step": self.flows.loc[crossing, "bytes"].sum() * self._crossing / steps,
        }

    def requests(self) -> Figures:
        latency_s = _percentiles(self._requests["round_trip_s"])
        return {"requests": len(self._requests), "latency_s": latency_s}

    def probes(self) -> Figures:
        loaded = self._requests["loaded"]
        return {
            state: ProbeDelays(
                probes=len(rows),
                one_way_s=_percentiles(rows["one_way_s"]),
                round_trip_s=_percentiles(rows["round_trip_s"]),
            )
            for state, rows in (
                ("idle", self._requests[~loaded]),
                ("loaded", self._requests[loaded]),
            )
        }

    def library(self) -> Figures:
        chosen = choices.of(self._job.steps)
        return {"library": "nccl", "nccl": chosen} if chosen else {"library": "ideal"}

    def program(self) -> Figures:
        return {
            **dict.fromkeys(("bytes", "goodput_bps", "retransmits", "timeouts", "cnps", "trims")),
            "time_s": math.nan if self._record.failure else self._times.sum(),
            "exit_status": self._record.exit_status,
            "output": f"{COMMANDS}/{self._job.name}",
        }


def _goodput_since(samples: pd.DataFrame, job: Job, since_s: float) -> float:
    """Give the rate at which a job's bytes were acknowledged, from then to its last sample."""
    own = samples[(samples["workload"] == job.name) & (samples["time_s"] >= since_s)]
    spans = own.groupby("flow")["acknowledged_bytes"].agg(["first", "last"])
    elapsed_s = own["time_s"].max() - own["time_s"].min()
    return (
        float((spans["last"] - spans["first"]).sum() * 8 / elapsed_s) if elapsed_s > 0 else math.nan
    )


def _percentiles(values: "pd.Series[float]") -> Percentiles:
    p50, p95, p99 = (float(values.quantile(p / 100)) for p in (50, 95, 99))
    return Percentiles(p50=p50, p95=p95, p99=p99, max=values.max())


def _as_written(job: Job, connection: Connection) -> Connection:
    """Give a connection's ends the numbers and places that they have in the whole job."""
    if not (job.originals and connection.ranks):
        return connection
    (one, source), (other, destination) = map(job.original, connection.ranks)
    ends = ("/".join(map(str, place)) for place in (source, destination))
    return replace(connection, ranks=(one, other), source=next(ends), destination=next(ends))


def _ends(connection: Connection) -> Unreachable:
    one, other = connection.ranks or (None, None)
    return Unreachable(
        source=connection.source, destination=connection.destination, from_rank=one, to_rank=other
    )


def _failure(connections: list[Connection], reason: str) -> str:
    def pair(connection: Connection) -> str:
        labels = [connection.source, connection.destination]
        if connection.ranks:
            labels = [f"rank {r} ({gpu})" for r, gpu in zip(connection.ranks, labels, strict=True)]
        via = f" by way of {connection.hop.via}" if connection.hop else ""
        return " could not reach ".join(labels) + via

    pairs = list(dict.fromkeys(map(pair, connections)))
    more = [f"and {len(pairs) - _MOST_NAMED} more pairs"] if pairs[_MOST_NAMED:] else []
    return ": ".join(filter(None, (", ".join(pairs[:_MOST_NAMED] + more), reason)))
