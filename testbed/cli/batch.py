"""Prints the results of `compare`, `sweep` and `tune`, and any verb's table of rows as JSON.

`cli.studies` calls it, and so does `cli.evidence` for `--json`.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.cli import console
from testbed.cli.console import results, say, table
from testbed.report import changes, tuning_words
from testbed.results.comparison import ComparisonDocument
from testbed.results.tuning import POLICY, TuningDocument

if TYPE_CHECKING:
    import pandas as pd


def comparisons(cases: Mapping[str, ComparisonDocument]) -> None:
    """Print the comparison on each scenario, under its name if there are several."""
    for number, (name, document) in enumerate(cases.items()):
        if len(cases) > 1:
            say("\n" * bool(number) + f"Scenario: {name}", "bold")
        comparison(document)


def comparison(document: ComparisonDocument) -> None:
    """Print each candidate's metrics against the first arm, and the requirements it met."""
    for candidate in document.candidates:
        say(f"A: {document.a}\nB: {candidate.name}\n")
        rows = (changes.cells(*each) for each in changes.worth_showing(candidate).items())
        table(1, changes.HEADINGS, rows)
        for finding in candidate.findings:
            say(finding, "bold")
        for text, met in candidate.requirements.items():
            say(f"{'Met' if met else 'NOT MET'}: {text}", "green" if met else "bold red")
    if len(document.ranking) > 1:
        say(f"Best first: {', '.join(document.ranking)}")
    say(changes.method(document))


def tuning(document: TuningDocument, directory: Path) -> None:
    """Print a search's last comparison on fresh seeds, its winner's keys, and its answer."""
    for final in document.finals[-1:]:
        comparison(final.comparison)
        say("")
    if document.winner:
        table(4, tuning_words.KEY_HEADINGS, tuning_words.keys(document))
    for text in tuning_words.slips(document):
        say(text)
    say(tuning_words.answer(document), "bold")
    if document.invalid:
        say(f"Settings that were not valid, and cost no run: {document.invalid_count}.")
    results(directory)
    if document.winner:
        say(f"Its policy: {directory / POLICY}")
        say(f"For a change request: fabriclab request {shlex.quote(str(directory))}")


def as_json(
    rows: "pd.DataFrame", directory: object, warnings: Sequence[str], **more: object
) -> None:
    """Print a table's rows as JSON, with its directory and warnings."""
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    console.json({"directory": str(directory), "warnings": warnings, "rows": records, **more})


def sweep(rows: "pd.DataFrame", axes: Sequence[str], headlines: Sequence[str]) -> None:
    """Print each point's means, over its seeds that finished and can be trusted."""
    headlines = [name for name in headlines if name in rows]
    lines = []
    for _, own in rows.groupby("point"):
        good = own[own["trusted"] & (own["status"] == "ok")]
        means = (changes.value(name, good[name].mean()) for name in headlines)
        lines.append((*own[list(axes)].iloc[0], *means, f"{len(good)}/{len(own)}"))
    table(len(axes), (*axes, *headlines, "Good runs"), lines)
