"""The passes over GPU memory that older stacks make, and that `efficiency` therefore leaves out.

They grow with a layer's width while its operations grow with the square, so one efficiency cannot
hold them for models of different widths. `training.costs` turns them into time. Each figure counts
the numbers of 2 bytes that a kernel reads and writes, with half of one for a dropout mask.
"""

from typing import NamedTuple


class Passes(NamedTuple):
    """The numbers that are read or written for each element, in either direction of a layer."""

    forward: float
    backward: float


SCORES = Passes(forward=1 + 2 + 2.5 + 1, backward=1 + 1 + 2.5 + 3 + 2)
"""For each attention score, without FlashAttention.

Forward, it is written, passes softmax and dropout, and is read to weigh the values. Backward, it
is read for the values' gradient. Its own gradient is written, passes dropout and softmax, and is
read for the queries' and the keys'.
"""

BETWEEN_BLOCKS = Passes(forward=2 * (2 + 3.5), backward=2 * (3 + 2.5 + 3))
"""For each number of a token, around attention and the MLP, which sequence parallelism divides.

Forward, each block has a norm, and a dropout with its residual. Backward it has the same two, and
the sum of two gradients.
"""
