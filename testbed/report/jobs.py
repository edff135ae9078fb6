"""Charts of the workloads: where their time went, each rank's timeline, and distributions.

`report.run` calls it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from testbed.report import charts
from testbed.report.charts import Spec, Unit
from testbed.report.page import Figure
from testbed.results.directory import Result
from testbed.results.summary import Summary, WorkloadDiagnosis

_MOST_RANKS, _MOST_BARS, _MOST_JOBS = 48, 4000, 3
_QUANTILES = 200
_BAR_COLOURS = {
    "compute": "#9aa5ad",
    "waiting for a peer": "#d9e8f2",
    "communication": "#0072b2",
    "critical path": "#e69f00",
}
_PART_COLOURS = ["#9aa5ad", "#0072b2", "#56b4e9", "#e69f00", "#cc79a7", "#6a3d9a", "#d7191c"]
_PART_COLOURS += ["#009e73", "#b8a900"]  # NCCL's two


def breakdown(diagnosis: dict[str, WorkloadDiagnosis]) -> Spec:
    """Chart each workload's critical path as one bar, split into the parts of its time."""
    rows = pd.DataFrame(
        (name, part.replace("_", " "), order, 100 * time_s / (entry.time_s or 1))
        for name, entry in diagnosis.items()
        for order, (part, time_s) in enumerate(entry.parts_s.items())
    ).set_axis(["workload", "part", "order", "share"], axis=1)
    legend = {"orient": "top", "title": None}
    return {
        "data": charts.data(rows),
        "height": 28 * len(diagnosis),
        "mark": {"type": "bar", "tooltip": True},
        "encoding": {
            "x": charts.number(
                "share", "Share of the time (%)", format=".0f", scale={"nice": False}
            ),
            "y": charts.name("workload"),
            "color": charts.name("part", scale={"range": _PART_COLOURS}, legend=legend),
            "order": {"field": "order"},
        },
    }


def rank_timelines(run: Result, summary: Summary) -> Iterator[Figure]:
    """Yield, for the first few jobs, a chart of each rank's steps in the slowest iteration."""
    diagnosis, steps = summary.diagnosis, run.steps
    for number, name in enumerate(steps["workload"].unique()[:_MOST_JOBS]):
        done = run.iterations[run.iterations["workload"] == name].set_index("iteration")["time_s"]
        slowest = done.idxmax() if name in diagnosis else steps["iteration"].max()
        own = steps[steps["workload"] == name]
        own = own[own["iteration"] == min(slowest, own["iteration"].max())]
        path = run.critical_path[run.critical_path["workload"] == name]
        ranks, total = _some_ranks(own, path), own["rank"].nunique()
        some = f", for {len(ranks)} of its {total} ranks" if len(ranks) < total else ""
        caption = f"Iteration {own['iteration'].iloc[0]} of {name}{some}."
        yield Figure(f"ranks-{number}", _ranks(own[own["rank"].isin(ranks)], path), caption)


