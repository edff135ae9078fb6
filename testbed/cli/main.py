"""The entry point of the `fabriclab` command, with its verbs and exit statuses.

The installed script calls `main`. `learn --recorded` works without Linux, so each verb imports for
itself whatever needs Mininet.
"""

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import (
    capacity,
    console,
    doctor,
    editing,
    evidence,
    kernel,
    learn,
    nccl,
    studies,
    switches,
    traces,
)
from testbed.cli.options import (
    EngineOption,
    JsonOption,
    OutOption,
    PolicyOption,
    ScenarioArgument,
    SeedOption,
    SetOption,
    parse_overrides,
    without_collecting,
)
from testbed.support.defaults import CONTROLLERS
from testbed.support.documents import Json
from testbed.support.errors import InputError, RunError

FAILED, BAD_INPUT = 1, 2
_OBJECTS_PER_COLLECTION = 200_000  # Python's default spends a tenth of a short run collecting

app = typer.Typer(
    help="A packet-level testbed for AI training networks that span datacenters.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the boxed help shows a flag as if it took a value
)
app.add_typer(switches.importing, name="import")
app.add_typer(switches.exporting, name="export")


def _version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        console.say(f"fabriclab {importlib.metadata.version('fabriclab')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    scenario: ScenarioArgument,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    seed: SeedOption = None,
    pcap: Annotated[
        list[str] | None, typer.Option(metavar="DCI", help="Write this DCI's frames to DCI.pcap.")
    ] = None,
    engine: EngineOption = "auto",
    controller: Annotated[str, typer.Option(metavar="|".join(CONTROLLERS))] = "os-ken",
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Run it again with twice the GPUs or packets.")
    ] = False,
    try_advice: Annotated[
        bool, typer.Option("--try-advice", help="Also run the diagnosis's best suggestions.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a scenario on real packets."""
    from testbed.batch.follow_ups import FollowedRun
    from testbed.cli import display
    from testbed.report.draw import draw
    from testbed.scenario.load import Draft

    draft = Draft(scenario, parse_overrides(overrides), policy, seed)
    how = engine.lower(), controller.lower()
    prepared = FollowedRun(draft, pcap or (), *how, out, confirm=confirm, try_advice=try_advice)
    early = prepared.outline.warnings
    if as_json:
        console.warn(early)
    else:
        display.classes(prepared.outline)
        display.scaling(prepared.outline)
    with console.progress() as progress:
        result = prepared.execute(progress)
    if as_json:
        console.json(result.summary | {"directory": str(result.directory)})
    else:
        display.result(result)
    console.warn(text for text in result.summary["warnings"] if text not in early)
    draw(result.directory)
    if result.summary["status"] != "ok":
        raise RunError(result.summary["error"])


@app.command()
def check(
    scenario: ScenarioArgument,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Validate a scenario without running it."""
    from testbed import runner
    from testbed.cli import display
    from testbed.planner import layout
    from testbed.scaling.choice import gpus_of
    from testbed.scenario.load import Draft

    with without_collecting():
        outline = runner.check(Draft(scenario, parse_overrides(overrides), policy))
    scale = outline.scale
    if problem := layout.too_large(outline.scenario):
        outline.warnings.append(f"`run` would refuse it, though `plan` takes it: {problem}")
    if as_json:
        found: Json = {
            "shrink": scale.shrink,
            "dilation": scale.dilation,
            "packets": outline.packets,
        }
        summary = outline.scenario.stand_in.summary
        about = {"emulated_gpus": gpus_of(outline.scenario)}
        found |= about | ({"scaling": summary.to_json()} if summary else {})
        console.json(found | {"warnings": outline.warnings})
        console.warn(outline.warnings)
        return
    display.classes(outline)
    display.chosen(outline)
    display.scaling(outline)
    console.say(
        f"The scenario is valid (shrink {scale.shrink:g}, dilation {scale.dilation:g})."
        + f" It sends about {outline.packets:,} packets or more." * bool(outline.packets)
    )


app.command()(studies.compare)
app.command()(studies.sweep)
app.command()(studies.tune)
app.command()(switches.request)
app.command()(nccl.nccl)


@app.command()
def shell(
    scenario: ScenarioArgument,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    seed: SeedOption = None,
    engine: Annotated[str, typer.Option(metavar="auto|uml|native")] = "auto",
    out: OutOption = None,
) -> None:
    """Open Mininet's prompt on the live fabric."""
    from testbed.cli import shell as prompt
    from testbed.scenario.load import Draft

    prompt.open_prompt(
        Draft(scenario, parse_overrides(overrides), policy, seed), engine.lower(), out
    )


@app.command()
def report(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="Of a run, compare, sweep, tune or request.")
    ],
    figures: Annotated[
        str | None, typer.Option(metavar="svg|png", help="Also save each one in DIR/figures.")
    ] = None,
) -> None:
    """Draw report.html again from the saved data."""
    from testbed.report.draw import draw

    console.say("\n".join(f"Wrote {file}" for file in draw(directory, figures)))


@app.command()
def tabulate(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="Of a run that kept its records.")
    ],
) -> None:
    """Finish a run whose tables could not be written."""
    from testbed import runner
    from testbed.cli import display
    from testbed.report.draw import draw

    display.result(result := runner.tabulate(directory))
    console.warn(result.summary["warnings"])
    draw(directory)
    if result.summary["status"] != "ok":
        raise RunError(result.summary["error"])


app.command()(capacity.plan)
app.command()(traces.trace)
switches.exporting.command()(traces.perfetto)
app.command()(learn.learn)
app.command()(evidence.validate)
app.command()(evidence.study)
app.command()(doctor.doctor)
app.command()(editing.experiments)
app.command()(editing.schema)
app.command()(kernel.kernel)


def main() -> None:
    """Run the command, and exit with 2 on bad input or 1 on a failed run, saying why."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app()
    except (InputError, RunError) as error:
        console.say(f"error: {error}", "red", stderr=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except ImportError as error:
        if sys.platform.startswith("linux"):
            raise
        cause = f"This command needs Linux ({error}). Here, use fabriclab learn NAME --recorded."
        console.say(f"error: {cause}", "red", stderr=True)
        sys.exit(FAILED)
