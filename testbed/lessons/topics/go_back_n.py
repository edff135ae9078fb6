"""Each loss costs go-back-N a round trip of packets, and selective repeat one packet.

`lessons.live` calls `examine` for the lesson `go-back-n`.
"""

import math

import numpy as np

from testbed.lessons.arm import EXACT, ROCE_WIRE_BYTES, LessonLink, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.transports import RoceKeys
from testbed.scenario.workloads.kinds.flow import Flow
from testbed.support.units import roughly

_DEVIATIONS = 3
_TIMEOUT_ROUND_TRIPS = 1.25  # the default, where buffers are small
_LABELS = {"go_back_n": "go-back-N", "selective_repeat": "selective repeat"}


def _useful_share(link: LessonLink, recovery: str, distance_m: float) -> float:
    """Between two losses come (1 − p)/p good packets, on average. Then some are wasted."""
    round_trip_s = 2 * link.fibre_s * distance_m / link.distance_m + link.sites_s
    in_flight = round_trip_s * link.rate_Bps / ROCE_WIRE_BYTES
    p = link.dci.loss
    # A lost NAK turns the round trip into a timeout, and losing the packet again adds one.
    round_trips = 1 + p * (_TIMEOUT_ROUND_TRIPS - 1) + p * _TIMEOUT_ROUND_TRIPS
    good, wasted = (1 - p) / p, in_flight * round_trips if recovery == "go_back_n" else 0
    return good / (good + 1 + wasted)


def _chance(link: LessonLink, share: float) -> float:
    """How far random losses may move the share, relative to it, in a run of this length."""
    seconds = given(given(link.workload, Flow).duration, float) - link.scenario.warmup
    recoveries = seconds * link.rate_Bps / ROCE_WIRE_BYTES * share * link.dci.loss
    # The slope through a random walk has 6/5 of the variance of the line between its ends.
    return _DEVIATIONS * (1 - share) * math.sqrt(6 / 5 / recoveries)


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the share of the link that does useful work, for each recovery and distance."""
    checks, dots, curves = [], [], {}
    distances = np.linspace(0, max(dci.distance[0] for dci in scenario.dci.values()), 101)
    for link, readings in arms(scenario, result):
        recovery = given(link.workload.sending.roce, RoceKeys).recovery or "go_back_n"
        label, share = _LABELS[recovery], _useful_share(link, recovery, link.distance_m)
        acknowledged = readings.of_first_flow(result.sender_samples, "acknowledged_bytes")
        # Acknowledgements stall at each gap and then jump, so take the slope through all samples.
        measured = link.sending_s(np.polyfit(acknowledged.index, acknowledged, 1)[0])
        within = max(_chance(link, share), EXACT)
        checks.append(Check.near(f"Useful share, {label}, {link.at}", "%", measured, share, within))
        dots.append(Curve.dots([link.distance_m], [measured], label))
        shares = [_useful_share(link, recovery, distance) for distance in distances]
        curves[label] = Curve.theory(distances, shares, label)
    plot = Plot(
        title=f"The share of the link that does useful work, at {roughly(link.dci.loss, '%')} loss",
        x=Axis("Distance", "m"),
        y=Axis("Useful share", "%"),
        series=[*curves.values(), *dots],
        caption="Losses are random, so a go-back-N dot may miss its curve by chance. "
        f"The table allows it {_DEVIATIONS} standard deviations.",
    )
    return Observations(checks=checks, plots=[plot])
