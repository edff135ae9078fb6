"""Noticing that a program under User Mode Linux has run into the host's `vm.max_map_count`.

Each run of its pages is one mapping on the host. Beyond the limit it faults for ever, and the
kernel says nothing. `engines.uml` asks while a guest is silent.
"""

import contextlib
from pathlib import Path

_PROC = Path("/proc")


def is_out_of_mappings(kernel: int, proc: Path = _PROC) -> bool:
    """Tell whether any child of the guest kernel's process has all the mappings that it may."""
    with contextlib.suppress(OSError):  # a process has just ended
        most = int((proc / "sys/vm/max_map_count").read_text())
        children = (proc / f"{kernel}/task/{kernel}/children").read_text().split()
        return any((proc / pid / "maps").read_bytes().count(b"\n") >= most for pid in children)
    return False
