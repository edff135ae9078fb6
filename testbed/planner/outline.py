"""Everything that can be decided, refused or warned of without listing a link or a transfer.

Events and pools are the exceptions. They depend on the wiring, so it is laid out for them.

`runner`, the CLI and sweeps call `outline`, and `planner.build` expands the result into a plan.
"""

from collections import defaultdict
from dataclasses import dataclass

from testbed.contract.connections import NicBackend, Transport
from testbed.contract.jobs import Step
from testbed.contract.pace import Abilities
from testbed.contract.ports import Change, Queue
from testbed.contract.scale import Scale
from testbed.planner import backends, dilation, layout, user_code
from testbed.planner import phases as phasing
from testbed.planner.classes import Classes
from testbed.planner.events import Impairment, Timeline
from testbed.planner.idle_paths import IdlePaths
from testbed.planner.phases import Phase
from testbed.planner.port_kinds import PortKind
from testbed.planner.round_trips import RoundTrip
from testbed.planner.transports import TransportPlanner
from testbed.planner.waits import PlannedPorts
from testbed.planner.wires import check_dcis
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.support.units import roughly

RAISE_SHRINK = "Raise scale.shrink to make it shorter."
_OUR_KERNEL = Abilities()


@dataclass(frozen=True)
class Outline:
    """A checked scenario with its scale, queues, transports and warnings, ready to be built."""

    scenario: Scenario
    scale: Scale
    queue_names: list[str]
    phases: list[Phase]
    """The classes and queues under each of the scenario's policies, in the order they apply."""
    beyond_stock: list[str]
    """The keys that need our own qdisc."""
    transports: dict[tuple[str, frozenset[Zone]], Transport]
    """The transport of each workload between each pair of zones that it connects."""
    trips: dict[str, list[RoundTrip]]
    """The round trips that each workload's packets may make."""
    steps: dict[str, list[Step]]
    """The steps of one iteration of each workload. A workload without ranks has none."""
    changes: list[Change]
    packets: int
    """A low estimate of the packets that the run sends.

    It leaves out retransmissions, programs, and workloads that have an `until`.
    """
    nic_backend: NicBackend
    batch: int
    warnings: list[str]

    @property
    def classes(self) -> Classes:
        """The traffic classes under the first policy."""
        return self.phases[0].classes

    @property
    def queues(self) -> dict[PortKind, tuple[Queue, ...]]:
        """The queues of each kind of port under the first policy."""
        return self.phases[0].queues


def outline(scenario: Scenario, kernel: Abilities = _OUR_KERNEL) -> Outline:
    """Check a scenario and make its outline. Raises a Problem if it cannot be run."""
    beyond_stock, scale = backends.beyond_stock(scenario), dilation.choose(scenario, kernel)
    while True:
        try:
            return _at_scale(scenario, kernel, scale, beyond_stock)
        except dilation.TooDilated as problem:
            scale = dilation.lowered(scenario, scale, problem)


def _at_scale(
    scenario: Scenario, kernel: Abilities, scale: Scale, beyond_stock: list[str]
) -> Outline:
    warnings: list[str] = []
    nic_backend = backends.nic_backend(scenario, kernel, warnings)
    warnings += dilation.explanation(scenario, scale)
    warnings += user_code.check(scenario, scale)
    queue_names, phases = phasing.plan(scenario, scale, warnings)
    check_dcis(scenario, scale)
    _check_warmup(scenario)
    changes, impairments = _events(scenario, scale, warnings)

    ports = PlannedPorts(scenario, scale, phases, impairments)
    planners = {
        (name, frozenset(ends)): TransportPlanner(ports, name, *ends)
        for name in scenario.workloads
        for ends in scenario.zones(name)
    }
    by_workload: dict[str, list[RoundTrip]] = defaultdict(list)
    for (name, _), planner in planners.items():
        by_workload[name] += planner.trips
        warnings += planner.warnings()
    steps, emulated_bytes, paths = {}, 0.0, IdlePaths(scenario)
    for name, workload in scenario.workloads.items():
        context = scenario.context(name)
        warnings += workload.check(context.whole, scale)
        steps[name] = workload.steps_for(context, scale, warnings)
        warnings += workload.omissions(context, steps[name], paths)
        slowest_bps = min(trip.bottleneck_bps for trip in by_workload[name])
        emulated_bytes += workload.emulated_bytes(context, scale, steps[name], slowest_bps)
    packets = round(emulated_bytes / scenario.mtu)
    if packets > layout.MANY_PACKETS and not layout.too_large(scenario):
        warnings.append(
            f"The run sends {packets / 1e6:,.0f} million packets or more, at about "
            f"{layout.PACKETS_PER_MINUTE[nic_backend] / 1e6:g} million a minute. "
            f"{RAISE_SHRINK}"
            + f" Above {layout.MOST_PACKETS:,} it is refused."
            * (packets > layout.MOST_PACKETS)
        )
    return Outline(
        scenario=scenario,
        scale=scale,
        queue_names=queue_names,
        phases=phases,
        beyond_stock=beyond_stock,
        transports={key: planner.transport() for key, planner in planners.items()},
        trips=dict(by_workload),
        steps=steps,
        changes=changes,
        packets=packets,
        nic_backend=nic_backend,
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
    ends_s = [end_s for w in scenario.workloads.values() if (end_s := w.timed_end_s) is not None]
    if len(ends_s) == len(scenario.workloads) and scenario.warmup >= max(ends_s):
        cause = f"it covers the whole run, which ends at {roughly(max(ends_s), 's')}"
        raise Problem(("warmup",), cause, "Shorten it, or lengthen a duration.")
