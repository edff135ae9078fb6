"""The `uml` engine: User Mode Linux in virtual time. It needs no root and leaves nothing behind."""

import contextlib
import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import testbed
from testbed import records
from testbed.engines import kernel as kernels
from testbed.engines.kernel import Kernel
from testbed.engines.spinning import Spinning
from testbed.errors import RunError
from testbed.lab.services import OVS_PROGRAMS
from testbed.processes import supervised
from testbed.progress import Progress
from testbed.terminal import Line

LAB = "testbed.lab.main:main"
BOOT_OPTIONS: list[str] = []
WATCHDOG_S = 300.0
"""A guest that reports no progress for this long, on the wall clock, is stuck."""

_PROMPT = "testbed.lab.prompt:main"
_MIB = 2**20
_POLL_S = 0.02
_CONSOLE = Path(records.LOGS, "guest.log")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# What the console shows, and what that means.
_SYMPTOMS = {
    "Out of memory": "The guest ran out of memory. Raise scale.shrink, or use smaller buffers.",
    "Bus error": "The guest's memory file ran out of room. Free some space in /dev/shm.",
    "No space left on device": "The disk is full.",
    "fp regs failed": "This kernel cannot run on this processor. Build Linux 6.13 or later.",
    "ptrace": "User Mode Linux needs seccomp or ptrace, and this machine allows neither.",
    "PROT_EXEC mmap": "User Mode Linux needs a directory that is not mounted noexec.",
}


def prepare(progress: Progress) -> Kernel:
    """Check this machine, and build the kernel if this is the first use."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise RunError("The uml engine needs Linux on x86-64. Use a virtual machine that has it.")
    if missing := [name for name in OVS_PROGRAMS if not shutil.which(name, path=_path())]:
        raise RunError(f"Open vSwitch's {missing[0]} is not installed. Run scripts/setup.")
    return kernels.get(progress=progress)


def memory_for(nodes: int, bytes_in_flight: int) -> int:
    """Generous, since the guest takes only the pages that it touches."""
    wanted = 1024 * _MIB + nodes * 4 * _MIB + 3 * bytes_in_flight
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    return min(wanted, available * 3 // 4, (4096 + nodes * 8) * _MIB)


def run(kernel: Kernel, directory: Path, memory: int, progress: Progress) -> None:
    """Boot a guest, run the lab in it, and return when the guest has stopped."""
    with _booted(kernel, directory, memory, progress, LAB) as guest:
        _follow(guest, directory, progress)
    if guest.returncode:
        raise RunError(diagnose(directory))


@contextlib.contextmanager
def converse(kernel: Kernel, directory: Path, memory: int, progress: Progress) -> Iterator[Line]:
    """Boot a guest on the wall clock, and give the line to its prompt once that is open."""
    (keys, to_guest), (from_guest, screen) = os.pipe(), os.pipe()
    with contextlib.ExitStack() as cleanup:
        for end in (keys, to_guest, from_guest, screen):
            cleanup.callback(os.close, end)
        guest = cleanup.enter_context(
            _booted(kernel, directory, memory, progress, _PROMPT, (keys, screen))
        )
        _follow(guest, directory, progress, until=records.PROMPT_STAGE)
        if guest.poll() is not None:
            raise RunError(_last_error(directory))
        yield Line(from_guest, to_guest, lambda: guest.poll() is None)
        if guest.poll() or (directory / records.WORK / records.ERROR).exists():
            raise RunError(_last_error(directory))


def _last_error(directory: Path) -> str:
    told = directory / records.WORK / records.ERROR
    cause = told.read_text() if told.exists() else diagnose(directory)
    return f"{cause}\nThe logs are in {directory / records.LOGS}."


@contextlib.contextmanager
def _booted(
    kernel: Kernel,
    directory: Path,
    memory: int,
    progress: Progress,
    entry: str,
    terminal: tuple[int, ...] = (),
) -> Iterator["subprocess.Popen[bytes]"]:
    """`terminal` is the two descriptors of one, and puts the guest on the wall clock."""
    directory = directory.resolve()
    work, console = directory / records.WORK, directory / _CONSOLE
    (work / "init").write_text(_init_script(directory, entry), errors="surrogateescape")
    (work / records.PROGRESS).write_text("")
    command = [
        str(kernel.path),
        f"mem={memory // _MIB}M",
        "con1=fd:{},fd:{}".format(*terminal) if terminal else "time-travel=inf-cpu",
        *BOOT_OPTIONS,
        *(["seccomp=auto"] if kernel.has_seccomp else []),
        *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro"),
        *("con=null", "con0=null,fd:1", "uml_dir=./", "quiet", "panic=0"),
        # The host's /proc names the work directory without quoting, whatever its path holds.
        *("init=/bin/sh", "--", "/proc/self/cwd/init"),
    ]
    progress("Booting the guest", None)
    with (
        console.open("ab") as log,
        _free_cpu() as cpu,
        supervised(
            command,
            cpu=cpu,
            cwd=work,
            env={"TMPDIR": str(_memory_directory(memory, work))},
            pass_fds=terminal,
            stdout=log,
            stderr=subprocess.STDOUT,
        ) as guest,
    ):
        yield guest


def diagnose(directory: Path) -> str:
    """Why the guest of this run stopped early, judged from its console."""
    lines = (directory / _CONSOLE).read_text(errors="replace").strip().splitlines()
    telling = [line for line in lines if not line.rstrip().endswith("OK")]
    for symptom, meaning in _SYMPTOMS.items():
        if any(symptom in line for line in telling):
            return meaning
    return "The guest stopped early. Its last words:\n" + "\n".join(lines[-6:])


def _path() -> str:
    return f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}"


def _init_script(directory: Path, entry: str) -> str:
    environment = {
        "PATH": _path(),
        "PYTHONPATH": str(Path(testbed.__file__).resolve().parent.parent),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        records.TERMINAL_VARIABLE: "/dev/tty1",
    }
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in environment.items())
    command = [sys.executable, "-m", "testbed.engines.guest", str(directory), entry]
    return f"export {exports}\nexec {shlex.join(command)}\n"


def _memory_directory(memory: int, fallback: Path) -> Path:
    """The guest's memory is an unlinked file. Containers often have a tiny /dev/shm."""
    with contextlib.suppress(OSError):
        shared = os.statvfs("/dev/shm")
        usable = os.access("/dev/shm", os.W_OK) and not shared.f_flag & os.ST_NOEXEC
        if usable and shared.f_bavail * shared.f_frsize >= memory:
            return Path("/dev/shm")
    return fallback


