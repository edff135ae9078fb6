"""The error that `shrink` and `dilation` bring, for each transport and congestion control.

`evidence.studies.study` runs this study.
"""

import itertools
from collections.abc import Iterator

import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result

_TRANSPORTS = {"none": "roce", "dcqcn": "roce"} | dict.fromkeys(
    ("reno", "cubic", "dctcp", "bbr"), "tcp"
)
_SHRINKS, _SEEDS = (1, 4, 16, 64, 256), (1, 2, 3)
_DILATED_SHRINK, _DILATIONS = 16, (3, 12, 48, 192)
"""The shrink at which dilation is varied, and the dilations."""
_MEASURES = {"step_s": "Step time", "loss": "Loss", "queue_bytes": "Queue, p99"}
_DEEP = "40 km, a deep buffer"
_LINKS: dict[str, dict[str, object]] = {
    _DEEP: {},
    "40 km, a buffer that overflows": {"dci.link.buffer": "1bdp"},
    "5 km": {"dci.link.distance": "5km"},
}
_LARGE_PERCENT = 5


def points() -> Iterator[StudyPoint]:
    """Yield the grid of links, shrinks or dilations, congestion controls and seeds."""
    scales = [(link, "shrink", n, {"scale.shrink": n}) for link in _LINKS for n in _SHRINKS]
    scales += [
        (_DEEP, "dilation", n, {"scale.shrink": _DILATED_SHRINK, "scale.dilation": n})
        for n in _DILATIONS
    ]
    for (link, varied, n, scale), cc, seed in itertools.product(scales, _TRANSPORTS, _SEEDS):
        sender = {"workloads.w.transport": _TRANSPORTS[cc], "workloads.w.cc": cc, "seed": seed}
        labels = {"link": link, "varied": varied, "factor": n, "cc": cc, "seed": seed}
        yield StudyPoint(labels, _LINKS[link] | scale | sender)


def read(point: StudyPoint, result: Result) -> dict[str, float]:
    """Read a run's step time, loss and 99th-percentile queue, and whether it warned of scaling."""
    summary, link = result.summary, result.summary["dci"]["link"]["east>west"]
    return {
        "step_s": summary["workloads"]["w"]["time_s"],
        "loss": link["drops"] / summary["data_packets"],
        "queue_bytes": link["queue_bytes"]["p99"],
        "warned": any("hrink" in text or "dilation" in text for text in summary["warnings"]),
    }


def errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the error of each factor's mean over seeds, against that of the smallest factor.

    Errors are in percent, and for loss in percentage points.
    """
    runs = rows.groupby(["cc", "factor"], sort=False)
    means = runs[[*_MEASURES, "warned"]].mean().astype(float)
    least = means.groupby("cc").transform("first")
    found = (means / least - 1).assign(loss=means["loss"] - least["loss"]) * 100
    spread = (runs["step_s"].max() / runs["step_s"].min() - 1).groupby("cc").transform("first")
    return found.assign(warned=means["warned"] > 0, seed_spread=spread * 100).reset_index()


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    titles = {key: f"{name}: error (%)" for key, name in _MEASURES.items()}
    titles["loss"] = "Loss: error (points)"
    sections, shrunk = [], []
    for number, (_, rows) in enumerate(table.groupby(["varied", "link"], sort=False), 1):
        found, varied, link = errors(rows), *rows.iloc[0][["varied", "link"]]
        shrunk += [found[found["factor"] > rows["factor"].min()]] * (varied == "shrink")
        chart = panels(found, logarithmic(found, "factor", varied), titles, charts.name("cc"))
        found["words"] = found["step_s"].map("{:+.1f}%".format) + found["warned"].map(
            {True: "*", False: ""}
        )
        words = found.pivot(index="cc", columns="factor", values="words").iloc[:, 1:]
        words = words.add_prefix(f"{varied} ").reset_index()
        spread = found.groupby("cc")["seed_spread"].first()
        words["between seeds"] = words["cc"].map(spread).map("{:.1f}%".format)
        name, caption = f"{varied}-{number}", f"Against {varied} {rows['factor'].min()}."
        steps = Table(name, words, "The step time's error. A star marks a run that warned.", found)
        sections.append(
            Section(f"{varied.capitalize()}: {link}", (Figure(name, chart, caption), steps))
        )
    cases = pd.concat(shrunk)
    large = cases[cases["step_s"].abs() > cases["seed_spread"].clip(lower=_LARGE_PERCENT)]
    return (
        f"Shrinking moved the step time by over {_LARGE_PERCENT}%, and by more than the seed does, "
        f"in {len(large)} of {len(cases)} cases. It warned in {large['warned'].sum()} of those."
    ), sections
