"""The settings of stock qdiscs and classes, to and from the kernel's encoding.

`lab.queues` chooses the settings, `linux.tc` installs them, and `interop.tc` writes them as `tc`
commands.

Each can be decoded from what the kernel reports, so a setting is verified by comparing the two.
"""

import struct
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

from testbed.linux.netlink import attribute, attributes, u32, u64

_U32 = 2**32 - 1
_TICK_SHIFT = 6  # the scheduler's unit of time is 64 ns


def _number(value: bytes) -> int:
    return int(struct.unpack("Q" if len(value) == 8 else "I", value)[0])


class Options(Protocol):
    """The settings of any qdisc or class, as `linux.tc` installs and verifies them."""

    kind: ClassVar[str]

    def encode(self) -> bytes: ...

    @classmethod
    def decode(cls, data: bytes) -> Self: ...


@dataclass(frozen=True)
class Htb:
    """The settings of an HTB qdisc: the class that takes unclassified packets."""

    kind: ClassVar[str] = "htb"
    default_class: int

    def encode(self) -> bytes:
        return attribute(2, struct.pack("5I", 3, 10, self.default_class, 0, 0))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(struct.unpack("5I", attributes(data)[2])[2])


@dataclass(frozen=True)
class HtbClass:
    """The settings of an HTB class. Rates are in bytes per second, bursts in ticks of 64 ns."""

    kind: ClassVar[str] = "htb"
    rate: int
    ceiling: int
    burst_ticks: int
    ceiling_burst_ticks: int
    overhead: int
    quantum: int
    priority: int = 0

    _LAYOUT: ClassVar[struct.Struct] = struct.Struct("BBHhHI" * 2 + "5I")

    @staticmethod
    def ticks(time_ns: int) -> int:
        """Convert nanoseconds to ticks of 64 ns, up to the most that 32 bits hold."""
        return min(time_ns >> _TICK_SHIFT, _U32)

    def encode(self) -> bytes:
        ethernet = 1
        rate, ceiling = (
            (0, ethernet, self.overhead, 0, 0, min(value, _U32))
            for value in (self.rate, self.ceiling)
        )
        rest = self.burst_ticks, self.ceiling_burst_ticks, self.quantum, 0, self.priority
        parameters = attribute(1, self._LAYOUT.pack(*rate, *ceiling, *rest))
        return parameters + u64(6, self.rate) + u64(7, self.ceiling)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        found = attributes(data)
        fields = cls._LAYOUT.unpack(found[1])
        return cls(
            rate=_number(found[6]) if 6 in found else fields[5],
            ceiling=_number(found[7]) if 7 in found else fields[11],
            burst_ticks=fields[12],
            ceiling_burst_ticks=fields[13],
            overhead=fields[2],
            quantum=fields[14],
            priority=fields[16],
        )


@dataclass(frozen=True)
class Bfifo:
    """The settings of a tail-drop FIFO whose limit is in bytes."""

    kind: ClassVar[str] = "bfifo"
    limit: int

    def encode(self) -> bytes:
        return struct.pack("I", self.limit)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(_number(data))


@dataclass(frozen=True)
class Red:
    """The settings of a RED qdisc.

    By default it marks on the present depth, not an average, and only ever tail-drops.
    """

    kind: ClassVar[str] = "red"
    limit: int
    min: int
    max: int
    max_p: int
    """RED's probability at the `max` threshold, in units of 2^-32."""
    average_log: int = 0
    flags: int = 1 | 8  # ECN, and "nodrop" for packets that cannot be marked

    def encode(self) -> bytes:
        parameters = struct.pack("3I4B", self.limit, self.min, self.max, self.average_log, 0, 0, 0)
        return (
            attribute(1, parameters)
            + attribute(2, bytes(256))
            + u32(3, self.max_p)
            + attribute(4, struct.pack("II", self.flags, self.flags))
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        found = attributes(data)
        limit, low, high, average_log = struct.unpack_from("3IB", found[1])
        return cls(limit, low, high, _number(found[3]), average_log, _number(found[4][:4]))


@dataclass(frozen=True)
class Fq:
    """The settings of an fq qdisc that never drops.

    It serves flows in round robin, and holds each packet until its time stamp.
    """

    kind: ClassVar[str] = "fq"
    quantum: int

    _FIXED: ClassVar[dict[int, int]] = {
        1: 2**30,  # packets in all
        2: 2**30,  # packets per flow
        5: 0,  # pace nothing of its own accord
        8: 6,  # log2 of the hash buckets
        10: 2**31 - 1,  # keep flows without a connected socket apart
        13: 0,  # timer slack
        14: _U32,  # how far ahead, in microseconds, a time stamp may be
    }

    def encode(self) -> bytes:
        settings = self._FIXED | {3: self.quantum, 4: self.quantum}
        return b"".join(u32(kind, value) for kind, value in settings.items())

    @classmethod
    def decode(cls, data: bytes) -> Self:
        found = attributes(data)
        intact = all(_number(found[kind]) == value for kind, value in cls._FIXED.items())
        return cls(_number(found[3]) if intact else -1)


@dataclass(frozen=True)
class Netem:
    """The settings of a netem qdisc, with times in nanoseconds.

    Having a rate also makes netem keep packets in order.
    """

    kind: ClassVar[str] = "netem"
    delay: int
    jitter: int
    rate: int
    overhead: int
    loss: int
    """The probability of losing a packet, in units of 2^-32."""
    seed: int = field(compare=False)
    """The seed for loss and jitter. It is not compared, because Linux before 6.6 has none."""
    limit: int = 2**30  # netem counts the packets that it is delaying against this

    def encode(self) -> bytes:
        return b"".join(
            (
                struct.pack("6I", 0, self.limit, self.loss, 0, 0, 0),
                attribute(6, struct.pack("IiIi", min(self.rate, _U32), self.overhead, 0, 0)),
                u64(8, self.rate),
                u64(10, self.delay),
                u64(11, self.jitter),
                u64(14, self.seed),
            )
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        _, limit, loss = struct.unpack_from("3I", data)
        found = attributes(data, 24)
        rate, overhead = struct.unpack_from("Ii", found[6])
        rate = _number(found[8]) if 8 in found else rate
        delay, jitter, seed = (_number(found.get(kind, bytes(8))) for kind in (10, 11, 14))
        return cls(delay, jitter, rate, overhead, loss, seed, limit)


@dataclass(frozen=True)
class Clsact:
    """A clsact qdisc, which only holds filters.

    Open vSwitch would delete a plain ingress qdisc when a port's state changes.
    """

    kind: ClassVar[str] = "clsact"

    def encode(self) -> bytes:
        return b""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls()
