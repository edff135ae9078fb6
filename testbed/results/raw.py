"""A run's raw records, which stay in its work directory until its tables are safely written.

`runner` notes beside them what else the summary needs, so that `fabriclab tabulate` can finish a
run whose tabulating failed or was interrupted.
"""

import pickle
from pathlib import Path

from testbed.contract import records
from testbed.contract.pace import Abilities
from testbed.contract.plan import Plan
from testbed.results.summary import RunHeader, WallTimes
from testbed.support.documents import Document, damage
from testbed.support.errors import InputError

_NOTE = "run.json"


class RunNote(Document):
    """What the host knew of a run when its guest had finished."""

    header: RunHeader
    host_warnings: list[str]
    """The warnings about engines and the qdisc, which follow the lab's own."""
    wall_s: WallTimes
    kernel: Abilities

    def save(self, work: Path) -> None:
        """Write the note in the work directory, beside the records."""
        (work / _NOTE).write_text(self.model_dump_json(exclude_unset=True), "utf-8")


def read_note(directory: Path) -> RunNote:
    """Read the note of a run that kept its records, or raise InputError."""
    file = directory / records.WORK / _NOTE
    if not file.is_file():
        raise InputError(
            f"{directory}: it has no raw records. Only a run whose tables could not be written "
            "keeps them."
        )
    try:
        return RunNote.model_validate_json(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: it is damaged: {damage(error)}.") from error


def read_records(directory: Path, plan: Plan) -> records.Records:
    """Read a run's kept records, or raise InputError if they are not those of this plan."""
    try:
        found = records.load(directory / records.WORK, records.Records)
        sizes = len(found.at_end), len(found.flows), list(found.jobs)
    except (OSError, EOFError, pickle.UnpicklingError, AttributeError, TypeError) as error:
        raise InputError(f"{directory}: its raw records are damaged: {error}.") from error
    if sizes != (len(plan.ports), len(plan.connections), [job.name for job in plan.jobs]):
        raise InputError(f"{directory}: its raw records are not those of its scenario.yaml.")
    return found
