"""Everything that can be decided, refused or warned of without listing a link or a transfer.

Events and pools are the exceptions. They depend on the wiring, so it is laid out for them.
"""

from collections import defaultdict
from dataclasses import dataclass

from testbed.contract.plan import Change, Queue, Step, Transport
from testbed.contract.scale import Scale
from testbed.planner import backends, commands, cost, dilation, layout
from testbed.planner import phases as staging
from testbed.planner.classes import Classes
from testbed.planner.events import Impairment, Timeline
from testbed.planner.phases import Stage
from testbed.planner.port_kinds import PortKind, in_bytes
from testbed.planner.programs import Programmer, check_message
from testbed.planner.round_trips import RoundTrip
from testbed.planner.training import TrainingProgram
from testbed.planner.transports import Ports, TransportPlanner
from testbed.planner.wires import check_dcis
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.collectives import Collective, Computing, Graph
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Flow, Pairwise, Probe, Serving
from testbed.scenario.workloads.training import Training
from testbed.support.units import roughly

_MANY_PACKETS = 10**7


@dataclass(frozen=True)
class Outline:
    scenario: Scenario
    scale: Scale
    queue_names: list[str]
    stages: list[Stage]
    """One for each of the scenario's policies."""
    beyond_stock: list[str]
    """The keys that need our own qdisc."""
    transports: dict[tuple[str, frozenset[Zone]], Transport]
    """By workload and the places at its two ends."""
    trips: dict[str, list[RoundTrip]]
    """By workload, like `programs`."""
    programs: dict[str, list[Step]]
    changes: list[Change]
    packets: int
    """An estimate."""
    batch: int
    warnings: list[str]

    @property
    def classes(self) -> Classes:
        """At the start, like `queues`."""
        return self.stages[0].classes

    @property
    def queues(self) -> dict[PortKind, tuple[Queue, ...]]:
        return self.stages[0].queues


def outline(scenario: Scenario) -> Outline:
    warnings: list[str] = []
    beyond_stock = backends.beyond_stock(scenario)
    scale = dilation.choose(scenario)
    warnings += commands.check(scenario, scale)
    queue_names, stages = staging.plan(scenario, scale, warnings)
    check_dcis(scenario, scale)
    _check_warmup(scenario)
    changes, impairments = _events(scenario, scale, warnings)

    ports = Ports(scenario, scale, stages, impairments)
    planners = {
        (name, frozenset(ends)): TransportPlanner(ports, name, *ends)
        for name in scenario.workloads
        for ends in scenario.zones(name)
    }
    by_workload: dict[str, list[RoundTrip]] = defaultdict(list)
    for (name, _), planner in planners.items():
        by_workload[name] += planner.trips
        warnings += planner.warnings()
    programs = {name: _program(scenario, scale, name, warnings) for name in scenario.workloads}
    packets = cost.packets(scenario, scale, programs, by_workload)
    if packets > _MANY_PACKETS and not layout.too_large(scenario):
        warnings.append(
            f"The run sends {packets / 1e6:,.0f} million packets or more, at about a million a "
            "minute. Raise scale.shrink to make it shorter."
            + f" Above {layout.MOST_PACKETS:,} it is refused."
            * (packets > layout.MOST_PACKETS)
        )
    return Outline(
        scenario=scenario,
        scale=scale,
        queue_names=queue_names,
        stages=stages,
        beyond_stock=beyond_stock,
        transports={key: planner.transport() for key, planner in planners.items()},
        trips=dict(by_workload),
        programs=programs,
        changes=changes,
        packets=packets,
        batch=scenario.scale.batch or min(p.largest_batch() for p in planners.values()),
        warnings=list(dict.fromkeys(warnings)),
    )


def _events(
    scenario: Scenario, scale: Scale, warnings: list[str]
) -> tuple[list[Change], list[Impairment]]:
    if not scenario.events:
        return [], []
    if layout.too_large(scenario):
        warnings.append("The fabric is too large to emulate, so its events were not checked.")
        return [], []
    timeline = Timeline(scenario, scale, layout.lay_out(scenario))
    warnings += (
        f"'{' and '.join(c.what)}' changes nothing."
        for c in timeline.changes
        if not (c.conditions or c.policy)
    )
    return timeline.changes, timeline.impairments


def _check_warmup(scenario: Scenario) -> None:
    timed = [w for w in scenario.workloads.values() if isinstance(w, Flow) and not w.size]
    if len(timed) == len(scenario.workloads):
        end_s = max(flow.start + (flow.duration or 0) for flow in timed)
        if scenario.warmup >= end_s:
            cause = f"it covers the whole run, which ends at {roughly(end_s, 's')}"
            raise Problem(("warmup",), cause, "Shorten it, or lengthen a duration.")


def _program(scenario: Scenario, scale: Scale, name: str, warnings: list[str]) -> list[Step]:
    """Only workloads with ranks have steps. The others just have their messages checked."""
    workload = scenario.workloads[name]
    if isinstance(workload, Command):
        return []
    if isinstance(workload, Serving | Probe):
        if scale.shrink > 1:
            warnings.append(
                f"After shrinking, a packet of {name} can wait behind one that lasts "
                f"{scale.shrink:g} times too long, so short latencies read high. "
                "Lower scale.shrink."
            )
        return []
    if isinstance(workload, Pairwise):
        if workload.size:
            size = scale.size(in_bytes(workload.size, scenario))
            warnings += check_message(scenario, scale, name, size, ("workloads", name, "size"))
        return []
    programmer = Programmer(scenario, scale, name, warnings)
    ranks = len(programmer.gpus)
    if isinstance(workload, Computing) and workload.slow and workload.slow.rank >= ranks:
        path, cause = (*programmer.path, "slow", "rank"), f"there is no rank {workload.slow.rank}"
        raise Problem(path, cause, f"Count from 0: the last is {ranks - 1}.")
    match workload:
        case Collective():
            return programmer.collective(workload)
        case Graph():
            return programmer.graph(workload)
        case Training():
            return TrainingProgram(programmer, workload).steps
