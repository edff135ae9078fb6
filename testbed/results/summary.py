"""The model of a run's `summary.json`. docs/results.md describes its keys.

`results.summarising` and `diagnosis.summary` fill it in. `cli`, `report`, `batch` and
`capacity.runs` read it.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from testbed.results.directory import Result
from testbed.scenario.scaling_summary import ScalingSummary
from testbed.support.documents import Document, Number
from testbed.support.units import roughly


class RunHeader(Document):
    """The part of a summary that is known before any packet is sent."""

    format: int
    status: Literal["ok", "failed", "error", "interrupted"]
    engine: str
    trusted: bool
    warnings: list[str]
    seed: int
    shrink: Number
    dilation: Number
    batch: int
    versions: dict[str, str]
    emulated_gpus: int | None = None
    scaling: ScalingSummary | None = None
    error: str | None = None


class BrokenRun(RunHeader):
    """The whole summary of a run that broke off, and so has no results."""

    status: Literal["error", "interrupted"]


class PacketAccount(Document):
    """What became of every packet that the hosts sent."""

    sent: int
    delivered: int
    queue_drops: int
    policer_drops: int
    blocked: int
    wire_losses: int
    in_flight: int
    unexplained: int
    trimmed: int = 0
    """Those of the `sent` that went on as headers. The other keys say where the headers ended."""


class DropsByCause(Document):
    """The queues' drops, by the limit that each one met."""

    limit: int
    threshold: int
    pool: int
    headroom: int
    wred: int


class PauseStorm(Document):
    """A queue that could not send for longer than the watchdog allows."""

    port: str
    traffic_class: str = Field(alias="class")
    longest_pause_s: Number


class Deadlock(Document):
    """A circle of ports, each of which waits for the next."""

    traffic_class: str = Field(alias="class")
    ports: list[str]


class FlowControlSummary(Document):
    """The pauses, pause storms and deadlocks that PFC and credits caused."""

    pauses: int
    storms: list[PauseStorm]
    deadlocks: list[Deadlock]


class Percentiles(Document):
    """The percentiles of a set of times. Each is null if the set is empty."""

    p50: Number | None
    p95: Number | None
    p99: Number | None
    max: Number | None


class ProbeDelays(Document):
    """The delays of the probes that were sent on the idle network, or on the loaded one."""

    probes: int
    one_way_s: Percentiles
    round_trip_s: Percentiles


class Unreachable(Document):
    """A connection that did not get through."""

    source: str = Field(alias="from")
    destination: str = Field(alias="to")
    from_rank: int | None
    to_rank: int | None


class NcclChoice(Document):
    """What NCCL chose for the calls of one kind and size. `step` names the first of them."""

    step: str
    kind: str
    size_bytes: Number
    ranks: int
    calls: int
    algorithm: str
    protocol: str
    channels: int
    slice_bytes: Number
    slots: int


class WorkloadSummary(Document):
    """One workload's results. Only some kinds have the keys with defaults, or keys of their own."""

    model_config = ConfigDict(extra="allow")

    completed: bool
    time_s: Number | None
    bytes: Number | None
    goodput_bps: Number | None
    retransmits: int | None
    timeouts: int | None
    cnps: int | None
    trims: int | None = None
    contended_goodput_bps: Number | None = None
    dscp: int
    traffic_class: str = Field(alias="class")
    iterations: int | None = None
    slowest_iteration_s: Number | None = None
    dci_bytes_per_step: Number | None = None
    exit_status: int | None = None
    output: str | None = None
    ranks: int | None = None
    gpus: int | None = None
    library: str | None = None
    nccl: list[NcclChoice] | None = None
    algbw_Bps: Number | None = None
    busbw_Bps: Number | None = None
    compute_s: Number | None = None
    exposed_communication_s: Number | None = None
    overlap: Number | None = None
    tokens_per_s: Number | None = None
    utilization: Number | None = None
    bubble_s: Number | None = None
    exposed_s: dict[str, Number | None] | None = None
    one_site_time_s: Number | None = None
    loss_to_one_site: Number | None = None
    recorded_step_s: Number | None = None
    requests: int | None = None
    latency_s: Percentiles | None = None
    idle: ProbeDelays | None = None
    loaded: ProbeDelays | None = None
    failure: str | None = None
    unreachable: list[Unreachable] | None = None

    @property
    def training_sentences(self) -> Iterator[str]:
        """Say where a training job's step went, and what it lost to being in several sites."""
        if not (self.exposed_s and self.time_s):
            return
        parts = [f"utilisation {self.utilization:.1%}"] if self.utilization else []
        parts += [f"bubble {roughly(self.bubble_s, 's')}"] if self.bubble_s else []
        exposed = (f"{kind} {roughly(time_s, 's')}" for kind, time_s in self.exposed_s.items())
        yield (
            ", ".join([f"step {roughly(self.time_s, 's')}", *parts])
            + "; exposed "
            + ", ".join(exposed)
        )
        if self.loss_to_one_site is not None:
            loss, step = self.loss_to_one_site, roughly(self.one_site_time_s, "s")
            verb = "loses" if loss >= 0 else "gains"
            yield f"it {verb} {abs(loss):.1%} of its speed against one site's step of {step}"


