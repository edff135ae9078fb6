"""Draws the report of the run, batch of runs or change request that a directory holds.

`cli.main`, `api` and `batch.directory` call it.
"""

import os
from pathlib import Path

import pandas as pd

from testbed.report import cases, comparison, request, run, sweep, tuning
from testbed.report.page import FILE, FORMATS, Page
from testbed.results.comparison import (
    CASES,
    COMPARISON,
    FORMAT,
    SWEEP,
    CasesDocument,
    ComparisonDocument,
    SweepDocument,
)
from testbed.results.directory import SUMMARY, Result, check_agreement, expect, read
from testbed.results.request import REQUEST, RequestDocument
from testbed.results.tuning import TUNING, TuningDocument
from testbed.scenario.problems import suggest
from testbed.support.documents import damage
from testbed.support.errors import InputError

_FIGURES = "figures"


def draw(directory: str | os.PathLike[str], figures: str | None = None) -> list[Path]:
    """Write a directory's report, and each figure too if `figures` names a format.

    Gives the files written, with the page first.
    """
    if figures and figures.lower() not in FORMATS:
        raise InputError(f"--figures: there is no format '{figures}'. {suggest(figures, FORMATS)}")
    place = Path(directory)
    try:
        (page := _page(place)).write(place / FILE)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{place}: its files are damaged or incomplete: {damage(error)}."
        ) from error
    return [
        place / FILE,
        *(page.save_figures(place / _FIGURES, figures.lower()) if figures else ()),
    ]


def _page(place: Path) -> Page:
    name = place.resolve().name
    if (place / SUMMARY).exists():
        if (result := Result(place)).summary["status"] in ("ok", "failed"):
            check_agreement(result)
        return run.page(result)
    if (file := place / COMPARISON).exists():
        document = ComparisonDocument.model_validate(read(file, "a comparison", FORMAT))
        names = {candidate.name for candidate in document.candidates}
        expect(names == set(document.ranking), file, "its ranking and its candidates differ")
        return comparison.page(name, document)
    if (file := place / CASES).exists():
        return cases.page(name, CasesDocument.model_validate(read(file, "a comparison", FORMAT)))
    if (file := place / TUNING).exists():
        return tuning.page(name, TuningDocument.model_validate(read(file, "a search", FORMAT)))
    if (file := place / REQUEST).exists():
        return request.page(RequestDocument.model_validate(read(file, "a change request", FORMAT)))
    if (file := place / SWEEP).exists():
        about = SweepDocument.model_validate(read(file, "a sweep", FORMAT))
        return sweep.page(name, about, pd.read_parquet(file.with_suffix(".parquet")))
    raise InputError(
        f"{place}: it is not the directory of a finished run, comparison or sweep, as it has no "
        f"{SUMMARY}, {COMPARISON} or {SWEEP}, nor a {CASES}, {TUNING} or {REQUEST}."
    )
