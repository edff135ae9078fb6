"""Our qdisc's settings and counters, as testbed/kernel/abi.h defines and explains them.

`lab.main` loads the kernel module, and `lab.queues.switch` sets up and reads the ports.
"""

import enum
import mmap
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from testbed.linux import libc
from testbed.linux.netlink import attribute, attributes

ALPHA_ONE = 2**16
CERTAIN = 2**32
MOST_TIMES = 32
"""The most times that one call of `schedule` can list."""

_FILES = "/proc/fabric"
_PORT, _CLASSES = 1, 2
_buffers: dict[str, mmap.mmap] = {}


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
    bus_id: int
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
    wire_rate: int = 0
    wire_delay: int = 0
    wire_jitter: int = 0
    wire_loss: int = 0
    wire_data_loss: int = 0
    wire_seed: int = 0
    police_rate: int = 0
    police_burst: int = 0
    default_class: int = 0
    class_of_dscp: bytes = bytes(64)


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
    header_limit: int = 0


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
    trims: int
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
    wire_delivered: int
    wire_lost: int
    wire_in_flight: int
    wire_policed: int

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


def schedule(origin: int, times: Sequence[int]) -> None:
    """Have samples taken at these times, which count from `origin` on the monotonic clock."""
    padded = [*times, *[0] * (MOST_TIMES - len(times))]
    _write("schedule", struct.pack(f"{2 + MOST_TIMES}q", origin, len(times), *padded))


def define_group(
    mark: int, ports: Sequence[int], idle: int, interval: int, seed: int, *, floods: bool
) -> None:
    """Let packets that are sent to the first port with this mark leave by any, by their ids."""
    numbers = ports[0] << 32 | mark, idle, interval, floods, seed, *ports
    _write("groups", struct.pack(f"{len(numbers)}Q", *numbers))


def _write(name: str, request: bytes) -> None:
    file = os.open(f"{_FILES}/{name}", os.O_WRONLY)
    try:
        os.write(file, request)
    finally:
        os.close(file)


def take_samples() -> tuple[memoryview, memoryview]:
    """Take the rows of the scheduled samples so far: those of queues, and those of senders."""
    return _read("queue_samples"), _read("sender_samples")


def take_depths() -> memoryview:
    """Take a `struct fabric_depth` for each depth that a queue has had since the last call."""
    return _read("depths")


def _new_buffer(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


def _read(name: str) -> memoryview:
    """Read a file, all of which is there as soon as it is open. The next read overwrites this one.

    The buffer is kept, because each new page is a costly fault in User Mode Linux.
    """
    file = os.open(f"{_FILES}/{name}", os.O_RDONLY)
    try:
        buffer = _buffers.get(name) or _new_buffer(2**16)
        while (size := os.preadv(file, [buffer], 0)) == len(buffer):
            buffer = _new_buffer(8 * size)
        _buffers[name] = buffer
        return memoryview(buffer)[:size]
    finally:
        os.close(file)
