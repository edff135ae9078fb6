"""The verbs `import` and `export`, which convert between policies and switch configurations.

`cli.main` registers them, and `interop.verbs` does the work.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.scenario import bundled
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
DciOption = Annotated[str | None, typer.Option("--dci", metavar="NAME", help="Which of its DCIs.")]


def _scenario(name: str | None) -> Path | None:
    return None if name is None else bundled.scenario(Path(name))


def _ports(options: list[str] | None) -> list[str]:
    return [port.strip() for option in options or () for port in option.split(",")]


@importing.command("sonic")
def from_sonic(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="config_db.json, or parts.")],
    output: Output,
    port: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the commonest.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME=QUEUE", help="Name a queue's class."),
    ] = None,
    dci_port: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take the DCI settings from this port.")
    ] = None,
    dci_file: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Take them from this file.")
    ] = None,
) -> None:
    """Read SONiC's QoS and buffer tables."""
    from testbed.interop import verbs

    names = {}
    for option in classes or ():
        if not (found := re.fullmatch(r"(.+)=(\d{1,2})", option, re.ASCII)) or found[1] in names:
            raise InputError(f"--class {option}: write each NAME=QUEUE once, as in collective=3.")
        names[found[1]] = int(found[2])
    notes = verbs.import_sonic(
        *files, out=output, port=port, classes=names, dci_port=dci_port, dci_file=dci_file or ()
    )
    console.say("\n".join([f"Wrote {output}", *notes]))


@exporting.command("sonic")
def to_sonic(
    policy: PolicyArgument,
    output: Output,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="Write a patch of these.")
    ] = None,
    port: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Ports to set.")] = None,
    dci_port: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Ports that get the dci blocks.")
    ] = None,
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
    console.say("\n".join(f"Wrote {file}" for file in done["files"]))
    if files:
        console.say(f"Operations: {done['changes']}. Ports affected: {len(done['ports'])}.")
        by_ports = defaultdict(list)
        for effect, ports in done["effects"].items():
            by_ports[", ".join(ports)].append(effect)
        for ports, effects in by_ports.items():
            console.say("\n  ".join([f"On {ports}:", *effects]))
    console.warn(done["warnings"])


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
