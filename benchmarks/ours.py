"""Timing the `fabriclab` command as a user would run it, for `benchmarks.__main__`."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from testbed.evidence.claims.claim import Keys
from testbed.support.errors import RunError
from testbed.support.processes import supervised

_LOOK_S = 0.05
_FABRICLAB = str(Path(sys.executable).with_name("fabriclab"))


class Timed(NamedTuple):
    """One run of the command: its summary, its wall-clock time and its peak memory."""

    summary: Keys
    command_s: float
    peak_bytes: int
    """The peak memory of the command and that of its guest, added together."""

    @property
    def traffic_s(self) -> float:
        """The wall-clock time of the traffic alone, without the set-up."""
        return float(self.summary["wall_s"]["traffic"])

    @property
    def packets_per_s(self) -> float:
        """The data packets carried in each wall-clock second of traffic."""
        return int(self.summary["data_packets"]) / self.traffic_s


def run(scenario: Keys) -> Timed:
    """Time `fabriclab run` on a scenario. Raise RunError unless its result is trusted."""
    with tempfile.TemporaryDirectory() as name:
        file, log, out = (Path(name, each) for each in ("scenario.json", "log", "run"))
        file.write_text(json.dumps(scenario))
        command = [_FABRICLAB, "run", str(file), f"--out={out}"]
        peaks: Counter[str] = Counter()
        started = time.monotonic()
        with log.open("w") as said, supervised(command, stdout=said, stderr=said) as child:
            while child.poll() is None:
                peaks |= Counter(_peaks(child.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_LOOK_S)
        elapsed_s = time.monotonic() - started
        summary = {} if child.returncode else json.loads((out / "summary.json").read_text())
        if not summary.get("trusted"):
            raise RunError(f"A run gave no result to trust:\n{log.read_text()}")
    return Timed(summary, elapsed_s, sum(peaks.values()))


def check_s(scenario: Keys) -> float:
    """Time `fabriclab check` on a scenario. Raise RunError if it is refused."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(scenario, file, indent=1)
        file.flush()
        started = time.monotonic()
        done = subprocess.run([_FABRICLAB, "check", file.name], capture_output=True, text=True)
    if done.returncode:
        raise RunError(done.stderr)
    return time.monotonic() - started


def _peaks(command: int) -> dict[str, int]:
    """Give the peak bytes of memory of the command and of each of its guests.

    A guest's memory is one unnamed file. Its blocks count even while they are paged out.
    """
    found = {}
    with contextlib.suppress(OSError):
        _, running, rest = Path(f"/proc/{command}/status").read_text().partition("VmHWM:")
        if running:
            found["command"] = 1024 * int(rest.split()[0])
        for pid in Path(f"/proc/{command}/task/{command}/children").read_text().split():
            if Path("/proc", pid, "comm").read_text() == "linux\n":
                files = (each.stat() for each in Path("/proc", pid, "fd").iterdir())
                found[pid] = 512 * max((f.st_blocks for f in files if not f.st_nlink), default=0)
    return found
