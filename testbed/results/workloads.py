"""Each workload's part of the summary."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from testbed import collectives
from testbed.contract import dependencies
from testbed.contract.plan import (
    CheckpointJob,
    CommandJob,
    Connection,
    ExchangeJob,
    GraphJob,
    Job,
    Plan,
)
from testbed.contract.records import COMMANDS, Records
from testbed.planner.outline import Outline
from testbed.planner.port_kinds import in_bytes
from testbed.scenario.workloads.collectives import Collective
from testbed.scenario.workloads.pairs import Probe
from testbed.scenario.workloads.training import Training

Tables = Mapping[str, pd.DataFrame]

_BY_WORKLOAD = ("flows", "iterations", "requests")
_MOST_NAMED = 4


def summarise(
    job: Job, outline: Outline, plan: Plan, records: Records, tables: Tables
) -> dict[str, Any]:
    record, scale = records.jobs[job.name], plan.scale
    own = {name: tables[name].loc[tables[name]["workload"] == job.name] for name in _BY_WORKLOAD}
    flows, times = own["flows"], own["iterations"]["time_s"]
    elapsed_s = scale.to_seconds(record.end - job.start)
    completed = record.failure is None
    sender = job.name if job.name in outline.classes.dscp_of else f"{job.name}.dci"
    summary = {
        "completed": completed,
        "time_s": elapsed_s if completed else math.nan,
        "bytes": flows["bytes"].sum(),
        "goodput_bps": flows["bytes"].sum() * 8 / elapsed_s if elapsed_s > 0 else 0.0,
        **{count: flows[count].sum() for count in ("retransmits", "timeouts", "cnps")},
        "dscp": outline.classes.dscp_of[sender],
        "class": "/".join(outline.classes.data_classes[sender]),
    }
    if isinstance(job, GraphJob | CheckpointJob):
        crossing = [plan.connections[id].crosses_sites for id in flows["flow"]]
        steps = len(times) if completed else math.nan
        summary |= {
            "time_s": times.mean() if completed else math.nan,
            "iterations": len(times),
            "slowest_iteration_s": times.max(),
            "dci_bytes_per_step": flows.loc[crossing, "bytes"].sum() / steps,
        }
    if isinstance(job, CommandJob):  # what it sends is its own business, and is not counted
        summary |= dict.fromkeys(("bytes", "goodput_bps", "retransmits", "timeouts", "cnps"))
        summary |= {
            "time_s": times.sum() if completed else math.nan,
            "exit_status": record.exit_status,
            "output": f"{COMMANDS}/{job.name}",
        }
    if isinstance(job, GraphJob):
        summary |= _ranked(job, outline, summary["time_s"])
    if isinstance(job, ExchangeJob):
        summary |= _exchanges(job, outline, own["requests"])
    if record.failure:
        cut_off = [plan.connections[id] for id in record.unreachable]
        id, reason = record.failure
        reason += ", as the policy's domains keep them apart" * record.isolated
        named = cut_off or ([] if id is None else [plan.connections[id]])
        summary |= {"failure": _failure(named, reason), "unreachable": list(map(_ends, named))}
    return summary


def _ranked(job: GraphJob, outline: Outline, time_s: float) -> dict[str, Any]:
    scenario, scale = outline.scenario, outline.scale
    workload, ranks = scenario.workloads[job.name], len(job.places)
    gpus = sum(scenario.sites[site].gpus_per_rank for site, _, _ in job.places)
    summary: dict[str, Any] = {"ranks": ranks, "gpus": gpus}
    if isinstance(workload, Collective):
        algbw = scale.to_bytes(scale.size(in_bytes(workload.size, scenario))) / time_s
        busbw = algbw * collectives.bus_factor(workload.kind, ranks)
        return summary | {"algbw_Bps": algbw, "busbw_Bps": busbw}
    compute = sum(dependencies.compute_times(job, job.iterations)) / job.iterations
    compute_s = scale.to_seconds(compute)
    summary |= {
        "compute_s": compute_s,
        "exposed_communication_s": time_s - compute_s,
        "overlap": compute_s / time_s,
    }
    if isinstance(workload, Training):
        summary["tokens_per_s"] = (workload.tokens_per_step or math.nan) / time_s
    return summary


def _exchanges(job: ExchangeJob, outline: Outline, requests: pd.DataFrame) -> dict[str, Any]:
    warming = requests["start_s"].between(0, outline.scenario.warmup, inclusive="left")
    settled = requests[~warming]
    if not isinstance(outline.scenario.workloads[job.name], Probe):
        return {"requests": len(settled), "latency_s": _percentiles(settled["round_trip_s"])}
    return {
        state: {
            "probes": len(rows),
            **{column: _percentiles(rows[column]) for column in ("one_way_s", "round_trip_s")},
        }
        for state, rows in (
            ("idle", settled[~settled["loaded"]]),
            ("loaded", settled[settled["loaded"]]),
        )
    }


def _percentiles(values: "pd.Series[float]") -> dict[str, float]:
    return {f"p{p}": float(values.quantile(p / 100)) for p in (50, 95, 99)} | {"max": values.max()}


def _ends(connection: Connection) -> dict[str, Any]:
    ranks = connection.ranks or (None, None)
    ends = {"from": connection.source, "to": connection.destination}
    return ends | {"from_rank": ranks[0], "to_rank": ranks[1]}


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
