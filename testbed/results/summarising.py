"""Builds a run's summary from its tables and records. `runner` calls it."""

import math

import pandas as pd

from testbed.contract.plan import Plan
from testbed.contract.records import Records
from testbed.results import choices, events, flow_control, rules, statistics, workloads
from testbed.results.accounting import account
from testbed.results.summary import (
    DciClass,
    DciDirection,
    QueueDepth,
    RunHeader,
    Summary,
    WallTimes,
)
from testbed.results.workloads import RunTables
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.nccl import widening

_MOST_REASONS = 10
_MUCH_WIDER = 2


def summarise(
    header: RunHeader,
    scenario: Scenario,
    plan: Plan,
    records: Records,
    tables: RunTables,
    tasks: pd.DataFrame,
    wall_s: WallTimes,
) -> Summary:
    """Add what the packets showed to what was known before the run. The diagnosis comes later.

    `tasks` is the lab's series of that name.
    """
    jobs = {
        job.name: workloads.summarise(
            job, scenario, plan, records, tables, tasks[tasks["job"] == n]
        )
        for n, job in enumerate(plan.jobs)
    }
    failures = [f"{name}: {job.failure}" for name, job in jobs.items() if not job.completed]
    blocked = {plan.fabric.label(name): count for name, count in records.rules.blocked.items()}
    packets, faults = account(tables["links"], blocked)
    reasons = (records.distortions + faults)[:_MOST_REASONS]
    warnings = header.warnings + records.warnings + [f"Not trusted: {why}." for why in reasons]
    if records.at_warmup is None:
        warnings.append(
            "The run ended during the warm-up, so it has no utilisation, queue or RTT statistics."
        )
    warnings += (
        f"{name} ended before it made a request."
        for name, job in jobs.items()
        if job.requests == 0 and job.completed
    )
    warnings += _losses_without_ecn(plan, tables) + _go_back_n_caveats(plan, tables)
    warnings += _lumping_caveats(scenario, plan, tables)
    changes = events.summarise(plan, records, scenario.stand_in.factors, warnings)
    drops, pausing = flow_control.summarise(scenario, plan, records, tables["queues"], warnings)
    if failures and pausing.deadlocks:
        failures.append("The network is deadlocked.")
    summary = Summary(
        **header.model_dump(
            exclude_unset=True, exclude={"status", "trusted", "warnings", "versions", "error"}
        ),
        status="failed" if failures else "ok",
        trusted=not reasons,
        warnings=warnings,
        versions=header.versions | records.versions,
        untrusted_because=reasons,
        duration_s=plan.scale.to_seconds(records.end),
        data_packets=int(tables["flows"]["data_packets"].sum()),
        packets=packets,
        queues=records.backend,
        nic_backend=records.nic_backend,
        drops_by_cause=drops,
        flow_control=pausing,
        workloads=jobs,
        dci={name: _dci(name, scenario, plan, records, tables) for name in scenario.dci},
        events=changes,
        rules=rules.summarise(tables["rules"]),
        diagnosis={},
        wall_s=wall_s,
    )
    if failures:
        summary.error = "\n".join(failures)
    return summary


def _losses_without_ecn(plan: Plan, tables: RunTables) -> list[str]:
    flows, queues = tables["flows"], tables["queues"]
    overflowed = queues.loc[queues["drops"] > 0, "class"]
    unmarked = flows["class"].isin(set(overflowed) - plan.marking_classes)
    hurt = flows[unmarked & (flows["cc"] == "dcqcn") & (flows["retransmits"] > 0)]
    return [
        f"{name} lost packets in class '{own}', which has no ECN, so DCQCN never slowed down. "
        "Give the class ecn, or the workload a roce.window."
        for name, own in hurt[["workload", "class"]].drop_duplicates().to_numpy()
    ]


def _go_back_n_caveats(plan: Plan, tables: RunTables) -> list[str]:
    """The scaling study measures this error. Only a run shows whether a buffer overflows."""
    if plan.scale.shrink == 1:
        return []
    flows, queues = tables["flows"], tables["queues"]
    uncontrolled = {
        connection.workload
        for connection in plan.connections
        for roce in (stream.transport.roce for stream in connection.streams)
        if roce and not (roce.draws_cnps or roce.selective or roce.swift)
    }
    overflowed = flows["class"].isin(queues.loc[queues["drops"] > 0, "class"])
    hurt = flows[overflowed & flows["workload"].isin(uncontrolled) & (flows["retransmits"] > 0)]
    return [
        f"{name} overflowed a buffer and went back N without congestion control. Shrinking can "
        "move the time of such a collapse by a third, and so can the seed. Lower "
        "scale.shrink, and try several seeds."
        for name in hurt["workload"].unique()
    ]


