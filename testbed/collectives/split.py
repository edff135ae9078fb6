"""Channels and chunks: one operation as several smaller ones that run side by side."""

import math
from collections.abc import Sequence

from testbed.collectives import ALGORITHMS
from testbed.collectives.steps import Algorithm, Layout, part
from testbed.contract.plan import Operation


def split(operation: Operation, layouts: Sequence[Layout]) -> list[Algorithm]:
    """`layouts` has one for each channel. Between them, the results cover the whole buffer.

    The chunks of a channel queue on the same connections, so each moves on as soon as it arrives.
    """
    make = ALGORITHMS[operation.kind][operation.algorithm]
    pieces = []
    for channel in range(operation.channels):
        share = part((0, operation.size), channel, operation.channels)
        largest = make(layouts[channel], share[1] - share[0]).largest_message
        chunks = max(math.ceil(largest / operation.chunk), 1) if operation.chunk else 1
        for chunk in range(chunks):
            start, stop = part(share, chunk, chunks)
            pieces.append(make(layouts[channel], stop - start))
    return pieces
