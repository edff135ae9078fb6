"""What `shrink` and `dilation` cost, for each transport."""

import itertools
from collections.abc import Iterator

import pandas as pd

from testbed.published.panels import logarithmic, panels
from testbed.published.study import Point
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result

_TRANSPORTS = {"none": "roce", "dcqcn": "roce"} | dict.fromkeys(
    ("reno", "cubic", "dctcp", "bbr"), "tcp"
)
_SHRINKS, _SEEDS = (1, 4, 16, 64, 256), (1, 2)
_DILATED_SHRINK, _DILATIONS = 16, (3, 12, 48, 192)
"""Three is the least that the guest's timers allow there."""
_MEASURES = {"step_s": "Step time", "loss": "Loss", "queue_bytes": "Queue, p99"}


def points() -> Iterator[Point]:
    scales = [("shrink", shrink, {"scale.shrink": shrink}) for shrink in _SHRINKS]
    scales += [
        ("dilation", factor, {"scale.shrink": _DILATED_SHRINK, "scale.dilation": factor})
        for factor in _DILATIONS
    ]
    for (varied, factor, scale), cc, seed in itertools.product(scales, _TRANSPORTS, _SEEDS):
        sender = {"workloads.w.transport": _TRANSPORTS[cc], "workloads.w.cc": cc, "seed": seed}
        yield Point({"varied": varied, "factor": factor, "cc": cc, "seed": seed}, scale | sender)


def read(point: Point, result: Result) -> dict[str, float]:
    summary, link = result.summary, result.summary["dci"]["link"]["east>west"]
    return {
        "step_s": summary["workloads"]["w"]["time_s"],
        "loss": link["drops"] / summary["data_packets"],
        "queue_bytes": link["queue_bytes"]["p99"],
        "warned": any("hrink" in text or "dilation" in text for text in summary["warnings"]),
    }


def errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Of the mean over seeds, against the smallest factor: in percent, and for loss in points."""
    means = rows.groupby(["cc", "factor"], sort=False)[[*_MEASURES, "warned"]].mean().astype(float)
    least = means.groupby("cc").transform("first")
    found = (means / least - 1).assign(loss=means["loss"] - least["loss"]) * 100
    return found.assign(warned=means["warned"] > 0).reset_index()


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    titles = {key: f"{name}: error (%)" for key, name in _MEASURES.items()}
    titles["loss"] = "Loss: error (points)"
    sections = []
    for varied, rows in table.groupby("varied", sort=False):
        found, name = errors(rows), str(varied)
        chart = panels(found, logarithmic(found, "factor", name), titles, charts.name("cc"))
        steps = found.pivot(index="cc", columns="factor", values="step_s").iloc[:, 1:]
        words = steps.map("{:+.1f}%".format).add_prefix(f"{name} ").reset_index()
        base = rows[rows["factor"] == rows["factor"].min()].groupby("cc")
        spread = base["step_s"].max() / base["step_s"].min() - 1
        words["between seeds"] = words["cc"].map(spread).map("{:.1%}".format)
        caption = f"Against {name} {rows['factor'].min()}."
        blocks = Figure(name, chart, caption), Table(name, words, "The step time's error.", found)
        sections.append(Section(name.capitalize(), blocks))
    shrunk = errors(table[table["varied"] == "shrink"]).query("factor > 1")
    large = shrunk[shrunk["step_s"].abs() > 5]
    return (
        f"Shrinking moved the step time by over 5% in {len(large)} of {len(shrunk)} cases, and the "
        f"run warned in {large['warned'].sum()} of those."
    ), sections
