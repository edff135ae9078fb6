"""A study's directory. One that was interrupted may be named again; a finished one may not."""

from pathlib import Path

from testbed.records import LOGS
from testbed.results import directory as run_directory

RUNS = "runs"
_UNFINISHED = "unfinished"


def refuse_if_taken(out: Path | None) -> None:
    if out and not (out / _UNFINISHED).is_file():
        run_directory.refuse_if_taken(out)


def claim(out: Path | None, name: str) -> Path:
    if out and (out / _UNFINISHED).is_file():
        return out
    directory = run_directory.claim(out, name)
    (directory / _UNFINISHED).write_text("Run the same command again to finish it.\n")
    (directory / LOGS).rename(directory / RUNS)
    return directory


def finish(directory: Path) -> None:
    (directory / _UNFINISHED).unlink()
