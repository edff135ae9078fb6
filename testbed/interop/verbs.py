"""Importing and exporting policies, from file to file. Nothing is ever overwritten.

`cli.switches` calls these functions, and `api` offers them to Python users.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed.interop import links, tc
from testbed.interop.sonic import exporting, importing
from testbed.interop.vendors import cumulus_files, junos_files
from testbed.interop.vendors import exporting as to_commands
from testbed.interop.vendors import importing as from_commands
from testbed.interop.vendors.cumulus_changes import Cumulus
from testbed.interop.vendors.junos_changes import Junos
from testbed.interop.vendors.switch import VendorSwitch
from testbed.scenario.load import File, Source, dump_policy, read_policy
from testbed.scenario.policy import Policy
from testbed.scenario.problems import suggest
from testbed.support import units
from testbed.support.documents import Json
from testbed.support.errors import InputError

_VENDORS = {"cumulus": (Cumulus, cumulus_files.read), "junos": (Junos, junos_files.read)}


def import_sonic(
    *files: File,
    out: File,
    port: str | None = None,
    classes: Mapping[str, int] | None = None,
    dci_port: str | None = None,
    dci_file: File | Sequence[File] = (),
) -> list[str]:
    """Write SONiC's tables as a policy, and list notes on what was assumed and left out."""
    if not files:
        raise InputError("Name a SONiC file to import.")
    others = dci_file if isinstance(dci_file, list | tuple) else [dci_file]
    text, notes = importing.convert(
        list(map(Path, files)), port, classes or {}, dci_port, [Path(str(file)) for file in others]
    )
    write({Path(out): text})
    return notes


def export_sonic(
    policy: Source,
    *files: File,
    out: File,
    port: str | Sequence[str] = (),
    dci_port: str | Sequence[str] = (),
    scenario: Source | None = None,
    dci: str | None = None,
) -> Json:
    """Write a policy as SONiC's tables, or with `files` as a patch of those and its rollback.

    Returns the `files` written and the `warnings`, and a patch's `changes`, `effects` and `ports`.
    """
    meaning, out = _links(policy, scenario, dci), Path(out)
    loaded = meaning.outright() if meaning else read_policy(policy)
    ports, dci_ports = ([each] if isinstance(each, str) else each for each in (port, dci_port))
    documents: dict[Path, object]
    if files:
        patch, rollback, effects, notes = exporting.patch(
            loaded, list(map(Path, files)), ports, dci_ports
        )
        documents = {out: patch, out.parent / f"{out.stem}.rollback.json": rollback}
        affected = list(dict.fromkeys(port for own in effects.values() for port in own))
        about = {"changes": len(patch), "effects": effects, "ports": affected}
    else:
        tables, notes = exporting.tables(loaded, ports or ["Ethernet0"], dci_ports)
        documents, about = {out: tables}, {}
    write({file: json.dumps(document, indent=2) + "\n" for file, document in documents.items()})
    notes += _on_relative_sizes(meaning, loaded)
    return {"files": list(documents), "warnings": notes, **about}


def import_switch(
    vendor: str,
    *files: File,
    out: File,
    port: str | None = None,
    buffer: str | None = None,
    classes: Mapping[str, int] | None = None,
    dci_port: str | None = None,
) -> list[str]:
    """Write the QoS of a `cumulus` or `junos` switch as a policy, and list notes on it."""
    if not files:
        raise InputError("Name a file to import.")
    switch = _switch(vendor, files, buffer)
    text, notes = from_commands.convert(switch, port, classes or {}, dci_port)
    write({Path(out): text})
    return notes


def export_switch(
    vendor: str,
    policy: Source,
    *files: File,
    out: File,
    port: str | Sequence[str] = (),
    dci_port: str | Sequence[str] = (),
    buffer: str | None = None,
    scenario: Source | None = None,
    dci: str | None = None,
) -> Json:
    """Write a policy as `cumulus` or `junos` commands: with `files`, those that change them.

    Returns what `export_sonic` does.
    """
    meaning, out, switch = _links(policy, scenario, dci), Path(out), _switch(vendor, files, buffer)
    shares = vendor == "junos"  # NVUE takes only rates
    loaded = meaning.outright(cables=True, shares=shares) if meaning else read_policy(policy)
    ports, dci_ports = ([each] if isinstance(each, str) else each for each in (port, dci_port))
    effects, notes = to_commands.apply(switch, loaded, ports, dci_ports)
    texts, about = {out: switch.commands}, {}
    if files:
        texts[out.with_name(f"{out.stem}.rollback{out.suffix}")] = switch.rollback
        affected = list(dict.fromkeys(port for own in effects.values() for port in own))
        about = {"changes": len(switch.commands), "effects": effects, "ports": affected}
    write({file: "".join(f"{line}\n" for line in lines) for file, lines in texts.items()})
    notes += _on_relative_sizes(meaning, loaded)
    return {"files": list(texts), "warnings": notes, **about}


def _switch(vendor: str, files: Sequence[File], buffer: str | None) -> VendorSwitch:
    if vendor not in _VENDORS:
        raise InputError(f"There is no vendor '{vendor}'. {suggest(vendor, _VENDORS)}")
    try:
        size_bytes = None if buffer is None else round(units.size(buffer).value)
    except ValueError as error:
        raise InputError(f"--buffer: {error}") from None
    if size_bytes == 0:
        raise InputError("--buffer: it is zero. Give a size such as 4MB.")
    kind, read = _VENDORS[vendor]
    return kind(read(list(map(Path, files))), size_bytes)


def export_tc(
    policy: Source,
    *,
    out: File,
    rate: str | None = None,
    dev: str = "eth0",
    buffer: str | None = None,
    mtu: int | None = None,
    scenario: Source | None = None,
    dci: str | None = None,
) -> list[str]:
    """Write a policy as a shell script of stock Linux `tc` commands, and list any warnings."""
    warnings: list[str] = []
    link = tc.ExportedLink(rate, buffer, mtu)
    write({Path(out): tc.script(policy, scenario, dci, dev, link, warnings)})
    return warnings


def _links(policy: Source, scenario: Source | None, dci: str | None) -> links.ScenarioLinks | None:
    draft = links.draft_of(policy, scenario, dci)
    return links.ScenarioLinks.of(draft.validate(), dci) if draft else None


def _on_relative_sizes(meaning: links.ScenarioLinks | None, exported: Policy) -> list[str]:
    if not meaning or dump_policy(exported) == dump_policy(meaning.scenario.policy):
        return []
    return [f"Relative sizes and caps are those of {meaning}."]


def check_writable(file: Path) -> None:
    """Raise an InputError if a file exists already, or its folder does not."""
    if os.path.lexists(file):
        raise InputError(f"{file}: it already exists, and is never overwritten. Choose another.")
    if not os.path.isdir(file.parent):  # noqa: PTH112
        raise InputError(f"{file}: cannot write it: there is no folder {file.parent}.")


def write(files: Mapping[Path, str]) -> None:
    """Write new files, or none if one of them is in the way."""
    for file in files:
        check_writable(file)
    for file, text in files.items():
        try:
            file.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{file}: cannot write it: {error.strerror}.") from error
