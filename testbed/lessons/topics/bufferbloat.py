"""Reno fills whatever buffer it is given. Beyond one BDP, that adds only delay.

`lessons.live` calls `examine` for the lesson `bufferbloat`.
"""

from testbed.lessons.arm import CLOSE, arms
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check each buffer's longest round trip, and that the link stays full."""
    checks, series = [], []
    for link, readings in arms(scenario, result):
        label = f"buffer {link.buffer_bytes / link.bdp_bytes:g} BDP"
        longest_s = link.round_trip_s + link.buffer_bytes / link.rate_Bps
        rtt = readings.of_first_flow(result.rtts, "rtt_s")
        checks += [
            Check.near(f"Longest round trip, {label}", "s", rtt.max(), longest_s, CLOSE),
            Check.near(f"Link in use, {label}", "%", readings.dci["utilization"], 1, CLOSE / 2),
        ]
        trace = Curve.trace(rtt.index, rtt, label)
        series += [trace, trace.level(longest_s)]
    plot = Plot(
        title="The round trip that each flow sees",
        x=Axis("Time", "s"),
        y=Axis("Round-trip time", "s"),
        series=series,
        caption="Measured is TCP's own smoothed estimate. "
        "Dashed is the idle round trip plus the time to empty a full buffer.",
    )
    return Observations(checks=checks, plots=[plot])
