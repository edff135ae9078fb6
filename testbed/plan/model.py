"""The plan. All quantities are emulated ones, and nothing here names a qdisc or an engine."""

from dataclasses import dataclass

from testbed.plan.scale import Bytes, BytesPerSecond, Nanos, Scale
from topologies import Fabric


@dataclass(frozen=True)
class Marking:
    min: Bytes
    max: Bytes
    probability: float
    packets_each: float = 1
    """A packet is marked if any one of this many would have been."""


@dataclass(frozen=True)
class Queue:
    """One class's share of a port."""

    name: str
    strict: bool
    weight: float
    cap: BytesPerSecond | None
    limit: Bytes | None
    """None on a NIC, which never drops."""
    marking: Marking | None


@dataclass(frozen=True)
class Wire:
    """What follows a port: serialisation at `rate`, then `delay` plus up to `jitter`, in order."""

    rate: BytesPerSecond
    delay: Nanos
    jitter: Nanos
    loss: float
    roce_data_loss: float
    seed: int


@dataclass(frozen=True)
class Port:
    """One direction of a link."""

    node: str
    number: int
    peer: str
    peer_number: int
    role: str
    """`nic`, `dci`, or the role of the switch."""
    rate: BytesPerSecond
    queues: tuple[Queue, ...]
    wire: Wire
    dci: str | None = None
    circuit: int | None = None


@dataclass(frozen=True)
class DcqcnSettings:
    g: float
    cnp_interval: Nanos
    alpha_timer: Nanos
    increase_timer: Nanos
    byte_counter: Bytes
    fast_recovery_steps: int
    additive_increase: float
    """In emulated bytes per second, like the next two, but not rounded: they can be tiny."""
    hyper_increase: float
    min_rate: float
    max_cut: float
    clamp_target: bool


@dataclass(frozen=True)
class RoceSettings:
    path_mtu: int
    timeout: Nanos
    retries: int
    ack_every: int
    cnp_dscp: int
    dcqcn: DcqcnSettings | None


@dataclass(frozen=True)
class TcpSettings:
    cc: str
    window: Bytes
    """Socket buffers of this size never limit the flow."""


@dataclass(frozen=True)
class Transport:
    """How all of one workload's connections send."""

    dscp: int
    ecn: bool
    settings: RoceSettings | TcpSettings
    longest_rtt: Nanos
    patience: Nanos
    """A workload that delivers nothing for this long has failed."""


@dataclass(frozen=True)
class Connection:
    id: int
    workload: str
    source: str
    destination: str
    source_port: int
    destination_port: int
    first_psn: int
    transport: Transport


@dataclass(frozen=True)
class FlowJob:
    name: str
    start: Nanos
    connections: tuple[int, ...]
    size: Bytes | None
    duration: Nanos | None
    until: str | None


@dataclass(frozen=True)
class CollectiveJob:
    name: str
    start: Nanos
    kind: str
    algorithm: str
    rank_sites: tuple[str, ...]
    connections: dict[tuple[int, int], int]
    """By sending and receiving rank."""
    size: Bytes
    iterations: int


Job = FlowJob | CollectiveJob


@dataclass(frozen=True)
class Plan:
    seed: int
    scale: Scale
    fabric: Fabric
    mtu: int
    queue_of_dscp: dict[int, int]
    """Indices into every port's `queues`."""
    default_queue: int
    ports: tuple[Port, ...]
    connections: tuple[Connection, ...]
    jobs: tuple[Job, ...]
    frame_templates: dict[int, bytes]
    """RoCE frames by opcode, as scapy built them."""
    batch: int
    tcp_min_timeout: Nanos
    warmup: Nanos
    shortest_run: Nanos
    most_bytes_in_flight: Bytes
    capture: tuple[str, ...]
    """The DCIs to write to pcap files."""

    @property
    def frame_bytes(self) -> int:
        return self.mtu + 14
