"""Builds RoCEv2 frames fast by patching scapy's templates, and reads the fields that a NIC needs.

`lab.nic.queue_pair` and `lab.nic.roce_nic` use it for every packet.

A frame is its headers, a payload of zeros, and the ICRC. The bytes equal those of `layers.frame`.
"""

import functools
import socket
import struct
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from testbed.contract.frames import ICRC_BYTES, PATH_MTUS, RETH_BYTES, ROCE_HEADER_BYTES

PSN_MASK = 0xFFFFFF

WRITE_FIRST = 0x06
WRITE_MIDDLE = 0x07
WRITE_LAST = 0x08
WRITE_ONLY = 0x0A
ACKNOWLEDGE = 0x11
CNP = 0x81
OPCODES = (WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY, ACKNOWLEDGE, CNP)

ACK_SYNDROME = 0x1F  # an ACK that carries no credit count
NAK_SYNDROME = 0x60  # PSN sequence error

ECT = 0b10
CE = 0b11

# The flags of a data packet, in the byte before its PSN
ACK_REQUEST = 0x80
RESERVED_BITS = 7  # only selective repeat uses them
ATTEMPT_MASK = 0x07

# Offsets in a frame
IP_AT, TOS_AT, IP_LENGTH_AT, TTL_AT, PROTOCOL_AT, CHECKSUM_AT, IP_ADDRESSES_AT = (
    14, 15, 16, 22, 23, 24, 26,
)  # fmt: skip
UDP_AT, UDP_PORT_AT, UDP_LENGTH_AT, UDP_CHECKSUM_AT = 34, 36, 38, 40
OPCODE_AT, PAD_AT, QUEUE_PAIR_AT, PSN_AT, EXTENSION_AT = 42, 43, 46, 50, 54


FIELDS = struct.Struct("!15xBH16xH6xBB2xIII")
"""The layout of the fields that a NIC reads from a frame that has arrived.

They are the TOS, IP length, UDP source port, opcode, the byte with the pad count, queue pair, PSN
and AETH.

The queue pair and the PSN are the low 24 bits of their words.
"""

LEAVING = struct.Struct("!34xH10xII")
"""The layout of what a NIC reads from a frame that has left: UDP source port, queue pair, PSN."""

Frame = tuple[bytes, int, int]
"""A frame as its headers, the number of zeros after them, and the ICRC (sent low byte first)."""

_Middle = tuple[bytes, int, int, Sequence[int], Sequence[int]]
_ZEROS = memoryview(bytes(max(PATH_MTUS)))
_WORD = struct.Struct("!I")


class Address(NamedTuple):
    """The header fields that all frames on one path of a queue pair share."""

    source_mac: str
    destination_mac: str
    source_ip: str
    destination_ip: str
    tos: int
    source_port: int
    queue_pair: int


def marks_in(queue_pair_word: int) -> float:
    """Give how many ECN marks a shrunk packet's mark stands for.

    Our qdisc puts that in the reserved bits above the queue pair's number.
    """
    return float(2 ** ((queue_pair_word >> 24) / 6))


def payload_bytes(ip_length: int, opcode: int, pad_byte: int) -> int:
    """Give the size of a data packet's payload, without headers, padding and ICRC."""
    reth = RETH_BYTES if opcode in (WRITE_FIRST, WRITE_ONLY) else 0
    return ip_length + IP_AT - ROCE_HEADER_BYTES - reth - (pad_byte >> 4 & 3)


@functools.cache
def icrc_tables(length: int) -> tuple[Sequence[int], Sequence[int]]:
    """Give the tables that patch the ICRC for any PSN, in frames with `length` bytes of payload.

    They take tens of milliseconds to make, so where computing takes time, ask for them before the
    traffic starts.
    """
    padded = length + -length % 4
    return _icrc_changes(padded, 0), _icrc_changes(padded, 16)


def _icrc_changes(length: int, shift: int) -> Sequence[int]:
    """What each value of 16 bits of the PSN's word does to the ICRC. A CRC is linear, so the
    changes that single bits make combine by exclusive or."""

    def icrc(word: int) -> int:
        return crc32(_ZEROS[:length], crc32(_WORD.pack(word)))

    changes = array("I", [0])
    for bit in range(shift, shift + 16):
        changes.extend(list(map((icrc(1 << bit) ^ icrc(0)).__xor__, changes)))
    return changes


