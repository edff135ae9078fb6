"""The one place where production quantities become emulated ones, and back.

Production quantities are floats in bit/s, bytes and seconds. Emulated ones have the types below.
"""

from dataclasses import dataclass
from typing import Any, NewType, TypeVar

from testbed.contract.frames import FRAMING_BYTES

Nanos = NewType("Nanos", int)
Bytes = NewType("Bytes", int)
BytesPerSecond = NewType("BytesPerSecond", int)

_Value = TypeVar("_Value", float, Any)  # a number, or a column of them


NEVER = 2**63 - 1
"""The deadline, in emulated nanoseconds, of something that has none."""

SLACK_NS = Nanos(2000)
"""How late a shaper's timer may be without the link losing time."""

SLOWEST_RATE = BytesPerSecond(1000)
"""The kernel takes whole bytes per second, so anything slower would be off by more than 0.05%."""


@dataclass(frozen=True)
class Scale:
    shrink: float
    dilation: float

    def rate(self, rate_bps: float) -> BytesPerSecond:
        return BytesPerSecond(round(self.exact_rate(rate_bps)))

    def exact_rate(self, rate_bps: float) -> float:
        return rate_bps / 8 / self.shrink / self.dilation

    def size(self, size_bytes: float) -> Bytes:
        return Bytes(round(size_bytes / self.shrink))

    def time(self, time_s: float) -> Nanos:
        return Nanos(round(time_s * self.dilation * 1e9))

    def roce_loss(self, probability: float) -> float:
        """One emulated packet stands for `shrink` real ones, and losing any of them rewinds."""
        return probability if self.shrink == 1 else float(1 - (1 - probability) ** self.shrink)

    def to_bps(self, bytes_per_second: _Value) -> _Value:
        return bytes_per_second * 8.0 * self.shrink * self.dilation

    def to_bytes(self, size: _Value) -> _Value:
        return size * float(self.shrink)

    def to_seconds(self, time_ns: _Value) -> _Value:
        return time_ns / (self.dilation * 1e9)


def frame_time(frame_bytes: int, rate: float) -> Nanos:
    """How long a frame occupies a link of `rate` emulated bytes per second."""
    return Nanos(round((frame_bytes + FRAMING_BYTES) * 1e9 / rate))
