"""Child processes that cannot outlive the process that started them.

The engines start guests and kernel builds this way, and `benchmarks` the commands that it times.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def supervised(
    command: Sequence[str | os.PathLike[str]],
    *,
    orphan_signal: signal.Signals = signal.SIGKILL,
    cpu: int | None = None,
    **options: Any,
) -> Iterator["subprocess.Popen[Any]"]:
    """Run `command` in a session of its own, and kill that session on the way out.

    If this process is killed outright, the kernel sends the child `orphan_signal` instead.
    """
    parent = os.getpid()

    def prepare() -> None:
        _libc.prctl(_PR_SET_PDEATHSIG, int(orphan_signal))
        if os.getppid() != parent:
            os._exit(1)
        if cpu is not None:
            os.sched_setaffinity(0, {cpu})

    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=prepare, **options
    ) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
