"""NCCL's three protocols: what each adds to the bytes, and how large its buffers are.

`nccl.tuner` chooses among them, and `nccl.call` cuts their buffers into slots.
"""

from typing import NamedTuple

SLOTS = 8
"""The number of slots in the buffer of every connection."""
DEFAULT_BUFFER_BYTES = 4 * 2**20
DEFAULT_P2P_CHUNK_BYTES = 128 * 2**10
CREDIT_BYTES = 64
"""The size of the message with which a receiver offers a slot."""


class WireProtocol(NamedTuple):
    """One way to tell a receiver that data has arrived."""

    name: str
    column: int
    """The index of its figures in the tuner's tables."""
    payload_share: float
    """The share of the bytes sent that is data. The rest is flags."""
    buffer_bytes: int | None
    """The size of its buffer, or None if NCCL_BUFFSIZE sets that."""
    channel_bytes: int
    """The bytes that each channel must have, or the operation uses fewer channels."""

    def slot_bytes(self, buffsize: float) -> float:
        """Give the payload of one slot, given NCCL_BUFFSIZE."""
        return (self.buffer_bytes or buffsize) / SLOTS * self.payload_share


LL = WireProtocol("ll", 0, 1 / 2, 512 * 2**10, 512 * 8)
LL128 = WireProtocol("ll128", 1, 120 / 128, 4_915_200, 640 * 8)
SIMPLE = WireProtocol("simple", 2, 1, None, 512 * 64)
PROTOCOLS = LL, LL128, SIMPLE
