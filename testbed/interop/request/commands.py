"""Works out the commands that put a tested change on the user's switch, and that undo it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from testbed.interop import verbs
from testbed.interop.request.tested import TestedChange
from testbed.results.directory import SCENARIO, Result
from testbed.results.request import Script, SwitchChange
from testbed.scenario.load import File
from testbed.scenario.problems import suggest
from testbed.support import scratch
from testbed.support.documents import Json
from testbed.support.errors import InputError

_JUNOS = (
    "Run “load set {}”, read “show | compare”, and run “commit confirmed”. Run “commit” within ten "
    "minutes, or the switch undoes it."
)
_VENDORS = {
    "cumulus": (".sh", "Run “sh {}”, read “nv config diff”, and run “nv config apply”."),
    "junos": (".txt", _JUNOS),
    "sonic": (".json", "Run “sudo config apply-patch {}”, first with “--dry-run”."),
}
_MOST_NAMED = 3


@dataclass(frozen=True)
class TargetSwitch:
    """The switch that is to be changed, as `export` takes it."""

    vendor: str
    files: Sequence[Path]
    ports: Sequence[str]
    dci_ports: Sequence[str]
    buffer: str | None
    dci: str | None

    def change(self, tested: TestedChange) -> SwitchChange:
        """Give the commands for this change, with whatever an approver must know of them."""
        on_dcis = [k.key for k in tested.keys if re.match(r"policy\.classes\.[^.]+\.dci\b", k.key)]
        if on_dcis and not self.dci_ports:
            raise InputError(f"{on_dcis[0]} is for the ports on a DCI. Name them with --dci-port.")
        suffix, how = _VENDORS[self.vendor]
        with scratch.directory() as folder:
            done = self._export(tested.proposed_run, folder / f"change{suffix}")
            drift = list(self._export(tested.today_run, folder / f"today{suffix}")["effects"])
            apply, rollback = (
                Script(file=file.name, how=how.format(file.name), lines=_lines(file))
                for file in done["files"]
            )
            notes = self._import(folder / "policy.yaml")
        warnings = []
        if drift:
            more = f"; and {len(drift) - _MOST_NAMED} more" * (len(drift) > _MOST_NAMED)
            warnings.append(
                "The switch is not set as the first arm was, so the gain on it may differ. The "
                f"commands also make up for that: {'; '.join(drift[:_MOST_NAMED])}{more}."
            )
        warnings += (
            f"The switch will not have all that was tested. {note}"
            for note in done["warnings"]
            if note.startswith(("Not carried over", "Left out"))
        )
        return SwitchChange(
            vendor=self.vendor,
            files=[file.name for file in self.files],
            effects=done["effects"],
            apply=apply,
            rollback=rollback,
            warnings=warnings,
            notes=[n for n in done["warnings"] if not any(n in text for text in warnings)],
            not_modelled=[
                n.removeprefix("Left out: ") for n in notes if n.startswith("Left out: ")
            ],
        )

    def _export(self, run: Result, out: Path) -> Json:
        policy, files = run.directory / SCENARIO, self.files
        where: Json = {"port": self.ports, "dci_port": self.dci_ports, "dci": self.dci, "out": out}
        if self.vendor == "sonic":
            return verbs.export_sonic(policy, *files, **where)
        return verbs.export_switch(self.vendor, policy, *files, buffer=self.buffer, **where)

    def _import(self, out: Path) -> list[str]:
        port, dci_port = (next(iter(each), None) for each in (self.ports, self.dci_ports))
        if self.vendor == "sonic":
            return verbs.import_sonic(*self.files, out=out, port=port, dci_port=dci_port)
        return verbs.import_switch(
            self.vendor, *self.files, out=out, port=port, buffer=self.buffer, dci_port=dci_port
        )


def target(
    vendor: str | None,
    files: Sequence[File],
    port: str | Sequence[str],
    dci_port: str | Sequence[str],
    buffer: str | None,
    dci: str | None,
) -> TargetSwitch | None:
    """Check the options that name a switch, and give it, or None if there is none."""
    if vendor is None:
        if files or port or dci_port or buffer or dci:
            raise InputError("Name the switch's vendor and files after the directory.")
        return None
    if vendor.lower() not in _VENDORS:
        raise InputError(f"There is no vendor '{vendor}'. {suggest(vendor, _VENDORS)}")
    if not files:
        raise InputError("Name the switch's files after the vendor. A rollback needs them.")
    if buffer and vendor.lower() == "sonic":
        raise InputError("--buffer: SONiC's files give their own sizes. Remove it.")
    ports, dci_ports = ([each] if isinstance(each, str) else each for each in (port, dci_port))
    return TargetSwitch(vendor.lower(), list(map(Path, files)), ports, dci_ports, buffer, dci)


def _lines(file: Path) -> list[str]:
    """Read a script. A patch gets one line for each operation, so that it fits on a page."""
    text = file.read_text(encoding="utf-8")
    if file.suffix != ".json":
        return text.splitlines()
    return ("[" + ",\n ".join(map(json.dumps, json.loads(text))) + "]").splitlines()