class QueueDepth(Document):
    """The depth of the fullest circuit's queue, in bytes."""

    p50: Number | None
    p99: Number | None
    max: Number | None
    sampled: bool
    interval_s: Number


class DciClass(Document):
    """What one class sent in one direction of a DCI."""

    bytes: Number
    utilization: Number | None
    drops: int
    marks: int
    trims: int = 0
    paused_s: Number
    headroom_overflows: int
    queue_bytes: QueueDepth


class DciDirection(DciClass):
    """What all classes together sent in one direction of a DCI."""

    wire_losses: int
    policer_drops: int
    classes: dict[str, DciClass]


class GoodputAround(Document):
    """A workload's goodput on either side of an event."""

    goodput_before_bps: Number | None
    goodput_after_bps: Number | None


class EventSummary(Document):
    """The rerouting, recovery and capacity that followed the events of one moment."""

    at_s: Number
    what: str
    happened: bool
    rerouted_s: Number | None
    recovery_s: Number | None
    capacity_left: Number
    capacity_left_by_tier: dict[str, Number]
    workloads: dict[str, GoodputAround]


class RuleCount(Document):
    """The packets that met one edge rule or domain, on all switches together."""

    policy: int
    kind: str
    name: str
    packets: int
    bytes: Number


class DiagnosedCause(Document):
    """One cause of a workload's time, with a change to try."""

    cause: str
    text: str
    time_s: Number
    share: Number
    port: str | None
    traffic_class: str | None = Field(alias="class")
    workload: str | None
    rank: int | None
    advice: str | None
    set: dict[str, str]


class WorkloadDiagnosis(Document):
    """Where the time of a workload's slowest iteration, flow or request went."""

    sentence: str
    of: str
    start_s: Number
    time_s: Number
    parts_s: dict[str, Number]
    unexplained_s: Number
    findings: list[DiagnosedCause]


class WallTimes(Document):
    """How long the run took on the wall clock, in seconds."""

    setup: Number
    traffic: Number
    total: Number


_CONFIRMED_WITHIN = 0.05


class MetricMove(Document):
    """A headline figure in a run, and in the larger run that confirms it."""

    first: Number | None
    confirmed: Number | None
    change: Number | None


class Confirmation(Document):
    """The larger run of `--confirm`, and how far each workload's headline moved in it."""

    emulated_gpus: int
    shrink: Number
    data_packets: int
    trusted: bool
    metrics: dict[str, MetricMove]

    @property
    def sentences(self) -> Iterator[str]:
        """Say how far each headline moved."""
        scale = f"With {self.emulated_gpus:,} GPUs at shrink {self.shrink:g}"
        scale += ", in a run that is not trusted" * (not self.trusted)
        for name, move in self.metrics.items():
            if move.change is None:
                yield f"{scale}, {name} has no figure."
                continue
            figures = f"from {move.first:.4g} to {move.confirmed:.4g}"
            yield f"{scale}, {name} moved by {move.change:+.1%}, {figures}."
            if abs(move.change) > _CONFIRMED_WITHIN:
                yield f"So {name} is not confirmed. Raise scale.gpus or lower scale.shrink."


class AdviceEffect(Document):
    """A headline figure without and with a suggestion. It is null if the workload failed."""

    before: Number | None
    after: Number | None
    change: Number | None


class TriedAdvice(Document):
    """A suggestion of the diagnosis that `--try-advice` ran, and what it did to each workload."""

    workload: str
    advice: str
    set: dict[str, str]
    directory: str
    error: str | None
    helped: bool
    """True if the headline of the workload that it was for got better by more than the margin."""
    metrics: dict[str, AdviceEffect]


class Summary(RunHeader):
    """The summary of a run that has results, whether or not every workload finished."""

    status: Literal["ok", "failed"]
    untrusted_because: list[str]
    duration_s: Number
    data_packets: int
    packets: PacketAccount
    queues: str
    nic_backend: str = "python"
    """The NIC that ran. Runs from before there was a choice do not say."""
    drops_by_cause: DropsByCause
    flow_control: FlowControlSummary
    workloads: dict[str, WorkloadSummary]
    dci: dict[str, dict[str, DciDirection]]
    events: list[EventSummary]
    rules: list[RuleCount]
    diagnosis: dict[str, WorkloadDiagnosis]
    wall_s: WallTimes
    confirmation: Confirmation | None = None
    tried_advice: list[TriedAdvice] | None = None

    def number_at(self, path: Sequence[str]) -> float | None:
        """Follow these keys down to a number, and give None if there is none."""
        value: object = self
        for key in path:
            value = dict(value).get(key) if isinstance(value, dict | BaseModel) else None
        return float(value) if isinstance(value, int | float) else None


def summary_of(result: Result) -> Summary:
    """Read the summary of a run that has results. Raises ValueError if it is damaged."""
    return Summary.model_validate(result.summary)
