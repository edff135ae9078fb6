"""Route netlink: the messages behind `ip` and `tc`.

`linux.ip`, `linux.tc` and `linux.datapath` send their requests through it.

The lab speaks it directly because the tools cannot say what it needs. `tc` rounds bursts and
delays to microseconds, cannot switch off RED's averaging and, in Debian 12, cannot seed netem.
pyroute2 has no RED. And one process per namespace and command would dominate start-up.
"""

import os
import socket
import struct
from collections.abc import Iterator

REQUEST, ACK, ECHO, DUMP = 0x1, 0x4, 0x8, 0x300
CREATE, REPLACE = 0x400 | 0x200, 0x400 | 0x100

HEADER = struct.Struct("IHHII")
_ERROR, _DONE = 2, 3
_SOL_NETLINK, _CAP_ACK, _EXT_ACK = 270, 10, 11


def attribute(kind: int, *parts: bytes) -> bytes:
    """Encode a netlink attribute whose value is these parts, padded to four bytes."""
    value = b"".join(parts)
    return struct.pack("HH", len(value) + 4, kind) + value + bytes(-len(value) % 4)


def u32(kind: int, value: int) -> bytes:
    """Encode an attribute that holds a 32-bit unsigned integer."""
    return attribute(kind, struct.pack("I", value))


def u64(kind: int, value: int) -> bytes:
    """Encode an attribute that holds a 64-bit unsigned integer."""
    return attribute(kind, struct.pack("Q", value))


def text(kind: int, value: str) -> bytes:
    """Encode an attribute that holds a string, ended by a zero byte."""
    return attribute(kind, value.encode() + b"\0")


def spans(data: bytes | bytearray, start: int = 0, stop: int | None = None) -> dict[int, slice]:
    """Give the slice of `data` that holds each attribute's value, by the attribute's kind."""
    found = {}
    while start + 4 <= (len(data) if stop is None else stop):
        size, kind = struct.unpack_from("HH", data, start)
        found[kind & 0x3FFF] = slice(start + 4, start + size)
        start += (size + 3) & ~3
    return found


def attributes(data: bytes, start: int = 0) -> dict[int, bytes]:
    """Decode the attributes from `start` on, and give their values by kind."""
    return {kind: data[span] for kind, span in spans(data, start).items()}


def message(kind: int, flags: int, body: bytes) -> bytes:
    """Encode a request: a netlink header and then the body."""
    return HEADER.pack(HEADER.size + len(body), kind, REQUEST | flags, 0, 0) + body


class Netlink:
    """A netlink socket, which acts on the network namespace that it was opened in."""

    def __init__(self, protocol: int = socket.NETLINK_ROUTE) -> None:
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
        self.socket.setsockopt(_SOL_NETLINK, _CAP_ACK, 1)
        self.socket.setsockopt(_SOL_NETLINK, _EXT_ACK, 1)

    def request(self, kind: int, flags: int, body: bytes) -> list[bytes]:
        """Send a request and list the replies' bodies.

        A refusal raises OSError with the kernel's reason.
        """
        self.socket.send(message(kind, flags if flags == DUMP else flags | ACK, body))
        return list(self._replies())

    def _replies(self) -> Iterator[bytes]:
        while True:
            data, offset = self.socket.recv(65536), 0
            while offset < len(data):
                size, kind = HEADER.unpack_from(data, offset)[:2]
                body = data[offset + HEADER.size : offset + size]
                offset += (size + 3) & ~3
                if kind not in (_ERROR, _DONE):
                    yield body
                elif number := -struct.unpack_from("i", body)[0]:
                    reason = attributes(body, 4 + HEADER.size).get(1, b"").rstrip(b"\0").decode()
                    raise OSError(number, reason or os.strerror(number))
                else:
                    return
