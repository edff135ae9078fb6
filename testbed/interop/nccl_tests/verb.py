"""`fabriclab nccl` from start to end: the sweep, the verdict on a log, and the calibration to it.

`cli.nccl` and `api` check a `SizeSweep` and have it executed here.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from testbed.interop import verbs
from testbed.interop.nccl_tests import fitting, possible, verdict
from testbed.interop.nccl_tests.sweep import TABLE, SizeSweep
from testbed.report.page import FILE
from testbed.results import directory as run_directory
from testbed.support import units
from testbed.support.documents import Document, Json, Number
from testbed.support.errors import InputError
from testbed.support.progress import Progress

_MOST_ROUNDS, _GOOD_ENOUGH, _HOPELESS = 2, 0.04, 0.25
"""The fits to try, the median error at which to stop, and that at which to refuse the log."""


class CalibratedFigure(Document):
    """One key of `timing` and its values, with the median error of the sizes that it affects."""

    key: str
    before: str
    after: str
    sizes: int
    error_before: Number
    error_after: Number


class Calibration(Document):
    """The scenario that was written, its fitted figures, and the median error of all sizes."""

    file: str
    figures: list[CalibratedFigure]
    error_before: Number
    error_after: Number


class SweepOutcome(NamedTuple):
    """All that the verb has to show. The verdict is empty without a log."""

    table: pd.DataFrame
    directory: Path
    verdict: list[str]
    plot: Path | None
    calibration: Calibration | None

    def extras(self) -> Json:
        """Give what a log adds to the JSON, beside the rows."""
        found: Json = (
            {"verdict": " ".join(self.verdict), "plot": str(self.plot)} if self.plot else {}
        )
        return found | ({"calibration": self.calibration.to_json()} if self.calibration else {})


def check_calibration(sweep: SizeSweep, file: Path) -> None:
    """Raise an InputError unless a calibration to the sweep's log can be made and saved."""
    if not sweep.log:
        raise InputError("--calibrate: there is no log to fit to. Add --against LOG.")
    verbs.check_writable(file)
    if not sweep.under_nccl:
        raise InputError(
            "--calibrate: it fits NCCL's figures, and the ideal library has none. "
            "Use version: 2, or give the collective library: nccl."
        )
    objections = (
        possible.objection(
            sweep.scenario_of(case), sweep.collectives.algorithm(case.kind), row, case.groups
        )
        for _, case, row in sweep.points
        if row
    )
    if why := next(iter(sweep.mismatches), None) or next(filter(None, objections), None):
        raise _not_this_hardware(sweep, why)


def _not_this_hardware(sweep: SizeSweep, why: str) -> InputError:
    return InputError(
        f"{sweep.log}: the scenario's hardware could not have produced this log: {why}. "
        "Describe the servers, GPUs and NICs that it ran on."
    )


def execute(sweep: SizeSweep, calibrate: Path | None, progress: Progress) -> SweepOutcome:
    """Run a sweep, fit it to its log if `calibrate` names a file, and save the results."""
    directory = run_directory.claim(sweep.out, f"{sweep.name}-nccl")
    table, calibration = sweep.run(directory, progress), None
    (directory / "logs").rmdir()
    table.to_csv(directory / TABLE, index=False)
    if calibrate and not table["error"].notna().any():
        table, calibration = _calibrate(sweep, table, directory, calibrate, progress)
        (directory / TABLE).rename(directory / f"uncalibrated-{TABLE}")
        table.to_csv(directory / TABLE, index=False)
    if not sweep.log:
        return SweepOutcome(table, directory, [], None, None)
    said = list(verdict.sentences(table, sweep.mismatches))
    (page := verdict.page(sweep.name, table, said, sweep.warnings)).write(directory / FILE)
    (plot,) = page.save_figures(directory, "svg")
    return SweepOutcome(table, directory, said, plot, calibration)


def _calibrate(
    sweep: SizeSweep, table: pd.DataFrame, directory: Path, file: Path, progress: Progress
) -> tuple[pd.DataFrame, Calibration]:
    before = rows = verdict.usable(table)
    case_of = {(point.test, point.case.size): point.case for point in sweep.points}
    cases = (case_of[key] for key in zip(rows["test"], rows["size_bytes"], strict=True))
    response = fitting.Response(list(map(sweep.scenario_of, cases)))
    best, fitted, figures = table, list[fitting.FittedFigure](), dict[str, float]()
    for number in range(1, _MOST_ROUNDS + 1):
        progress("Fitting", None)
        found = fitting.fit(response, rows, figures)
        figures = {each.key: each.after for each in found}
        table = sweep.changed(_settings(sweep, figures)).run(directory / f"fit{number}", progress)
        if table["error"].notna().any():
            break
        rows = verdict.usable(table)
        kept = verdict.usable(best)
        if all(error(rows) <= error(kept) for error in (_mean_error, verdict.median_error)):
            best, fitted = table, found
        if verdict.median_error(rows) < _GOOD_ENOUGH:
            break
    after = verdict.usable(best)
    if (left := verdict.median_error(after)) > _HOPELESS:
        why = (
            f"the closest figures of NCCL leave a median error of {left:.0%}, as {directory} shows"
        )
        raise _not_this_hardware(sweep, why)
    settings = _settings(sweep, {each.key: each.after for each in fitted})
    note = f"# Its timing was fitted to a log of nccl-tests, with a median error of {left:.1%}.\n"
    verbs.write({file: note + sweep.written_with(settings)})
    return best, Calibration(
        file=str(file),
        figures=[
            CalibratedFigure(
                key=each.key,
                before=_written(each.key, each.before),
                after=_written(each.key, each.after),
                sizes=len(each.rows),
                error_before=verdict.median_error(before.loc[each.rows]),
                error_after=verdict.median_error(after.loc[each.rows]),
            )
            for each in fitted
        ],
        error_before=verdict.median_error(before),
        error_after=left,
    )


def _mean_error(rows: pd.DataFrame) -> float:
    return float((rows["ratio"] - 1).abs().mean())


def _settings(sweep: SizeSweep, figures: Mapping[str, float]) -> dict[str, str]:
    return {
        f"sites.{site}.timing.{key}": _written(key, value)
        for site in sweep.sites
        for key, value in figures.items()
    }


def _written(key: str, value: float) -> str:
    if not key.endswith("rate"):
        return units.exactly(float(f"{value:.3g}"), "s")
    return f"{value / 8e9:.4g}GB/s" if value < math.inf else "unlimited"
