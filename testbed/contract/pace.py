"""How fast a lab can go where computing takes time. Engines say it, and the planner slows to it."""

from typing import NamedTuple


class Pace(NamedTuple):
    """The limits of one processor on an engine's clock."""

    packet_s: float
    """The processor's time for one packet, from its sender to its receiver."""
    least_frame_s: float
