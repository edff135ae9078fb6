"""Channels and chunks: one operation cut into several smaller ones that run side by side.

The lab runs the pieces, and capacity counts them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm, part
from testbed.collectives.layout import Layout
from testbed.collectives.nccl.call import Call


class WholeCall(NamedTuple):
    """What NCCL chose for a call on all of a group's ranks, and their number."""

    call: Call
    ranks: int


@dataclass(frozen=True)
class Operation:
    """One call of a collective. Its sizes are in emulated bytes."""

    algorithm: type[Algorithm]
    size: int
    channels: int
    chunk: int | None
    """The largest message of a piece, or None to send each channel's share whole."""
    nccl: Call | None = None
    """What NCCL chose for it, or None under the ideal library."""
    pieces: int = 1
    """The number of pieces in each channel, if there is no `chunk`."""
    calls: int = 1
    """The number of calls, one after another, whose messages it has."""
    stands_for: WholeCall | None = None
    """One of those calls as it is in the whole job, if that is not `nccl` itself."""


def split(operation: Operation, layouts: Sequence[Layout]) -> list[Algorithm]:
    """Cut an operation into pieces that cover its buffer, given a layout for each channel.

    The chunks of a channel queue on the same connections, so each moves on as soon as it arrives.
    Equal pieces are one object, so their bytes are counted only once.
    """
    make = functools.cache(operation.algorithm)
    pieces = []
    for channel in range(operation.channels):
        share, chunks = part((0, operation.size), channel, operation.channels), operation.pieces
        if operation.chunk:
            largest = make(layouts[channel], share[1] - share[0]).largest_message
            chunks = max(math.ceil(largest / operation.chunk), 1)
        for chunk in range(chunks):
            start, stop = part(share, chunk, chunks)
            pieces.append(make(layouts[channel], stop - start))
    return pieces
