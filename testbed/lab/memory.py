"""Keeping the lab's memory in few pieces. `lab.main` and `lab.experiment` call `keep_in_blocks`.

Under User Mode Linux each run of adjacent pages is one mapping on the host, which allows a process
65,530 by default. Python first touches its pages out of order, so nearly each would be a run. A
fork splits them too, since it leaves each page read-only until that is written.
"""

import ctypes
from pathlib import Path

from testbed.contract import records

_MCL_CURRENT_AND_FUTURE = 3
_LARGE_ORDER_BYTES = 2**21


def keep_in_blocks(work: Path) -> None:
    """If the order in `work` is large, make all pages writable, and fill new blocks in order.

    Call it before loading the order, and again after the daemons have been forked.
    """
    is_large = (work / records.Order.__name__).stat().st_size > _LARGE_ORDER_BYTES
    if is_large and "User Mode Linux" in Path("/proc/cpuinfo").read_text():
        ctypes.CDLL(None).mlockall(_MCL_CURRENT_AND_FUTURE)
