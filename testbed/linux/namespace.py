"""Network namespaces held by a file descriptor. A socket stays in the one it was opened in."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from testbed.linux import libc

_CLONE_NEWNET = 0x40000000


class Namespace:
    def __init__(self) -> None:
        """The namespace that this thread is in."""
        self.fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    @classmethod
    def create(cls) -> "Namespace":
        with _returning():
            libc.call("unshare", _CLONE_NEWNET)
            return cls()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with _returning():
            libc.call("setns", self.fd, _CLONE_NEWNET)
            yield


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    home = Namespace().fd
    try:
        yield
    finally:
        libc.call("setns", home, _CLONE_NEWNET)
        os.close(home)


def sysctl(name: str, value: object) -> None:
    """Set a kernel parameter, in the current namespace if it has its own."""
    Path("/proc/sys", name.replace(".", "/")).write_text(str(value))
