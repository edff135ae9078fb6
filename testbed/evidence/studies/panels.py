"""Rows of line charts in Vega-Lite, which each study's `report` draws from its table."""

from collections.abc import Mapping

import pandas as pd

from testbed.report import charts
from testbed.report.charts import Spec

_HEIGHT, _GAP = 190, 50


def panels(
    rows: pd.DataFrame,
    x: Spec,
    ys: Mapping[str, str],
    colour: Spec,
    *,
    split: str = "",
    lines: str = "",
    one_scale: bool = True,
) -> Spec:
    """Draw a line chart for each column in `ys` and each value of the column `split`.

    With `lines`, the lines show that column, dashed, and the measurements are only dots.
    """
    parts = list(rows.groupby(split, sort=False)) if split else [("", rows)]
    count = len(parts) * len(ys)
    columns = 2 if count == 4 else min(count, 3)
    drawn = []
    for title, own in parts:
        for column, label in ys.items():
            line = {"type": "line", "strokeWidth": 1.5, "strokeDash": [5, 3] if lines else [1, 0]}
            layers = [
                {"mark": mark, "encoding": {"y": charts.number(field, label)}}
                for mark, field in (
                    (line, lines or column),
                    ({"type": "circle", "size": 40}, column),
                )
            ]
            fields = {x["field"], colour["field"], column, lines or column}
            drawn.append(
                {
                    "title": {"text": title, "fontSize": 12},
                    "data": charts.data(own[sorted(fields)]),
                    "width": charts.WIDTH // columns - _GAP,
                    "height": _HEIGHT,
                    "encoding": {"x": x, "color": colour},
                    "layer": layers,
                }
            )
    return {
        "concat": drawn,
        "columns": columns,
        "resolve": {"scale": {"y": "shared"} if split and one_scale else {}},
    }


def logarithmic(rows: pd.DataFrame, field: str, title: str) -> Spec:
    """Give a logarithmic axis for a column, with a tick at each of its values."""
    axis = {"values": sorted(rows[field].unique()), "format": "~g", "labelOverlap": True}
    return charts.number(
        field, title, scale={"type": "log", "nice": False, "padding": 8}, axis=axis
    )
