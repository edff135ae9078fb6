"""Spreading guests over the host's processors. `engines.base` pins each guest to one."""

import contextlib
import os
import socket
from collections.abc import Iterator


@contextlib.contextmanager
def free_cpu() -> Iterator[int]:
    """Claim the processor with the fewest guests, and give its number.

    System calls are a third cheaper for a guest that stays on one processor.

    An abstract socket's name serves as the claim, because it vanishes with its process.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        guests = 0
        while True:
            for cpu in sorted(os.sched_getaffinity(0), reverse=True):
                try:
                    claim.bind(f"\0fabriclab/cpu{cpu}/{guests}")
                except OSError:
                    if guests < 64:
                        continue
                yield cpu
                return
            guests += 1
