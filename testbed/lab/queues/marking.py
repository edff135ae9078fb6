"""Setting the kernel's RED so that it marks the share of packets that was asked for.

`lab.queues.stock` takes its RED settings from here, and `lab.experiment` the caveat.

RED spaces its marks: given probability p it marks 2p / (1 + p) of the packets. It also keeps its
slope as a whole number of 2^-32 per byte.
"""

from testbed.contract.ports import Marking
from testbed.linux.qdiscs import Red

_ONE = 2**32


def red_for(marking: Marking, limit: int) -> Red:
    """Give the RED settings for an ECN marking profile.

    In an unshrunk run they are exact at both thresholds, but for the rounding of the slope.
    """
    if not marking.probability:
        return Red(limit, marking.max, marking.max, 1)
    at_max = marking.packets_each * marking.probability / (2 - marking.probability)
    ramp = round((marking.max - marking.min) / max(at_max, 1))  # it ends where it reaches 1
    width = max(ramp, 1)
    slope = min(max(round(min(at_max, 1) * _ONE / width), 1), (_ONE - 1) // width)
    return Red(limit, marking.min, marking.min + ramp, slope * width)


def marked_share(red: Red, depth: float) -> float:
    """Give the share of packets that the kernel's RED marks at a steady queue depth."""
    if depth >= red.max:
        return 1.0
    if depth <= red.min:
        return 0.0
    probability = red.max_p / _ONE * (depth - red.min) / (red.max - red.min)
    return 2 * probability / (1 + probability)


def caveat(marking: Marking, frame_bytes: int) -> str | None:
    """Describe how RED departs from a straight ramp between the thresholds, if enough to matter."""
    if marking.max - marking.min < 4 * frame_bytes:
        return None
    asked = 1 - (1 - marking.probability / 2) ** marking.packets_each
    got = marked_share(red_for(marking, 0), (marking.min + marking.max) / 2)
    if abs(got - asked) <= 0.1 * asked:
        return None
    return (
        f"halfway between the ECN thresholds, Linux's RED marks {got * 100:.2g}% of packets "
        f"instead of {asked * 100:.2g}%"
    )
