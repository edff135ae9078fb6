"""System calls that Python 3.11 does not wrap, or that builds such as conda's leave out.

The rest of `linux`, the lab and `engines` call them.
"""

import ctypes
import os
import struct
from typing import Any

_CLONE_NEWNS = 0x20000
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_MOUNT_SETATTR, _HERE, _ALL_BELOW = 442, -100, 0x8000
_PIDFD_OPEN, _MFD_CLOEXEC = 434, 1
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    """Call a function of the C library by name. Raise OSError if its result is negative."""
    result: int = getattr(_libc, name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def memory_file(name: str) -> int:
    """Create an anonymous file in memory, and give its descriptor."""
    return call("memfd_create", name.encode(), _MFD_CLOEXEC)


def process_file(pid: int) -> int:
    """Open a pidfd: a file descriptor that becomes readable when the process ends."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def mount(kind: str, target: str, options: bytes | None = None) -> None:
    """Mount a file system that needs no device, such as tmpfs."""
    call("mount", b"none", os.fsencode(target), kind.encode(), ctypes.c_ulong(0), options)


def own_mounts() -> None:
    """Enter a private mount namespace, so that only this process's children share its mounts."""
    call("unshare", _CLONE_NEWNS)
    call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE | _PRIVATE), None)


def bind(source: str, target: str) -> None:
    """Bind-mount `source` on `target`."""
    call("mount", os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(_BIND), None)


def set_read_only(target: str, *, read_only: bool) -> None:
    """Make a mount, and all the mounts below it, read-only or writable."""
    change = struct.pack("4Q", read_only, not read_only, 0, 0)
    call("syscall", _MOUNT_SETATTR, _HERE, os.fsencode(target), _ALL_BELOW, change, len(change))


def address_of(buffer: bytearray) -> int:
    """Give a buffer's address, which is valid for as long as it lives and keeps its size."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))
