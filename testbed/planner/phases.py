"""Each policy of a run, applied to the kinds of port. There are several only if events change it.

A port keeps its queues for the whole run, one for every class that any of the policies has. A
queue that the policy in force lacks gets no new packets, and drains under its last settings.

`planner.outline` calls `plan`.
"""

import contextlib
import dataclasses
import graphlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from testbed.contract.ports import Pool, Queue
from testbed.contract.scale import Scale
from testbed.planner import buffers, caveats, idle_settings, layout, pins
from testbed.planner import classes as classification
from testbed.planner.classes import Classes
from testbed.planner.port_kinds import PortKind, port_kinds
from testbed.planner.ports import PortPlanner
from testbed.planner.round_trips import RoundTrip, round_trips
from testbed.scenario.model import Scenario, of_the_network
from testbed.scenario.policy import MOST_CLASSES
from testbed.scenario.problems import KeyPath, Problem
from topologies.site import SCALE_UP


@dataclass(frozen=True)
class Phase:
    """The classes, queues and pools of the network while one policy is in force."""

    scenario: Scenario
    """A copy of the scenario with this phase's `policy`. Its `policies` are still the run's."""
    classes: Classes
    queues: dict[PortKind, tuple[Queue, ...]]
    pools: dict[str, Pool]
    """The shared buffer of each switch that has one, by the switch's label."""


def plan(scenario: Scenario, scale: Scale, warnings: list[str]) -> tuple[list[str], list[Phase]]:
    """Give the names of the queues that every port has, and a phase for each policy."""
    dscp_of, phases, told = classification.dscps(scenario), [], set(warnings)
    for path, policy in scenario.policies.items():
        own: list[str] = []
        with _written_at(path):
            phases.append(
                _phase(scenario.model_copy(update={"policy": policy}), scale, dscp_of, own)
            )
        lead = f"Under the policy of events.{path[1]}: " if phases[1:] else ""
        warnings += [lead + warning for warning in own if warning not in told]
        told.update(() if lead else own)
    if not phases[1:]:
        return list(phases[0].classes.by_name), phases
    names = _queue_names(phases)
    padded = list(_padded(phases, names))
    for path, (before, after) in zip(
        list(scenario.policies)[1:], itertools.pairwise(padded), strict=True
    ):
        _check_change(before, after, path)
    return names, padded


@contextlib.contextmanager
def _written_at(path: KeyPath) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        if problem.path[:1] == ("policy",):
            problem.path = (*path, *problem.path[1:])
        raise


def _phase(scenario: Scenario, scale: Scale, dscp_of: dict[str, int], warnings: list[str]) -> Phase:
    classes = classification.assign(scenario, dscp_of, warnings)
    pins.check(scenario, classes, warnings)
    detours = _has_failures(scenario) or scenario.pins_circuits
    used: dict[str, set[PortKind]] = defaultdict(set)
    trips: dict[str, list[RoundTrip]] = defaultdict(list)
    for name in scenario.workloads:
        for ends in scenario.zones(name):
            sender = scenario.sender(name, *ends)
            trips[sender] += round_trips(scenario, *ends)
            for trip in round_trips(scenario, *ends, detours=detours):
                for own in classes.data_classes[sender]:
                    used[own].update(trip.ports)
    queues = {
        kind: PortPlanner(
            scenario, classes, scale, kind, {name for name in used if kind in used[name]}, warnings
        ).queues()
        for kind in _kinds(scenario)
    }
    pools = {}
    if any(each[0].pooled for each in queues.values()) and not layout.too_large(scenario):
        pools = buffers.pools(scenario, scale, _fabric(scenario), queues, warnings)
    for sender, paths in trips.items():
        warnings += caveats.of_scaling(scenario, classes, scale, sender, paths)
    warnings += idle_settings.find(scenario, classes, queues)
    return Phase(scenario, classes, queues, pools)


@of_the_network
def _has_failures(scenario: Scenario) -> bool:
    return any(event.fail for event in scenario.events)


@of_the_network
def _kinds(scenario: Scenario) -> list[PortKind]:
    return list(dict.fromkeys(port_kinds(scenario)))


_fabric = of_the_network(layout.lay_out)


def _queue_names(phases: Sequence[Phase]) -> list[str]:
    """List the classes of all policies, in an order that keeps each one's strict priorities."""
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for phase in phases:
        classes = phase.classes.by_name
        for name in classes:
            order.add(name)
        strict = [
            name for name, entry in classes.items() if any(t.strict for t in entry.treatments)
        ]
        for first, second in itertools.pairwise(strict):
            order.add(second, first)
    try:
        names = list(order.static_order())
    except graphlib.CycleError as error:
        cause = (
            f"the policies order the strict classes {' and '.join(error.args[1][1:])} differently"
        )
        raise Problem(("events",), cause, "List them in one order, or rename one.") from None
    if len(names) > MOST_CLASSES:
        cause = f"the policies have {len(names)} classes between them, and a port has 8 queues"
        raise Problem(("events",), cause, "Give the same names to classes that share a queue.")
    return names


def _padded(phases: Sequence[Phase], names: list[str]) -> Iterator[Phase]:
    """Give each phase every queue of the run.

    A queue that its policy lacks is as the latest policy before it had it, or else as the next has.
    """
    known = {
        kind: {queue.name: queue for phase in reversed(phases) for queue in phase.queues[kind]}
        for kind in phases[0].queues
    }
    for phase in phases:
        queues = {}
        for kind, own in phase.queues.items():
            known[kind] |= {queue.name: queue for queue in own}
            outside = kind.role in ("gpu", SCALE_UP)
            queues[kind] = own if outside else tuple(known[kind][name] for name in names)
        yield dataclasses.replace(phase, queues=queues)


def _check_change(before: Phase, after: Phase, path: KeyPath) -> None:
    for kind, queues in after.queues.items():
        for old, new in zip(before.queues[kind], queues, strict=True):
            if old.pooled != new.pooled:
                cause = f"{kind} cannot join or leave a pool while they hold packets"
                raise Problem(path, cause, "Give shared_buffer in every policy, or in the site.")
            if bool(old.lossless) != bool(new.lossless):
                cause = "PFC cannot be turned on or off for a queue that holds packets"
                advice = "Move its DSCPs to a class of another name."
                raise Problem((*path, "classes", new.name, "pfc"), cause, advice)
