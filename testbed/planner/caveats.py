"""Warnings that shrinking or dilating makes a transport behave differently from production.

`planner.phases` asks for them under each policy.
"""

import math

from testbed.contract.scale import Scale
from testbed.planner.classes import Classes
from testbed.planner.delay_controls import site_rtt_s
from testbed.planner.round_trips import RoundTrip
from testbed.scenario.model import Scenario
from testbed.support.units import roughly

_HEAVY_LOSS = 0.05
_PACKETS_A_ROUND_TRIP = 3
_OF_A_ROUND_TRIP = 0.1
"""The fraction of a round trip below which a delay in feedback makes no difference.

See experiments/studies/scaling.
"""
_PROGRAMS = (
    "A program's TCP is not production's: shrinking makes it start and recover faster, and the "
    "clocks of CUBIC (its default), BBR and delayed ACKs do not dilate."
)


def of_scaling(
    scenario: Scenario, classes: Classes, scale: Scale, name: str, trips: list[RoundTrip]
) -> list[str]:
    """List the ways in which this scale distorts the sender `name` on these paths."""
    if scale.shrink * scale.dilation == 1:
        return []
    workload = scenario.senders[name]
    crossed = {port.dci for trip in trips for port in trip.ports if port.dci}
    loss = max((scenario.dci[dci].loss for dci in crossed), default=0)
    caveats = []
    if not workload.tcp:
        if scale.shrink > 1 and scale.roce_loss(loss) > _HEAVY_LOSS and loss < 1:
            caveats.append(
                f"Shrinking raises the loss that {name} meets to {scale.roce_loss(loss):.0%} a "
                "packet, so it times out more than in production. "
                + scale.advice(math.log1p(-_HEAVY_LOSS) / math.log1p(-loss) / scale.shrink)
            )
        if scale.shrink > 1 and workload.dcqcn and workload.ecn:
            for own in classes.data_classes[name]:
                caveats += _dcqcn_caveats(scenario, classes, scale, name, own, trips)
        if workload.cc in ("swift", "nscc"):
            caveats += _delay_caveats(scenario, scale, name, trips)
        return caveats
    if name in scenario.programs:
        return [_PROGRAMS] if scale.shrink * scale.dilation > 1 else []
    if scale.shrink > 1:
        caveats.append(
            f"{name} uses TCP, whose window grows by whole packets: shrinking makes it start and "
            f"recover up to {scale.shrink:g} times faster than in production"
            + (", and tolerate random loss that much better." if loss else ".")
        )
    if scale.dilation > 1 and workload.cc in ("cubic", "bbr"):
        caveats.append(
            f"{name} uses {workload.cc}, which keeps its own time: under dilation its clock runs "
            f"{scale.dilation:g} times fast. Reno and DCTCP count round trips instead."
        )
    return caveats


def _delay_caveats(
    scenario: Scenario, scale: Scale, name: str, trips: list[RoundTrip]
) -> list[str]:
    """A control that goes by delay cannot tell less queueing apart than one shrunk packet makes."""
    gap_s = max(8 * scenario.frame_bytes * scale.shrink / trip.bottleneck_bps for trip in trips)
    room = site_rtt_s(scenario) / _PACKETS_A_ROUND_TRIP / gap_s
    if room >= 1 or scale.shrink == 1:
        return []
    return [
        f"After shrinking, a packet of {name} lasts {roughly(gap_s, 's')}. That is coarse beside "
        f"the target of {scenario.senders[name].cc}, so queues stand deeper and shares are less "
        f"even than in production. {scale.advice(room)}"
    ]


def _dcqcn_caveats(
    scenario: Scenario,
    classes: Classes,
    scale: Scale,
    name: str,
    class_name: str,
    trips: list[RoundTrip],
) -> list[str]:
    dcqcn, roce = scenario.senders[name].dcqcn, scenario.senders[name].roce
    if not (dcqcn and roce and classes.by_name[class_name].marks):
        return []
    caveats = []
    if classes.ecn_users(class_name) != {"dcqcn"}:
        caveats.append(
            f"{name} shares the marks of class '{class_name}' with other senders, so after "
            f"shrinking it gets up to {scale.shrink:g} times fewer CNPs than in production."
        )
    job = name.removesuffix(".dci")
    flows = scenario.workloads[job].flows_in_step(scenario.context(job))
    flows *= roce.queue_pairs or 1
    gaps = []
    for trip in trips:
        gap_s = flows * scenario.frame_bytes * 8 * scale.shrink / trip.bottleneck_bps
        # On stock queues a mark draws one CNP, however many packets it stands for.
        hidden_s = 0 if scenario.queues == "stock" else trip.propagation_s * _OF_A_ROUND_TRIP
        gaps.append((max(dcqcn.cnp_interval / 2, hidden_s) / gap_s, gap_s))
    room, gap_s = min(gaps)
    if room < 1:
        caveats.append(
            f"After shrinking, a queue pair of {name} may send a packet only every "
            f"{roughly(gap_s, 's')}. That is coarse beside its round trip and its CNPs, so "
            f"DCQCN reacts late and queues peak higher. {scale.advice(room)}"
        )
    return caveats
