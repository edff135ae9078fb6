"""The style, units and encodings that all charts share. A chart is a Vega-Lite specification.

The rest of `report`, `lessons.chart` and `evidence.studies` draw with it.
"""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

Spec = dict[str, Any]

WIDTH = 720
"""The width of a plot alone, in pixels. With its axis and legend it still fits a laptop."""

COLOURS = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#7f7f7f", "#6a3d9a", "#b5a800", "#000000",
]  # fmt: skip
"""The colours of the series. The first six stay apart for the colour-blind."""

STYLE: Spec = {
    "background": "white",
    "font": "sans-serif",
    "view": {"stroke": None, "continuousWidth": WIDTH, "continuousHeight": 260},
    "range": {"category": COLOURS},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "labelLimit": 240,
        "titlePadding": 8,
        "maxExtent": 300,
    },
    "axisXQuantitative": {"tickCount": 10},
    "legend": {"labelFontSize": 11, "titleFontWeight": "normal", "labelLimit": 250},
    "title": {"anchor": "start", "fontSize": 13},
}

ZOOM: Spec = {"type": "interval", "encodings": ["x"], "zoom": "wheel![event.ctrlKey]"}
"""The selection that zooms the x axis on Ctrl and the wheel. The plain wheel scrolls the page."""

END_OF_LABEL = "truncate(datum.label, 40, 'left')"
"""The expression that cuts a long label from the left, since file paths differ at their ends."""

_MULTIPLES = {
    "s": {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1},
    "B": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12},
    "bps": {"b/s": 1, "kb/s": 1e3, "Mb/s": 1e6, "Gb/s": 1e9, "Tb/s": 1e12},
    "m": {"m": 1, "km": 1e3},
    "%": {"%": 0.01},
}


class Unit(NamedTuple):
    """The unit in which an axis is drawn, such as ms or Gb/s."""

    name: str
    size: float
    """The unit's size in base units. Divide a value by it to plot it."""

    @classmethod
    def fitting(cls, base: str, values: Iterable[float]) -> "Unit":
        """Choose the multiple of `s`, `B`, `bps`, `m` or `%` that suits the largest value."""
        largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
        units = [cls(*each) for each in _MULTIPLES[base].items()]
        return [units[0], *(unit for unit in units if unit.size <= largest)][-1]

    def title(self, quantity: str) -> str:
        """Give an axis title with this unit, as in "Time (ms)"."""
        return f"{quantity} ({self.name})"


def data(rows: pd.DataFrame) -> Spec:
    """Turn a table into a chart's inline data.

    Column names must be our own: Vega-Lite reads dots and brackets in them as paths.
    """
    return {"values": json.loads(rows.to_json(orient="records", double_precision=8))}


def number(field: str, title: str | None, **more: Any) -> Spec:
    """Give the encoding of a numeric field."""
    return {"field": field, "type": "quantitative", "title": title, **more}


def name(field: str, title: str | None = None, **more: Any) -> Spec:
    """Give the encoding of a field of names, which keep the order that they have in the data."""
    return {"field": field, "type": "nominal", "title": title, "sort": None, **more}


def short_port(port: str) -> str:
    """Shorten a port's name: a circuit to its name and sites, and a link to name its site once."""
    ends, _, circuit = port.partition(" (")
    (site, _, near), (other, _, far) = (end.partition("/") for end in ends.split(">", 1))
    if circuit:
        return f"{circuit.rstrip(')')} {site}>{other}"
    return f"{site}/{near}>{far}" if site == other else port


def colours(everyone: list[str], shown: Iterable[str]) -> Spec:
    """Give a scale in which each name has the same colour, whoever else is shown."""
    names = sorted(shown, key=everyone.index)
    return {"domain": names, "range": [COLOURS[everyone.index(n) % len(COLOURS)] for n in names]}
