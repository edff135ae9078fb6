"""Timing ns-3, htsim and stock Mininet, for `benchmarks.__main__` to compare with."""

import json
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import scenarios
from testbed.contract import records
from testbed.engines.base import memory_for
from testbed.engines.uml import Uml
from testbed.support.errors import RunError
from testbed.support.progress import silent

_NS3_MODULES = ("applications", "traffic-control", "internet", "point-to-point", "network", "core")


class Simulated(NamedTuple):
    """One run of a peer simulator."""

    traffic_s: float
    """The wall-clock time that simulating the traffic took."""
    data_packets: int
    time_s: float
    """The time at which the last byte arrived, on the simulator's clock."""


def _output(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def build_ns3(folder: Path) -> Path:
    """Compile dumbbell.cc against the installed ns-3, and give the program's path."""
    source = Path(__file__).with_name("dumbbell.cc")
    rest = "-O2", source, "-o", folder / "dumbbell", *(f"-lns3-{m}" for m in _NS3_MODULES)
    try:
        _output("g++", "-std=c++17", *rest)
    except RunError:  # Debian 12's headers are not valid C++20, and later ones need it
        _output("g++", "-std=c++20", *rest)
    return folder / "dumbbell"


def ns3(program: Path, size: int) -> Simulated:
    """Time ns-3's TCP dumbbell on a transfer of `size` bytes."""
    wall_s, time_s, packets = _output(program, size).split()
    return Simulated(float(wall_s), int(packets), float(time_s))


def htsim_roce(program: Path, nics: int) -> Simulated:
    """Time htsim's RoCE on the permutation over two tiers, which are lossless."""
    options = "-tiers", 2, "-mtu", 4096, "-linkspeed", 400_000, "-strat", "ecmp_host", "-paths", 1
    return _htsim(program, nics, options)


def htsim_uec(program: Path, nics: int, ack_every: int) -> Simulated:
    """Time htsim's NSCC with REPS on the permutation, over its own default fat tree."""
    acks = "-sack_threshold", 4096 * ack_every if ack_every > 1 else 0
    return _htsim(program, nics, ("-sender_cc_only", "-load_balancing_algo", "reps", *acks))


def _htsim(program: Path, nics: int, options: tuple[object, ...]) -> Simulated:
    """Its set-up, timed by a run of 1 µs, is subtracted."""
    pairs = scenarios.pairs(nics)
    lines = [f"Nodes {nics}", f"Connections {nics}"]
    lines += [f"{a}->{b} id {a + 1} start 0 size {scenarios.FLOW_BYTES}" for a, b in pairs]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "flows").write_text("\n".join(lines) + "\n")

        def timed(end_us: int) -> tuple[float, str]:
            started = time.monotonic()
            printed = _output(
                *(program.resolve(), "-tm", "flows", "-nodes", nics, *options, "-end", end_us),
                folder=Path(folder),
            )
            return time.monotonic() - started, printed

        (whole_s, printed), (setup_s, _) = timed(1000), timed(1)
    ends_us = list(map(float, re.findall(r"finished at ([\d.]+)", printed)))
    if len(ends_us) != nics:
        raise RunError(f"{program} finished {len(ends_us)} of {nics} flows. Is it htsim's?")
    packets = nics * math.ceil(scenarios.FLOW_BYTES / 4096)
    return Simulated(whole_s - setup_s, packets, max(ends_us) / 1e6)


def stock_mininet_s(nics: int) -> float:
    """Time stock Mininet, from booting our guest until the permutation's fabric is up."""
    engine = Uml(silent)
    reached: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name:
        for part in (records.WORK, records.LOGS):
            Path(name, part).mkdir()
        site = {"servers": nics, "leaves": nics // scenarios.NICS_PER_LEAF}
        Path(name, "site.json").write_text(json.dumps(site | {"spines": scenarios.NICS_PER_LEAF}))

        def note(stage: str, fraction: float | None) -> None:
            reached[stage] = time.monotonic() - started

        started = time.monotonic()
        engine.run(Path(name), memory_for(nics, 0), note, "benchmarks.stock_mininet:start")
        if records.TRAFFIC_STAGE not in reached:
            raise RunError(engine.diagnose(Path(name)))
    return reached[records.TRAFFIC_STAGE]
