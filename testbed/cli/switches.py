"""`fabriclab import` and `fabriclab export`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.errors import InputError
from testbed.scenario.load import read_policy
from testbed.switches import sonic_export, sonic_import, tc_export

importing = typer.Typer(help="Turn a switch's configuration into a policy.", no_args_is_help=True)
exporting = typer.Typer(help="Turn a policy into a switch's configuration.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new file.")]


def _write(files: Mapping[Path, str]) -> None:
    for file in files:
        if file.exists():
            raise InputError(
                f"{file}: it already exists, and is never overwritten. Choose another."
            )
    for file, text in files.items():
        try:
            file.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{file}: cannot write it: {error.strerror}.") from error
        console.say(f"Wrote {file}")


def _json(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def _ports(options: list[str] | None) -> list[str]:
    return [port.strip() for option in options or () for port in option.split(",")]


@importing.command("sonic")
def from_sonic(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="config_db.json, or parts.")
    ],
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
    names = {}
    for option in classes or ():
        if not (found := re.fullmatch(r"(.+)=(\d{1,2})", option, re.ASCII)) or found[1] in names:
            raise InputError(f"--class {option}: write each NAME=QUEUE once, as in collective=3.")
        names[found[1]] = int(found[2])
    text, notes = sonic_import.convert(files, port, names, dci_port, dci_file or ())
    _write({output: text})
    console.say("\n".join(notes))


@exporting.command("sonic")
def to_sonic(
    policy: Annotated[Path, typer.Argument(metavar="POLICY")],
    output: Output,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Write a patch of these.")
    ] = None,
    port: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Ports to set.")] = None,
    dci_port: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Ports that get the dci blocks.")
    ] = None,
) -> None:
    """Write SONiC's tables, or a patch of yours and its rollback."""
    loaded, ports, dci_ports = read_policy(policy), _ports(port), _ports(dci_port)
    if files:
        patch, rollback, affected, notes = sonic_export.patch(loaded, files, ports, dci_ports)
        _write({output: _json(patch), output.with_suffix(".rollback.json"): _json(rollback)})
        console.say(f"{len(patch)} changes, to {len(affected)} ports: {', '.join(affected) or '-'}")
    else:
        tables, notes = sonic_export.tables(loaded, ports or ["Ethernet0"], dci_ports)
        _write({output: _json(tables)})
    console.warn(notes)


@exporting.command("tc")
def to_tc(
    policy: Annotated[Path, typer.Argument(metavar="POLICY")],
    output: Output,
    rate: Annotated[str, typer.Option("--rate", metavar="RATE", help="The link's, as in 10Gbps.")],
    dev: Annotated[str, typer.Option(metavar="NAME", help="The interface.")] = "eth0",
    buffer: Annotated[str, typer.Option(metavar="SIZE", help="For all classes together.")] = "16MB",
    mtu: Annotated[int, typer.Option(metavar="BYTES")] = 1500,
) -> None:
    """Write a shell script of stock Linux commands."""
    _write({output: tc_export.script(policy, dev, rate, buffer, mtu)})
