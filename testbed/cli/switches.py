"""The verbs that deal with real switches' configurations: `import`, `export` and `request`.

`cli.main` registers them, and `interop` does the work.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.cli.options import JsonOption, OutOption, SchedulerOption
from testbed.scenario import bundled
from testbed.support.documents import Json
from testbed.support.errors import InputError

importing = typer.Typer(help="Turn a switch's configuration into a policy.", no_args_is_help=True)
exporting = typer.Typer(
    help="Write a policy for a switch, or a run's timeline.", no_args_is_help=True
)

PolicyArgument = Annotated[Path, typer.Argument(metavar="POLICY", callback=bundled.policy)]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new file.")]
ScenarioOption = Annotated[
    str | None,
    typer.Option("--scenario", metavar="FILE", help="Its links give bdp, pkt and % a meaning."),
]
BufferOption = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="For Cumulus, the chip's memory. For Junos, a queue's."),
]
PortOption = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the commonest.")]
ClassOption = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME=QUEUE", help="Name a queue's class."),
]
DciPortOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Take the DCI settings from this port.")
]
PortsOption = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Ports to set.")]
DciPortsOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Ports that get the dci blocks.")
]
DciOption = Annotated[str | None, typer.Option("--dci", metavar="NAME", help="Which of its DCIs.")]


def _scenario(name: str | None) -> Path | None:
    return None if name is None else bundled.scenario(Path(name))


def _ports(options: list[str] | None) -> list[str]:
    return [port.strip() for option in options or () for port in option.split(",")]


def _names(classes: list[str] | None) -> dict[str, int]:
    names = {}
    for option in classes or ():
        if not (found := re.fullmatch(r"(.+)=(\d{1,2})", option, re.ASCII)) or found[1] in names:
            raise InputError(f"--class {option}: write each NAME=QUEUE once, as in collective=3.")
        names[found[1]] = int(found[2])
    return names


def _tell(done: Json) -> None:
    console.say("\n".join(f"Wrote {file}" for file in done["files"]))
    if "changes" in done:
        console.say(f"Operations: {done['changes']}. Ports affected: {len(done['ports'])}.")
        by_ports = defaultdict(list)
        for effect, ports in done["effects"].items():
            by_ports[", ".join(ports)].append(effect)
        for ports, effects in by_ports.items():
            console.say("\n  ".join([f"On {ports}:", *effects]))
    console.warn(done["warnings"])


@importing.command("sonic")
def from_sonic(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="config_db.json, or parts.")],
    output: Output,
    port: PortOption = None,
    classes: ClassOption = None,
    dci_port: DciPortOption = None,
    dci_file: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Take them from this file.")
    ] = None,
) -> None:
    """Read SONiC's QoS and buffer tables."""
    from testbed.interop import verbs

    notes = verbs.import_sonic(
        *files,
        out=output,
        port=port,
        classes=_names(classes),
        dci_port=dci_port,
        dci_file=dci_file or (),
    )
    console.say("\n".join([f"Wrote {output}", *notes]))


@exporting.command("sonic")
def to_sonic(
    policy: PolicyArgument,
    output: Output,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="Write a patch of these.")
    ] = None,
    port: PortsOption = None,
    dci_port: DciPortsOption = None,
    scenario: ScenarioOption = None,
    dci: DciOption = None,
) -> None:
    """Write SONiC's tables, or a patch of yours and its rollback."""
    from testbed.interop import verbs

    done = verbs.export_sonic(
        policy,
        *(files or ()),
        out=output,
        port=_ports(port),
        dci_port=_ports(dci_port),
        scenario=_scenario(scenario),
        dci=dci,
    )
    _tell(done)


@importing.command("cumulus", help="Read NVUE's startup.yaml, or its nv set lines.")
@importing.command("junos", help="Read a Junos configuration, in braces or as set lines.")
def from_vendor(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE")],
    output: Output,
    port: PortOption = None,
    buffer: BufferOption = None,
    classes: ClassOption = None,
    dci_port: DciPortOption = None,
) -> None:
    """Import from the vendor that the command is named after."""
    from testbed.interop import verbs

    notes = verbs.import_switch(
        str(context.info_name),
        *files,
        out=output,
        port=port,
        buffer=buffer,
        classes=_names(classes),
        dci_port=dci_port,
    )
    console.say("\n".join([f"Wrote {output}", *notes]))


@exporting.command("cumulus", help="Write nv set commands, or a change of yours and its rollback.")
@exporting.command("junos", help="Write set commands, or a change of yours and its rollback.")
def to_vendor(
    context: typer.Context,
    policy: PolicyArgument,
    output: Output,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="Write a change of these.")
    ] = None,
    port: PortsOption = None,
    dci_port: DciPortsOption = None,
    buffer: BufferOption = None,
    scenario: ScenarioOption = None,
    dci: DciOption = None,
) -> None:
    """Export for the vendor that the command is named after."""
    from testbed.interop import verbs

    done = verbs.export_switch(
        str(context.info_name),
        policy,
        *(files or ()),
        out=output,
        port=_ports(port),
        dci_port=_ports(dci_port),
        buffer=buffer,
        scenario=_scenario(scenario),
        dci=dci,
    )
    _tell(done)


@exporting.command("tc")
def to_tc(
    policy: PolicyArgument,
    output: Output,
    rate: Annotated[
        str | None, typer.Option("--rate", metavar="RATE", help="The link's, as in 10Gbps.")
    ] = None,
    dev: Annotated[str, typer.Option(metavar="NAME", help="The interface.")] = "eth0",
    buffer: Annotated[
        str | None, typer.Option(metavar="SIZE", help="For all classes. Default: 16MB.")
    ] = None,
    mtu: Annotated[int | None, typer.Option(metavar="BYTES", help="Default: 1500.")] = None,
    scenario: ScenarioOption = None,
    dci: DciOption = None,
) -> None:
    """Write a shell script of stock Linux commands."""
    from testbed.interop import verbs

    warnings = verbs.export_tc(
        policy,
        out=output,
        rate=rate,
        dev=dev,
        buffer=buffer,
        mtu=mtu,
        scenario=_scenario(scenario),
        dci=dci,
    )
    console.say(f"Wrote {output}")
    console.warn(warnings)


def request(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Of a compare or a tune.")],
    vendor: Annotated[str | None, typer.Argument(metavar="cumulus|junos|sonic")] = None,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="The switch's configuration.")
    ] = None,
    port: PortsOption = None,
    dci_port: DciPortsOption = None,
    buffer: BufferOption = None,
    dci: DciOption = None,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one that ranks first.")
    ] = None,
    scheduler: SchedulerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a change request: one page with the evidence, the commands and their rollback."""
    from testbed.interop.request.commands import target
    from testbed.interop.request.verb import ChangeRequest
    from testbed.report import request_words

    switch = target(vendor, files or (), _ports(port), _ports(dci_port), buffer, dci)
    prepared = ChangeRequest(directory, switch, arm, out)
    with console.progress() as progress:
        document, place = prepared.execute(scheduler, progress)
    if as_json:
        console.json(document.to_json() | {"directory": str(place)})
    else:
        console.say(request_words.finding(document), "bold")
        if own := document.switch:
            console.say(f"Wrote {place / own.apply.file}\nWrote {place / own.rollback.file}")
        console.results(place)
    console.warn(
        [*request_words.warnings(document), *(document.switch.notes if document.switch else ())]
    )
