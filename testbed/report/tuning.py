"""Lays out the report of a search, for `report.draw`."""

from collections.abc import Iterator

import pandas as pd

from testbed.diagnosis.explanation import as_flags
from testbed.report import changes, charts, comparison, tuning_words
from testbed.report.charts import Spec, Unit
from testbed.report.page import Block, Code, Figure, Page, Section, Table
from testbed.results import metrics
from testbed.results.directory import SCENARIO
from testbed.results.tuning import POLICY, SearchedKey, TuningDocument, TuningTrial

_STATUSES = {"met": "acceptable", "unmet": "misses a requirement", "failed": "no result"}
_COLOURS = {"domain": [_STATUSES["met"], _STATUSES["unmet"]], "range": ["#009e73", "#d55e00"]}
_BASE_UNITS = ("B", "bps", "s", "m")


def page(name: str, document: TuningDocument) -> Page:
    """Build a search's page: the winner, its test on fresh seeds, the keys, and every trial."""
    sections = [Section("The winner", list(_winner(document)))]
    sections.append(Section("Finalists that fell", list(tuning_words.slips(document))))
    sections += (
        Section(
            f"Trial {final.trial} (B) against the starting point (A), on fresh seeds",
            list(comparison.candidate_blocks(final.comparison, 0, f"final-{final.trial}")),
        )
        for final in reversed(document.finals)
    )
    sections.append(Section("Which keys mattered", list(_keys(document))))
    sections.append(Section("Trials", list(_trials(document))))
    finding = tuning_words.answer(document)
    return Page(f"fabriclab tuning: {name}", finding, sections, document.warnings)


def _winner(document: TuningDocument) -> Iterator[Block]:
    if winner := document.winner:
        yield f"{POLICY} and {SCENARIO}, beside this page, have these settings:"
        yield Code(as_flags(winner.set))


def _keys(document: TuningDocument) -> Iterator[Block]:
    if rows := list(tuning_words.keys(document)):
        caption = (
            f"The winner was run again without each key in turn. The last column is then its "
            f"{document.objective}, on the search's own seeds."
        )
        yield Table("keys", pd.DataFrame(rows, columns=tuning_words.KEY_HEADINGS), caption)
    for number, (key, searched) in enumerate(document.keys.items()):
        fixed = searched.choices and len(searched.choices) == 1
        if not fixed and (chart := _against(document, key, searched)):
            yield Figure(f"key-{number}", chart, "One dot for each trial. The other keys vary too.")


def _against(document: TuningDocument, key: str, searched: SearchedKey) -> Spec | None:
    if searched.choices:
        x = charts.name("x", key, axis={"labelAngle": 0, "labelLimit": 140})
        return _dots(document, [each.set.get(key, "as-is") for each in document.trials], x)
    values, unit = [each.numbers[key] for each in document.trials], Unit(searched.unit, 1)
    if searched.unit in _BASE_UNITS:
        unit = Unit.fitting(searched.unit, values)
    scale = {"type": "log"} if searched.logarithmic else {"zero": False}
    x = charts.number("x", unit.title(key) if unit.name else key, scale=scale)
    return _dots(document, [value / unit.size for value in values], x)


def _dots(document: TuningDocument, places: list[float] | list[str], x: Spec) -> Spec | None:
    """Chart each trial's objective at its place, with a line at the starting point's."""
    name = document.objective
    rows = pd.DataFrame(
        [
            (place, each.metrics[name], _STATUSES[each.status], each.number)
            for place, each in zip(places, document.trials, strict=True)
            if each.status != "failed"
        ],
        columns=["x", "value", "status", "trial"],
    )
    if rows.empty:
        return None
    base = metrics.unit(name)
    unit = Unit.fitting(base, rows["value"]) if base else Unit("count", 1)
    y = charts.number("value", unit.title(name), scale={"zero": False})
    colour = charts.name("status", scale=_COLOURS)
    layers = [
        {
            "data": charts.data(rows.assign(value=rows["value"] / unit.size)),
            "mark": {"type": "circle", "size": 70},
            "encoding": {
                "x": x,
                "y": y,
                "color": colour,
                "tooltip": charts.number("trial", "Trial"),
            },
        }
    ]
    if (before := document.start.metrics.get(name)) is not None:
        line = charts.data(pd.DataFrame({"value": [before / unit.size]}))
        layers.append(
            {"data": line, "mark": {"type": "rule", "strokeDash": [4, 4]}, "encoding": {"y": y}}
        )
    return {"width": charts.WIDTH, "layer": layers}


def _trials(document: TuningDocument) -> Iterator[Block]:
    order = [float(each.number) for each in document.trials]
    if chart := _dots(document, order, charts.number("x", "Trial", axis={"tickMinStep": 1})):
        yield Figure("trials", chart, "The dashed line is the starting point.")
    shown = [document.objective, *changes.named_in(document.require, document.start.metrics)]

    def row(trial: TuningTrial) -> dict[str, object]:
        status = trial.error or ", ".join(f"misses {text}" for text in trial.unmet) or "acceptable"
        settings = {key: trial.set.get(key, "as-is") for key in document.keys}
        figures = {name: trial.metrics.get(name) for name in shown}
        return {"trial": trial.number, **settings, **figures, "status": status}

    table = pd.DataFrame(map(row, [document.start, *document.trials]))
    yield Table("table-of-trials", table, "Trial 0 is the starting point.")
    if document.invalid:
        yield (
            f"Settings that were drawn but not valid, and cost no run: {document.invalid_count}. "
            f"The first: {document.invalid[0].error}"
        )
