"""The `uml` engine: User Mode Linux in virtual time. It needs no root and leaves nothing behind.

`engines.choice` tries this engine first.
"""

import contextlib
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed.contract import records
from testbed.engines import kernel_archive, module
from testbed.engines.base import MIB, NO_MEMORY, Engine, Guest, Launch
from testbed.engines.mappings import is_out_of_mappings
from testbed.engines.spinning import Spinning, usage
from testbed.support.errors import RunError
from testbed.support.progress import Progress

BOOT_OPTIONS: list[str] = []
"""Extra words for the kernel's command line. Tests use it to turn on the kernel's debugging."""

_FIXED_DATE = f"time-travel-start={1_767_225_600 * 10**9}"  # 1 January 2026, and not the host's
_NEARLY_FULL, _THRASHING_S = 0.95, 5.0
"""The share of its memory at which a guest is full, and the processor time it may then stall."""
_NO_MAPPINGS = (
    "A program in the guest has more pieces of memory than this machine lets a process map. "
    "Make the job smaller, or run: sudo sysctl vm.max_map_count=1048576"
)
_SYMPTOMS = {
    "Bus error": "The guest's memory file ran out of room. Free some space in /dev/shm.",
    "fp regs failed": "This kernel cannot run on this processor. Build Linux 6.13 or later.",
    "ptrace": "User Mode Linux needs seccomp or ptrace, and this machine allows neither.",
    "PROT_EXEC mmap": "User Mode Linux needs a directory that is not mounted noexec.",
}


class Uml(Engine):
    """The engine that boots our User Mode Linux kernel as a process, on the host's files."""

    name, symptoms = "uml", _SYMPTOMS

    def __init__(self, progress: Progress) -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise RunError("User Mode Linux runs only on x86-64.")
        super().__init__(progress)
        self._built = kernel_archive.ready_made_or_built(progress)
        self.kernel = f"{self._built.source} {'/'.join(self._built.path.parts[-3:-1])}"
        self.has_exact_clock = self._built.is_patched

    def module(self, progress: Progress) -> Path:
        return module.get(self._built, progress)

    @contextlib.contextmanager
    def _launch(self, directory: Path, memory: int, progress: Progress) -> Iterator[Launch]:
        yield self._booting(directory, memory, "time-travel=inf-cpu", _FIXED_DATE)

    @contextlib.contextmanager
    def _launch_with_terminal(
        self, directory: Path, memory: int, progress: Progress
    ) -> Iterator[tuple[Launch, int, int]]:
        (keys, to_guest), (from_guest, screen) = os.pipe(), os.pipe()
        with contextlib.ExitStack() as cleanup:
            for end in (keys, to_guest, from_guest, screen):
                cleanup.callback(os.close, end)
            launch = self._booting(directory, memory, f"con1=fd:{keys},fd:{screen}")
            launch = launch._replace(descriptors=(keys, screen), terminal="/dev/tty1")
            yield launch, from_guest, to_guest

    def _booting(self, directory: Path, memory: int, *options: str) -> Launch:
        command = [
            *(str(self._built.path), f"mem={memory // MIB}M", *options, *BOOT_OPTIONS),
            *(["seccomp=auto"] if self._built.has_seccomp else []),
            *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro"),
            *("con=null", "con0=null,fd:1", "uml_dir=./", "quiet", "panic=0"),
            # The host's /proc names the work directory without quoting, whatever its path holds.
            *("init=/bin/sh", "--", "/proc/self/cwd/init"),
        ]
        return Launch(command, {"TMPDIR": str(_memory_directory(memory, directory / records.WORK))})

    def _attendant(self, guest: Guest, directory: Path, memory: int) -> Callable[[], None]:
        spinning = Spinning(guest.pid, directory / records.WORK / records.STUCK)
        full_since: list[float] = []

        def attend() -> None:
            """Stop a spinning command, or a kernel that would look for free memory for ever."""
            used_s, resident = usage(guest.pid)
            if resident >= _NEARLY_FULL * memory:
                full_since.append(used_s)
                if used_s - full_since[0] > _THRASHING_S:
                    raise RunError(NO_MEMORY)
            if is_out_of_mappings(guest.pid):
                raise RunError(_NO_MAPPINGS)
            if (directory / records.COMMANDS).exists():
                spinning.look()

        return attend


def _memory_directory(memory: int, fallback: Path) -> Path:
    """Choose where the guest's memory, an unlinked file, goes: /dev/shm unless it is unfit.

    Containers often have a tiny /dev/shm.
    """
    with contextlib.suppress(OSError):
        shared = os.statvfs("/dev/shm")
        usable = os.access("/dev/shm", os.W_OK) and not shared.f_flag & os.ST_NOEXEC
        if usable and shared.f_bavail * shared.f_frsize >= memory:
            return Path("/dev/shm")
    return fallback
