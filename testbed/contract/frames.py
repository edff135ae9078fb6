"""The sizes of frames and headers, and what a message costs on the line.

This is their one source. The planner, capacity, the lab's NICs and the diagnosis all ask here.
"""

import math
from typing import NamedTuple

FRAMING_BYTES = 24
"""The bytes that Ethernet adds to every frame: preamble, checksum and gap."""
ETHERNET_HEADER_BYTES = 14
_IP_BYTES, _UDP_BYTES, _BTH_BYTES = 20, 8, 12
ICRC_BYTES = 4
RETH_BYTES = 16
"""The size of the extended header (RETH) that only the first packet of an RDMA write has."""
ROCE_HEADER_BYTES = ETHERNET_HEADER_BYTES + _IP_BYTES + _UDP_BYTES + _BTH_BYTES + ICRC_BYTES
"""The bytes other than payload in a RoCE data frame that has no RETH."""
CNP_BYTES = ROCE_HEADER_BYTES + 16
"""The size of a congestion notification packet, which has 16 reserved bytes for a payload."""
UET_HEADER_BYTES = ETHERNET_HEADER_BYTES + _IP_BYTES + _UDP_BYTES + 12 + 44
"""The bytes other than payload in a request of Ultra Ethernet, with its PDS and SES headers."""
PATH_MTUS = (4096, 2048, 1024, 512, 256)
"""The payload sizes that InfiniBand allows a full packet to have."""
TCP_IP_BYTES = _IP_BYTES + 20
"""The size of the IP and TCP headers, without options."""
TIME_STAMP_BYTES = 12
SHORTEST_FRAME_BYTES = ETHERNET_HEADER_BYTES + TCP_IP_BYTES


class Cost(NamedTuple):
    """The bytes and packets that one message puts on a link."""

    payload_bytes: float
    line_bytes: float
    packets: float

    def encrypted(self, extra_bytes: float) -> "Cost":
        """Give the cost on a link whose encryption adds this much to each packet."""
        return self._replace(line_bytes=self.line_bytes + self.packets * extra_bytes)


class Framing(NamedTuple):
    """The way in which a transport cuts a message into frames."""

    payload_bytes: int
    """The payload of a full frame."""
    header_bytes: int
    """The bytes other than payload in every frame, from its Ethernet header on."""
    first_header_bytes: int = 0
    """The extra header bytes that only a message's first frame has."""

    @property
    def frame_bytes(self) -> int:
        """The size of a full frame, as a queue counts it."""
        return self.payload_bytes + self.header_bytes

    @property
    def line_bytes(self) -> int:
        """The bytes that a full frame takes on the line, with preamble, checksum and gap."""
        return self.frame_bytes + FRAMING_BYTES

    def cost(self, size_bytes: float) -> Cost:
        """Work out a message's cost. A fractional size is a mix of the whole ones around it."""
        (whole, part), most = divmod(size_bytes, 1), self.payload_bytes
        packets = (1 - part) * math.ceil(whole / most) + part * math.ceil((whole + 1) / most)
        overhead = packets * (self.header_bytes + FRAMING_BYTES)
        overhead += self.first_header_bytes * min(packets, 1)
        return Cost(size_bytes, size_bytes + overhead, packets)


def largest_frame(mtu: int) -> int:
    """Give the size of the largest frame on a link with this MTU, which is the unit `pkt`."""
    return mtu + ETHERNET_HEADER_BYTES


def path_mtu(mtu: int) -> int:
    """Give the largest RoCE payload that fits in an IP packet of this size."""
    room = largest_frame(mtu) - ROCE_HEADER_BYTES - RETH_BYTES
    return next(size for size in PATH_MTUS if size <= room)


def roce(path_mtu: int) -> Framing:
    """Give the framing of RDMA writes whose full packets carry this payload."""
    return Framing(path_mtu, ROCE_HEADER_BYTES, RETH_BYTES)


def uet(mtu: int) -> Framing:
    """Give the framing of Ultra Ethernet on a path with this MTU. It has RoCE's payload sizes."""
    room = largest_frame(mtu) - UET_HEADER_BYTES
    return Framing(next(size for size in PATH_MTUS if size <= room), UET_HEADER_BYTES)


def tcp(mtu: int) -> Framing:
    """Give the framing of TCP, with time stamps, on a path with this MTU."""
    headers = TCP_IP_BYTES + TIME_STAMP_BYTES
    return Framing(mtu - headers, ETHERNET_HEADER_BYTES + headers)


FRAMINGS = {"roce": lambda mtu: roce(path_mtu(mtu)), "tcp": tcp, "uet": uet}
"""The function from a path's MTU to its framing, for each transport that a scenario may name."""
ROCE_PORT = 4791
"""The UDP port of RoCEv2."""
UET_PORT = 4793
UDP_PORTS = {"roce": ROCE_PORT, "uet": UET_PORT}
UET_MOST_PACKETS = 2**15 - 1
"""The most packets that an Ultra Ethernet connection can have unacknowledged.

Its ACKs name packets by signed offsets of 16 bits.
"""
