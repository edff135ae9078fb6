"""Our qdisc's settings and counters, as testbed/kernel/abi.h defines and explains them."""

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
"""The class that stands for all of a port's, in the depths."""

_FILES = Path("/proc/fabric")
_PORT, _CLASSES = 1, 2


class PortFlag(enum.IntFlag):
    HOST = 1
    BY_DSCP = 2
    CUT = 4


class ClassFlag(enum.IntFlag):
    STRICT = 1
    ENDLESS = 2
    MARK_ON_ENQUEUE = 4
    MARK_ON_DEQUEUE = 8
    PFC = 16
    CREDITS = 32


class PortOptions(NamedTuple):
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
        return sum(self[4:10])


_PORT_LAYOUT = struct.Struct(f"{len(PortOptions._fields) - 1}Q64s")
_CLASS_LAYOUT = struct.Struct(f"{len(ClassOptions._fields)}Q")
_COUNTERS = struct.Struct(f"{len(ClassCounters._fields)}Q")


@dataclass(frozen=True)
class FabricQdisc:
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
    image = module.read_bytes()
    libc.call("init_module", image, len(image), b"")


def counters() -> list[ClassCounters]:
    return list(map(ClassCounters._make, _COUNTERS.iter_unpack(_read("counters"))))


def samples() -> list[tuple[int, int, int, int, int, int, int, int]]:
    """Of each queue in use: its port's id less one, its class, depth, `recent_peak` (which this
    restarts), bytes, drops, marks and time paused."""
    return [
        (r[0] - 1, r[1], r[15], r[16], r[3], sum(r[4:10]), r[10], r[11])
        for r in _COUNTERS.iter_unpack(_read("samples"))
    ]


def take_depths() -> list[tuple[int, int, int, int]]:
    """Port id, class, depth and the time spent there, since the last call."""
    return list(struct.iter_unpack("4Q", _read("depths")))


def _read(name: str, size: int = 2**17) -> bytes:
    """In as few system calls as can be: the whole file is there as soon as it is open."""
    file = os.open(_FILES / name, os.O_RDONLY)
    try:
        data = os.read(file, size)
        while len(data) == size:
            data += os.read(file, size)
            size *= 2
        return data
    finally:
        os.close(file)
