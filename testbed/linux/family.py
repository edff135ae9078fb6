"""Keeping track of processes, even of those that leave their parent and their session.

`lab.programs.command` and `lab.shell.main` use it to end everything that a user's program started.
"""

import contextlib
import os
import signal
from pathlib import Path

from testbed.linux.namespace import Namespace


class Family:
    """The processes started inside `namespace`, a UTS namespace, and their descendants."""

    def __init__(self) -> None:
        self.namespace = Namespace.create("uts")
        self._inode = os.fstat(self.namespace.fd).st_ino
        self._outsiders = _processes()  # looking at one takes virtual time

    def members(self) -> dict[int, bool]:
        """Map each member's PID to True if it is busy, or False if it waits for something."""
        found = {}
        for pid in _processes() - self._outsiders:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/ns/uts").stat().st_ino == self._inode:
                    state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
                    found[pid] = state in (b"R", b"D")
        return found

    def send(self, number: signal.Signals) -> None:
        """Send a signal to every member."""
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
