"""Sends or receives many datagrams in one system call.

In the guest, a system call costs as much as a packet's whole trip. `lab.nic.roce_nic` sends its
frames this way, and `linux.tc` reads the qdiscs' counters.
"""

import ctypes
import socket
import struct

from testbed.linux import libc

SO_TXTIME = 61

_MMSGHDR = struct.Struct("PI4xPNPNi4xI4x")


class FrameBatch:
    """A sender of frames to a packet socket, each with the time before which it may not leave."""

    _SLOTS = 256
    # Three buffers (headers, zeros, trailer), a control message, and the bytes they point to.
    _SLOT = struct.Struct("PNPNPN" + "NiiQ" + "76s4s")
    _CONTROL_AT, _HEADERS_AT, _TRAILER_AT = 48, 72, 148

    def __init__(self) -> None:
        self._zeros = bytearray(4096)
        self._slots = bytearray(self._SLOT.size * self._SLOTS)
        self._headers = bytearray(_MMSGHDR.size * self._SLOTS)
        self._zeros_address = libc.address_of(self._zeros)
        self._slots_address = libc.address_of(self._slots)
        self._vector = ctypes.c_void_p(libc.address_of(self._headers))
        for index in range(self._SLOTS):
            slot = self._slots_address + index * self._SLOT.size
            fields = 0, 0, slot, 3, slot + self._CONTROL_AT, 24, 0, 0
            _MMSGHDR.pack_into(self._headers, index * _MMSGHDR.size, *fields)

    def send(self, sock: socket.socket, frames: list[tuple[int, tuple[bytes, int, int]]]) -> None:
        """Send each (time, (headers, number of zeros, 32-bit little-endian trailer))."""
        pack, slots, zeros = self._SLOT.pack_into, self._slots, self._zeros_address
        for first in range(0, len(frames), self._SLOTS):
            batch, offset = frames[first : first + self._SLOTS], 0
            for time, (headers, length, trailer) in batch:
                slot = self._slots_address + offset
                pack(
                    slots, offset,
                    slot + self._HEADERS_AT, len(headers), zeros, length,
                    slot + self._TRAILER_AT, 4,
                    24, socket.SOL_SOCKET, SO_TXTIME, time,
                    headers, trailer.to_bytes(4, "little"),
                )  # fmt: skip
                offset += self._SLOT.size
            sent = libc.call("sendmmsg", sock.fileno(), self._vector, len(batch), 0)
            if sent != len(batch):
                raise OSError(f"a NIC took only {sent} of {len(batch)} frames")


class ReplyBatch:
    """Room for `count` datagrams, which land `size` bytes apart in `data`."""

    def __init__(self, count: int, size: int) -> None:
        self.data = bytearray(count * size)
        self._vectors = bytearray(count * 16)
        self._headers = bytearray(count * _MMSGHDR.size)
        data, vectors = libc.address_of(self.data), libc.address_of(self._vectors)
        for index in range(count):
            struct.pack_into("PN", self._vectors, index * 16, data + index * size, size)
            fields = 0, 0, vectors + index * 16, 1, 0, 0, 0, 0
            _MMSGHDR.pack_into(self._headers, index * _MMSGHDR.size, *fields)
        self._vector = ctypes.c_void_p(libc.address_of(self._headers))

    def receive(self, sock: socket.socket, count: int) -> None:
        """Read `count` datagrams into `data`. Raise OSError if fewer are waiting."""
        flags = int(socket.MSG_DONTWAIT)
        received = libc.call("recvmmsg", sock.fileno(), self._vector, count, flags, None)
        if received != count:
            raise OSError(f"the kernel answered {received} of {count} requests")
