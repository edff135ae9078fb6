"""When n senders burst at one port, n − 1 of the bursts must wait in its buffer.

`lessons.live` calls `examine` for the lesson `incast`.
"""

import math

from testbed.lessons.arm import EXACT, NEAR, ROCE_FRAME_BYTES, ROCE_PAYLOAD_BYTES, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.kinds.flow import Flow
from testbed.support.units import Amount


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the peak queue and the drops at the receiver's port, for each number of senders."""
    buffer = given(scenario.sites[NEAR].buffer, Amount).value
    bursts = {name: given(workload, Flow) for name, workload in scenario.workloads.items()}
    burst_bytes = (
        given(next(iter(bursts.values())).size, Amount).value
        * ROCE_FRAME_BYTES
        / ROCE_PAYLOAD_BYTES
    )
    checks, peaks = [], {}
    for name, burst in bursts.items():
        n = burst.width(scenario.context(name))
        queues = result.queues[result.queues["port"].str.endswith(f">{burst.destination}/0")]
        peaks[n], drops = queues["depth_max_bytes"].max(), queues["drops"].sum()
        waiting = (n - 1) * burst_bytes
        # Packets that are sent again can be dropped again, so the excess is only a floor.
        excess = max(math.floor((waiting - buffer) / ROCE_FRAME_BYTES), 0)
        what = f"Packets dropped, {n} senders"
        checks += [
            Check.near(f"Peak queue, {n} senders", "B", peaks[n], min(waiting, buffer), EXACT),
            Check(what=what, unit="", measured=drops, low=excess)
            if excess
            else Check.near(what, "", drops, 0, 0),
        ]
    corners = [1, 1 + buffer / burst_bytes, max(peaks)]
    plot = Plot(
        title="The deepest queue at the receiver's port",
        x=Axis("Senders", "count"),
        y=Axis("Peak queue", "B"),
        series=[Curve.theory(corners, [0, buffer, buffer]), Curve.dots(peaks, peaks.values())],
        caption="Each sender after the first adds one burst, until the buffer is full.",
    )
    return Observations(checks=checks, plots=[plot])
