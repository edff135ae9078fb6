"""What all engines share: starting the lab on a kernel, watching it, and saying why it stopped.

`engines.uml`, `engines.qemu` and `engines.native` subclass `Engine`. `runner` calls its `run`, and
`cli.shell` its `open_prompt`.
"""

import compileall
import contextlib
import functools
import os
import shlex
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from testbed.contract import records
from testbed.contract.pace import Pace
from testbed.engines.processors import free_cpu
from testbed.engines.terminal import Line
from testbed.lab.services import OVS_PROGRAMS
from testbed.support import sources
from testbed.support.errors import RunError
from testbed.support.processes import supervised
from testbed.support.progress import Progress

LAB = "testbed.lab.main:main"
"""The entry point that the guest calls for a run, as MODULE:FUNCTION."""
WATCHDOG_S = 300.0
"""The wall-clock time after which a lab that has reported no progress counts as stuck."""
MIB = 2**20

_PROMPT = "testbed.lab.shell.main:main"
_POLL_S = 0.02
_CONSOLE = Path(records.LOGS, "guest.log")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_FULL = "The disk is full."
NO_MEMORY = "The guest ran out of memory. Raise scale.shrink, or use smaller buffers."

# What the console shows, and what that means.
_SYMPTOMS = {
    "Out of memory": NO_MEMORY,
    "MemoryError": NO_MEMORY,
    "No space left on device": _FULL,
}

Guest = subprocess.Popen[bytes]


class NotStarted(RunError):
    """The engine does not work on this machine. Nothing of the lab has run."""


class Launch(NamedTuple):
    """How to start the process that runs `work/init`. It is started in that `work` directory."""

    command: Sequence[str]
    variables: Mapping[str, str] = {}
    descriptors: Sequence[int] = ()
    terminal: str = ""
    """The device on which the lab finds the user's terminal, or empty if it has none."""


