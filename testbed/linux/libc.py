"""System calls that Python 3.11 does not wrap."""

import ctypes
import os
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    result: int = getattr(_libc, name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def mount(kind: str, target: str, options: bytes | None = None) -> None:
    call("mount", b"none", os.fsencode(target), kind.encode(), ctypes.c_ulong(0), options)


def address_of(buffer: bytearray) -> int:
    """Valid for as long as `buffer` lives and keeps its size."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))
