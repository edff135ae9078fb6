"""The contents of `summary.json`. docs/results.md describes them."""

import math
from typing import Any

import pandas as pd

from testbed.contract.plan import Plan, RoceSettings
from testbed.contract.records import Records
from testbed.planner.outline import Outline
from testbed.results import events, flow_control, rules, statistics, workloads
from testbed.results.accounting import account
from testbed.results.workloads import Tables

_MOST_REASONS = 10


def summarise(outline: Outline, plan: Plan, records: Records, tables: Tables) -> dict[str, Any]:
    """The part of the summary that comes from packets."""
    jobs = {job.name: workloads.summarise(job, outline, plan, records, tables) for job in plan.jobs}
    failures = [f"{name}: {job['failure']}" for name, job in jobs.items() if "failure" in job]
    blocked = {plan.fabric.label(name): count for name, count in records.rules.blocked.items()}
    packets, faults = account(tables["links"], blocked)
    reasons = (records.distortions + faults)[:_MOST_REASONS]
    warnings = outline.warnings + records.warnings + [f"Not trusted: {why}." for why in reasons]
    if records.at_warmup is None:
        warnings.append(
            "The run ended during the warm-up, so it has no utilisation, queue or RTT statistics."
        )
    warnings += (
        f"{name} ended before it made a request."
        for name, job in jobs.items()
        if job.get("requests") == 0 and job["completed"]
    )
    warnings += _unheard_congestion(outline, tables) + _shrunk_collapse(plan, tables)
    changes = events.summarise(plan, records, warnings)
    pausing = flow_control.summarise(outline, plan, records, tables["queues"], warnings)
    if failures and pausing["flow_control"]["deadlocks"]:
        failures.append("The network is deadlocked.")
    summary = {
        "status": "failed" if failures else "ok",
        **({"error": "\n".join(failures)} if failures else {}),
        "trusted": not reasons,
        "warnings": warnings,
        "untrusted_because": reasons,
        "duration_s": plan.scale.to_seconds(records.end),
        "data_packets": int(tables["flows"]["data_packets"].sum()),
        "packets": packets,
        "queues": records.backend,
        **pausing,
        "workloads": jobs,
        "dci": {name: _dci(name, outline, records, tables) for name in outline.scenario.dci},
        "events": changes,
        "rules": rules.summarise(tables["rules"]),
    }
    plain: dict[str, Any] = _plain(summary)
    return plain


def _unheard_congestion(outline: Outline, tables: Tables) -> list[str]:
    flows, queues = tables["flows"], tables["queues"]
    classes = [entry for stage in outline.stages for entry in stage.classes.by_name.items()]
    overflowed = queues.loc[queues["drops"] > 0, "class"]
    deaf = flows["class"].isin(set(overflowed) - {name for name, entry in classes if entry.marks})
    hurt = flows[deaf & (flows["cc"] == "dcqcn") & (flows["retransmits"] > 0)]
    return [
        f"{name} lost packets in class '{own}', which has no ECN, so DCQCN never slowed down. "
        "Give the class ecn, or the workload a roce.window."
        for name, own in hurt[["workload", "class"]].drop_duplicates().to_numpy()
    ]


def _shrunk_collapse(plan: Plan, tables: Tables) -> list[str]:
    """The scaling study measures this error. Only a run shows whether a buffer overflows."""
    if plan.scale.shrink == 1:
        return []
    flows, queues = tables["flows"], tables["queues"]
    unruly = {
        connection.workload
        for connection in plan.connections
        for settings in (stream.transport.settings for stream in connection.streams)
        if isinstance(settings, RoceSettings) and not (settings.dcqcn or settings.selective)
    }
    overflowed = flows["class"].isin(queues.loc[queues["drops"] > 0, "class"])
    hurt = flows[overflowed & flows["workload"].isin(unruly) & (flows["retransmits"] > 0)]
    return [
        f"{name} overflowed a buffer and went back N without congestion control. Shrinking can "
        "move the time of such a collapse by a quarter, and so can the seed. Lower "
        "scale.shrink, and try several seeds."
        for name in hurt["workload"].unique()
    ]


def _dci(name: str, outline: Outline, records: Records, tables: Tables) -> dict[str, Any]:
    dci, samples = outline.scenario.dci[name], tables["queue_samples"]
    samples = samples[samples["time_s"] >= outline.scenario.warmup]
    interval_s = outline.scale.to_seconds(records.sample_interval)

    sampled, spent = records.backend == "stock", tables["queue_depths"]

    def depth(port: str, class_name: str | None) -> dict[str, float]:
        """Without a class, of all together."""
        if not sampled:
            own = spent["class"] == class_name if class_name else spent["class"].isna()
            return statistics.from_histogram(spent[own & (spent["port"] == port)])
        rows = samples[samples["port"] == port]
        rows = rows[rows["class"] == class_name] if class_name else rows
        return statistics.from_samples(rows.groupby("time_s")["depth_bytes"].sum())

    def totals(queues: pd.DataFrame, class_name: str | None = None) -> dict[str, Any]:
        circuits = [depth(port, class_name) for port in queues["port"].unique()]
        fullest = max(circuits, key=lambda depth: (depth["max"], depth["p50"]))
        if records.at_warmup is None:
            fullest = dict.fromkeys(fullest, math.nan)
        return {
            "bytes": queues["bytes"].sum(),
            "utilization": queues["utilization"].sum(skipna=False) / dci.circuits,
            "drops": queues["drops"].sum(),
            "marks": queues["marks"].sum(),
            "paused_s": queues["paused_s"].max(),
            "headroom_overflows": queues["headroom_overflows"].sum(),
            "queue_bytes": {
                **fullest,
                "sampled": sampled,
                "interval_s": interval_s if sampled else 0,
            },
        }

    directions = {}
    for direction in (">".join(dci.between), ">".join(reversed(dci.between))):
        queues, links = (
            table[(table["dci"] == name) & (table["direction"] == direction)]
            for table in (tables["queues"], tables["links"])
        )
        directions[direction] = totals(queues) | {
            **{count: links[count].sum() for count in ("wire_losses", "policer_drops")},
            "classes": {
                key: totals(rows, str(key)) for key, rows in queues.groupby("class", sort=False)
            },
        }
    return directions


def _plain(value: Any) -> Any:
    """Without numpy's types, and with null for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and math.isnan(value) else value
