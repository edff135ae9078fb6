"""The `native` engine: the running kernel, as root, on the wall clock.

The lab is the first process of its own network, mount and PID namespaces. However it ends, the
kernel takes all its processes, interfaces and switches away with it.

`engines.choice` tries this engine last.
"""

import contextlib
import fcntl
import os
import platform
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from testbed.contract.pace import Pace
from testbed.engines import module, stock
from testbed.engines.base import Engine, Launch, which
from testbed.engines.stock import Stock
from testbed.linux import libc
from testbed.support.errors import RunError
from testbed.support.progress import Progress

_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child")
_TURN = Path("/dev/fabriclab.lock")
_TURN_POLL_S = 0.2
_LEAST_FRAME_S = 500e-6  # an idle machine's timers are seldom later than two of these
_ROUNDS_PER_PACKET = 300
"""The rounds of `_packet_s`'s loop in about the 150,000 instructions `qemu` allows a packet."""


class Native(Engine):
    """The engine that runs the lab in namespaces of the running kernel, one lab at a time."""

    name = "native"
    symptoms = {  # noqa: RUF012
        "unshare failed": "Root may not make namespaces here. In a container, add --privileged."
    }

    def __init__(self, progress: Progress) -> None:
        if platform.system() != "Linux" or os.geteuid() != 0:
            raise RunError("It needs root on Linux. Run fabriclab with sudo.")
        super().__init__(progress)
        if not (unshare := which("unshare")):
            raise RunError("unshare is not installed. Run `apt-get install util-linux`.")
        self._unshare, self.kernel = unshare, platform.release()
        if missing := [name for name in stock.FOR_THE_LAB if not _has(name)]:
            raise RunError(
                f"Linux {self.kernel} lacks the modules {', '.join(missing)}. Boot the "
                "distribution's full kernel; on Ubuntu, install linux-modules-extra-$(uname -r)."
            )

    @property
    def pace(self) -> Pace:
        return Pace(_packet_s(), _LEAST_FRAME_S)

    def module(self, progress: Progress) -> Path:
        return stock.qdisc(Stock(self.kernel, Path("/")), progress)

    @contextlib.contextmanager
    def _launch(self, directory: Path, memory: int, progress: Progress) -> Iterator[Launch]:
        with _exclusive(progress):
            _unload()
            try:
                yield Launch([self._unshare, *_NAMESPACES, "/bin/sh", "init"])
            finally:
                _unload()

    @contextlib.contextmanager
    def _launch_with_terminal(
        self, directory: Path, memory: int, progress: Progress
    ) -> Iterator[tuple[Launch, int, int]]:
        ours, theirs = os.openpty()
        with contextlib.ExitStack() as cleanup:
            for end in (ours, theirs):
                cleanup.callback(os.close, end)
            launch = cleanup.enter_context(self._launch(directory, memory, progress))
            yield launch._replace(terminal=os.ttyname(theirs)), ours, ours


def _has(name: str) -> bool:
    if Path("/sys/module", name).exists():
        return True
    modprobe = which("modprobe")
    return bool(modprobe) and not subprocess.run([str(modprobe), "-qn", name]).returncode


def _packet_s() -> float:
    """Time a packet's work on this machine, rounded up to a power of two so it seldom changes."""
    times = []
    for _ in range(20):
        start = time.perf_counter()
        sum(number * number for number in range(_ROUNDS_PER_PACKET))
        times.append(time.perf_counter() - start)
    return float(1 << int(min(times) * 1e6).bit_length()) / 1e6


@contextlib.contextmanager
def _exclusive(progress: Progress) -> Iterator[None]:
    """Wait until no other native lab runs. Two would share our qdisc's counters and be slowed."""
    with _TURN.open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            progress("Waiting for another native run", None)
            time.sleep(_TURN_POLL_S)
        yield


def _unload() -> None:
    """Unload our qdisc, retrying while the kernel clears a dead namespace's queues away."""
    deadline = time.monotonic() + 10
    while Path("/sys/module", module.NAME).exists() and time.monotonic() < deadline:
        try:
            libc.call("delete_module", module.NAME.encode(), os.O_NONBLOCK)
        except OSError:
            time.sleep(_TURN_POLL_S)
