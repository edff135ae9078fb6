"""Our qdisc's settings and counters, as testbed/kernel/abi.h defines and explains them.

`lab.main` loads the kernel module, and `lab.queues.switch` sets up and reads the ports.
"""

import enum
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from testbed.linux import libc
from testbed.linux.netlink import attribute, attributes

ALPHA_ONE = 2**16
CERTAIN = 2**32
WHOLE_PORT = 8
"""The class number that stands for all of a port's classes together, in `take_depths`."""

_FILES = Path("/proc/fabric")
_PORT, _CLASSES = 1, 2


class PortFlag(enum.IntFlag):
    """The flags of a port, which mirror `FABRIC_PORT_*`."""

    HOST = 1
    BY_DSCP = 2
    CUT = 4


class ClassFlag(enum.IntFlag):
    """The flags of a traffic class, which mirror `FABRIC_CLASS_*`."""

    STRICT = 1
    ENDLESS = 2
    MARK_ON_ENQUEUE = 4
    MARK_ON_DEQUEUE = 8
    PFC = 16
    CREDITS = 32


class PortOptions(NamedTuple):
    """The settings of a port, which mirror `struct fabric_port_opt`."""

    id: int
    peer_id: int
    pool_id: int
    pool_size: int
    flags: int
    rate: int
    overhead: int
    slack: int
    bucket_rate: int
    bucket_burst: int
    signal_delay: int
    transit: int
    seed: int
    default_class: int
    class_of_dscp: bytes


class ClassOptions(NamedTuple):
    """The settings of one traffic class of a port, which mirror `struct fabric_class_opt`."""

    flags: int
    weight: int
    cap_rate: int = 0
    cap_burst: int = 0
    limit: int = 0
    reserve: int = 0
    alpha: int = 0
    ecn_min: int = 0
    ecn_max: int = 0
    ecn_probability: int = 0
    ecn_draws: int = 0
    wred_min: int = 0
    wred_max: int = 0
    wred_probability: int = 0
    xoff: int = 0
    xon_gap: int = 0
    headroom: int = 0


class ClassCounters(NamedTuple):
    """The counters of one traffic class of a port, which mirror `struct fabric_counters`."""

    id: int
    queue: int
    packets: int
    bytes: int
    limit_drops: int
    threshold_drops: int
    pool_drops: int
    headroom_drops: int
    wred_drops: int
    fault_drops: int
    marks: int
    paused: int
    pauses: int
    overflows: int
    waiting: int
    depth: int
    recent_peak: int
    longest_pause: int
    headroom_peak: int
    charged: int
    pool_used: int
    lost_signals: int

    @property
    def drops(self) -> int:
        """The packets dropped for all causes together."""
        return sum(self[4:10])


_PORT_LAYOUT = struct.Struct(f"{len(PortOptions._fields) - 1}Q64s")
_CLASS_LAYOUT = struct.Struct(f"{len(ClassOptions._fields)}Q")
_COUNTERS = struct.Struct(f"{len(ClassCounters._fields)}Q")


@dataclass(frozen=True)
class FabricQdisc:
    """The settings of one sch_fabric qdisc, in the form that `linux.tc` installs."""

    kind: ClassVar[str] = "fabric"
    port: PortOptions
    classes: tuple[ClassOptions, ...]

    def encode(self) -> bytes:
        classes = (_CLASS_LAYOUT.pack(*options) for options in self.classes)
        return attribute(_PORT, _PORT_LAYOUT.pack(*self.port)) + attribute(_CLASSES, *classes)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        found = attributes(data)
        classes = map(ClassOptions._make, _CLASS_LAYOUT.iter_unpack(found[_CLASSES]))
        return cls(PortOptions._make(_PORT_LAYOUT.unpack(found[_PORT])), tuple(classes))


def load(module: Path) -> None:
    """Load the kernel module from its file."""
    image = module.read_bytes()
    libc.call("init_module", image, len(image), b"")


def counters() -> list[ClassCounters]:
    """Read the counters of every class of every port."""
    return list(map(ClassCounters._make, _COUNTERS.iter_unpack(_read("counters"))))


def samples() -> list[tuple[int, int, int, int, int, int, int, int]]:
    """Read a row for each queue in use, and restart its `recent_peak`.

    A row has the port's id less one, the class, the depth, `recent_peak`, and the totals of bytes,
    drops, marks and time paused.
    """
    return [
        (r[0] - 1, r[1], r[15], r[16], r[3], sum(r[4:10]), r[10], r[11])
        for r in _COUNTERS.iter_unpack(_read("samples"))
    ]


def take_depths() -> list[tuple[int, int, int, int]]:
    """List the time spent at each depth since the last call, as (port id, class, depth, time)."""
    return list(struct.iter_unpack("4Q", _read("depths")))


def _read(name: str, size: int = 2**17) -> bytes:
    """Read a file in as few system calls as can be: all of it is there as soon as it is open."""
    file = os.open(_FILES / name, os.O_RDONLY)
    try:
        data = os.read(file, size)
        while len(data) == size:
            data += os.read(file, size)
            size *= 2
        return data
    finally:
        os.close(file)
