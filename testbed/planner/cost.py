"""About how many packets a scenario sends, without listing any."""

from collections import Counter
from collections.abc import Mapping

from testbed.collectives import ALGORITHMS
from testbed.collectives.steps import Layout
from testbed.contract.plan import Operation, Step
from testbed.contract.scale import Scale
from testbed.planner.port_kinds import in_bytes
from testbed.planner.round_trips import RoundTrip
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Checkpoint, Dataset, Flow, Probe, Serving
from testbed.scenario.workloads.placement import Ranked


def packets(
    scenario: Scenario,
    scale: Scale,
    programs: Mapping[str, list[Step]],
    trips: Mapping[str, list[RoundTrip]],
) -> int:
    """On the low side: it leaves out retransmissions, programs, and what has an `until`."""
    total = 0.0
    for name, workload in scenario.workloads.items():
        if isinstance(workload, Ranked):
            total += workload.iterations * _iteration_bytes(scenario, name, programs[name])
        elif not isinstance(workload, Command):
            slowest_bps = min(trip.bottleneck_bps for trip in trips[name])
            total += _pairwise_bytes(scenario, scale, workload, slowest_bps)
    return round(total / scenario.mtu)


def _iteration_bytes(scenario: Scenario, name: str, steps: list[Step]) -> int:
    alike = Counter((s.work, g) for s in steps if isinstance(s.work, Operation) for g in s.groups)
    gpus, total = scenario.ranks[name], 0
    for (work, group), count in alike.items():
        layout = Layout([gpus[rank] for rank in group])
        total += count * ALGORITHMS[work.kind][work.algorithm](layout, work.size).total_bytes
    return total


def _pairwise_bytes(
    scenario: Scenario,
    scale: Scale,
    workload: Flow | Checkpoint | Dataset | Serving | Probe,
    slowest_bps: float,
) -> float:
    """A message costs at least a packet."""
    duration_s = workload.duration or 0
    if isinstance(workload, Serving):
        size, messages = (
            workload.response,
            workload.count or duration_s * workload.requests_per_second,
        )
    elif not workload.size or not (isinstance(workload, Flow) or workload.count or workload.period):
        return scale.size(slowest_bps / 8 * duration_s)
    else:
        each = (
            1
            if isinstance(workload, Flow)
            else workload.count or duration_s / (workload.period or 1)
        )
        size, messages = workload.size, each * workload.width(scenario.sites)
    return messages * max(scale.size(in_bytes(size, scenario)), scenario.mtu)
