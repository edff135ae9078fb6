"""The run directory: claiming one, filling it, and reading it back.

`runner` claims and fills it. `cli`, `report`, `batch` and users' own code read it as a `Result`.
"""

import itertools
import json
import os
import re
import time
import unicodedata
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.support import textfile
from testbed.support.defaults import LOGS
from testbed.support.documents import Document, Json
from testbed.support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "summary.json"
SCENARIO = "scenario.yaml"
FORMAT = 1
_TABLES = {
    "flows": ("flow", "source", "goodput_bps"),
    "iterations": ("iteration", "start_s", "time_s"),
    "queues": ("port", "class", "utilization"),
    "links": ("port", "from", "to"),
    "queue_samples": ("time_s", "port", "depth_bytes"),
    "sender_samples": ("flow", "acknowledged_bytes"),
    "rtts": ("flow", "rtt_s"),
    "steps": ("step", "rank"),
    "requests": ("flow", "round_trip_s"),
    "paths": ("flow", "port", "share"),
    "critical_path": ("flow", "serialisation_s"),
    "rules": ("switch", "packets"),
    "queue_depths": ("port", "depth_bytes"),
}
"""Every table of a finished run, with some columns by which to know it from the others."""
_STATUSES = ("ok", "failed", "error", "interrupted")
_AS_WRITTEN = "Use the file as fabriclab wrote it."
_LONGEST_STEM = 50  # in characters, of up to four of a file name's 255 bytes each


def refuse_if_taken(directory: Path) -> None:
    """Raise InputError if anything but an empty directory is at this path."""
    try:
        if os.path.lexists(directory) and not (directory.is_dir() and not any(directory.iterdir())):
            raise _taken(directory)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot look into it: {error.strerror}. Choose another --out."
        ) from error


def claim(directory: Path | None, name: str) -> Path:
    """Make a run directory that no other run has. By default it is runs/NAME-TIME."""
    stem = f"{plain_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}"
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


def plain_name(name: str) -> str:
    """Make a name for a file from a user's, which needs no quotes when pasted into a shell."""
    return re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", name))[-_LONGEST_STEM:]


def _taken(directory: Path) -> InputError:
    return InputError(
        f"{directory}: it already exists, and fabriclab never overwrites. Choose a new --out."
    )


def write(directory: Path, summary: Document, tables: Mapping[str, "pd.DataFrame"]) -> None:
    """Write a run's tables and then its summary.

    The summary comes last and whole, so a directory that has one is complete.
    """
    for name, table in tables.items():
        table.to_parquet(directory / f"{name}.parquet", index=False)
    draft = directory / f"{SUMMARY}.part"
    draft.write_text(json.dumps(summary.to_json(), indent=2, allow_nan=False) + "\n")
    draft.replace(directory / SUMMARY)


def read(file: Path, what: str, version: int) -> Json:
    """Read one of fabriclab's own JSON files, which an editor may have saved since.

    Raises InputError unless its format number is `version`.
    """
    document = textfile.read_json(file, _AS_WRITTEN)
    if not isinstance(document, dict) or not isinstance(document.get("format"), int | float):
        raise InputError(f"{file}: this is not {what}: it has no format number. {_AS_WRITTEN}")
    if document["format"] != version:
        raise InputError(f"{file}: format {document['format']} needs a newer fabriclab.")
    return document


def expect(holds: bool, file: Path, what: str) -> None:
    """Raise InputError, saying `what` is wrong with a saved file, unless the condition holds."""
    if not holds:
        raise InputError(f"{file}: {what}. {_AS_WRITTEN}")


def check_agreement(run: "Result") -> None:
    """Raise InputError if a finished run's main tables and its summary count other packets."""
    flows, links, packets = run.flows, run.links, run.summary["packets"]
    agreeing = {
        "flows": flows["data_packets"].sum() == run.summary["data_packets"],
        "links": links["queue_drops"].sum() == packets["queue_drops"],
        "queues": run.queues["packets"].sum() <= links["sent"].sum(),  # links count until drained
    }
    for name, agrees in agreeing.items():
        cause = "it is from another run than the files beside it, as their packets differ"
        expect(bool(agrees), run.directory / f"{name}.parquet", cause)


class Result:
    """A run directory. Each table is read when it is first used."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)
        file = self.directory / SUMMARY
        if not os.path.lexists(file):
            raise InputError(f"{file}: there is no such file. Is this a finished run?")
        self.summary = read(file, "the summary of a run", FORMAT)
        status, workloads = self.summary.get("status"), self.summary.get("workloads", {})
        expect(status in _STATUSES, file, f"status is {status!r}, not {' or '.join(_STATUSES)}")
        # The text "false" would pass for true.
        flags = [self.summary.get("trusted")]
        for entry in workloads.values() if isinstance(workloads, dict) else [None]:
            flags.append(entry.get("completed") if isinstance(entry, dict) else None)
        cause = "trusted, or a workload's completed, is neither true nor false"
        expect(all(isinstance(flag, bool) for flag in flags), file, cause)

    def __repr__(self) -> str:
        return f"Result({str(self.directory)!r})"

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        file = self.directory / f"{name}.parquet"
        if not file.exists():
            status = self.summary["status"]
            expect(status not in ("ok", "failed"), file, "it is missing")
            raise InputError(f"{file} is missing: the run's status is {status}.")
        try:
            table = pd.read_parquet(file)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{file}: it is damaged or incomplete ({error}). {_AS_WRITTEN}"
            ) from None
        lacking = [column for column in _TABLES[name] if column not in table]
        expect(not lacking, file, f"it is not the table {name}: it lacks {', '.join(lacking)}")
        return table

    @cached_property
    def flows(self) -> "pd.DataFrame":
        """The table with a row for each connection."""
        return self._table("flows")

    @cached_property
    def iterations(self) -> "pd.DataFrame":
        """The table with a row for each iteration or checkpoint of a workload."""
        return self._table("iterations")

    @cached_property
    def queues(self) -> "pd.DataFrame":
        """The table of each queue's totals, with a row for each port and class."""
        return self._table("queues")

    @cached_property
    def links(self) -> "pd.DataFrame":
        """The table of what became of the packets, with a row for each port."""
        return self._table("links")

    @cached_property
    def queue_samples(self) -> "pd.DataFrame":
        """The table of each queue's depth and counters over time."""
        return self._table("queue_samples")

    @cached_property
    def sender_samples(self) -> "pd.DataFrame":
        """The table of each connection's rate, window and acknowledged bytes over time."""
        return self._table("sender_samples")

    @cached_property
    def rtts(self) -> "pd.DataFrame":
        """The table with a row for each round trip that was measured."""
        return self._table("rtts")

    @cached_property
    def steps(self) -> "pd.DataFrame":
        """The table with a row for each rank's part in a step of an iteration."""
        return self._table("steps")

    @cached_property
    def requests(self) -> "pd.DataFrame":
        """The table with a row for each read, request or probe."""
        return self._table("requests")

    @cached_property
    def paths(self) -> "pd.DataFrame":
        """The table of the ports that each stream crossed, at first and after each reroute."""
        return self._table("paths")

    @cached_property
    def critical_path(self) -> "pd.DataFrame":
        """The table of the computations and transfers that each workload waited for."""
        return self._table("critical_path")

    @cached_property
    def rules(self) -> "pd.DataFrame":
        """The table of the controller's counters, with a row for each switch and counter."""
        return self._table("rules")

    @cached_property
    def queue_depths(self) -> "pd.DataFrame":
        """The table of the time that each queue spent at each depth after the warm-up."""
        return self._table("queue_depths")
