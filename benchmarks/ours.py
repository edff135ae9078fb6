"""Timing the `fabriclab` command as a user would run it."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from testbed.errors import RunError
from testbed.processes import supervised
from testbed.validation.claim import Keys

_LOOK_S = 0.02


class Timed(NamedTuple):
    summary: Keys
    command_s: float
    peak_bytes: int
    """Of the command and its guest, added together."""

    @property
    def traffic_s(self) -> float:
        return float(self.summary["wall_s"]["traffic"])

    @property
    def packets_per_s(self) -> float:
        return int(self.summary["data_packets"]) / self.traffic_s


def run(scenario: Keys) -> Timed:
    with tempfile.TemporaryDirectory() as name:
        file, log, out = (Path(name, each) for each in ("scenario.json", "log", "run"))
        file.write_text(json.dumps(scenario))
        command = [
            str(Path(sys.executable).with_name("fabriclab")),
            "run",
            str(file),
            f"--out={out}",
        ]
        peaks: dict[str, int] = {}
        started = time.monotonic()
        with log.open("w") as said, supervised(command, stdout=said, stderr=said) as child:
            while child.poll() is None:
                peaks |= _peaks(child.pid)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_LOOK_S + (time.monotonic() - started) / 20)
        elapsed_s = time.monotonic() - started
        summary = {} if child.returncode else json.loads((out / "summary.json").read_text())
        if not summary.get("trusted"):
            raise RunError(f"A run gave no result to trust:\n{log.read_text()}")
    return Timed(summary, elapsed_s, sum(peaks.values()))


def _peaks(command: int) -> dict[str, int]:
    """The guest's processes live in its kernel's memory, so that one counts for them all."""
    found = {}
    with contextlib.suppress(OSError):
        children = Path(f"/proc/{command}/task/{command}/children").read_text().split()
        for pid in (str(command), *children):
            status = Path("/proc", pid, "status").read_text()
            if "VmHWM:" in status and (pid == str(command) or status.startswith("Name:\tlinux")):
                found[pid] = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return found
