"""The capacity document, which `fabriclab plan` prints. docs/planning.md describes its keys.

`capacity.planning` fills it in. Rates are line rates each way, unless their names say payload.
"""

from pydantic import Field

from testbed.results.summary import NcclChoice
from testbed.support.documents import Document, Number

FORMAT = 1


class Bottleneck(Document):
    """The direction of a tier that needs longest for one round of every workload."""

    tier: str
    direction: str


class WorkloadNeeds(Document):
    """What one workload needs. Each figure is null if it is not known before a run."""

    round_payload_bytes: Number | None
    rounds: Number | None
    needed_payload_bps: Number | None
    least_time_s: Number | None
    nccl: list[NcclChoice] | None = None
    dci_bytes_per_step: Number | None = None
    parameters: int | None = None
    active_parameters: int | None = None


class Volume(Document):
    """The bytes that cross a tier in the window, as payload and on the line."""

    payload_bytes: Number
    line_bytes: Number


class TierTraffic(Volume):
    """The traffic on one direction of a tier."""

    classes: dict[str, Volume]
    needed_payload_bps: Number
    needed_line_bps: Number
    least_time_s: Number | None
    spare: Number


class TierCapacity(Document):
    """What one tier of links has, and its traffic by direction."""

    links: int
    capacity_bps: Number
    bisection_bps: Number | None
    oversubscription: Number | None
    after_link_failure_bps: Number
    after_switch_failure_bps: Number
    traffic: dict[str, TierTraffic]


class SuggestedBuffers(Document):
    """The buffer, ECN thresholds and PFC headroom to try for one class in a run."""

    buffer_bytes: Number
    ecn_min_bytes: Number
    ecn_max_bytes: Number
    pfc_headroom_bytes: Number


class PortBuffers(Document):
    """The buffer that one kind of switch port has, and what it should have."""

    site: str
    role: str
    dci: str | None
    rate_bps: Number
    rtt_s: Number
    bdp_bytes: Number
    buffer_bytes: Number
    shared: bool
    suggested: SuggestedBuffers


class RunCost(Document):
    """What a run would cost at one `shrink`."""

    shrink: Number
    packets: int
    wall_s: Number
    warnings: list[str]


class Emulation(Document):
    """Why the scenario is too large to run, or else what a run would cost."""

    auto: bool = False
    too_large: str | None
    as_given: RunCost | None
    suggested: RunCost | None


class WorkloadBesideRun(Document):
    """One workload's planned figures, beside those that a run measured."""

    planned_payload_bytes: Number | None
    measured_payload_bytes: Number | None
    least_time_s: Number | None
    measured_time_s: Number | None


class TierBesideRun(Document):
    """The line bytes of one class on one direction of a tier, as planned and as measured."""

    tier: str
    direction: str
    traffic_class: str = Field(alias="class")
    planned_line_bytes: Number | None
    measured_line_bytes: Number


class BesideRun(Document):
    """A run directory, set beside the plan for the whole of that run."""

    directory: str
    warnings: list[str]
    workloads: dict[str, WorkloadBesideRun]
    tiers: list[TierBesideRun]


class CapacityDocument(Document):
    """What a scenario needs and what its network has, worked out without packets."""

    format: int
    gpus: int
    window_s: Number
    least_time_s: Number | None
    bottleneck: Bottleneck | None
    workloads: dict[str, WorkloadNeeds]
    tiers: dict[str, TierCapacity]
    ports: list[PortBuffers]
    emulation: Emulation
    runs: list[BesideRun]
    warnings: list[str]
