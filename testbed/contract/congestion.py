"""The base of users' own congestion controls for RoCE, which `plugins` makes public.

`scenario.controls` reads a control's settings, and `lab.nic.roce.plugged` runs it.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class QueuePairFacts:
    """What a congestion control knows of its queue pair from the start, in production units."""

    line_rate_bps: float
    packet_bytes: float
    """The payload of a full packet. In a shrunk run that is `shrink` real packets' worth."""


class CongestionControl:
    """The congestion control of one queue pair. Scenarios choose it by `name`, with `cc`.

    Override the hooks that it needs, and set `rate_bps`, `window_bytes` or `timer_s` in them. All
    quantities are in production units, whatever the run's scale.

    Each other annotated attribute with a number for its default is a setting, which scenarios give
    under `cc_settings`. If its name ends in `_s`, `_bytes` or `_bps`, the key leaves that out, and
    the value has a unit.
    """

    name: ClassVar[str]

    rate_bps: float
    """The rate at which the queue pair sends, headers included. It starts at the line rate."""
    window_bytes: float | None = None
    """The most payload that may be unacknowledged, or None for no limit. One packet always fits."""
    timer_s: float | None = None
    """The time at which to call `on_timer`, or None. It is cleared just before that call."""

    def start(self, facts: QueuePairFacts) -> None:
        """Set the first rate, window or timer. This is called once, before time zero."""

    def on_ack(self, now_s: float, new_bytes: float) -> None:
        """React to an ACK or a NAK that acknowledges `new_bytes` more."""

    def on_rtt(self, now_s: float, rtt_s: float) -> None:
        """React to a measured round trip. This follows `on_ack` for the ACK that measured it."""

    def on_mark(self, now_s: float) -> None:
        """React to a CNP. The receiver sends one for each packet that arrives with an ECN mark."""

    def on_loss(self, now_s: float, timed_out: bool) -> None:
        """React to a NAK or a timeout that makes the queue pair send packets again."""

    def on_timer(self, now_s: float) -> None:
        """React to `timer_s` having come."""
