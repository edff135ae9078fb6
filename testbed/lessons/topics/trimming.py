"""An incast that is trimmed takes the time of its bytes, and one that is dropped takes a timeout.

`lessons.live` calls `examine` for the lesson `trimming`.
"""

import math
from collections import defaultdict

from testbed.contract import frames
from testbed.lessons.arm import EXACT, NEAR, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.sites import LINK_DELAY_S
from testbed.scenario.transports import UetKeys
from testbed.scenario.workloads.kinds.flow import Flow
from testbed.support.units import Amount

_ROUND_TRIP_S = 4 * LINK_DELAY_S


def _sending_s(scenario: Scenario, burst: Flow, senders: int) -> float:
    """Give the time in which the receiver's link carries every burst once."""
    framing, size = frames.uet(scenario.mtu), given(burst.size, Amount).value
    headers = math.ceil(size / framing.payload_bytes) * (framing.line_bytes - framing.payload_bytes)
    line_bytes = senders * (size + headers) + framing.line_bytes
    return 8 * line_bytes / scenario.sites[NEAR].nic + 2 * LINK_DELAY_S


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check each burst's time and its timeouts, with trimming and with dropping."""
    checks, measured, theory = [], defaultdict[str, dict[int, float]](dict), dict[int, float]()
    for name, workload in scenario.workloads.items():
        burst = given(workload, Flow)
        n, flows = burst.width(scenario.context(name)), result.flows.query("workload == @name")
        trims = scenario.policy.classes[given(burst.traffic_class, str)].trim
        label = "trimming" if trims else "dropping"
        time_s = measured[label][n] = result.summary["workloads"][name]["time_s"]
        theory[n], what = _sending_s(scenario, burst, n), f"{n} senders, {label}"
        if trims:
            # Windows shrink to a packet, so the last sender's last two may each need a round trip.
            low, high = (1 - EXACT) * theory[n], theory[n] + 2 * _ROUND_TRIP_S
            checks += [
                Check(
                    what=f"Time, {what}",
                    unit="s",
                    measured=time_s,
                    theory=theory[n],
                    low=low,
                    high=high,
                )
            ]
            checks += [Check(what=f"NACKs, {what}", unit="", measured=flows["naks"].sum(), low=1)]
            checks += [Check.near(f"Timeouts, {what}", "", flows["timeouts"].sum(), 0, 0)]
        else:
            timeout_s = given(burst.uet, UetKeys).timeout
            checks += [Check(what=f"Time, {what}", unit="s", measured=time_s, low=timeout_s)]
    plot = Plot(
        title="The time of a burst that overflows the buffer",
        x=Axis("Senders", "count"),
        y=Axis("Time", "s"),
        series=[
            Curve.theory(theory, theory.values(), "trimming"),
            *(Curve.dots(own, own.values(), label) for label, own in measured.items()),
        ],
        caption="The line is the time that the bytes need on the receiver's link.",
    )
    return Observations(checks=checks, plots=[plot])
