"""What an engine's kernel can do, as far as that changes a plan.

The engines report it. `planner.outline` plans for it, and `planner.pace` slows the scenario to it.
"""

from typing import NamedTuple


class Abilities(NamedTuple):
    """What a kernel has of ours. A scenario is checked and first planned for one that has both."""

    exact_clock: bool = True
    """True if it is User Mode Linux with our patch."""
    module: bool = True
    """True if our kernel module builds and loads."""


class Pace(NamedTuple):
    """The limits of one processor on an engine's clock."""

    packet_s: float
    """The processor's time for one packet, from its sender to its receiver."""
    least_frame_s: float
