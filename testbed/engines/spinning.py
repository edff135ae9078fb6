"""Getting a User Mode Linux guest back from a program that computes without end.

In virtual time no timer fires until a process calls the kernel, so only the host can step in.

`engines.uml` calls this while the lab is silent.
"""

import contextlib
import os
import signal
from pathlib import Path

PATIENCE_S = 30.0
"""How long a process may compute without waiting.

This is processor time, so that a busy machine is no less patient.
"""

_KERNELS_SHARE = 0.02


class Spinning:
    """A watch on a guest's processes, each of which is a child of its kernel on the host."""

    def __init__(self, kernel: int, sign: Path) -> None:
        self._kernel, self._sign = kernel, sign
        self._before: dict[int, float] = {}

    def look(self) -> None:
        """Interrupt each process that has computed for `PATIENCE_S` while its kernel was idle.

        The file `sign` is written first, so that the lab can say why the command ended.
        """
        now = self._used_s()
        gained = {pid: used - self._before.setdefault(pid, used) for pid, used in now.items()}
        if gained.pop(self._kernel, 0) > _KERNELS_SHARE * PATIENCE_S:
            self._before = now
            return
        for pid in (pid for pid, used in gained.items() if used > PATIENCE_S):
            self._sign.write_text(f"{PATIENCE_S:g} s and never waited")
            self._before = now
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGILL)  # the guest's kernel passes a fault on

    def _used_s(self) -> dict[int, float]:
        used = {}
        for file in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                pid, fields = int(file.parent.name), file.read_bytes().rpartition(b") ")[2].split()
                if self._kernel in (pid, int(fields[1])):
                    used[pid] = _seconds(fields)
        return used


def usage(pid: int) -> tuple[float, int]:
    """Give the processor seconds that a process has used, and the bytes that it has in memory."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    return _seconds(fields), int(fields[21]) * os.sysconf("SC_PAGESIZE")


def _seconds(fields: list[bytes]) -> float:
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
