"""Ultra Ethernet's frames, defined with scapy, which has no layers for them.

`planner.build` puts the templates in the plan, and the kernel's NIC fills them in. The layouts are
those of Wireshark's dissector and the XDP2 project, and not from the specification.
"""

from scapy.fields import (
    BitField,
    ByteField,
    FlagsField,
    IntField,
    LongField,
    ShortField,
    SignedShortField,
    XLongField,
)
from scapy.layers.inet import UDP
from scapy.packet import Packet, bind_layers

from testbed.contract.frames import UET_PORT
from testbed.lab.nic.roce.layers import NOBODY, datagram

REQUEST, ACK, NACK = 2, 8, 10
_STANDARD_REQUEST, _WRITE = 3, 1
_CONTEXTS = ShortField("source_context", 0), ShortField("destination_context", 0)


class PDS(Packet):
    """The start of every header of the packet delivery sublayer."""

    fields_desc = [  # noqa: RUF012
        BitField("type", REQUEST, 5),
        BitField("next_header", 0, 4),
        FlagsField("flags", 0, 7, {0x04: "opening", 0x08: "ack", 0x10: "resent", 0x20: "marked"}),
    ]


class PDSRequest(Packet):
    """The rest of a request of reliable unordered delivery."""

    fields_desc = [SignedShortField("clear_offset", 0), IntField("psn", 0), *_CONTEXTS]  # noqa: RUF012


class PDSAck(Packet):
    """The rest of an ACK with NSCC's state. Its offsets count from the cumulative PSN."""

    fields_desc = [  # noqa: RUF012
        SignedShortField("acked_offset", 0),
        IntField("cumulative_psn", 0),
        *_CONTEXTS,
        BitField("cc_kind", 0, 4),
        BitField("cc_flags", 0, 4),
        ByteField("psn_range", 255),
        SignedShortField("map_offset", 0),
        XLongField("map", 0),
        ShortField("service_time", 0),
        BitField("restore", 0, 1),
        BitField("window_penalty", 0, 7),
        BitField("received", 0, 24),
        ShortField("out_of_order", 0),
    ]


class PDSNack(Packet):
    """The rest of a NACK. Code 1 says that the packet was trimmed, and 2 that the last hop did."""

    fields_desc = [  # noqa: RUF012
        ByteField("code", 0),
        ByteField("vendor_code", 0),
        IntField("psn", 0),
        *_CONTEXTS,
        IntField("detail", 0),
    ]


class SESRequest(Packet):
    """The semantic sublayer's standard header. Only the flags and the length are filled in."""

    fields_desc = [  # noqa: RUF012
        ByteField("opcode", _WRITE),
        FlagsField("flags", 0, 8, ["first", "last"]),
        ShortField("message_id", 0),
        IntField("job", 0),
        IntField("resource", 0),
        LongField("buffer_offset", 0),
        IntField("initiator", 0),
        LongField("match_bits", 0),
        LongField("header_data", 0),
        IntField("length", 0),
    ]


bind_layers(UDP, PDS, dport=UET_PORT)
bind_layers(PDS, PDSRequest, type=REQUEST, next_header=_STANDARD_REQUEST)
bind_layers(PDS, PDSAck, type=ACK)
bind_layers(PDS, PDSNack, type=NACK)
bind_layers(PDSRequest, SESRequest)


def templates() -> tuple[bytes, ...]:
    """Build a request, an ACK and a NACK, without payload."""
    bodies = PDSRequest() / SESRequest(), PDSAck(), PDSNack()
    return tuple(bytes(datagram(NOBODY, UET_PORT) / PDS() / body) for body in bodies)
