"""A plot of measurement against theory, in Vega-Lite. Theory is always dashed.

`lessons.page` draws each of a lesson's plots with it.
"""

import pandas as pd

from testbed.lessons.findings import Axis, Plot
from testbed.report import charts
from testbed.report.charts import Spec, Unit

_DASHES = {"measured": [1, 0], "theory": [6, 4]}
_INK = "#333333"


def chart(plot: Plot, note: str) -> Spec:
    """Draw a plot. `note` goes inside the picture, so that it stays on a saved copy."""
    rows = pd.DataFrame(
        {"x": x, "y": y, "line": number, **series.model_dump(exclude={"points"})}
        for number, series in enumerate(plot.series)
        for x, y in series.points
    )
    shared: Spec = {"detail": charts.name("line")}
    for channel, axis in (("x", plot.x), ("y", plot.y)):
        unit = _unit(axis, rows[channel])
        rows[channel] /= unit.size
        shared[channel] = charts.number(channel, unit.title(axis.quantity), axis={"tickCount": 8})
    is_trace = ((rows["mark"] == "line") & (rows["source"] == "measured")).any()
    shared["x"]["scale"] = {"zero": not is_trace, "nice": not is_trace}
    if labels := [label for label in rows["label"].unique() if label]:
        swatch = {"symbolSize": 25, "symbolStrokeWidth": 6} if is_trace else {"symbolSize": 120}
        legend = swatch | {"symbolType": "square"}
        shared["color"] = charts.name("label", scale={"domain": labels}, legend=legend)

    lines, dots = (rows[rows["mark"] == mark] for mark in ("line", "point"))
    sources = [source for source in _DASHES if source in set(lines["source"])]
    dashes = charts.name(
        "source",
        scale={"domain": sources, "range": [_DASHES[source] for source in sources]},
        legend={"symbolStrokeColor": _INK, "symbolSize": 500},
    )
    layers = [
        {
            "data": charts.data(lines),
            "mark": {"type": "line", "strokeWidth": 1.5, "color": _INK},
            "encoding": shared | {"strokeDash": dashes},
        }
    ]
    if not dots.empty:
        shape = charts.name("source", legend={"symbolFillColor": _INK})
        mark = {"type": "point", "filled": True, "size": 60, "opacity": 1}
        layers.append(
            {
                "data": charts.data(dots),
                "mark": mark | {"color": charts.COLOURS[0]},
                "encoding": shared | {"shape": shape},
            }
        )
    title = {"text": plot.title, "offset": 12} | ({"subtitle": note} if note else {})
    return {"title": title, "layer": layers}


def _unit(axis: Axis, values: "pd.Series[float]") -> Unit:
    if axis.unit in ("s", "B", "bps", "m", "%"):
        return Unit.fitting(axis.unit, values)
    return Unit(axis.unit, 1)
