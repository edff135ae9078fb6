"""The contents of `summary.json`. docs/results.md describes them."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from testbed.plan.model import CollectiveJob, Job, Plan
from testbed.plan.outline import Outline
from testbed.records import Records
from testbed.results.accounting import account
from testbed.results.statistics import depth_statistics
from testbed.traffic import collectives

_MOST_REASONS = 10

Tables = Mapping[str, pd.DataFrame]


def summarise(outline: Outline, plan: Plan, records: Records, tables: Tables) -> dict[str, Any]:
    """The part of the summary that comes from packets."""
    failures = [f"{name}: {job.failure}" for name, job in records.jobs.items() if job.failure]
    packets, faults = account(tables["links"])
    reasons = (records.distortions + faults)[:_MOST_REASONS]
    warnings = outline.warnings + records.warnings + [f"Not trusted: {why}." for why in reasons]
    if records.at_warmup is None:
        warnings.append(
            "The run ended during the warm-up, so it has no utilisation, queue or RTT statistics."
        )
    summary = {
        "status": "failed" if failures else "ok",
        **({"error": "\n".join(failures)} if failures else {}),
        "trusted": not reasons,
        "warnings": warnings,
        "untrusted_because": reasons,
        "duration_s": plan.scale.to_seconds(records.end),
        "data_packets": int(tables["flows"]["data_packets"].sum()),
        "packets": packets,
        "workloads": {job.name: _workload(job, plan, records, tables) for job in plan.jobs},
        "dci": {name: _dci(name, outline, records, tables) for name in outline.scenario.dci},
    }
    plain: dict[str, Any] = _plain(summary)
    return plain


def _workload(job: Job, plan: Plan, records: Records, tables: Tables) -> dict[str, Any]:
    record, scale = records.jobs[job.name], plan.scale
    flows = tables["flows"][tables["flows"]["workload"] == job.name]
    elapsed_s = scale.to_seconds(record.end - job.start)
    completed = record.failure is None
    summary = {
        "completed": completed,
        "time_s": elapsed_s if completed else math.nan,
        "bytes": flows["bytes"].sum(),
        "goodput_bps": flows["bytes"].sum() * 8 / elapsed_s if elapsed_s > 0 else 0.0,
        **{count: flows[count].sum() for count in ("retransmits", "timeouts", "cnps")},
        "dscp": flows["dscp"].iloc[0],
        "class": flows["class"].iloc[0],
    }
    if isinstance(job, CollectiveJob):
        times = tables["iterations"].loc[tables["iterations"]["workload"] == job.name, "time_s"]
        time_s = times.mean() if completed else math.nan
        algbw = scale.to_bytes(job.size) / time_s
        summary |= {
            "time_s": time_s,
            "iterations": len(times),
            "slowest_iteration_s": times.max(),
            "algbw_Bps": algbw,
            "busbw_Bps": algbw * collectives.bus_factor(job.kind, len(job.rank_sites)),
        }
    if record.failure:
        summary["failure"] = record.failure
    return summary


def _dci(name: str, outline: Outline, records: Records, tables: Tables) -> dict[str, Any]:
    dci, samples = outline.scenario.dci[name], tables["queue_samples"]
    samples = samples[samples["time_s"] >= outline.scenario.warmup]
    interval_s = outline.scale.to_seconds(records.sample_interval)

    def totals(queues: pd.DataFrame) -> dict[str, Any]:
        own = samples[samples["class"].isin(queues["class"])]
        circuits = [
            depth_statistics(own[own["port"] == port].groupby("time_s")["depth_bytes"].sum())
            for port in queues["port"].unique()
        ]
        fullest = max(circuits, key=lambda depth: (depth["max"], depth["p50"]))
        if records.at_warmup is None:
            fullest = dict.fromkeys(fullest, math.nan)
        return {
            "bytes": queues["bytes"].sum(),
            "utilization": queues["utilization"].sum(skipna=False) / dci.circuits,
            "drops": queues["drops"].sum(),
            "marks": queues["marks"].sum(),
            "queue_bytes": {**fullest, "sampled": True, "interval_s": interval_s},
        }

    directions = {}
    for direction in (">".join(dci.between), ">".join(reversed(dci.between))):
        queues, links = (
            table[(table["dci"] == name) & (table["direction"] == direction)]
            for table in (tables["queues"], tables["links"])
        )
        directions[direction] = totals(queues) | {
            "wire_losses": links["wire_losses"].sum(),
            "classes": {key: totals(rows) for key, rows in queues.groupby("class", sort=False)},
        }
    return directions


def _plain(value: Any) -> Any:
    """Without numpy's types, and with null for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and math.isnan(value) else value