class Engine(ABC):
    """A way to get a Linux kernel and run the lab on it."""

    name: str
    symptoms: Mapping[str, str] = {}
    """The console messages that are peculiar to this engine, each with what it means."""
    has_exact_clock = False
    """True if its kernel has our patch: a nanosecond clock that only the scenario can move."""
    sluggishness = 1
    """The factor by which the watchdog waits longer than `WATCHDOG_S` on this engine."""
    patience_s = records.PATIENCE_S
    """The time that a daemon may take to answer, on the lab's clock."""

    def __init__(self, progress: Progress) -> None:
        """Check this machine and get a kernel, or raise RunError with the fix."""
        if missing := [name for name in OVS_PROGRAMS if not which(name)]:
            raise RunError(
                f"Open vSwitch's {missing[0]} is not installed. Run scripts/setup, or have root "
                "run `apt-get install openvswitch-switch`."
            )
        _compile_ahead()
        self.kernel = ""
        """The name of the kernel, which is part of the key that runs are cached under."""

    @property
    def pace(self) -> Pace | None:
        """How fast a lab can go on this engine's clock, or None if computing takes no time."""
        return None

    @abstractmethod
    def module(self, progress: Progress) -> Path:
        """Give the path of our kernel module for this kernel, building it first if need be."""

    @abstractmethod
    def _launch(
        self, directory: Path, memory: int, progress: Progress
    ) -> contextlib.AbstractContextManager[Launch]: ...

    def _launch_with_terminal(
        self, directory: Path, memory: int, progress: Progress
    ) -> contextlib.AbstractContextManager[tuple[Launch, int, int]]:
        """Give a launch with a terminal, and the host's descriptors to read and to write it."""
        raise NotStarted(f"The {self.name} engine is too slow for the wall clock.")

    def _attendant(self, guest: Guest, directory: Path, memory: int) -> Callable[[], None]:
        """Give a check to be called each second, for as long as one silence of the lab lasts."""
        return lambda: None

    def run(self, directory: Path, memory: int, progress: Progress, entry: str = "") -> None:
        """Run the lab, and return when it has stopped.

        `entry` names another function to run instead, as MODULE:FUNCTION. It is given the run
        directory and a scratch directory.
        """
        directory = directory.resolve()
        with (
            self._launch(directory, memory, progress) as launch,
            self._started(launch, directory, entry or LAB, progress) as guest,
        ):
            self._follow(guest, directory, memory, progress)
        if guest.returncode:
            raise RunError(self.diagnose(directory))

    @contextlib.contextmanager
    def open_prompt(self, directory: Path, memory: int, progress: Progress) -> Iterator[Line]:
        """Start a lab on the wall clock, and give the line to its prompt once that is open."""
        directory = directory.resolve()
        with (
            self._launch_with_terminal(directory, memory, progress) as (launch, *ends),
            self._started(launch, directory, _PROMPT, progress) as guest,
        ):
            self._follow(guest, directory, memory, progress, until=records.PROMPT_STAGE)
            if guest.poll() is not None:
                raise RunError(self._last_error(directory))
            yield Line(ends[0], ends[1], lambda: guest.poll() is None)
            if guest.poll() or (directory / records.WORK / records.ERROR).exists():
                raise RunError(self._last_error(directory))

    def _last_error(self, directory: Path) -> str:
        told = directory / records.WORK / records.ERROR
        cause = told.read_text() if told.exists() else self.diagnose(directory)
        return f"{cause}\nThe logs are in {directory / records.LOGS}."

    def known_cause(self, directory: Path) -> str | None:
        """Say what went wrong if the console shows a known symptom or the disk is full."""
        lines = (directory / _CONSOLE).read_text(errors="replace").splitlines()
        telling = "\n".join(line for line in lines if not line.rstrip().endswith("OK"))
        symptoms = {**_SYMPTOMS, **self.symptoms}
        found = (meaning for symptom, meaning in symptoms.items() if symptom in telling)
        return next(found, _FULL if is_full(directory) else None)

    def diagnose(self, directory: Path) -> str:
        """Say why the lab of this run stopped early: a known cause, or the console's last lines."""
        lines = (directory / _CONSOLE).read_text(errors="replace").strip().splitlines()
        last_words = "The guest stopped early. Its last words:\n" + "\n".join(lines[-6:])
        return self.known_cause(directory) or last_words

    @contextlib.contextmanager
    def _started(
        self, launch: Launch, directory: Path, entry: str, progress: Progress
    ) -> Iterator[Guest]:
        work = directory / records.WORK
        script = self._init_script(directory, entry, launch.terminal)
        (work / "init").write_text(script, errors="surrogateescape")
        (work / records.PROGRESS).write_text("")
        progress("Starting the lab", None)
        options: dict[str, Any] = {"env": launch.variables, "pass_fds": launch.descriptors}
        with (
            (directory / _CONSOLE).open("ab") as log,
            free_cpu() as cpu,
            supervised(
                launch.command, cpu=cpu, cwd=work, stdout=log, stderr=log, **options
            ) as guest,
        ):
            yield guest

    def _init_script(self, directory: Path, entry: str, terminal: str) -> str:
        environment = {
            "PATH": _path(),
            "PYTHONPATH": str(sources.ROOT),
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            records.TERMINAL_VARIABLE: terminal,
            records.PATIENCE_VARIABLE: str(self.patience_s),
        }
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in environment.items())
        command = [sys.executable, "-m", "testbed.engines.guest", self.name, str(directory), entry]
        return f"export {exports}\nexec {shlex.join(command)}\n"

    def _follow(
        self,
        guest: Guest,
        directory: Path,
        memory: int,
        progress: Progress,
        until: str | None = None,
    ) -> None:
        attend, looked = self._attendant(guest, directory, memory), 0.0
        heard, pending, running, alive = time.monotonic(), "", True, False
        with (directory / records.WORK / records.PROGRESS).open(errors="replace") as file:
            while running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    guest.wait(_POLL_S)
                    running = False
                *lines, pending = (pending + file.read()).split("\n")
                for stage, fraction in dict(line.split("\t") for line in lines if line).items():
                    progress(stage, float(fraction) if fraction else None)
                    heard, alive = time.monotonic(), True
                    if stage == until:
                        return
                if running and time.monotonic() > max(heard, looked) + 1:
                    if heard > looked:
                        attend = self._attendant(guest, directory, memory)
                    looked = time.monotonic()
                    attend()
                    if is_full(directory):
                        raise RunError(_FULL)
                if running and time.monotonic() - heard > (
                    most_s := WATCHDOG_S * self.sluggishness
                ):
                    raise (RunError if alive else NotStarted)(
                        f"The guest made no progress for {most_s:.0f} s and was stopped."
                        + " A command may be computing without end."
                        * (directory / records.COMMANDS).exists()
                    )
        if not alive:
            raise (RunError if is_full(directory) else NotStarted)(self.diagnose(directory))


def memory_for(nodes: int, bytes_in_flight: int, deepest_port: int = 0, for_jobs: int = 0) -> int:
    """Give the bytes of memory for a guest: generously, as it takes only the pages it touches."""
    wanted = 1024 * MIB + nodes * 4 * MIB + 3 * bytes_in_flight
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    most = max(4096 * MIB, 3 * deepest_port) + nodes * 8 * MIB
    return min(min(wanted, most) + for_jobs, available * 3 // 4)


def which(program: str) -> str | None:
    """Find a program on the user's PATH or in the system's directories, such as /usr/sbin."""
    return shutil.which(program, path=_path())


def is_full(directory: Path) -> bool:
    """Say whether the disk that holds `directory` has no space left for this user."""
    disk = os.statvfs(directory)
    free = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    return disk.f_blocks > 0 and free == 0


@functools.cache
def _compile_ahead() -> None:
    """Compile our source now. The lab cannot write bytecode, and would compile it in every run."""
    for package in sources.PACKAGES:
        compileall.compile_dir(package, quiet=2)


def _path() -> str:
    return f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}"
