"""DCTCP holds the queue at its marking threshold K, and fills the link if K > BDP/7.

`lessons.live` calls `examine` for the lesson `dctcp`.
"""

from testbed.lessons.arm import CLOSE, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Ecn

_FULL = 0.99
_SHOWN_S = 0.75


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the peak queue and the link's utilisation, for each K and for Reno without marks."""
    checks, series, packet = [], [], scenario.frame_bytes
    for link, readings in arms(scenario, result):
        if link.workload.sending.cc == "dctcp":
            own = scenario.policy.classes[given(link.workload.sending.traffic_class, str)]
            k = link.in_bytes(given(own.on_dci().ecn, Ecn).min)
            label, fills = f"DCTCP, K = {k / packet:g}", k > link.bdp_bytes / 7
            peak = k + link.senders * packet
        else:
            label, fills = "Reno, no marks", True
            peak = link.buffer_bytes / len(scenario.policy.classes)
        deepest, used = readings.dci["queue_bytes"]["max"], readings.dci["utilization"]
        what = f"Link in use, {label}"
        checks += [
            Check.near(
                f"Peak queue in packets, {label}", "", deepest / packet, peak / packet, CLOSE
            ),
            Check(what=what, unit="%", measured=used, theory=1, low=_FULL)
            if fills
            else Check(what=what, unit="%", measured=used, high=_FULL),
        ]
        depth = readings.queue_samples["depth_bytes"]
        depth = depth[depth.index <= scenario.warmup + _SHOWN_S]
        trace = Curve.trace(depth.index, depth / packet, label)
        series += [trace, trace.level(peak / packet)]
    plot = Plot(
        title="The queue at the bottleneck",
        x=Axis("Time", "s"),
        y=Axis("Queue", "packets"),
        series=series,
        caption="Dashed is the peak: K plus a packet for each flow, or for Reno the whole buffer.",
    )
    return Observations(checks=checks, plots=[plot])
