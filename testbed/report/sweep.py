"""Lays out the report of a sweep, for `report.draw`."""

import re
from collections.abc import Iterator

import pandas as pd

from testbed.report import changes, charts
from testbed.report.charts import Spec, Unit
from testbed.report.page import Block, Figure, Page, Section, Table
from testbed.results import metrics
from testbed.results.comparison import SweepDocument

_MOST_METRICS, _MOST_MAPS, _MOST_LABELS = 6, 4, 14
_QUANTITY = re.compile(r"(\d+\.?\d*)\s*([^\d\s]*)")


def page(name: str, about: SweepDocument, table: pd.DataFrame) -> Page:
    """Build a sweep's page: charts of each headline metric over the axes, and a table of runs."""
    axes, good = about.axes, table[table["trusted"] & (table["status"] == "ok")]
    headlines = [each for each in about.headlines if each in good and good[each].notna().any()]
    warnings = list(about.warnings)
    if left_out := len(table) - len(good):
        warnings.append(
            f"Runs that failed or cannot be trusted are in no chart: {left_out} of {len(table)}."
        )
    if "warnings" in table:
        warnings += list(table["warnings"].dropna().loc[lambda texts: texts != ""].unique()[:3])
    sections = [
        Section(metric, list(_charts(good.dropna(subset=metric), axes, metric, number)))
        for number, metric in enumerate(headlines[:_MOST_METRICS])
    ]
    columns = list(
        dict.fromkeys(["point", "seed", *axes, *headlines, "status", "trusted", "error"])
    )
    shown = table[columns].dropna(axis=1, how="all")
    caption = "One row for each run. sweep.csv has every column."
    sections.append(Section("Runs", [Table("runs", shown, caption)]))
    finding = _sentence(good, axes, headlines[0]) if headlines else "No run gave a result to trust."
    return Page(f"fabriclab sweep: {name}", finding, sections, warnings)


def _sentence(rows: pd.DataFrame, axes: list[str], metric: str) -> str:
    means = rows.groupby("point")[metric].mean().dropna()

    def point(number: object) -> str:
        own = rows[rows["point"] == number].iloc[0]
        where = " and ".join(f"{axis}={own[axis]}" for axis in axes)
        return changes.value(metric, means.loc[number]) + f" at {where}" * bool(where)  # type: ignore[call-overload]

    if len(means) == 1:
        return f"{metric} is {point(means.idxmin())}."
    if means.min() == means.max():
        return f"{metric} is {changes.value(metric, means.min())} at every point."
    return f"{metric} goes from {point(means.idxmin())} to {point(means.idxmax())}."


def _charts(rows: pd.DataFrame, axes: list[str], metric: str, number: int) -> Iterator[Block]:
    if not axes:
        return
    unit = Unit.fitting(str(metrics.unit(metric)), rows[metric])
    texts = rows[axes].astype(str)

    def others(first: int) -> list[str]:
        return [", ".join(row[first:]) for row in texts.to_numpy()]

    points = pd.DataFrame({"x": texts[axes[0]], "value": rows[metric] / unit.size})
    caption = "Lines join the means, and dots are single seeds."
    yield Figure(
        f"curves-{number}",
        _curves(points.assign(line=others(1)), axes, unit.title(metric)),
        caption,
    )
    if not axes[1:]:
        return
    layers = list(points.assign(y=texts[axes[1]], layer=others(2)).groupby("layer", sort=False))
    for index, (values, own) in enumerate(layers[:_MOST_MAPS]):
        caption = "The mean over the seeds" + f", at {', '.join(axes[2:])} = {values}" * bool(
            values
        )
        yield Figure(
            f"map-{number}-{index}", _heat_map(own, axes, unit.title(metric)), f"{caption}."
        )


def _curves(points: pd.DataFrame, axes: list[str], title: str) -> Spec:
    """Values that are all in one unit get a true scale, and any others are evenly spaced."""
    found = [_QUANTITY.fullmatch(text) for text in points["x"]]
    x = charts.name("x", axes[0], axis={"labelAngle": 0, "labelOverlap": True, "labelLimit": 140})
    if all(found) and len(units := {each[2] for each in found if each}) == 1:
        points = points.assign(x=[float(each[1]) for each in found if each])
        wide = 0 < 30 * points["x"].min() < points["x"].max()
        named = axes[0] + "".join(f" ({unit})" for unit in units if unit)
        x = charts.number("x", named, scale={"type": "log"} if wide else {"zero": False})
    colour = {"color": charts.name("line", ", ".join(axes[1:]))} if axes[1:] else {}
    return {
        "data": charts.data(points),
        "width": charts.WIDTH,
        "encoding": {"x": x, **colour},
        "layer": [
            {"mark": "line", "encoding": {"y": charts.number("value", title, aggregate="mean")}},
            {"mark": "circle", "encoding": {"y": charts.number("value", title)}},
        ],
    }


def _heat_map(points: pd.DataFrame, axes: list[str], title: str) -> Spec:
    cells = points.groupby(["x", "y"], sort=False, as_index=False)[["value"]].mean()
    cells["dark"] = cells["value"] > (cells["value"].min() + cells["value"].max()) / 2
    colour = charts.number("value", title, scale={"scheme": "blues"})
    ink = {"condition": {"test": "datum.dark", "value": "white"}, "value": "black"}
    text = {"text": charts.number("value", None, format=".4~g"), "color": ink}
    labels = [{"mark": "text", "encoding": text}] * (cells["x"].nunique() <= _MOST_LABELS)
    return {
        "data": charts.data(cells),
        "width": min(120 * cells["x"].nunique(), charts.WIDTH - 100),
        "height": min(34 * cells["y"].nunique(), 600),
        "encoding": {
            "x": charts.name(
                "x", axes[0], axis={"labelAngle": 0, "labelOverlap": True, "labelLimit": 110}
            ),
            "y": charts.name("y", axes[1], axis={"labelOverlap": True}),
        },
        "layer": [
            {"mark": {"type": "rect", "tooltip": True}, "encoding": {"color": colour}},
            *labels,
        ],
    }
