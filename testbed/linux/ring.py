"""Packet sockets that the kernel fills through shared memory, so reading takes no system call.

`lab.nic.sockets`, `lab.capture` and `lab.programs.commands` read frames from them.
"""

import mmap
import socket
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from testbed.linux import bpf

ALL_PROTOCOLS = 0x0003
"""The protocol for a ring that sees frames as the port sends them."""
IPV4 = 0x0800
"""The protocol for a ring that sees frames as the host receives them, after the wire."""

_SOL_PACKET = 263
_RX_RING, _STATISTICS, _VERSION, _TPACKET_V2 = 5, 6, 10, 1
_SLOT_HEADER = struct.Struct("I4xI4xII")  # status, bytes kept, seconds, nanoseconds
_FRAME_AT = 66
_EMPTY = bytes(4)


class Ring:
    """A packet socket's receive ring on one interface. Open it in the interface's namespace."""

    def __init__(
        self,
        interface: str,
        protocol: int,
        rules: Sequence[bpf.FilterRule],
        *,
        slots: int,
        keep: int,
    ) -> None:
        self._slot_bytes = 1 << (_FRAME_AT + keep - 1).bit_length()
        block_bytes = max(self._slot_bytes, mmap.PAGESIZE)
        blocks = -(-slots * self._slot_bytes // block_bytes)
        self._bytes = blocks * block_bytes
        self._offset = 0
        self._dropped: int = 0
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        bpf.attach(self.socket, rules)
        self.socket.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V2)
        layout = block_bytes, blocks, self._slot_bytes, self._bytes // self._slot_bytes
        self.socket.setsockopt(_SOL_PACKET, _RX_RING, struct.pack("4I", *layout))
        self.memory = mmap.mmap(self.socket.fileno(), self._bytes)
        self._words = memoryview(self.memory).cast("I")
        self.socket.bind((interface, protocol))

    def drain(self) -> Iterator[tuple[int, int, int]]:
        """Yield each new frame's wall-clock time in nanoseconds, offset in `memory` and size."""
        memory, unpack = self.memory, _SLOT_HEADER.unpack_from
        while True:
            offset = self._offset
            status, size, seconds, nanoseconds = unpack(memory, offset)
            if not status & 1:
                return
            yield seconds * 1_000_000_000 + nanoseconds, offset + _FRAME_AT, size
            memory[offset : offset + 4] = _EMPTY
            self._offset = (offset + self._slot_bytes) % self._bytes

    def read(self, fields: struct.Struct, origin: int) -> list[tuple[int, tuple[Any, ...]]]:
        """List each new frame's time since `origin`, and its fields. It is faster than `drain`."""
        words, offset, found = self._words, self._offset, []
        while words[at := offset >> 2] & 1:
            time = words[at + 4] * 1_000_000_000 + words[at + 5] - origin
            found.append((time, fields.unpack_from(self.memory, offset + _FRAME_AT)))
            words[at] = 0
            offset = (offset + self._slot_bytes) % self._bytes
        self._offset = offset
        return found

    def dropped(self) -> int:
        """Count the frames that have found the ring full since it was opened."""
        self._dropped += int.from_bytes(
            self.socket.getsockopt(_SOL_PACKET, _STATISTICS, 8)[4:], sys.byteorder
        )
        return self._dropped
