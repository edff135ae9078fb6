"""Spreading guests over the processors."""

import contextlib
import os
import socket
from collections.abc import Iterator


@contextlib.contextmanager
def free_cpu() -> Iterator[int]:
    """The processor with the fewest guests. On one processor, system calls are a third cheaper.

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
