"""Charts queues and senders on one time axis, under the jobs' phases and the events.

`report.run` calls it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from testbed.report import charts
from testbed.report.charts import Spec, Unit
from testbed.results.directory import Result
from testbed.results.summary import Summary
from testbed.scenario.saved import SavedScenario
from testbed.support.units import roughly

CAPTION = (
    "Zoom with Ctrl and the wheel or by pinching, drag to move, and double-click to reset. "
    "It shows up to six queues and six senders: those that the diagnosis names, and the worst. "
    "A workload's acknowledged rate can pass the line rate when a sender catches up."
)

_MOST_SERIES = 6
_FRAMES_IN_PASSING = 3  # any busy port holds about this many
_MOST_LEVEL_POINTS = 1000
"""The most points in a curve of depths or rates."""
_MOST_COUNT_POINTS = 200
_MOST_PHASES = 2000
_PACKETS_PER_POINT = 100  # ACKs come in steps, which would show as spikes in fewer


def chart(run: Result, summary: Summary, scenario: SavedScenario) -> Spec:
    """Chart a run over time, as a stack of panels that zoom together."""
    return _Timeline(run, summary, scenario).chart()


def thinned(how: str, curve: pd.DataFrame, end_s: float) -> pd.DataFrame:
    """Thin a curve of `time` and `value` to the `max`, the `min` or `both` of each short span."""
    curve = curve.dropna().reset_index(drop=True)
    if len(curve) <= _MOST_LEVEL_POINTS:
        return curve
    kinds = ["min", "max"] if how == "both" else [how]
    spans = curve.groupby((curve["time"] / end_s * (_MOST_LEVEL_POINTS // len(kinds))).astype(int))[
        "value"
    ]
    return curve.loc[sorted({row for kind in kinds for row in spans.agg(f"idx{kind}")})]


class _Timeline:
    def __init__(self, run: Result, summary: Summary, scenario: SavedScenario) -> None:
        self._summary, self._scenario = summary, scenario
        self._run, self._end_s = run, summary.duration_s or 1e-9
        self._time = Unit.fitting("s", [self._end_s])
        self._events = [event for event in summary.events if event.happened]
        self._diagnosis = summary.diagnosis
        self._samples = run.queue_samples.copy()
        at_hosts = self._samples["port"].isin(run.queues["port"][run.queues["buffer_bytes"].isna()])
        self._samples.loc[at_hosts, ["depth_bytes", "peak_bytes"]] = 0  # a NIC pulls as it sends

    def chart(self) -> Spec:
        panels = [self._phases(), *self._queues(), *self._senders()]
        for number, panel in enumerate(panels):
            last = number == len(panels) - 1
            axis = {
                "labels": last or number % 2 == 0,
                "title": self._time.title("Time") if last else None,
            }
            scale = {"domain": [0, self._end_s / self._time.size], "nice": False}
            x = charts.number("time", self._time.title("Time"), scale=scale, axis=axis)
            panel["layer"][0] |= {"name": f"panel{number}"}
            panel["layer"] += [self._rules()] * bool(self._events)
            panel |= {"width": charts.WIDTH, "encoding": {"x": x}}
        views = [f"panel{number}" for number in range(len(panels))]
        return {
            "vconcat": panels,
            "spacing": 12,
            "params": [{"name": "zoom", "select": charts.ZOOM, "bind": "scales", "views": views}],
            "resolve": {"scale": {"x": "shared", "color": "independent"}},
        }

    def _rules(self) -> Spec:
        rows = [{"time": e.at_s / self._time.size, "event": e.what} for e in self._events]
        return {
            "data": charts.data(pd.DataFrame(rows)),
            "mark": {"type": "rule", "color": "#d7191c", "strokeDash": [4, 3], "clip": True},
            "encoding": {"tooltip": charts.name("event")},
        }

    def _phases(self) -> Spec:
        run, rows = self._run, list[tuple[object, ...]]()
        for name, workload in self._summary.workloads.items():
            own = run.iterations[run.iterations["workload"] == name]
            if not 0 < len(own) <= _MOST_PHASES:
                flows = run.flows[run.flows["workload"] == name]
                start_s = min(flows["start_s"], default=self._scenario.workloads[name].start)
                known = [*flows["time_s"].dropna(), workload.time_s or 0]
                time_s = max(known) if workload.completed else self._end_s - start_s
                own = pd.DataFrame({"start_s": [start_s], "time_s": [time_s]})
            rows += (
                (name, start_s, start_s + time_s, "iteration or run")
                for start_s, time_s in own[["start_s", "time_s"]].to_numpy()
            )
        rows += (
            (name, entry.start_s, entry.start_s + entry.time_s, "the one diagnosed")
            for name, entry in self._diagnosis.items()
        )
        phases = pd.DataFrame(rows, columns=["workload", "time", "end", "kind"])
        phases[["time", "end"]] /= self._time.size
        colours = {
            "range": ["#b9c6d0", "#44586a"],
            "domain": ["iteration or run", "the one diagnosed"],
        }
        bars = {
            "data": charts.data(phases),
            "mark": {"type": "bar", "clip": True, "stroke": "white", "strokeWidth": 0.7},
            "encoding": {
                "x2": {"field": "end"},
                "y": charts.name("workload", axis={"labelLimit": 90}),
                "color": charts.name("kind", scale=colours),
            },
        }
        return {"height": max(18 * phases["workload"].nunique(), 30), "layer": [bars]}

    def _panel(
        self, curves: dict[str, pd.DataFrame], title: str, unit: str | None, **more: Any
    ) -> Spec:
        rows = pd.concat([curve.assign(series=name) for name, curve in curves.items()])
        if unit:
            fitting = Unit.fitting(unit, rows["value"])
            rows, title = rows.assign(value=rows["value"] / fitting.size), fitting.title(title)
        rows["time"] /= self._time.size
        shape = {"interpolate": "step"} if len(rows) <= _MOST_COUNT_POINTS * len(curves) else {}
        lines = {
            "data": charts.data(rows),
            "mark": {"type": "line", "clip": True, "strokeWidth": 1.3, "strokeJoin": "round"}
            | shape,
            "encoding": {
                "y": charts.number("value", title, axis={"minExtent": 45}),
                "color": charts.name("series", **more),
            },
        }
        return {"height": 120, "layer": [lines]}

    def _chosen_queues(self) -> list[tuple[str, str]]:
        samples = self._samples
        worst = samples.groupby(["port", "class"], observed=True).max()
        worst["peak"] = worst[["peak_bytes", "depth_bytes"]].max(axis=1)
        named = [(f.port, f.traffic_class) for e in self._diagnosis.values() for f in e.findings]
        passing = _FRAMES_IN_PASSING * self._scenario.frame_bytes * self._summary.shrink
        columns = ["peak", "drops", "marks", "paused_s"]
        leaders = [worst[c].idxmax() for c in columns if len(worst) and worst[c].max() > 0]
        rest = worst[worst["peak"] > max(worst["peak"].max() / 50, passing)].sort_values(
            columns, ascending=False
        )
        chosen: list[Any] = [*named[: _MOST_SERIES - len(columns)], *leaders, *rest.index]
        return [key for key in dict.fromkeys(chosen) if key in worst.index][:_MOST_SERIES]

    def _queues(self) -> Iterator[Spec]:
        groups = self._samples.groupby(["port", "class"], observed=True)
        several = self._run.queues["class"].nunique() > 1
        queues = {
            charts.short_port(port) + f" [{name}]" * several: groups.get_group((port, name))
            for port, name in self._chosen_queues()
        }
        if not queues:
            return
        colours = {"scale": {"domain": list(queues)}}
        depths = {
            name: thinned(
                "max", _curve(rows, rows[["peak_bytes", "depth_bytes"]].max(axis=1)), self._end_s
            )
            for name, rows in queues.items()
        }
        yield self._panel(depths, "Queue depth", "B", **colours)
        step_s = self._end_s / _MOST_COUNT_POINTS
        for column, title in (("marks", "Marks"), ("drops", "Drops"), ("paused_s", "Paused")):
            gains = {
                name: self._gains([(rows["time_s"], rows[column])], _MOST_COUNT_POINTS)
                for name, rows in queues.items()
                if rows[column].any()
            }
            if gains and column == "paused_s":
                shares = {name: c.assign(value=c["value"] / step_s) for name, c in gains.items()}
                yield self._panel(shares, title, "%", legend=None, **colours)
            elif gains:
                title += f" per {roughly(float(f'{step_s:.2g}'), 's')}"
                yield self._panel(gains, title, None, legend=None, **colours)

    def _gains(self, totals: list[tuple[pd.Series, pd.Series]], points: int) -> pd.DataFrame:
        """What running totals gained together in each of so many equal spans."""
        edges = np.linspace(0, self._end_s, points + 1)
        gained = sum(np.diff(np.interp(edges, times, total, left=0)) for times, total in totals)
        return pd.DataFrame({"time": (edges[1:] + edges[:-1]) / 2, "value": gained})

    def _senders(self) -> Iterator[Spec]:
        run = self._run
        samples = dict(list(run.sender_samples.groupby("flow")))
        flows = run.flows[run.flows["flow"].isin(list(samples))]
        if flows.empty:
            return
        goodputs = {}
        for name, own in list(flows.groupby("workload", sort=False))[: len(charts.COLOURS)]:
            points = int(
                np.clip(own["data_packets"].max() // _PACKETS_PER_POINT, 20, _MOST_COUNT_POINTS)
            )
            totals = [(samples[f]["time_s"], samples[f]["acknowledged_bytes"]) for f in own["flow"]]
            gains = self._gains(totals, points)
            goodputs[str(name)] = gains.assign(value=gains["value"] * 8 * points / self._end_s)
        yield self._panel(
            goodputs,
            "Acknowledged",
            "bps",
            scale=charts.colours(list(self._summary.workloads), goodputs),
        )

        critical = run.critical_path.groupby("flow")["time_s"].sum()
        flows = flows.assign(critical=flows["flow"].map(critical))
        flows = flows.sort_values(["critical", "cnps", "retransmits"], ascending=False)
        for column, title, unit in (
            ("rate_bps", "Allowed rate", "bps"),
            ("window_bytes", "TCP's window", "B"),
        ):
            own = flows[flows["flow"].map({f: s[column].nunique() > 1 for f, s in samples.items()})]
            curves = {
                f"{flow}: {source} to {destination}": thinned(
                    "both", _curve(samples[flow], samples[flow][column]), self._end_s
                )
                for flow, source, destination in own[["flow", "source", "destination"]]
                .head(_MOST_SERIES)
                .to_numpy()
            }
            if curves:
                yield self._panel(curves, title, unit)


def _curve(samples: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"time": samples["time_s"], "value": values})
