"""Joining the user's standard input and output to a prompt in a guest, whatever its engine.

`engines.base` opens the `Line`, and `cli.shell` relays it.
"""

import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from typing import NamedTuple

from testbed.contract.records import PROMPT

_INPUT, _OUTPUT = 0, 1
_POLL_S = 0.1
_ABANDON = b"\x1c"  # Ctrl-\


class Line(NamedTuple):
    """The host's end of the guest's terminal: a descriptor to read and one to write."""

    incoming: int
    outgoing: int
    is_open: Callable[[], bool]


def is_interactive() -> bool:
    """Say whether the standard input is a terminal, and not a pipe or a file."""
    return os.isatty(_INPUT)


def relay(line: Line) -> None:
    """Pass input to the guest and show its output, until it stops or the user goes away."""
    with contextlib.suppress(OSError):
        _relay_keys(line) if is_interactive() else _relay_lines(line)


def _relay_keys(line: Line) -> None:
    """Pass on each key as it is typed. Editing, echo and Ctrl-C are all left to the guest."""
    with _raw():
        for _ in _shown(line, also=[_INPUT]):
            if select.select([_INPUT], [], [], 0)[0]:
                if not (keys := os.read(_INPUT, 1024)) or _ABANDON in keys:
                    return
                os.write(line.outgoing, keys)


def _relay_lines(line: Line) -> None:
    """Pass on one line for each prompt, or a running command would swallow those after it."""
    prompt, unanswered = PROMPT.encode(), b""
    for text in _shown(line, also=[]):
        _, found, rest = (unanswered + text).rpartition(prompt)
        unanswered = rest[1 - len(prompt) :]
        if found:
            command = (sys.stdin.buffer.readline() if sys.stdin else b"") or b"exit"
            os.write(line.outgoing, command.rstrip(b"\r\n") + b"\n")


def _shown(line: Line, also: list[int]) -> Iterator[bytes]:
    """Print and yield all that the guest writes. Also yield when one of `also` can be read."""
    while True:
        is_open = line.is_open()
        ready = select.select([line.incoming, *also], [], [], _POLL_S * is_open)[0]
        text = unwritten = os.read(line.incoming, 2**16) if line.incoming in ready else b""
        while unwritten:
            unwritten = unwritten[os.write(_OUTPUT, unwritten) :]
        if is_open:
            yield text
        elif not text:
            return


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    before = termios.tcgetattr(_INPUT)
    try:
        tty.setraw(_INPUT, termios.TCSANOW)
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(_INPUT, termios.TCSANOW, before)
