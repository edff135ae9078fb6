"""The plan. All quantities are emulated ones, and nothing here names a qdisc or an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controllers.policy import Policy
from testbed.collectives.steps import Place
from testbed.contract.scale import SLACK_NS, Bytes, BytesPerSecond, Nanos, Scale, frame_time
from topologies import Fabric

HOST_ROLES = ("nic", "gpu")
"""The ports where packets start: a NIC, and a GPU's link into its scale-up domain."""
BUS_OUT, BUS_IN = "bus_out", "bus_in"
BY_DSCP_ROLES = ("nic", BUS_OUT, BUS_IN)
"""The ports that pick a queue themselves. In a switch, the controller's rules do."""


@dataclass(frozen=True)
class Marking:
    min: Bytes
    max: Bytes
    probability: float
    packets_each: float = 1
    """A packet is marked if any one of this many would have been."""
    late: bool = False
    """At dequeue."""


@dataclass(frozen=True)
class Lossless:
    """Flow control on a link, and the room for what arrives by it."""

    credits: bool
    """Otherwise PFC."""
    xoff: Bytes
    """Or the peer's credit. In a pool the dynamic threshold may pause the peer sooner."""
    xon_gap: Bytes
    headroom: Bytes


@dataclass(frozen=True)
class Pool:
    name: str
    size: Bytes
    """What is left to share."""
    headroom_share: float
    """How much of their headroom its ports got."""


@dataclass(frozen=True)
class Queue:
    """One class's share of a port."""

    name: str
    strict: bool
    weight: float
    cap: BytesPerSecond | None
    limit: Bytes | None
    """None on a port that never drops."""
    marking: Marking | None
    wred: Marking | None = None
    """Drops, on that ramp, the packets that `marking` cannot mark."""
    lossless: Lossless | None = None
    alpha: float = 0
    reserve: Bytes = Bytes(0)  # noqa: RUF009

    @property
    def pooled(self) -> bool:
        return self.alpha > 0


@dataclass(frozen=True)
class Bucket:
    """A token bucket."""

    rate: BytesPerSecond
    burst: Nanos
    """How long it takes to fill."""


@dataclass(frozen=True)
class Wire:
    """What follows a port: serialisation at `rate`, then `delay` plus up to `jitter`, in order."""

    rate: BytesPerSecond
    delay: Nanos
    jitter: Nanos
    loss: float
    roce_data_loss: float
    seed: int
    policer: Bucket | None = None


@dataclass(frozen=True)
class Port:
    """One direction of a link, or of a server's bus, which has no wire and no Mininet nodes."""

    label: str
    peer_label: str
    role: str
    """One of `HOST_ROLES`, `dci`, a direction of a bus, or the role of the switch."""
    rate: BytesPerSecond
    queues: tuple[Queue, ...]
    overhead: int
    """The bytes that each frame costs beyond its own."""
    mtu: int
    wire: Wire | None = None
    node: str = ""
    number: int = 0
    peer: str = ""
    peer_number: int = 0
    shaper: Bucket | None = None
    bus: str | None = None
    """The bus that this is, or that its packets cross."""
    dci: str | None = None
    circuit: int | None = None
    pool: Pool | None = None

    @property
    def name(self) -> str:
        ends = f"{self.label}>{self.peer_label}"
        return f"{ends} ({self.dci}/{self.circuit})" if self.dci else ends


@dataclass(frozen=True)
class Condition:
    """What events have made of a port."""

    up: bool
    rate: BytesPerSecond
    loss: float
    roce_data_loss: float


@dataclass(frozen=True)
class Change:
    """All the events of one moment."""

    time: Nanos
    what: tuple[str, ...]
    conditions: dict[int, Condition]
    """By index into the plan's ports, for those that it changes."""
    capacity_left: dict[str, float]
    """The working share of each tier of links that is not whole afterwards."""
    policy: int | None = None
    """The number of the regime that begins."""


@dataclass(frozen=True)
class Regime:
    """The network under one policy."""

    ports: tuple[Port, ...]
    """The two directions of a link are at 2i and 2i + 1."""
    policy: Policy
    """Its queues are indices into those of every port outside a scale-up domain."""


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
    selective: bool = False
    window: Bytes | None = None
    """The most bytes that one queue pair may have unacknowledged."""
    spray: bool = False


@dataclass(frozen=True)
class TcpSettings:
    cc: str
    window: Bytes
    """Socket buffers of this size never limit the flow."""
    mtu: int
    port: int | None = None
    """The receiver's, if the scenario fixes it."""


class Lane(NamedTuple):
    """A way between two hosts: the index of a port in each one's bond."""

    source: int
    destination: int


@dataclass(frozen=True)
class Transport:
    """How a workload sends between two places."""

    dscp: int
    ecn: bool
    settings: RoceSettings | TcpSettings
    streams: int
    """In each connection."""
    lanes: tuple[Lane, ...]
    """Those that they are dealt to, from the lesser of the two zones to the greater."""
    longest_rtt: Nanos
    patience: Nanos
    """A workload that waits this long for any byte at all has failed."""
    later_timeouts: tuple[Nanos, ...] = ()
    """A default RoCE timeout after each change, which may slow the path or lengthen it."""


Bond = tuple[str, str]
"""A Mininet host and one of its networks."""


