"""The one place where production quantities become emulated ones, and back.

Production quantities are floats in bit/s, bytes and seconds. Emulated ones have the types below.

The planner and the workload kinds convert one way, and results convert back.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NewType, TypeVar

from testbed.contract.frames import FRAMING_BYTES

Nanos = NewType("Nanos", int)
Bytes = NewType("Bytes", int)
BytesPerSecond = NewType("BytesPerSecond", int)

_Value = TypeVar("_Value", float, Any)  # a number, or a column of them


NEVER = 2**63 - 1
"""The deadline, in emulated nanoseconds, of something that has none."""

SLOWEST_RATE = BytesPerSecond(1000)
"""The lowest emulated rate that the planner accepts.

The kernel takes whole bytes per second, so anything slower would be off by more than 0.05%.
"""
_ROUNDING = 0.98  # emulated sizes are whole bytes


@dataclass(frozen=True)
class Scale:
    """The factors between production and emulation.

    Sizes are divided by `shrink`, times are multiplied by `dilation`, and rates are divided by
    both.
    """

    shrink: float
    dilation: float
    exact_clock: bool = True
    """True if the guest's clock counts nanoseconds, and its timers are never late."""
    circuit_factors: tuple[tuple[str, float], ...] = ()
    """A further divisor of rates and sizes on each DCI, where part of a cluster is emulated."""
    own_factor: float = 1
    """That divisor, in the scale that `on` gives."""

    def on(self, dci: str | None) -> "Scale":
        """Give the scale of a DCI's ports, or without one, of the ports inside the sites."""
        if not (dci and self.circuit_factors):
            return self
        return dataclasses.replace(self, own_factor=dict(self.circuit_factors)[dci])

    @property
    def slack(self) -> Nanos:
        """The time by which a shaper's timer may be late without the link losing time.

        Even an exact clock needs some, because frames last fractions of a nanosecond.
        """
        return Nanos(2 if self.exact_clock else 2000)

    def rate(self, rate_bps: float) -> BytesPerSecond:
        """Convert a production rate to whole emulated bytes per second."""
        return BytesPerSecond(round(self.exact_rate(rate_bps)))

    def exact_rate(self, rate_bps: float) -> float:
        """Convert a production rate to emulated bytes per second, without rounding."""
        return rate_bps / 8 / self.shrink / self.dilation / self.own_factor

    def size(self, size_bytes: float) -> Bytes:
        """Convert a production size to emulated bytes."""
        return Bytes(round(size_bytes / self.shrink / self.own_factor))

    def time(self, time_s: float) -> Nanos:
        """Convert a production time to emulated nanoseconds."""
        return Nanos(round(time_s * self.dilation * 1e9))

    def advice(self, room: float) -> str:
        """Name the shrink that would do, for something with only `room` of the packets it needs."""
        enough = math.floor(self.shrink * room * _ROUNDING)
        return (
            f"Lower scale.shrink to {enough} or less." if enough > 1 else "Lower scale.shrink to 1."
        )

    def roce_loss(self, probability: float) -> float:
        """Convert a production loss probability to that of an emulated RoCE data packet.

        One emulated packet stands for `shrink` real ones, and losing any of them rewinds the
        sender.
        """
        return probability if self.shrink == 1 else float(1 - (1 - probability) ** self.shrink)

    def to_bps(self, bytes_per_second: _Value) -> _Value:
        """Convert an emulated rate to production bit/s."""
        return bytes_per_second * 8.0 * self.shrink * self.dilation * self.own_factor

    def to_bytes(self, size: _Value) -> _Value:
        """Convert an emulated size to production bytes."""
        return size * float(self.shrink * self.own_factor)

    def to_seconds(self, time_ns: _Value) -> _Value:
        """Convert an emulated time to production seconds."""
        return time_ns / (self.dilation * 1e9)


def frame_time(frame_bytes: int, rate: float) -> Nanos:
    """Give the time for which a frame occupies a link of `rate` emulated bytes per second."""
    return Nanos(round((frame_bytes + FRAMING_BYTES) * 1e9 / rate))
