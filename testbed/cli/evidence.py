"""The verbs that rerun fabriclab's own evidence: `validate` and `study`.

`cli.main` registers them.
"""

from typing import Annotated

import typer

from testbed.cli import console
from testbed.cli.options import EngineOption, JsonOption, OutOption, SchedulerOption, completing
from testbed.scenario import bundled
from testbed.support.errors import RunError


def _claims(incomplete: str) -> list[str]:
    from testbed.evidence.claims.suite import CLAIMS

    return [name for name in CLAIMS if name.startswith(incomplete)]


def validate(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME", help="Such as transfer or reno. Default: all.", autocompletion=_claims
        ),
    ] = None,
    engine: EngineOption = "auto",
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rerun laws and hardware results, and show each error."""
    from testbed.cli import batch
    from testbed.evidence.claims import suite

    with console.progress() as progress:
        table, directory = suite.validate(names or (), engine.lower(), out, progress)
    if as_json:
        batch.as_json(table, directory, [])
    else:
        for name, rows in table.groupby("claim", sort=False):
            console.say(f"{name}: {rows['statement'].iloc[0]}", "bold")
            console.say(f"Source: {rows['source'].iloc[0]}.")
            for text in suite.explanations(rows):
                console.say(text, "yellow")
            console.table(1, suite.HEADINGS, suite.in_words(rows))
        console.say(suite.finding(table))
        console.results(directory)
    if count := suite.unexplained(table):
        raise RunError(f"Readings that missed without a known cause: {count}.")


def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="|".join(bundled.STUDIES), autocompletion=completing(bundled.STUDIES)
        ),
    ],
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rerun a bundled study, and draw its figures. An interrupted one resumes."""
    from testbed.cli import batch
    from testbed.evidence.studies.study import conduct

    with console.progress() as progress:
        table, page, directory = conduct(name, scheduler, out, progress)
    if as_json:
        batch.as_json(table, directory, page.warnings)
    else:
        console.say(page.finding)
        console.results(directory)
    console.warn(page.warnings)
