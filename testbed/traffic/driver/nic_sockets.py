"""The sockets through which a software RoCE NIC sends, receives and is woken."""

import socket
import struct
import time
from collections.abc import Collection

from testbed.linux import bpf, ring
from testbed.linux.batches import SO_TXTIME
from testbed.linux.bpf import Match
from testbed.linux.ring import Ring
from testbed.traffic.driver.host import SO_SNDBUFFORCE, Host
from testbed.traffic.roce import frames

_KEEP = frames.FIELDS.size
_MOST_MUTED = 64
_ROCE = [
    Match(frames.PROTOCOL_AT, 1, socket.IPPROTO_UDP),
    Match(frames.UDP_PORT_AT, 2, frames.ROCE_PORT),
]
_DATA = Match(frames.OPCODE_AT, 1, 0, mask=0xF0)
_MARKED = Match(frames.TOS_AT, 1, frames.CE, mask=frames.CE)
_URGENT = [
    [Match(frames.PSN_AT, 1, 0x80, mask=0x80)],  # asks for an ACK, as a message's end always does
    [Match(frames.OPCODE_AT, 1, frames.CNP)],
    [
        Match(frames.OPCODE_AT, 1, frames.ACKNOWLEDGE),
        Match(frames.EXTENSION_AT, 1, frames.NAK_SYNDROME),
    ],
]


def open_sink() -> socket.socket:
    """Holds RoCE's UDP port and discards what comes, or the kernel would answer with ICMP."""
    sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    bpf.attach(sink, [])
    sink.bind(("", frames.ROCE_PORT))
    return sink


class NicSockets:
    def __init__(self, host: Host, slots: int) -> None:
        name = host.interface
        with host.namespace.entered():
            self.output = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self.output.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 2**29)
            clock = struct.pack("iI", time.CLOCK_MONOTONIC, 0)
            self.output.setsockopt(socket.SOL_SOCKET, SO_TXTIME, clock)
            self.output.bind((name, 0))
            self.arrivals = Ring(name, ring.IPV4, [(_ROCE, _KEEP)], slots=slots, keep=_KEEP)
            sent = [([bpf.OUTGOING, *_ROCE, _DATA], _KEEP)]
            self.departures = Ring(name, ring.ALL_PROTOCOLS, sent, slots=slots, keep=_KEEP)
            self.bell = Ring(name, ring.IPV4, [], slots=32, keep=1)
            """Gets a copy of each arrival that cannot wait for the next poll."""
        self.mute(())

    def mute(self, queue_pairs: Collection[int]) -> None:
        """Stop marked packets of these queue pairs, and only these, from ringing the bell."""
        rules: list[bpf.Rule] = [([*_ROCE, *urgent], 1) for urgent in _URGENT]
        for number in list(queue_pairs)[:_MOST_MUTED]:
            rules.append(([Match(frames.QUEUE_PAIR_AT, 4, number, mask=frames.PSN_MASK)], 0))
        bpf.attach(self.bell.socket, [*rules, ([_MARKED, *_ROCE], 1)])
