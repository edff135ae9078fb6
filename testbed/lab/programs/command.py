"""One of the user's programs, as a job. `lab.programs.commands` makes one for each command."""

import contextlib
import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from testbed.contract import records
from testbed.contract.jobs import CommandJob
from testbed.lab.jobs.base import Equipment
from testbed.lab.jobs.pairs import Stoppable
from testbed.lab.loop import Loop
from testbed.linux import libc, virtual_time
from testbed.linux.family import Family
from testbed.linux.namespace import Namespace

GRACE_NS = 10**9
"""The time that a program is given to end, from SIGTERM to SIGKILL."""

_RETRY_NS = 50_000
_LOOK_NS = 125 * 10**6
_LARGEST_FILE_BYTES = 2**30
_LAST_WORDS_BYTES = 300
_FROZEN_CLOCK = "The virtual clock stands still while a program computes"


def _restrain() -> None:
    """Limit the program's file size, and let the lab's senders and switches have the CPU first."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    virtual_time.pay_for_polling()
    resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE_BYTES, _LARGEST_FILE_BYTES))


class RunningCommand(Stoppable):
    """A job that runs a program on a host, keeps its output, and ends when the program does."""

    def __init__(
        self,
        plan: CommandJob,
        equipment: Equipment,
        loop: Loop,
        host: Namespace,
        environment: dict[str, str],
        directory: Path,
        may_start: Callable[["RunningCommand"], bool],
    ) -> None:
        super().__init__(plan, equipment)
        self.plan, self._loop, self._host, self._may_start = plan, loop, host, may_start
        self._stuck = directory / records.WORK / records.STUCK
        self._output = directory / records.COMMANDS / plan.name
        self._output.mkdir(parents=True)
        self._environment = environment | {"FABRICLAB_OUT": str(self._output)}
        self.family = Family()
        self._process: subprocess.Popen[bytes] | None = None
        self._settled = self.was_stuck = False

    def is_starting(self) -> bool:
        """Tell whether the program has yet to wait for something, as a listening server does."""
        if self.end is not None or self._settled:
            return False
        self._settled = bool(self._process) and not any(self.family.members().values())
        return not self._settled

    def kill(self) -> None:
        """Kill the program and all that it started, and wait until they are gone."""
        while self.family.members():
            self.family.send(signal.SIGKILL)
            time.sleep(1e-6)

    def _fraction(self, acknowledged_bytes: int) -> float:
        return 0

    def _on_message(self, connection: int, time: int) -> None:
        """Do nothing, because a command has no channels."""

    def _begin(self) -> None:
        if self.end is not None:
            return
        if not self._may_start(self):
            self._loop.at(self._loop.now + _RETRY_NS, self._begin)
            return
        try:
            self._process = self._spawn()
        except OSError as error:
            self._on_failure(None, f"cannot run {error.filename}: {error.strerror}")
            return
        self._began = time.monotonic_ns() - self._loop.origin
        self._exit = os.fdopen(libc.process_file(self._process.pid), "rb")
        self._loop.watch(self._exit, select.EPOLLIN, self._on_exit)
        if self.plan.timeout:
            self._loop.at(self._began + self.plan.timeout, self._on_timeout)
        self._look(-1, 0)

    def _spawn(self) -> "subprocess.Popen[bytes]":
        with (
            (self._output / "stdout").open("wb") as stdout,
            (self._output / "stderr").open("wb") as stderr,
            self._host.entered(),
            self.family.namespace.entered(),
        ):
            return subprocess.Popen(
                self.plan.arguments,
                cwd=self.plan.directory,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=_restrain,
            )

    def _look(self, idle_before: int, busy_looks: int) -> None:
        """A program that polls creeps through virtual time, and would take hours to time out."""
        if self.end is not None:
            return
        idle = int(Path("/proc/stat").read_bytes().split(maxsplit=5)[4])
        busy_looks = (
            busy_looks + 1 if idle == idle_before and any(self.family.members().values()) else 0
        )
        if busy_looks > 1:
            self._on_failure(None, f"it kept busy and never waited. {_FROZEN_CLOCK}")
        self._loop.at(self._loop.now + _LOOK_NS, lambda: self._look(idle, busy_looks))

    def _on_exit(self) -> None:
        assert self._process
        self._loop.forget(self._exit)
        self._exit.close()
        status = self._process.wait()
        if self.end is not None:
            return
        self.exit_status = status if status >= 0 else 128 - status
        if self.exit_status == 128 + signal.SIGILL and self._stuck.exists():
            self.exit_status, self.was_stuck = None, True
            self._on_failure(None, f"it computed for {self._stuck.read_text()}. {_FROZEN_CLOCK}")
        elif status:
            how = (
                f"exited with status {status}"
                if status > 0
                else f"died ({signal.strsignal(-status)})"
            )
            self._on_failure(None, f"it {how}{self._last_words()}")
        else:
            self._finish(self._loop.now)

    def _on_timeout(self) -> None:
        assert self.plan.timeout
        self._on_failure(
            None,
            f"it had not ended after {self.plan.timeout / 1e9:g} s on its own clock. "
            "Raise its timeout, or give a server until or duration",
        )

    def _last_words(self) -> str:
        for name in ("stderr", "stdout"):
            with contextlib.suppress(OSError), (self._output / name).open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
                if lines := file.read().decode(errors="replace").strip().splitlines():
                    return ": " + "".join(filter(str.isprintable, lines[-1]))
        return ""

    def _wind_down(self, time: int) -> None:
        if self._process:
            self._finish(max(time, self._began))
        else:
            self._on_failure(None, "it was to end before it could start")

    def _finish(self, time: int) -> None:
        if self._process:
            self.iterations.append((self._began, time))
            self.family.send(signal.SIGTERM)
            self._loop.at(self._loop.now + GRACE_NS, self.kill)
        super()._finish(time)
