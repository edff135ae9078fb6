"""The arguments and options that several verbs of `cli` share."""

import contextlib
import gc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from testbed.scenario import bundled
from testbed.support.defaults import ENGINES
from testbed.support.errors import InputError


def completing(names: Iterable[str]) -> Callable[[str], list[str]]:
    """Make a tab completer that offers these names, or leaves it to the shell if a file fits."""

    def complete(incomplete: str) -> list[str]:
        if any(entry.name.startswith(incomplete) for entry in Path().glob("[!.]*")):
            return []
        return [name for name in names if name.startswith(incomplete)]

    return complete


ScenarioArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SCENARIO",
        help="A YAML or JSON file, or a bundled experiment.",
        callback=bundled.scenario,
        autocompletion=completing(bundled.EXPERIMENTS),
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in dci.metro.distance=40km."),
]
PolicyOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Use this policy instead, or a bundled one.",
        callback=bundled.policy,
        autocompletion=completing(bundled.POLICIES),
    ),
]
EngineOption = Annotated[
    str,
    typer.Option(
        metavar="|".join(ENGINES),
        help="What provides the kernel.",
        autocompletion=completing(ENGINES),
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
SeedOption = Annotated[int | None, typer.Option(metavar="N", help="Use this seed instead.")]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new directory. Default: runs/NAME-TIME.")
]
SeedsOption = Annotated[
    int, typer.Option(metavar="N", help="How many, from the scenario's own seed up.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask.distributed scheduler.")
]


def parse_overrides(options: list[str] | None) -> dict[str, object]:
    """Turn the `--set KEY=VALUE` options into a dict, in the order in which they apply."""
    overrides: dict[str, object] = {}
    for option in options or ():
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise InputError(f"--set {option}: write KEY=VALUE, as in dci.metro.distance=40km.")
        overrides.pop(key, None)  # they apply in the order given
        overrides[key] = value
    return overrides


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Pause Python's collector. A large scenario makes millions of objects, and little garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
