"""The sockets through which a Python RoCE NIC sends, receives and is woken.

`lab.nic.roce_nic` opens a set of them for each port, and `lab.nic.connections` opens the sinks.
"""

import socket
import struct
import time
from collections.abc import Collection

from testbed.contract.frames import ROCE_PORT
from testbed.lab.nic.host import SO_SNDBUFFORCE, NicHost, NicPort
from testbed.lab.nic.roce import frames
from testbed.linux import bpf, ring
from testbed.linux.batches import SO_TXTIME
from testbed.linux.bpf import Match
from testbed.linux.ring import Ring

_KEEP = frames.FIELDS.size
_MOST_MUTED = 64
_ROCE = [
    Match(frames.PROTOCOL_AT, 1, socket.IPPROTO_UDP),
    Match(frames.UDP_PORT_AT, 2, ROCE_PORT),
]
_DATA = Match(frames.OPCODE_AT, 1, 0, mask=0xF0)
_MARKED = Match(frames.TOS_AT, 1, frames.CE, mask=frames.CE)
_ASKS = Match(frames.PSN_AT, 1, frames.ACK_REQUEST, mask=frames.ACK_REQUEST)
"""Matches a packet that asks for an ACK, as the last one of a write does."""
_ACK_OR_NAK = Match(frames.OPCODE_AT, 1, frames.ACKNOWLEDGE)
_NAK = Match(frames.EXTENSION_AT, 1, frames.NAK_SYNDROME)


def open_sink(port: int) -> socket.socket:
    """Bind a transport's UDP port and discard what comes, or the kernel would answer with ICMP."""
    sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    bpf.attach(sink, [])
    sink.bind(("", port))
    return sink


class NicSockets:
    """One port's sockets: `output` to send, and rings of departures, arrivals and interrupts."""

    def __init__(self, host: NicHost, port: NicPort, slots: int) -> None:
        name, (outside, exit) = port.interface, port.exit
        with outside.entered():
            sent = [([bpf.OUTGOING, *_ROCE, _DATA], _KEEP)]
            self.departures = Ring(exit, ring.ALL_PROTOCOLS, sent, slots=slots, keep=_KEEP)
        with host.namespace.entered():
            self.output = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self.output.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 2**29)
            clock = struct.pack("iI", time.CLOCK_MONOTONIC, 0)
            self.output.setsockopt(socket.SOL_SOCKET, SO_TXTIME, clock)
            self.output.bind((name, 0))
            self.arrivals = Ring(name, ring.IPV4, [(_ROCE, _KEEP)], slots=slots, keep=_KEEP)
            self.interrupts = Ring(name, ring.IPV4, [], slots=32, keep=1)
            """The ring that gets a copy of each arrival that cannot wait for the next poll."""

    def set_interrupts(self, muted: Collection[int], *, naks: bool, acks: bool) -> None:
        """Choose what wakes the NIC. ECN marks do, except on the `muted` queue pairs."""
        feedback = [[_ACK_OR_NAK]] if acks else [[_ACK_OR_NAK, _NAK]] if naks else []
        rules: list[bpf.FilterRule] = [([*_ROCE, *urgent], 1) for urgent in ([_ASKS], *feedback)]
        for number in list(muted)[:_MOST_MUTED]:
            rules.append(([Match(frames.QUEUE_PAIR_AT, 4, number, mask=frames.PSN_MASK)], 0))
        bpf.attach(self.interrupts.socket, [*rules, ([_MARKED, *_ROCE], 1)])
