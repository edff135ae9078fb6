"""A pause takes a round trip to work, and headroom must hold the excess that arrives meanwhile.

`lessons.live` calls `examine` for the lesson `pfc`.
"""

import numpy as np

from testbed.lessons.arm import CLOSE, ROCE_FRAME_BYTES, LessonLink, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Pfc
from testbed.support.units import roughly


def _arriving_bytes(link: LessonLink) -> float:
    """What arrives after the pause is sent, less what the receiver takes in that time."""
    return (link.rate_Bps - link.scenario.sites[link.name].nic / 8) * 2 * link.fibre_s


def _room_bytes(link: LessonLink) -> float:
    pfc = given(link.scenario.policy.classes["default"].on_dci().pfc, Pfc)
    return link.buffer_bytes - link.in_bytes(pfc.xoff)


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the PFC headroom used and the bytes lost, for each distance and buffer."""
    checks, dots, farthest = [], [], {}
    for link, readings in arms(scenario, result):
        label = f"{roughly(link.buffer_bytes, 'B')} buffer"
        arriving, room = _arriving_bytes(link), _room_bytes(link)
        used = readings.queues["headroom_peak_bytes"].max()
        lost = readings.dci["headroom_overflows"] * ROCE_FRAME_BYTES * scenario.scale.shrink
        checks += [
            Check.near(f"Headroom used, {link.at}, {label}", "B", used, min(arriving, room), CLOSE),
            Check.near(f"Lost, {link.at}, {label}", "B", lost, max(arriving - room, 0), CLOSE),
        ]
        dots.append(Curve.dots([link.distance_m], [used], label))
        farthest[label] = link
    curves = []
    for label, link in reversed(farthest.items()):
        shares = np.linspace(0, 1, 161)
        held = np.minimum(shares * _arriving_bytes(link), _room_bytes(link))
        curves.append(Curve.theory(shares * link.distance_m, held, label))
    plot = Plot(
        title="What the switch takes in after it has asked for a pause",
        x=Axis("Distance", "m"),
        y=Axis("Headroom used", "B"),
        series=curves + dots,
        caption="Where the shallow buffer's line goes flat it is full, "
        "and the gap between the two lines is dropped.",
    )
    return Observations(checks=checks, plots=[plot])