def _some_ranks(steps: pd.DataFrame, path: pd.DataFrame) -> list[int]:
    """Choose the ranks to show. If not all fit, half of them come from the critical path."""
    ranks = np.sort(steps["rank"].unique())
    room = int(np.clip(_MOST_BARS // steps["rank"].value_counts().max(), 1, _MOST_RANKS))
    longest = path.groupby("rank")["time_s"].sum().nlargest(room // 2).index
    spread = ranks[np.linspace(0, len(ranks) - 1, min(room, len(ranks))).astype(int)]
    return list(dict.fromkeys([*longest, *spread]))[:room]


def _wait_for_any(steps: pd.DataFrame) -> "pd.Series[float]":
    """Estimate the waits of a run stored without them: until a step's last rank has come to it."""
    last = steps.groupby("step", observed=True)["start_s"].transform("max")
    return (last - steps["start_s"]).clip(upper=steps["time_s"]).where(~steps["compute"], 0)


def _ranks(steps: pd.DataFrame, path: pd.DataFrame) -> Spec:
    labels = steps.groupby("rank")["gpu"].first().astype(str)
    labels = labels.index.astype(str) + " (" + labels + ")"
    kinds = steps["compute"].map({True: "compute", False: "communication"})
    rows = steps.assign(kind=kinds, step=steps["step"].astype(str))
    wait_s = rows["wait_s"] if "wait_s" in rows else _wait_for_any(steps)
    waits = rows.assign(kind="waiting for a peer", time_s=wait_s)[wait_s > 0]
    rows = rows.assign(start_s=rows["start_s"] + wait_s, time_s=rows["time_s"] - wait_s)
    rows = pd.concat([waits, rows])
    if len(on_path := path[path["rank"].isin(labels.index)].head(_MOST_BARS)):
        rows = pd.concat([rows, on_path.assign(kind="critical path", step="")])
    unit = Unit.fitting("s", rows["start_s"] + rows["time_s"])
    bars = {
        "rank": rows["rank"].map(labels),
        "start": rows["start_s"] / unit.size,
        "end": (rows["start_s"] + rows["time_s"]) / unit.size,
    }
    order = [kind for kind in _BAR_COLOURS if kind in set(rows["kind"])]
    return {
        "data": charts.data(rows[["kind", "step"]].assign(**bars)),
        "height": len(labels) * (30 if len(labels) <= 12 else 15),
        "mark": {"type": "bar", "stroke": "white", "strokeWidth": 0.3, "clip": True},
        "params": [{"name": "zoom", "select": charts.ZOOM, "bind": "scales"}],
        "encoding": {
            "x": charts.number("start", unit.title("Time"), scale={"zero": False, "nice": False}),
            "x2": {"field": "end"},
            "y": charts.name("rank", "Rank", scale={"domain": list(labels)}),
            "yOffset": charts.name("kind", scale={"domain": order}),
            "color": charts.name(
                "kind", scale={"domain": order, "range": [_BAR_COLOURS[k] for k in order]}
            ),
            "tooltip": charts.name("step"),
        },
    }


def distributions(run: Result, summary: Summary, warmup_s: float) -> Iterator[Figure]:
    """Yield the CDFs of completion times, request latencies and round trips."""
    requests = run.requests[run.requests["start_s"] >= warmup_s]
    idle = run.requests[run.requests["start_s"] < 0]
    requests = pd.concat([requests, idle.assign(workload=idle["workload"].astype(str) + ", idle")])
    iterated = run.flows["workload"].isin({*run.iterations["workload"], *requests["workload"]})
    completions = pd.concat([run.iterations, run.flows[~iterated]])
    rtts = run.rtts[run.rtts["time_s"] >= warmup_s]
    names = list(dict.fromkeys([*summary.workloads, *requests["workload"]]))
    for name, rows, column, quantity, what in (
        ("completion", completions, "time_s", "Completion time", "iterations or flows"),
        ("latency", requests, "round_trip_s", "Latency", "requests"),
        ("round-trips", rtts, "rtt_s", "Round trip", "samples"),
    ):
        known = rows[["workload", column]].dropna()
        if len(known) > known["workload"].nunique():
            caption = f"The share of each workload's {what} that took no longer than this."
            yield Figure(name, _cumulative(known, column, quantity, what, names), caption)


def _cumulative(
    rows: pd.DataFrame, column: str, quantity: str, what: str, names: list[str]
) -> Spec:
    unit, curves = Unit.fitting("s", rows[column]), []
    for name, own in rows.groupby("workload", observed=True):
        values = np.sort(own[column]) / unit.size
        kept = np.unique(np.linspace(0, len(values) - 1, _QUANTILES).round().astype(int))
        shares = np.r_[0, 100 * (kept + 1) / len(values)]
        curves.append(pd.DataFrame({"name": name, "time": values[np.r_[0, kept]], "share": shares}))
    wide = 0 < 30 * rows[column].min() < rows[column].max()
    return {
        "data": charts.data(pd.concat(curves)),
        "height": 170,
        "mark": {"type": "line", "interpolate": "step-after"},
        "encoding": {
            "x": charts.number(
                "time", unit.title(quantity), scale={"type": "log"} if wide else {"zero": False}
            ),
            "y": charts.number("share", f"{what.capitalize()} (%)"),
            "color": charts.name("name", scale=charts.colours(names, rows["workload"].unique())),
            "order": {"field": "share"},
        },
    }
