"""Lays out the report of a comparison, for `report.draw`."""

from collections.abc import Iterator

import pandas as pd

from testbed.report import changes, charts
from testbed.report.charts import Spec, Unit
from testbed.report.page import Block, Figure, Page, Section, Table
from testbed.results import metrics
from testbed.results.comparison import Candidate, ComparisonDocument, MetricChange

_VERDICTS = {"better": "#009e73", "worse": "#d55e00", "same": "#0072b2", "unclear": "#8a8a8a"}
_MOST_SEED_CHARTS = 6


def page(name: str, document: ComparisonDocument) -> Page:
    """Build a comparison's page: each candidate against the first arm, and then seed by seed."""
    candidates = document.candidates
    best = next(each for each in candidates if each.name == document.ranking[0])
    finding = _sentence(document.a, best)
    sections = [
        Section(f"{each.name} against {document.a}", list(candidate_blocks(document, number)))
        for number, each in enumerate(candidates)
    ]
    sections.append(Section("Seed by seed", list(_seeds(document))))
    warnings = [f"{run}: {error}" for run, error in document.errors.items()]
    warnings += (
        f"{each.name} does not meet the requirement: {text}."
        for each in candidates
        for text, met in each.requirements.items()
        if not met
    )
    finding += f" It ranks first of {len(candidates)} candidates." * bool(candidates[1:])
    title = f"fabriclab comparison: {name}"
    return Page(title, finding, sections, warnings + document.warnings)


def _sentence(baseline: str, candidate: Candidate) -> str:
    said = []
    for metric, entry in candidate.metrics.items():
        if entry.headline:
            change, interval = changes.change(metric, entry)
            details = [text for text in (change, f"95% interval {interval}") if text[-1] != "-"]
            verdict = "the same" if entry.verdict == "same" else entry.verdict
            said.append(f"{verdict} for {metric}" + f" ({', '.join(details)})" * bool(details))
    return f"Against {baseline}, {candidate.name} is {'; '.join(said)}."


def candidate_blocks(document: ComparisonDocument, number: int, tag: str = "") -> Iterator[Block]:
    """Yield one candidate's findings, chart and table. `tag` replaces its number in their names."""
    candidate, tag = document.candidates[number], tag or str(number)
    yield from candidate.findings
    yield from (f"It meets {text}." for text, met in candidate.requirements.items() if met)
    shown = changes.worth_showing(candidate)
    headlines = {name: e for name, e in shown.items() if e.headline and e.change is not None}
    if headlines:
        caption = (
            f"Each workload's change, with its 95% interval over {len(document.seeds)} paired "
            f"seeds. The grey band is the margin of ±{document.margin:.1%}."
        )
        yield Figure(f"changes-{tag}", _changes(headlines, document.margin), caption)
    rows = [changes.cells(name, entry) for name, entry in shown.items()]
    columns = ["metric", "A", "B", "change", "95% interval", "B is"]
    numbers = pd.DataFrame(
        {"metric": name, "a": e.a, "b": e.b, "change": e.change, "verdict": e.verdict}
        | dict(zip(("ci95_low", "ci95_high"), e.ci95 or (None, None), strict=True))
        for name, e in shown.items()
    )
    yield Table(f"metrics-{tag}", pd.DataFrame(rows, columns=columns), saved=numbers)


def _changes(entries: dict[str, MetricChange], margin: float) -> Spec:
    rows = pd.DataFrame(
        (name, e.verdict, *(100 * (x or 0) for x in (e.change, *(e.ci95 or [e.change] * 2))))
        for name, e in entries.items()
    ).set_axis(["metric", "verdict", "change", "low", "high"], axis=1)
    title, colours = (
        "Change from A to B (%)",
        {"domain": list(_VERDICTS), "range": list(_VERDICTS.values())},
    )
    band = pd.DataFrame({"low": [-100 * margin], "high": [100 * margin], "zero": [0]})
    span = {"x": charts.number("low", title), "x2": {"field": "high"}}
    return {
        "height": max(34 * len(rows), 70),
        "layer": [
            {
                "data": charts.data(band),
                "mark": {"type": "rect", "color": "#e9e9e9"},
                "encoding": span,
            },
            {
                "data": charts.data(band),
                "mark": "rule",
                "encoding": {"x": charts.number("zero", title)},
            },
            {
                "data": charts.data(rows),
                "encoding": {
                    "y": charts.name("metric"),
                    "color": charts.name("verdict", scale=colours),
                },
                "layer": [
                    {"mark": {"type": "rule", "strokeWidth": 3}, "encoding": span},
                    {
                        "mark": {"type": "circle", "size": 110, "opacity": 1},
                        "encoding": {"x": charts.number("change", title)},
                    },
                ],
            },
        ],
    }


def _seeds(document: ComparisonDocument) -> Iterator[Block]:
    headlines = [name for name, entry in document.metrics.items() if entry.headline]
    for number, name in enumerate(headlines[:_MOST_SEED_CHARTS]):
        arms = [(f"A: {document.a}", document.metrics[name].a_by_seed)]
        arms += ((c.name, c.metrics[name].b_by_seed) for c in document.candidates)
        rows = pd.DataFrame(
            [(arm, value) for arm, values in arms for value in values if value is not None],
            columns=["arm", "value"],
        )
        if len(rows):
            unit = Unit.fitting(str(metrics.unit(name)), rows["value"])
            chart = {
                "data": charts.data(rows.assign(value=rows["value"] / unit.size)),
                "height": 30 * len(arms),
                "mark": {"type": "circle", "size": 80, "opacity": 0.55, "color": charts.COLOURS[0]},
                "encoding": {
                    "x": charts.number("value", unit.title(name)),
                    "y": charts.name("arm", axis={"labelExpr": charts.END_OF_LABEL}),
                },
            }
            yield Figure(f"seeds-{number}", chart, "One dot for each trusted run that finished.")
