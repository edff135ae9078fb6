"""Drawing the report of whatever a directory holds."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from testbed.errors import InputError
from testbed.report import comparison, run, sweep
from testbed.report.page import FILE, FORMATS, Page
from testbed.results.directory import SUMMARY, Result
from testbed.scenario.problems import suggest
from testbed.studies import directory as study

_FIGURES = "figures"


def draw(directory: str | os.PathLike[str], figures: str | None = None) -> list[Path]:
    """The files written: the page, then each figure if a format is named."""
    if figures and figures.lower() not in FORMATS:
        raise InputError(f"--figures: there is no format '{figures}'. {suggest(figures, FORMATS)}")
    page = _page(place := Path(directory))
    page.write(place / FILE)
    return [
        place / FILE,
        *(page.save_figures(place / _FIGURES, figures.lower()) if figures else ()),
    ]


def _page(place: Path) -> Page:
    name = place.resolve().name
    try:
        if (place / SUMMARY).exists():
            return run.page(Result(place))
        if (place / study.COMPARISON).exists():
            return comparison.page(name, _read(place / study.COMPARISON))
        if (place / study.SWEEP).exists():
            table = pd.read_parquet((place / study.SWEEP).with_suffix(".parquet"))
            return sweep.page(name, _read(place / study.SWEEP), table)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{place}: its files are damaged or incomplete: {error!r}.") from error
    raise InputError(
        f"{place}: it is not the directory of a finished run, comparison or sweep, as it has no "
        f"{SUMMARY}, {study.COMPARISON} or {study.SWEEP}."
    )


def _read(file: Path) -> dict[str, Any]:
    document = json.loads(file.read_bytes())
    if not isinstance(document, dict):
        raise InputError(f"{file}: fabriclab did not write this.")
    if document["format"] != study.FORMAT:
        raise InputError(f"{file}: format {document['format']} needs a newer fabriclab.")
    return document