@contextlib.contextmanager
def _free_cpu() -> Iterator[int]:
    """The processor with the fewest guests. On one processor, system calls are a third cheaper.

    An abstract socket's name serves as the claim, because it vanishes with its process.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        guests = 0
        while True:
            for cpu in sorted(os.sched_getaffinity(0), reverse=True):
                try:
                    claim.bind(f"\0fabriclab/cpu{cpu}/{guests}")
                except OSError:
                    if guests < 64:
                        continue
                yield cpu
                return
            guests += 1


def _follow(
    guest: "subprocess.Popen[bytes]", directory: Path, progress: Progress, until: str | None = None
) -> None:
    work = directory / records.WORK
    spinning, looked = Spinning(guest.pid, work / records.STUCK), 0.0
    heard, pending, running = time.monotonic(), "", True
    with (work / records.PROGRESS).open() as file:
        while running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                guest.wait(_POLL_S)
                running = False
            *lines, pending = (pending + file.read()).split("\n")
            for stage, fraction in dict(line.split("\t") for line in lines).items():
                progress(stage, float(fraction) if fraction else None)
                heard = time.monotonic()
                if stage == until:
                    return
            if running and time.monotonic() > max(heard, looked) + 1:
                looked = time.monotonic()
                if (directory / records.COMMANDS).exists():
                    spinning.look()
            if running and time.monotonic() - heard > WATCHDOG_S:
                raise RunError(
                    f"The guest made no progress for {WATCHDOG_S:.0f} s and was stopped."
                    + " A command may be computing without end."
                    * (directory / records.COMMANDS).exists()
                )
