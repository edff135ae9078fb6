"""One Reno flow's window swings between BDP + buffer and half of that.

`lessons.live` calls `examine` for the lesson `sawtooth`.
"""

import numpy as np

from testbed.contract.frames import FRAMING_BYTES
from testbed.lessons.arm import CLOSE, LessonLink, Readings, arms
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario


def _utilization(b: float) -> float:
    """Give the share of the link that one Reno flow uses behind a buffer of b ≤ 1 BDP."""
    return 3 * (1 + b) ** 2 / (4 * (1 + b + b * b))


def _over_whole_teeth(link: LessonLink, readings: Readings) -> float:
    """The utilisation from the first drop to the last. Part of a tooth would bias it."""
    samples = readings.queue_samples
    teeth = samples[samples["drops"].diff() > 0]
    if len(teeth) < 2:
        return float(readings.dci["utilization"])
    frames_Bps = np.ptp(teeth["bytes"].to_numpy()) / np.ptp(teeth.index.to_numpy())
    return float(frames_Bps * (1 + FRAMING_BYTES / link.scenario.frame_bytes) / link.rate_Bps)


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the link's utilisation and the largest congestion window, for each buffer."""
    checks, windows, measured = [], [], {}
    for link, readings in arms(scenario, result):
        b = link.buffer_bytes / link.bdp_bytes
        label, peak = f"buffer {b:g} BDP", link.bdp_bytes + link.buffer_bytes
        window = readings.of_first_flow(result.sender_samples, "window_bytes")
        measured[b] = _over_whole_teeth(link, readings)
        checks += [
            Check.near(f"Link in use, {label}", "%", measured[b], _utilization(b), CLOSE / 2),
            Check.near(f"Largest window, {label}", "B", window.max(), peak, CLOSE),
        ]
        trace = Curve.trace(window.index, window, label)
        windows.append([trace, trace.level(peak), trace.level(peak / 2)])
    buffers = np.linspace(0, 1, 41)
    plots = [
        Plot(
            title="The sawtooth",
            x=Axis("Time", "s"),
            y=Axis("Congestion window", "B"),
            series=windows[0] + windows[-1],
            caption="Each flow's dashed lines are BDP + buffer, and half of that.",
        ),
        Plot(
            title="How much of the link one Reno flow uses",
            x=Axis("Buffer", "BDP"),
            y=Axis("Link in use", "%"),
            series=[
                Curve.theory(buffers, map(_utilization, buffers)),
                Curve.dots(measured, measured.values()),
            ],
            caption="Each dot is measured over whole teeth of the sawtooth.",
        ),
    ]
    return Observations(checks=checks, plots=plots)
