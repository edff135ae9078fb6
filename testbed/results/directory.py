"""The run directory: claiming one, filling it, and reading it back."""

import itertools
import json
import os
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from testbed.defaults import LOGS
from testbed.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "summary.json"
SCENARIO = "scenario.yaml"
FORMAT = 1


def refuse_if_taken(directory: Path) -> None:
    if os.path.lexists(directory) and not (directory.is_dir() and not any(directory.iterdir())):
        raise _taken(directory)


def claim(directory: Path | None, name: str) -> Path:
    """Make a run directory that no other run has. By default it is runs/NAME-TIME."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = directory or Path("runs", stem + (f"-{attempt}" if attempt > 1 else ""))
        try:
            (directory or path.parent).mkdir(parents=True, exist_ok=True)
            try:
                path.mkdir(exist_ok=bool(directory))
                (path / LOGS).mkdir()  # of two runs that race for one directory, one fails here
            except FileExistsError:
                if directory:
                    raise _taken(directory) from None
                continue
        except OSError as error:
            raise InputError(
                f"{path}: cannot make the run directory: {error.strerror}. Choose another --out."
            ) from error
        break
    return path


def _taken(directory: Path) -> InputError:
    return InputError(
        f"{directory}: it already exists, and fabriclab never overwrites. Choose a new --out."
    )


def write(
    directory: Path, summary: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]
) -> None:
    """The summary comes last and whole, so a directory that has one is complete."""
    for name, table in tables.items():
        table.to_parquet(directory / f"{name}.parquet", index=False)
    draft = directory / f"{SUMMARY}.part"
    draft.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    draft.replace(directory / SUMMARY)


class Result:
    """A run directory. Each table is read when it is first used."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)
        file = self.directory / SUMMARY
        try:
            self.summary: dict[str, Any] = json.loads(file.read_bytes())
            version = self.summary["format"]
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}. Is this a finished run?") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file}: this is not the summary of a run.") from error
        if version != FORMAT:
            raise InputError(f"{file}: format {version} needs a newer fabriclab.")

    def __repr__(self) -> str:
        return f"Result({str(self.directory)!r})"

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        file = self.directory / f"{name}.parquet"
        if not file.exists():
            raise InputError(f"{file} is missing: the run's status is {self.summary['status']}.")
        return pd.read_parquet(file)

    @cached_property
    def flows(self) -> "pd.DataFrame":
        return self._table("flows")

    @cached_property
    def iterations(self) -> "pd.DataFrame":
        return self._table("iterations")

    @cached_property
    def queues(self) -> "pd.DataFrame":
        return self._table("queues")

    @cached_property
    def links(self) -> "pd.DataFrame":
        return self._table("links")

    @cached_property
    def queue_samples(self) -> "pd.DataFrame":
        return self._table("queue_samples")

    @cached_property
    def sender_samples(self) -> "pd.DataFrame":
        return self._table("sender_samples")

    @cached_property
    def rtts(self) -> "pd.DataFrame":
        return self._table("rtts")

    @cached_property
    def steps(self) -> "pd.DataFrame":
        return self._table("steps")

    @cached_property
    def requests(self) -> "pd.DataFrame":
        return self._table("requests")

    @cached_property
    def paths(self) -> "pd.DataFrame":
        return self._table("paths")

    @cached_property
    def critical_path(self) -> "pd.DataFrame":
        return self._table("critical_path")

    @cached_property
    def rules(self) -> "pd.DataFrame":
        return self._table("rules")

    @cached_property
    def queue_depths(self) -> "pd.DataFrame":
        return self._table("queue_depths")
