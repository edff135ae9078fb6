"""DCQCN's senders hear of a queue a round trip late, and go on hearing of it for too long.

`lessons.live` calls `examine` for the lesson `dcqcn`.
"""

import pandas as pd

from testbed.lessons.arm import CLOSE, NEAR, LessonLink, Readings, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Ecn
from testbed.scenario.transports import DcqcnKeys


def _first_peak_bytes(link: LessonLink) -> float:
    """The queue reaches K, the first marked packet waits behind it, and its CNP comes back."""
    k = link.in_bytes(given(link.scenario.policy.classes["default"].ecn, Ecn).min)
    excess_Bps = link.senders * link.scenario.sites[NEAR].nic / 8 - link.rate_Bps
    return k + excess_Bps * (k / link.rate_Bps + link.round_trip_s)


def _first_surge(readings: Readings) -> "pd.Series[float]":
    """The queue's peaks until it first runs empty. Later surges start from other rates."""
    samples = readings.queue_samples
    emptied = (samples["depth_bytes"] == 0) & (samples["marks"] > 0)
    return samples["peak_bytes"][~emptied.cummax()]


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the queue's first peak and a sender's lowest rate, at each distance."""
    checks, queues = [], []
    for link, readings in arms(scenario, result):
        peak, surge = _first_peak_bytes(link), _first_surge(readings)
        rate = readings.of_first_flow(result.sender_samples, "rate_bps")
        floor = given(link.workload.sending.dcqcn, DcqcnKeys).min_rate
        checks += [
            Check.near(f"First peak of the queue, {link.at}", "B", surge.max(), peak, CLOSE),
            Check.near(f"A sender's lowest rate, {link.at}", "bps", rate.min(), floor, CLOSE),
        ]
        trace = Curve.trace(surge.index, surge, link.at)
        queues += [trace, trace.level(peak)]
    longest = Curve.trace(rate.index, rate)
    plots = [
        Plot(
            title="The queue, until it first runs empty",
            x=Axis("Time", "s"),
            y=Axis("Queue", "B"),
            series=queues,
            caption="Dashed is twice the marking threshold, plus rate × round trip.",
        ),
        Plot(
            title=f"The rate that DCQCN allows one sender, at {link.at}",
            x=Axis("Time", "s"),
            y=Axis("Rate", "bps"),
            series=[longest, longest.level(link.dci.rate / link.senders)],
            caption="Dashed is the sender's fair share of the link.",
        ),
    ]
    return Observations(checks=checks, plots=plots)
