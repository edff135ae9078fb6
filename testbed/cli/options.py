"""The arguments that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.errors import InputError

Scenario = Annotated[Path, typer.Argument(metavar="SCENARIO", help="A YAML or JSON file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in dci.metro.distance=40km."),
]
Policy = Annotated[Path | None, typer.Option(metavar="FILE", help="Use this policy instead.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Use this seed instead.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new directory. Default: runs/NAME-TIME.")
]
Seeds = Annotated[int, typer.Option(metavar="N", help="How many, from the scenario's own seed up.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask.distributed scheduler.")
]


def parse_overrides(options: list[str] | None) -> dict[str, object]:
    overrides: dict[str, object] = {}
    for option in options or ():
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise InputError(f"--set {option}: write KEY=VALUE, as in dci.metro.distance=40km.")
        overrides.pop(key, None)  # they apply in the order given
        overrides[key] = value
    return overrides
