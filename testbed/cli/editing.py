"""The verbs that help with writing a scenario: `experiments` and `schema`.

`cli.main` registers them.
"""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.cli.options import completing
from testbed.scenario import bundled
from testbed.support.errors import InputError


def experiments(
    copy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Copy this one, with its policies.",
            autocompletion=completing(bundled.EXPERIMENTS | bundled.POLICIES),
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to copy it. Default: here.")
    ] = None,
) -> None:
    """List the bundled experiments and policies, or copy one."""
    if copy is not None:
        for file, written in bundled.copy(copy, out or Path()).items():
            console.say(f"Wrote {file}" if written else f"Kept your {file}")
        return
    if out:
        raise InputError("--out says where to copy. Add --copy NAME.")
    for heading, files in (("Experiment", bundled.EXPERIMENTS), ("Policy", bundled.POLICIES)):
        console.table(2, (heading, "About"), ((n, bundled.headline(f)) for n, f in files.items()))
    console.say("Run one with: fabriclab run NAME [--policy NAME]")
    console.say("To edit one: fabriclab experiments --copy NAME")


def schema(
    name: Annotated[
        str,
        typer.Argument(metavar="scenario|policy|summary|comparison|cases|tuning|request|capacity"),
    ] = "scenario",
) -> None:
    """Print the JSON Schema of a file that fabriclab reads or writes."""
    from testbed.capacity.document import CapacityDocument
    from testbed.results.comparison import CasesDocument, ComparisonDocument
    from testbed.results.request import RequestDocument
    from testbed.results.summary import BrokenRun, Summary
    from testbed.results.tuning import TuningDocument
    from testbed.scenario.problems import suggest
    from testbed.scenario.schema import FORMATS, generate
    from testbed.support.documents import schema_of

    written = {
        "summary": Summary | BrokenRun,
        "comparison": ComparisonDocument,
        "cases": CasesDocument,
        "tuning": TuningDocument,
        "request": RequestDocument,
        "capacity": CapacityDocument,
    }
    if (name := name.lower()) not in (*FORMATS, *written):
        raise InputError(f"There is no format '{name}'. {suggest(name, (*FORMATS, *written))}")
    console.json(schema_of(name, written[name]) if name in written else generate(name))
