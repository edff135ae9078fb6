"""The two controls that our patch adds to User Mode Linux. On other kernels they do nothing.

`lab.main` seeds the kernel, and `lab.programs.command` makes users' programs pay for polling.
testbed/kernel/virtual-time.patch has the other side.
"""

import time
from pathlib import Path

from testbed.linux import libc

_SEED = Path("/sys/module/kernel/parameters/time_travel_seed")
_CHARGED = 0x10000000


def seed(number: int) -> None:
    """Make the kernel's random numbers follow this seed from now on."""
    if _SEED.exists():
        _SEED.write_text(str(number % 2**64))
        time.sleep(0.001)  # draws are counted within each moment, and starting up has made some


def pay_for_polling() -> None:
    """Make this process's clock reads and failed system calls take time, and its children's too.

    Without that, a program that polls would wait for ever.
    """
    libc.call("personality", _CHARGED)
