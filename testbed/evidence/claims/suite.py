"""Running the claims, and saving what they found. `cli.evidence` and `api` call this."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from testbed import runner
from testbed.batch import directory
from testbed.evidence.claims import hardware, htsim, links, tcp
from testbed.evidence.claims.claim import Keys, Reading
from testbed.report.page import FILE, Page, Section, Table
from testbed.results import directory as run_directory
from testbed.results.directory import Result
from testbed.scenario.load import Draft
from testbed.scenario.problems import suggest
from testbed.support import parallel, spreadsheet
from testbed.support.defaults import LOGS
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress
from testbed.support.units import roughly

CLAIMS = links.CLAIMS | tcp.CLAIMS | hardware.CLAIMS | htsim.CLAIMS
TABLE = "validation.csv"
HEADINGS = ("Case", "Expected", "Measured", "Error", "Tolerance", "Result")


def validate(
    names: Sequence[str], engine: str, out: Path | None, progress: Progress
) -> tuple[pd.DataFrame, Path]:
    """Run the named claims, or all. Give a row for each reading, and the output directory.

    No cached run is reused.
    """
    chosen = list(dict.fromkeys(str(name).lower() for name in names)) or list(CLAIMS)
    if unknown := [name for name in chosen if name not in CLAIMS]:
        raise InputError(f"There is no check '{unknown[0]}'. {suggest(unknown[0], CLAIMS)}")
    runner.check_engine(engine)
    if out:
        run_directory.refuse_if_taken(out)
    place = run_directory.claim(out, "validation")
    (place / LOGS).rename(place / directory.RUNS)
    slowest_first = reversed(chosen)
    tasks = {name: functools.partial(_measure, name, engine, place) for name in slowest_first}
    found = parallel.run_all(tasks, "Validating", progress)
    table = pd.DataFrame(
        {"claim": name, **reading._asdict(), "error": reading.error, "met": reading.met}
        | {"statement": CLAIMS[name].statement, "source": CLAIMS[name].source}
        for name in chosen
        for reading in found[name]
    )
    table["explanation"] = table.pop("if_missed").mask(table["met"], "")
    (place / TABLE).write_text(spreadsheet.to_csv(table), encoding="utf-8")
    _page(table).write(place / FILE)
    return table, place


def _measure(name: str, engine: str, place: Path, progress: Progress) -> list[Reading]:
    numbers = itertools.count()

    def run(scenario: Keys | Draft) -> Result:
        out = place / directory.RUNS / f"{name}-{next(numbers)}"
        draft = scenario if isinstance(scenario, Draft) else Draft(scenario)
        result = runner.Run(draft, (), engine, "os-ken", out).execute(progress)
        if flaw := result.summary.get("error") or "; ".join(result.summary["untrusted_because"]):
            raise RunError(f"The run in {out} gave no result to trust: {flaw}")
        return result

    return list(CLAIMS[name].measure(run))


def in_words(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    """Format readings as rows of text, with a cell for each of `HEADINGS`."""

    def value(number: float, unit: str) -> str:
        return roughly(number, unit) if unit else f"{number:.4g}"

    return [
        (
            row["case"],
            *(value(row[key], row["unit"]) for key in ("expected", "measured")),
            "-" if pd.isna(row["error"]) else f"{row['error']:+.2%}",
            f"±{row['tolerance']:.1%}"
            if row["tolerance"]
            else "at least"
            if row["at_least"]
            else "none",
            "met" if row["met"] else "MISSED",
        )
        for _, row in rows.iterrows()
    ]


def explanations(rows: pd.DataFrame) -> list[str]:
    """List a sentence for each distinct cause of the misses among these readings."""
    missed = rows.loc[~rows["met"], "explanation"].unique()
    return [f"Missed: {why or 'the cause is not known.'}" for why in missed]


def unexplained(table: pd.DataFrame) -> int:
    """Count the readings that missed their tolerance with no known cause."""
    return int((~table["met"] & (table["explanation"] == "")).sum())


def finding(table: pd.DataFrame) -> str:
    """Say how many readings met their tolerance, and how many missed for a known cause."""
    known = int((~table["met"]).sum()) - unexplained(table)
    text = f"{table['met'].sum()} of {len(table)} readings are within their tolerance."
    return text + f" Misses with a known cause: {known}." * bool(known)


def _page(table: pd.DataFrame) -> Page:
    sections = []
    for name, rows in table.groupby("claim", sort=False):
        claim, words = CLAIMS[str(name)], pd.DataFrame(in_words(rows), columns=list(HEADINGS))
        readings = Table(str(name), words, f"Source: {claim.source}.", saved=rows)
        sections.append(Section(str(name), [claim.statement, readings, *explanations(rows)]))
    return Page("fabriclab validate", finding(table), sections)
