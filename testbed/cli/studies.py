"""The verbs that make many runs: `compare`, `sweep` and `tune`. `cli.main` registers them."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import typer

from testbed.cli import console
from testbed.cli.options import (
    JsonOption,
    OutOption,
    PolicyOption,
    ScenarioArgument,
    SchedulerOption,
    SeedsOption,
    SetOption,
    completing,
    parse_overrides,
)
from testbed.scenario import bundled
from testbed.support.defaults import DEFAULT_AT_ONCE, DEFAULT_MARGIN, DEFAULT_SEEDS, DEFAULT_TRIALS
from testbed.support.errors import InputError, RunError

MarginOption = Annotated[
    str, typer.Option(metavar="PERCENT", help="A change within this counts as the same.")
]


def compare(
    scenario: ScenarioArgument,
    arms: Annotated[
        list[str],
        typer.Argument(
            metavar="ARM",
            help="Each a policy, KEY=VALUE, or as-is. More scenarios may come first.",
            autocompletion=completing(bundled.POLICIES),
        ),
    ],
    overrides: SetOption = None,
    seeds: SeedsOption = DEFAULT_SEEDS,
    margin: MarginOption = DEFAULT_MARGIN,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="GATE", help="Exit with 1 unless it holds: 'job.time_s<=+2%'."),
    ] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Repeat at half the shrink.")] = False,
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test policies or settings against the first one."""
    from testbed.batch import cases
    from testbed.cli import batch

    scenarios, arms = cases.split(scenario, arms)
    prepared = cases.prepare(
        scenarios,
        arms,
        overrides=parse_overrides(overrides),
        seeds=seeds,
        margin=margin,
        require=require or (),
        confirm=confirm,
        out=out,
    )
    with console.progress() as progress:
        document, directory = prepared.execute(scheduler, progress)
    comparisons = document.comparisons
    if as_json:
        console.json(document.to_json() | {"directory": str(directory)})
    else:
        batch.comparisons(comparisons)
        console.results(directory)
    console.warn(_of_each({name: each.warnings for name, each in comparisons.items()}))
    if not document.passed:
        errors = {name: map(": ".join, each.errors.items()) for name, each in comparisons.items()}
        raise RunError("\n".join(_of_each(errors)) or "A requirement was not met.")


def _of_each(texts: Mapping[str, Iterable[str]]) -> list[str]:
    """Put the scenario's name before each text, if there are several scenarios."""
    return [f"{name}: " * (len(texts) > 1) + text for name, own in texts.items() for text in own]


def sweep(
    scenario: ScenarioArgument,
    vary: Annotated[list[str], typer.Option(metavar="KEY=V1,V2", help="One axis of the grid.")],
    overrides: SetOption = None,
    policy: PolicyOption = None,
    seeds: SeedsOption = 1,
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a grid of settings into one table."""
    from testbed.batch.sweep import Sweep, parse_axis
    from testbed.cli import batch

    if len(axes := dict(map(parse_axis, vary))) < len(vary):
        raise InputError("--vary: a key is given twice. List all its values in one.")
    changes = parse_overrides(overrides)
    prepared = Sweep(scenario, axes, overrides=changes, policy=policy, seeds=seeds, out=out)
    console.warn(prepared.warnings)
    with console.progress() as progress:
        table, directory = prepared.execute(scheduler, progress)
    if as_json:
        batch.as_json(table, directory, prepared.warnings)
    else:
        batch.sweep(table, list(axes), list(prepared.headlines))
        console.results(directory)
    if "warnings" in table and (warned := table["warnings"].fillna("").astype(bool).sum()):
        console.warn([f"{warned} of the runs drew warnings: see that column of sweep.csv."])
    if errors := [f"point {n}: {e}" for n, e in table[["point", "error"]].dropna().to_numpy()]:
        raise RunError("\n".join(dict.fromkeys(errors)))


def tune(
    scenario: ScenarioArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW..HIGH|V1,V2", help="Default: what the diagnosis points to."),
    ] = None,
    minimize: Annotated[str | None, typer.Option(metavar="METRIC", help="As in compare.")] = None,
    maximize: Annotated[str | None, typer.Option(metavar="METRIC")] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="GATE", help="The winner must keep to it: 'copy.goodput_bps>50Gbps'."),
    ] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="Settings to run.")] = DEFAULT_TRIALS,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs for each trial.")] = 1,
    confirm_seeds: Annotated[
        int, typer.Option(metavar="N", help="Fresh seeds on which to test the winner.")
    ] = DEFAULT_SEEDS,
    margin: MarginOption = DEFAULT_MARGIN,
    at_once: Annotated[
        int, typer.Option(metavar="N", help="Trials that may run side by side.")
    ] = DEFAULT_AT_ONCE,
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for the best settings, and test the winner on fresh seeds."""
    from testbed.batch.tuning.tuner import Effort, Tuner
    from testbed.cli import batch
    from testbed.diagnosis.explanation import as_flags

    axes: dict[str, str] = {}
    for key, equals, text in (option.partition("=") for option in vary or ()):
        if not (key and equals) or key in axes:
            raise InputError(f"--vary {key}: write each key once, as KEY=LOW..HIGH or KEY=V1,V2.")
        axes[key] = text
    tuner = Tuner(
        scenario,
        axes,
        minimize=minimize,
        maximize=maximize,
        require=require or (),
        overrides=parse_overrides(overrides),
        policy=policy,
        effort=Effort(trials, seeds, confirm_seeds, at_once, margin),
        out=out,
    )
    with console.progress() as progress:
        proposed = tuner.propose(scheduler, progress)
    if proposed:
        console.say(f"The diagnosis points to: {as_flags(proposed, '--vary')}", stderr=as_json)
    with console.progress() as progress:
        document, directory = tuner.execute(scheduler, progress)
    if as_json:
        console.json(document.to_json() | {"directory": str(directory)})
    else:
        batch.tuning(document, directory)
    console.warn(document.warnings)
