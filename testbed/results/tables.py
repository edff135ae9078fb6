"""Builds the run directory's tables from the lab's records. `runner` calls it.

docs/results.md describes their columns.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from testbed.contract.connections import Connection
from testbed.contract.plan import Plan
from testbed.contract.ports import HOST_ROLES
from testbed.contract.reachability import Reachability
from testbed.contract.records import SERIES, Records
from testbed.results import rules
from testbed.results.queue_tables import QueueTabulator
from testbed.scenario.model import Scenario
from topologies.site import SCALE_UP

_FLOWS = {
    "flow": "int64",
    **dict.fromkeys(("workload", "source", "destination", "via", "transport", "cc"), "str"),
    **dict.fromkeys(("streams", "dscp"), "int64"),
    "class": "str",
    **dict.fromkeys(("credits", "completed"), "bool"),
    **dict.fromkeys(("start_s", "time_s", "bytes", "goodput_bps"), "float"),
    **dict.fromkeys(("data_packets", "retransmits", "timeouts"), "int64"),
    "timeout_s": "float",
    **dict.fromkeys(("naks", "cnps", "trims"), "int64"),
}
"""The columns of `flows`, for a run that has only commands and so no rows to tell them by."""


class Tabulator:
    """The builder of all of a run's tables but the two that the diagnosis adds."""

    def __init__(self, scenario: Scenario, plan: Plan, records: Records, work: Path) -> None:
        self._scenario, self._plan, self._records, self._work = scenario, plan, records, work
        self._scale = plan.scale
        self._warmup_s = scenario.warmup

    def tables(self) -> dict[str, pd.DataFrame]:
        rtts = self._rtts()
        of_queues = QueueTabulator(self._scenario, self._plan, self._records, self.series).tables()
        return of_queues | {
            "flows": self._flows(rtts),
            "iterations": self._iterations(),
            "sender_samples": self._sender_samples(),
            "rtts": rtts,
            "steps": self._steps(),
            "requests": self._requests(),
            "rules": rules.table(self._plan, self._records),
        }

    def series(self, name: str) -> pd.DataFrame:
        """Read one of the lab's `records.SERIES` from the work directory, in emulated units."""
        columns = SERIES[name]
        rows = np.fromfile(self._work / name, np.int64).reshape(-1, len(columns))
        return pd.DataFrame(rows, columns=list(columns))

    def _in_order(self, name: str) -> pd.DataFrame:
        """Read a series of flows by time. The kernel's NIC logs its rows later, and in bulk."""
        return self.series(name).sort_values(["time", "flow"], kind="stable", ignore_index=True)

    def _by_flow(self, raw: pd.DataFrame) -> dict[str, Any]:
        workloads = [connection.workload for connection in self._plan.connections]
        return {
            "time_s": self._scale.to_seconds(raw["time"]),
            "workload": pd.Categorical(workloads).take(raw["flow"].to_numpy()),
            "flow": raw["flow"],
        }

    def _rtts(self) -> pd.DataFrame:
        raw = self._in_order("rtts")
        return pd.DataFrame(self._by_flow(raw) | {"rtt_s": self._scale.to_seconds(raw["rtt"])})

    def _sender_samples(self) -> pd.DataFrame:
        raw = self._in_order("sender_samples")
        known = raw.where(raw >= 0).astype(float)
        # Each queue pair may be allowed the whole line, but together they have only their NICs.
        lines = np.array([self._line_rate(connection) for connection in self._plan.connections])
        measured = {
            "rate_bps": self._scale.to_bps(np.minimum(known["rate"], lines[raw["flow"]])),
            "window_bytes": self._scale.to_bytes(known["window"]),
            "acknowledged_bytes": self._scale.to_bytes(known["acknowledged"]),
        }
        return pd.DataFrame(self._by_flow(raw) | measured)

    def _line_rate(self, connection: Connection) -> float:
        """Give the rate of all the NICs that a connection sends from, under any of the routes."""
        ports, numbers = self._plan.ports, [stream.number for stream in connection.streams]
        used = {
            port
            for routes in self._records.routes
            if routes
            for n in numbers
            for port in routes[n].shares
        }
        return sum(ports[port].rate for port in used if ports[port].role in HOST_ROLES) or np.inf

    def _flows(self, rtts: pd.DataFrame) -> pd.DataFrame:
        scenario, starts = self._scenario, {job.name: job.start for job in self._plan.jobs}
        reach, policy, rows = Reachability(self._plan), self._plan.configs[0].policy, []
        for connection in self._plan.connections:
            name, flow = connection.workload, self._records.flows[connection.id]
            sending = scenario.senders[connection.sender] if connection.sender else None
            transport = connection.streams[0].transport
            roce = transport.roce
            queue = policy.queue_of(reach.dscp_of(connection.streams[0]))
            time_s = self._scale.to_seconds(flow.end - starts[name])
            size = self._scale.to_bytes(flow.delivered_bytes)
            rows.append(
                {
                    "flow": connection.id,
                    "workload": name,
                    "source": connection.source,
                    "destination": connection.destination,
                    "via": connection.hop.via if connection.hop else None,
                    "transport": sending.transport if sending else SCALE_UP,
                    "cc": sending.cc if sending else "none",
                    "streams": len(connection.streams),
                    "dscp": transport.dscp,
                    "class": self._plan.queue_names[queue] if sending else SCALE_UP,
                    "credits": connection.for_credits,
                    "completed": flow.completed,
                    "start_s": scenario.start_s(name),
                    "time_s": time_s if flow.completed else np.nan,
                    "bytes": size,
                    "goodput_bps": size * 8 / time_s if time_s > 0 else 0.0,
                    "data_packets": flow.data_packets,
                    "retransmits": flow.retransmits,
                    "timeouts": flow.timeouts,
                    "timeout_s": self._scale.to_seconds(roce.timeout) if roce else np.nan,
                    "naks": flow.naks,
                    "cnps": flow.cnps,
                    "trims": flow.trims,
                }
            )
        flows = pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(_FLOWS)).astype(_FLOWS)
        samples = rtts[rtts["time_s"] >= self._warmup_s].groupby("flow")["rtt_s"]
        for column, quantile in (("min", 0), ("p50", 0.5), ("p99", 0.99), ("max", 1)):
            flows[f"rtt_{column}_s"] = flows["flow"].map(samples.quantile(quantile)).astype(float)
        return flows

    def _iterations(self) -> pd.DataFrame:
        seconds = self._scale.to_seconds
        rows = [
            (name, index, seconds(start), seconds(end - start))
            for name, job in self._records.jobs.items()
            for index, (start, end) in enumerate(job.iterations)
        ]
        types = {"workload": "str", "iteration": "int64", "start_s": "float", "time_s": "float"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    def _steps(self) -> pd.DataFrame:
        raw, jobs, seconds = self.series("tasks"), self._plan.jobs, self._scale.to_seconds
        tasks = list(zip(raw["job"], raw["step"], raw["rank"], strict=True))
        originals = [jobs[job].original(rank) for job, _, rank in tasks]
        columns = {
            "workload": [jobs[job].name for job, _, _ in tasks],
            "iteration": raw["iteration"],
            "step": [jobs[job].steps[step].name for job, step, _ in tasks],
            "compute": [not jobs[job].steps[step].operation for job, step, _ in tasks],
            "rank": np.array([rank for rank, _ in originals], np.int64),
            "gpu": ["{}/{}/{}".format(*place) for _, place in originals],
            "start_s": seconds(raw["start"]),
            "time_s": seconds(raw["end"] - raw["start"]),
            "wait_s": seconds(self._last_to_start(raw).clip(upper=raw["end"]) - raw["start"]),
        }
        return pd.DataFrame(columns).astype(dict.fromkeys(("workload", "step", "gpu"), "category"))

    def _last_to_start(self, tasks: pd.DataFrame) -> "pd.Series[int]":
        """Give for each task the time at which the last rank of its collective came to it."""

        @functools.cache
        def firsts(groups: tuple[Sequence[int], ...]) -> dict[int, int]:
            return {rank: group[0] for group in groups for rank in group}

        @functools.cache
        def groups(job: int, step: int) -> dict[int, int]:
            own = self._plan.jobs[job].steps[step]
            return firsts(own.groups if own.operation else ())

        keys = zip(tasks["job"], tasks["step"], tasks["rank"], strict=True)
        grouped = tasks.assign(
            group=[groups(job, step).get(rank, rank) for job, step, rank in keys]
        )
        return grouped.groupby(["job", "iteration", "step", "group"])["start"].transform("max")

    def _requests(self) -> pd.DataFrame:
        raw, seconds = self.series("requests"), self._scale.to_seconds
        loaded = pd.Series(False, raw.index)
        for job in self._plan.jobs:
            if self._scenario.workloads[job.name].is_load:
                loaded |= raw["made"].between(job.start, self._records.jobs[job.name].end)
        columns = self._by_flow(raw.rename(columns={"made": "time"}))
        return pd.DataFrame(
            {"start_s": columns.pop("time_s")}
            | columns
            | {
                "one_way_s": seconds(raw["arrived"] - raw["made"]),
                "round_trip_s": seconds(raw["answered"] - raw["made"]),
                "loaded": loaded,
            }
        )
