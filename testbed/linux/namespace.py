"""Namespaces held by a file descriptor. A socket stays in the one it was opened in."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from testbed.linux import libc

_FLAGS = {"net": 0x40000000, "uts": 0x04000000}


class Namespace:
    def __init__(self, kind: str = "net") -> None:
        """The namespace that this thread is in."""
        self._kind = kind
        self.fd = os.open(f"/proc/thread-self/ns/{kind}", os.O_RDONLY)

    @classmethod
    def create(cls, kind: str = "net") -> "Namespace":
        with _returning(kind):
            libc.call("unshare", _FLAGS[kind])
            return cls(kind)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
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