class Framer:
    """Makes the frames that go to one address."""

    def __init__(self, templates: Mapping[int, bytes], address: Address) -> None:
        self._templates = templates
        self._address = address
        self._shapes: dict[tuple[int, int], tuple[bytes, int, bytes, memoryview]] = {}
        self._middles: dict[int, _Middle] = {}

    def data(self, opcode: int, psn: int, flags: int, length: int, write: int) -> Frame:
        """Make a data frame. `write` is the write's size, which its first packet announces."""
        if opcode == WRITE_MIDDLE:
            head, padded, icrc, low, high = self._middles.get(length) or self._middle(length)
            word = psn & PSN_MASK | flags << 24
            return head + _WORD.pack(word), padded, icrc ^ low[word & 0xFFFF] ^ high[word >> 16]
        head, crc, extension, zeros = self._shapes.get((opcode, length)) or self._shape(
            opcode, length
        )
        tail = _WORD.pack(psn & PSN_MASK | flags << 24)
        if extension:
            tail += extension[:-4] + _WORD.pack(write)
        return head + tail, len(zeros), crc32(zeros, crc32(tail, crc))

    def acknowledge(self, psn: int, syndrome: int, msn: int, flags: int = 0) -> Frame:
        """Make an ACK or a NAK, according to `syndrome`."""
        head, crc, _, _ = self._shapes.get((ACKNOWLEDGE, 0)) or self._shape(ACKNOWLEDGE, 0)
        tail = _WORD.pack(psn & PSN_MASK | flags << 24) + _WORD.pack(
            syndrome << 24 | msn & PSN_MASK
        )
        return head + tail, 0, crc32(tail, crc)

    def cnp(self, more: int = 0, spacing: int = 0) -> Frame:
        """Make a CNP.

        In a shrunk run it may stand for `more` CNPs before it, `spacing` apart. Its reserved fields
        say so.
        """
        head, crc, padding, _ = self._shapes.get((CNP, 0)) or self._shape(CNP, 0)
        tail = _WORD.pack(more) + _WORD.pack(min(spacing, 2**32 - 1)) + padding[4:]
        return head + tail, 0, crc32(tail, crc)

    def _middle(self, length: int) -> _Middle:
        """Cache the parts of a WRITE_MIDDLE frame, which is what nearly every frame is."""
        head, crc, _, zeros = self._shape(WRITE_MIDDLE, length)
        icrc = crc32(zeros, crc32(_WORD.pack(0), crc))
        low, high = icrc_tables(length)
        self._middles[length] = head, len(zeros), icrc, low, high
        return self._middles[length]

    def _shape(self, opcode: int, length: int) -> tuple[bytes, int, bytes, memoryview]:
        """All that frames of one opcode and length share, with the ICRC up to the PSN."""
        address, template = self._address, self._templates[opcode]
        pad = -length % 4
        frame_bytes = len(template) + length + pad
        head = bytearray(template[:PSN_AT])
        head[:12] = bytes.fromhex((address.destination_mac + address.source_mac).replace(":", ""))
        head[IP_ADDRESSES_AT:UDP_AT] = b"".join(
            map(socket.inet_aton, (address.source_ip, address.destination_ip))
        )
        struct.pack_into("!BH", head, TOS_AT, address.tos, frame_bytes - IP_AT)
        struct.pack_into("!H", head, CHECKSUM_AT, 0)
        checksum = -int.from_bytes(head[IP_AT:UDP_AT]) % 0xFFFF
        struct.pack_into("!H", head, CHECKSUM_AT, checksum)
        struct.pack_into("!H", head, UDP_AT, address.source_port)
        struct.pack_into("!H", head, UDP_LENGTH_AT, frame_bytes - UDP_AT)
        head[PAD_AT] |= pad << 4
        head[QUEUE_PAIR_AT + 1 : PSN_AT] = address.queue_pair.to_bytes(3)

        # The ICRC reads the fields that a switch may change as all ones.
        invariant = bytearray(head)
        for offset in (TOS_AT, TTL_AT, CHECKSUM_AT, CHECKSUM_AT + 1, QUEUE_PAIR_AT):
            invariant[offset] = 0xFF
        invariant[UDP_CHECKSUM_AT:OPCODE_AT] = b"\xff\xff"
        crc = crc32(b"\xff" * 8 + invariant[IP_AT:])

        shape = bytes(head), crc, template[EXTENSION_AT:-ICRC_BYTES], _ZEROS[: length + pad]
        self._shapes[opcode, length] = shape
        return shape
