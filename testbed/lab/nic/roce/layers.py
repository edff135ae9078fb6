"""RoCEv2 frames, as scapy defines them. `frames` patches copies of these for every packet.

`planner.build` puts the templates in the plan, so that the guest need not import scapy.
"""

from scapy.contrib.roce import AETH, BTH, CNPPadding
from scapy.fields import IntField, XIntField, XLongField
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw, bind_layers

from testbed.contract.frames import ROCE_PORT
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.frames import Address

NOBODY = Address("00:00:00:00:00:00", "00:00:00:00:00:00", "0.0.0.0", "0.0.0.0", 0, 0, 0)


class RETH(Packet):
    """The RDMA extended transport header, which opens a write. scapy has no layer for it."""

    name = "RETH"
    fields_desc = [  # noqa: RUF012
        XLongField("address", 0),
        XIntField("rkey", 0),
        IntField("length", 0),
    ]


bind_layers(BTH, RETH, opcode=frames.WRITE_FIRST)
bind_layers(BTH, RETH, opcode=frames.WRITE_ONLY)


def frame(
    address: Address,
    opcode: int,
    *,
    psn: int = 0,
    flags: int = 0,
    payload_bytes: int = 0,
    write_bytes: int = 0,
    syndrome: int = 0,
    msn: int = 0,
) -> Packet:
    """Build a whole RoCEv2 frame with scapy, with a payload of zeros."""
    pad = -payload_bytes % 4
    transport: Packet = BTH(
        opcode=opcode,
        padcount=pad,
        becn=opcode == frames.CNP,
        dqpn=address.queue_pair,
        ackreq=flags >= frames.ACK_REQUEST,
        resv7=flags & ~frames.ACK_REQUEST,
        psn=psn,
    )
    if opcode in (frames.WRITE_FIRST, frames.WRITE_ONLY):
        transport /= RETH(length=write_bytes)
    elif opcode == frames.ACKNOWLEDGE:
        transport /= AETH(syndrome=syndrome, msn=msn)
    elif opcode == frames.CNP:
        transport /= CNPPadding()
    if payload_bytes:
        transport /= Raw(bytes(payload_bytes + pad))
    return datagram(address, ROCE_PORT) / transport


def datagram(address: Address, port: int) -> Packet:
    """Build a frame's headers, down to UDP's."""
    return (
        Ether(src=address.source_mac, dst=address.destination_mac)
        / IP(src=address.source_ip, dst=address.destination_ip, tos=address.tos, id=0, flags="DF")
        / UDP(sport=address.source_port, dport=port, chksum=0)
    )


def templates() -> dict[int, bytes]:
    """Build one frame without payload for each opcode."""
    return {opcode: bytes(frame(NOBODY, opcode)) for opcode in frames.OPCODES}
