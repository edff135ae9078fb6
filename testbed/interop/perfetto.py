"""Writing a run as a timeline that Perfetto opens: ranks, collectives, queues and events.

`cli.traces` and `api` call `export_perfetto`. The format is the JSON of Chrome's trace events.
"""

import heapq
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.interop import verbs
from testbed.results.directory import Result
from testbed.results.summary import Summary, summary_of
from testbed.scenario.load import File
from testbed.support.documents import Json, damage
from testbed.support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_NETWORK = 1
"""The process whose tracks are the queues and the events. Each workload is another."""
_CLEAR_NS = 2  # times are written in µs, and rounding must not make neighbours overlap


def export_perfetto(run: File, *, out: File) -> Path:
    """Write a finished run's timeline to a new file, and give that file."""
    result = Result(run)
    if "workloads" not in result.summary:
        raise InputError(
            f"{run}: the run has no results. Its status is {result.summary['status']}."
        )
    try:
        summary = summary_of(result)
    except ValueError as error:
        raise InputError(f"{run}: its summary is damaged: {damage(error)}.") from error
    events = ",\n".join(map(json.dumps, _Timeline(result, summary).events()))
    verbs.write({Path(out): f'{{"displayTimeUnit": "ns", "traceEvents": [\n{events}\n]}}\n'})
    return Path(out)


class _Timeline:
    """The maker of a run's events. Probes begin before time zero, which Perfetto cannot show."""

    def __init__(self, run: Result, summary: Summary) -> None:
        self._run, self._summary, self._threads = run, summary, itertools.count(1000)

    def events(self) -> Iterator[Json]:
        yield _named("process_name", _NETWORK, "Network")
        yield from self._queues()
        for event in (event for event in self._summary.events if event.happened):
            moments = {event.what: event.at_s}
            if event.rerouted_s:
                moments[f"rerouted after {event.what}"] = event.at_s + event.rerouted_s
            for name, time_s in moments.items():
                yield {"ph": "i", "s": "g", "cat": "event", "name": name} | _at(_NETWORK, time_s)
        for process, name in enumerate(self._summary.workloads, _NETWORK + 1):
            yield _named("process_name", process, name)
            yield from self._workload(process, name)

    def _queues(self) -> Iterator[Json]:
        """Give a counter for each queue that ever held a packet, or lost or marked one."""
        samples = self._run.queue_samples
        for (port, name), rows in samples[samples["time_s"] >= 0].groupby(
            ["port", "class"], observed=True
        ):
            for column in ("depth_bytes", "drops", "marks"):
                own = (
                    rows[rows[column].ne(rows[column].shift())] if rows[column].any() else rows[:0]
                )
                for time_s, value in zip(own["time_s"], own[column], strict=True):
                    counter = {"ph": "C", "name": f"{port} {name}", "args": {column: value}}
                    yield counter | _at(_NETWORK, time_s)

    def _workload(self, process: int, name: str) -> Iterator[Json]:
        run = self._run
        steps, rounds, flows, requests = (
            table[table["workload"] == name]
            for table in (run.steps, run.iterations, run.flows, run.requests)
        )
        yield from self._tracks(
            process,
            "iterations",
            "iteration",
            rounds.assign(step=rounds["iteration"].map("iteration {}".format)),
        )
        for (rank, gpu, compute), rows in steps.groupby(["rank", "gpu", "compute"], observed=True):
            kind = "compute" if compute else "collective"
            yield from self._tracks(process, f"rank {rank} ({gpu}) {kind}", kind, rows)
        if not requests.empty:
            rows = requests.assign(step="request", time_s=requests["round_trip_s"])
            yield from self._tracks(process, "requests", "request", rows)
        elif steps.empty:
            rows = flows.assign(step=flows["source"] + " to " + flows["destination"])
            yield from self._tracks(process, "flows", "flow", rows)

    def _tracks(self, process: int, title: str, kind: str, rows: "pd.DataFrame") -> Iterator[Json]:
        """Give slices on as few tracks as keep them from overlapping."""
        rows = rows[(rows["start_s"] >= 0) & rows["time_s"].notna()].sort_values("start_s")
        busy: list[tuple[int, int]] = []
        free: list[int] = []
        for name, start_s, time_s in zip(
            rows["step"], rows["start_s"], rows["time_s"], strict=True
        ):
            start_ns, end_ns = round(start_s * 1e9), round((start_s + time_s) * 1e9)
            while busy and busy[0][0] <= start_ns:
                heapq.heappush(free, heapq.heappop(busy)[1])
            if not free:
                free.append(thread := next(self._threads))
                yield _named("thread_name", process, title) | {"tid": thread}
            heapq.heappush(busy, (max(end_ns, start_ns + _CLEAR_NS), thread := heapq.heappop(free)))
            span = {"dur": max(end_ns - start_ns - _CLEAR_NS, 0) / 1000, "tid": thread}
            yield {"ph": "X", "cat": kind, "name": name} | _at(process, start_s) | span


def _at(process: int, time_s: float) -> Json:
    return {"pid": process, "tid": process, "ts": round(time_s * 1e6, 3)}


def _named(what: str, process: int, name: str) -> Json:
    return {"ph": "M", "name": what, "pid": process, "tid": process, "args": {"name": name}}
