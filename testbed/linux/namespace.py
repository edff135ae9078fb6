"""Namespaces held by a file descriptor. A socket stays in the one it was opened in.

`lab.network` gives each host a network namespace, and `linux.family` tracks processes by a UTS one.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from testbed.linux import libc

_FLAGS = {"net": 0x40000000, "uts": 0x04000000}


class Namespace:
    """A network or UTS namespace, which this object keeps alive."""

    def __init__(self, kind: str = "net") -> None:
        """Open the namespace that this thread is in."""
        self._kind = kind
        self.fd = os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY)

    @classmethod
    def create(cls, kind: str = "net") -> "Namespace":
        """Make a new namespace, and leave this thread in the one that it was in."""
        with _returning(kind):
            libc.call("unshare", _FLAGS[kind])
            return cls(kind)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Move this thread into the namespace for the length of a `with` block."""
        with _returning(self._kind):
            libc.call("setns", self.fd, _FLAGS[self._kind])
            yield


@contextlib.contextmanager
def _returning(kind: str) -> Iterator[None]:
    home = Namespace(kind).fd
    try:
        yield
    finally:
        libc.call("setns", home, _FLAGS[kind])
        os.close(home)


def sysctl(name: str, value: object) -> None:
    """Set a kernel parameter, in the current namespace if it has its own."""
    Path("/proc/sys", name.replace(".", "/")).write_text(str(value))
