"""The command's verbs and exit statuses."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed import runner
from testbed.cli import console, display
from testbed.cli import nccl as nccl_table
from testbed.engines import kernel as kernels
from testbed.engines import module
from testbed.errors import InputError, RunError
from testbed.nccl_tests import sweep
from testbed.scenario.load import Draft

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    help="A packet-level testbed for AI training networks that span datacenters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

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


def _overrides(options: list[str] | None) -> dict[str, object]:
    overrides: dict[str, object] = {}
    for option in options or ():
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise InputError(f"--set {option}: write KEY=VALUE, as in dci.metro.distance=40km.")
        overrides.pop(key, None)  # they apply in the order given
        overrides[key] = value
    return overrides


@app.command()
def run(
    scenario: Scenario,
    overrides: Overrides = None,
    policy: Policy = None,
    seed: Seed = None,
    pcap: Annotated[
        list[str] | None, typer.Option(metavar="DCI", help="Write this DCI's frames to DCI.pcap.")
    ] = None,
    engine: Annotated[str, typer.Option(metavar="|".join(runner.ENGINES))] = "auto",
    controller: Annotated[str, typer.Option(metavar="|".join(runner.CONTROLLERS))] = "os-ken",
    out: Out = None,
) -> None:
    """Run a scenario on real packets."""
    draft = Draft(scenario, _overrides(overrides), policy, seed)
    prepared = runner.Run(draft, pcap or (), engine.lower(), controller.lower(), out)
    display.classes(prepared.outline)
    with console.progress() as progress:
        result = prepared.execute(progress)
    display.result(result)
    console.warn(result.summary["warnings"][len(prepared.outline.warnings) :])
    if result.summary["status"] != "ok":
        raise RunError(result.summary["error"])


@app.command()
def check(scenario: Scenario, overrides: Overrides = None, policy: Policy = None) -> None:
    """Validate a scenario without running it."""
    outline = runner.check(Draft(scenario, _overrides(overrides), policy))
    display.classes(outline)
    scale = outline.scale
    console.say(
        f"The scenario is valid (shrink {scale.shrink:g}, dilation {scale.dilation:g}). "
        f"It sends about {outline.packets:,} packets or more."
    )


@app.command()
def nccl(
    scenario: Scenario,
    overrides: Overrides = None,
    policy: Policy = None,
    seed: Seed = None,
    kind: Annotated[
        str | None, typer.Option(metavar="COLLECTIVE", help="Default: the scenario's first.")
    ] = None,
    min_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Default: 1MiB.")] = None,
    max_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Default: 1GiB.")] = None,
    factor: Annotated[
        float | None, typer.Option(metavar="N", help="From one size to the next. Default: 2.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Take the sizes from this nccl-tests log.")
    ] = None,
    packets: Annotated[
        int, typer.Option(metavar="N", help="Shrink each size to about this many.")
    ] = sweep.DEFAULT_PACKETS,
    out: Out = None,
) -> None:
    """Sweep a collective's size, and print nccl-tests' table."""
    prepared = sweep.Sweep(
        Draft(scenario, _overrides(overrides), policy, seed),
        kind=kind,
        min_size=min_size,
        max_size=max_size,
        factor=factor,
        against=against,
        packets=packets,
        out=out,
    )
    console.warn(early := list(prepared.warnings))
    with console.progress() as progress:
        table, directory = prepared.execute(progress)
    console.say("\n".join([*nccl_table.lines(table), f"# Results: {directory}"]))
    console.warn(prepared.warnings[len(early) :])
    if errors := list(table["error"].dropna().unique()):
        raise RunError("\n".join(errors))


@app.command()
def kernel(
    source: Annotated[
        Path | None,
        typer.Option(
            metavar="TARBALL", help="Build from this Linux source, and use it from now on."
        ),
    ] = None,
) -> None:
    """Build the guest kernel and the switch qdisc if they are not cached, and print its path."""
    with console.progress() as progress:
        built = kernels.get(source, progress)
        try:
            module.get(built, progress)
        except RunError as error:
            console.warn([f"Only stock queues will work. {error}"])
    console.say(str(built.path))


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app()
    except (InputError, RunError) as error:
        console.say(f"error: {error}", "red", stderr=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