@dataclass(frozen=True)
class Stream:
    """One queue pair, or one TCP connection."""

    number: int
    source: Bond
    destination: Bond
    lanes: tuple[Lane, ...]
    """One, unless it sprays."""
    source_port: int
    destination_port: int
    first_psn: int
    transport: Transport


@dataclass(frozen=True)
class Hop:
    """A first leg, through the scale-up domain to the GPU on the receiver's rail."""

    stream: Stream
    via: str
    piece: Bytes
    """That GPU passes on this much at a time."""
    window: Bytes
    """Enough for the fabric never to wait."""


@dataclass(frozen=True)
class Connection:
    """Carries messages one way between two endpoints, striped over its streams."""

    id: int
    workload: str
    sender: str | None
    """A key of the scenario's `senders`. None inside a scale-up domain."""
    source: str
    destination: str
    ranks: tuple[int, int] | None
    crosses_sites: bool
    streams: tuple[Stream, ...]
    hop: Hop | None = None

    @property
    def all_streams(self) -> tuple[Stream, ...]:
        return (*self.streams, self.hop.stream) if self.hop else self.streams


@dataclass(frozen=True)
class PairJob:
    name: str
    start: Nanos
    count: int | None
    duration: Nanos | None
    until: str | None
    connections: tuple[int, ...]


@dataclass(frozen=True)
class FlowJob(PairJob):
    size: Bytes | None


@dataclass(frozen=True)
class CheckpointJob(PairJob):
    size: Bytes
    period: Nanos


@dataclass(frozen=True)
class ExchangeJob(PairJob):
    """Requests on `connections`, each answered on the matching one of `returns`."""

    returns: tuple[int, ...]
    request: Bytes
    response: Bytes
    service: Nanos
    period: float | None
    """Between one pair's requests. None sends each when the last is answered."""
    poisson: bool
    """Then `period` is the mean over all pairs together, and `count` is their total."""
    idle_requests: int
    lead_in: Nanos
    """Each pair also makes that many requests, from this long before zero, on the idle network."""
    seed: str


class Peer(NamedTuple):
    """A host that a program talks to."""

    bond: Bond
    lane: Lane
    transport: Transport


@dataclass(frozen=True)
class CommandJob(PairJob):
    """A user's program. It opens its own sockets, so it has no `connections`."""

    host: Bond
    arguments: tuple[str, ...]
    directory: str
    timeout: Nanos | None
    """None if it is stopped instead."""
    peers: tuple[Peer, ...]
    """Its own host, if there is no other."""

    @property
    def dscp(self) -> int:
        return self.peers[0].transport.dscp


@dataclass(frozen=True)
class Operation:
    kind: str
    algorithm: str
    size: Bytes
    channels: int
    chunk: Bytes | None


@dataclass(frozen=True)
class Step:
    name: str
    groups: tuple[Sequence[int], ...]
    """Ranks. Each group carries out an operation by itself, and its first rank is the root."""
    after: tuple[int, ...]
    """Earlier steps, by index."""
    work: Operation | Nanos
    """A time is compute."""


@dataclass(frozen=True)
class GraphJob:
    """A collective, a training job or a user's graph."""

    name: str
    start: Nanos
    places: tuple[Place, ...]
    along_rails: tuple[str, ...]
    steps: tuple[Step, ...]
    connections: dict[tuple[int, int, int], int]
    """By sending rank, receiving rank and channel."""
    iterations: int
    jitter: float
    slowdown: dict[int, float]
    seed: str


Job = FlowJob | CheckpointJob | ExchangeJob | GraphJob | CommandJob


@dataclass(frozen=True)
class Plan:
    seed: int
    scale: Scale
    fabric: Fabric
    mtu: int
    regimes: tuple[Regime, ...]
    spray_width: int
    """How many UDP source ports a sprayed stream cycles through; 0 if none sprays."""
    connections: tuple[Connection, ...]
    jobs: tuple[Job, ...]
    changes: tuple[Change, ...]
    detection: Nanos
    frame_templates: dict[int, bytes]
    """RoCE frames by opcode, as scapy built them."""
    batch: int
    tcp_min_timeout: Nanos
    warmup: Nanos
    shortest_run: Nanos
    packets: int
    """An estimate."""
    most_bytes_in_flight: Bytes
    capture: tuple[str, ...]
    """The DCIs to write to pcap files."""
    slack: Nanos = SLACK_NS
    """How late a shaper's timer may be without the link losing time."""

    @property
    def commands(self) -> list[CommandJob]:
        return [job for job in self.jobs if isinstance(job, CommandJob)]

    @property
    def ports(self) -> tuple[Port, ...]:
        """As they start."""
        return self.regimes[0].ports

    @property
    def frame_bytes(self) -> int:
        return self.mtu + 14

    @property
    def tcp_time_stamps(self) -> bool:
        """They run on the undilated clock, so TCP would discard what a reroute reorders."""
        return self.scale.dilation == 1 or not self.changes

    @property
    def streams(self) -> list[Stream]:
        return [stream for connection in self.connections for stream in connection.all_streams]

    @property
    def shortest_frame_time(self) -> Nanos:
        """Of a full frame, as a host sends it."""
        fastest = max(port.rate for port in self.ports if port.role in HOST_ROLES)
        return frame_time(self.frame_bytes, fastest)
