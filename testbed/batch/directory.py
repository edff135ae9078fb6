"""The directory of a batch of runs, such as a comparison or a sweep.

One that was interrupted may be named again; a finished one may not. `batch.compare`, `batch.sweep`
and `evidence` keep their runs in one.
"""

import json
import os
from pathlib import Path

from testbed.contract.records import LOGS
from testbed.results import directory as run_directory
from testbed.support.documents import Document

RUNS = "runs"
MOST_RUNS = 10_000
_UNFINISHED = "unfinished"


def refuse_if_taken(out: Path | None) -> None:
    """Raise InputError if `out` is in use by anything but an unfinished batch."""
    if out and not os.path.lexists(out / _UNFINISHED):
        run_directory.refuse_if_taken(out)


def claim(out: Path | None, name: str, holder: str = RUNS) -> Path:
    """Make a batch's directory and mark it unfinished, or take up an unfinished one at `out`.

    `holder` names the folder for its runs.
    """
    if out and os.path.isfile(out / _UNFINISHED):  # noqa: PTH113  it must not raise
        return out
    directory = run_directory.claim(out, name)
    (directory / _UNFINISHED).write_text("Run the same command again to finish it.\n")
    (directory / LOGS).rename(directory / holder)
    return directory


def part(directory: Path) -> Path:
    """Let a batch inside an unfinished one be made again, even if it finished. Give its path."""
    if directory.is_dir():
        (directory / _UNFINISHED).touch()
    return directory


def write(file: Path, text: str) -> None:
    """Write one of a batch's files. A name that was no valid text on disk gets question marks."""
    file.write_text(text, encoding="utf-8", errors="replace")


def conclude(directory: Path, file: str, document: Document, *, finished: bool) -> None:
    """Write a batch's JSON document and its report, and mark the batch finished if it is."""
    from testbed.report.draw import draw  # pandas is slow to import

    (directory / file).write_text(json.dumps(document.to_json(), indent=2, allow_nan=False) + "\n")
    draw(directory)
    if finished:
        finish(directory)


def finish(directory: Path) -> None:
    """Mark a batch as finished, so that its directory cannot be named again."""
    (directory / _UNFINISHED).unlink()
