"""Everything that can be decided, refused or warned of without listing a host or a transfer."""

from dataclasses import dataclass

from testbed.plan import caveats, dilation
from testbed.plan import classes as classification
from testbed.plan.classes import Classes
from testbed.plan.model import Queue, Transport
from testbed.plan.paths import RoundTrip
from testbed.plan.ports import PortKind, PortPlanner, in_bytes, port_kinds
from testbed.plan.scale import Scale
from testbed.plan.transports import TransportPlanner
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.units import roughly
from testbed.scenario.workloads import Collective, Flow

_LONGEST_JITTER_NS = 2 * 10**9  # netem keeps it in 32 bits
_LONGEST_DELAY_NS = 100 * 10**9
_FEW_PACKETS = 16


@dataclass(frozen=True)
class Outline:
    scenario: Scenario
    scale: Scale
    classes: Classes
    queues: dict[PortKind, tuple[Queue, ...]]
    transports: dict[str, Transport]
    """By workload, like `trips`."""
    trips: dict[str, list[RoundTrip]]
    batch: int
    warnings: list[str]


def outline(scenario: Scenario) -> Outline:
    warnings: list[str] = []
    scale = dilation.choose(scenario)
    classes = classification.assign(scenario, warnings)
    queues = {
        kind: PortPlanner(scenario, classes, scale, kind, warnings).queues()
        for kind in port_kinds(scenario)
    }
    _check_wires(scenario, scale)
    _check_warmup(scenario)
    planners = {
        name: TransportPlanner(scenario, classes, scale, queues, name)
        for name in scenario.workloads
    }
    for name, planner in planners.items():
        warnings += _check_messages(scenario, scale, name)
        warnings += caveats.of_scaling(scenario, classes, scale, name, planner.trips)
    batches = [p.largest_batch() for name, p in planners.items() if scenario.workloads[name].roce]
    return Outline(
        scenario=scenario,
        scale=scale,
        classes=classes,
        queues=queues,
        transports={name: planner.transport() for name, planner in planners.items()},
        trips={name: planner.trips for name, planner in planners.items()},
        batch=scenario.scale.batch or min(batches, default=1),
        warnings=list(dict.fromkeys(warnings)),
    )


def _check_wires(scenario: Scenario, scale: Scale) -> None:
    for name, dci in scenario.dci.items():
        for key, time_s, most_ns in (
            ("jitter", dci.jitter, _LONGEST_JITTER_NS),
            ("distance", dci.delay_s, _LONGEST_DELAY_NS),
        ):
            if scale.time(time_s) > most_ns:
                cause = f"once dilated it is a delay of more than {most_ns / 1e9:.0f} s"
                raise Problem(("dci", name, key), cause, "Lower it, or raise scale.shrink.")


def _check_warmup(scenario: Scenario) -> None:
    timed = [w for w in scenario.workloads.values() if isinstance(w, Flow) and not w.size]
    if len(timed) == len(scenario.workloads):
        end_s = max(flow.start + (flow.duration or 0) for flow in timed)
        if scenario.warmup >= end_s:
            cause = f"it covers the whole run, which ends at {roughly(end_s, 's')}"
            raise Problem(("warmup",), cause, "Shorten it, or lengthen a duration.")


def _check_messages(scenario: Scenario, scale: Scale, name: str) -> list[str]:
    workload = scenario.workloads[name]
    if not workload.size:
        return []
    pieces = 1
    if isinstance(workload, Collective):
        pieces = sum(map(len, workload.selections(scenario.sites)))
    message_bytes = scale.size(in_bytes(workload.size, scenario)) / pieces
    if message_bytes < 1:
        raise Problem(
            ("workloads", name, "size"),
            "each message would be less than one byte",
            "Raise it" + (", or lower scale.shrink." if scale.shrink > 1 else "."),
        )
    if scale.shrink > 1 and message_bytes < _FEW_PACKETS * scenario.mtu:
        return [
            f"After shrinking, each message of {name} is {message_bytes / scenario.mtu:.2g} "
            "packets, so whole packets and headers weigh more than in production. "
            "Lower scale.shrink."
        ]
    return []
