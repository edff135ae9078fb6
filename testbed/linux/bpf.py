"""Classic BPF socket filters, written as rules that are tried in order.

`linux.ring`, `lab.nic.sockets`, `lab.capture` and `lab.programs.commands` pick frames with them.
"""

import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

from testbed.linux import libc

_SO_ATTACH_FILTER = 26
_LOAD = {4: 0x20, 2: 0x28, 1: 0x30}
_AND, _JUMP_IF_EQUAL, _RETURN = 0x54, 0x15, 0x06
_INSTRUCTION = struct.Struct("HBBI")


class Match(NamedTuple):
    """A test that the `size` bytes at an offset of a frame, under a mask, have a value."""

    offset: int
    size: int
    value: int
    mask: int | None = None


OUTGOING = Match(0xFFFFF004, 4, socket.PACKET_OUTGOING)  # the offset selects the packet's type

FilterRule = tuple[Sequence[Match], int]
"""Matches that must all hold, and how many bytes of such a packet to keep. Keeping 0 drops it."""


def attach(sock: socket.socket, rules: Sequence[FilterRule]) -> None:
    """Compile the rules and make them the socket's filter. A packet that fits none is dropped."""
    program = bytearray()
    for matches, keep in rules:
        block = _INSTRUCTION.pack(_RETURN, 0, 0, keep)
        for match in reversed(matches):
            test = _INSTRUCTION.pack(_LOAD[match.size], 0, 0, match.offset)
            if match.mask is not None:
                test += _INSTRUCTION.pack(_AND, 0, 0, match.mask)
            rest = len(block) // _INSTRUCTION.size
            block = test + _INSTRUCTION.pack(_JUMP_IF_EQUAL, 0, rest, match.value) + block
        program += block
    program += _INSTRUCTION.pack(_RETURN, 0, 0, 0)
    header = struct.pack("HP", len(program) // _INSTRUCTION.size, libc.address_of(program))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, header)
