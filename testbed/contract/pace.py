"""The speed that a lab can hold on an engine where computing takes time.

The engines report it, and `planner.pace` slows the scenario to it.
"""

from typing import NamedTuple


class Pace(NamedTuple):
    """The limits of one processor on an engine's clock."""

    packet_s: float
    """The processor's time for one packet, from its sender to its receiver."""
    least_frame_s: float