def _lumping_caveats(scenario: Scenario, plan: Plan, tables: RunTables) -> list[str]:
    flows, queues, found = tables["flows"], tables["queues"], []
    congested = flows["class"].isin(queues.loc[queues["drops"] + queues["marks"] > 0, "class"])
    hurt = set(flows.loc[congested & (flows["retransmits"] + flows["cnps"] > 0), "workload"])
    peak_bytes = queues.loc[queues["dci"].notna(), "depth_max_bytes"].max()
    crossing = {each.workload for each in plan.connections if each.crosses_sites}
    for job in plan.jobs:
        context, shrink, chosen = (
            scenario.context(job.name),
            plan.scale.shrink,
            choices.of(job.steps),
        )
        factor = max((widening(context, shrink, c.slice_bytes, c.slots) for c in chosen), default=1)
        allowed_bytes = max((c.channels * c.slots * c.slice_bytes for c in chosen), default=0)
        allowed_bytes *= max(scenario.stand_in.circuit_factors.values(), default=1)
        peaked = job.name in crossing and peak_bytes > allowed_bytes
        if factor >= _MUCH_WIDER and (job.name in hurt or peaked):
            met = "drops or marks" if job.name in hurt else "a deep queue on a DCI"
            found.append(
                f"{job.name} met {met}, and shrinking let it send bursts up to "
                f"{factor:.0f} times as large as NCCL's slots allow. "
                f"Lower scale.shrink to {shrink / factor:.0f}."
            )
    return found


def _dci(
    name: str, scenario: Scenario, plan: Plan, records: Records, tables: RunTables
) -> dict[str, DciDirection]:
    dci, samples = scenario.dci[name], tables["queue_samples"]
    samples = samples[samples["time_s"] >= scenario.warmup]
    interval_s = plan.scale.to_seconds(records.sample_interval)

    sampled, spent = records.backend == "stock", tables["queue_depths"]

    def depth(port: str, class_name: str | None) -> dict[str, float]:
        """Give the depth statistics of one class, or without a class, of the whole port."""
        if not sampled:
            own = spent["class"] == class_name if class_name else spent["class"].isna()
            return statistics.from_histogram(spent[own & (spent["port"] == port)])
        rows = samples[samples["port"] == port]
        rows = rows[rows["class"] == class_name] if class_name else rows
        return statistics.from_samples(rows.groupby("time_s")["depth_bytes"].sum())

    def totals(queues: pd.DataFrame, class_name: str | None = None) -> DciClass:
        circuits = [depth(port, class_name) for port in queues["port"].unique()]
        fullest = max(circuits, key=lambda depth: (depth["max"], depth["p50"]))
        if records.at_warmup is None:
            fullest = dict.fromkeys(fullest, math.nan)
        return DciClass(
            bytes=queues["bytes"].sum() * scenario.as_written.dci[name].circuits / dci.circuits,
            utilization=queues["utilization"].sum(skipna=False) / dci.circuits,
            drops=queues["drops"].sum(),
            marks=queues["marks"].sum(),
            trims=queues["trims"].sum(),
            paused_s=queues["paused_s"].max(),
            headroom_overflows=queues["headroom_overflows"].sum(),
            queue_bytes=QueueDepth(
                **fullest, sampled=sampled, interval_s=interval_s if sampled else 0
            ),
        )

    directions = {}
    for direction in (">".join(dci.between), ">".join(reversed(dci.between))):
        queues, links = (
            table[(table["dci"] == name) & (table["direction"] == direction)]
            for table in (tables["queues"], tables["links"])
        )
        directions[direction] = DciDirection(
            **dict(totals(queues)),
            wire_losses=links["wire_losses"].sum(),
            policer_drops=links["policer_drops"].sum(),
            classes={
                str(key): totals(rows, str(key))
                for key, rows in queues.groupby("class", sort=False)
            },
        )
    return directions
