"""How a scenario that is emulated stands for the larger one that the user wrote.

`scaling` makes a `StandIn`, and the emulated `Scenario` carries it to the planner and results.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from testbed.scenario.endpoints import Gpu
from testbed.scenario.scaling_summary import ScalingSummary


@dataclass(frozen=True)
class StandIn:
    """The emulated part of each job, and the factors that lead back to the whole."""

    ranks: Mapping[str, list[Gpu]] = field(default_factory=dict)
    """The emulated GPU of each job's ranks. It is empty if all are emulated."""
    kept: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The number that each of those ranks has in the whole job."""
    folds: Mapping[str, int] = field(default_factory=dict)
    """The `Context.fold` of each job that has identical layers."""
    circuit_factors: Mapping[str, float] = field(default_factory=dict)
    """The factor by which the rate and the buffers of each DCI's circuits are divided."""
    streams: int = 1
    """The factor on the queue pairs and sockets of a connection between sites."""
    factors: Mapping[str, float] = field(default_factory=dict)
    """The factor from each workload's emulated traffic to its whole."""
    step_bytes: Mapping[str, float] = field(default_factory=dict)
    """The payload of one iteration of each whole job."""
    crossing_factors: Mapping[str, float] = field(default_factory=dict)
    """The factor from each job's emulated payload between sites to its whole."""
    summary: ScalingSummary | None = None
