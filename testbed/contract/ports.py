"""The network of a plan: every port with its queues and its wire, and what events do to them.

The planner makes these, and `lab.queues` puts them into the kernel. Nothing here names a qdisc.
"""

from dataclasses import dataclass

from controllers.policy import ForwardingPolicy
from testbed.contract.scale import Bytes, BytesPerSecond, Nanos

HOST_ROLES = ("nic", "gpu")
"""The roles of the ports where packets start: a NIC, and a GPU's link into its scale-up domain."""

HEADER_QUEUE_BYTES = Bytes(4_000_000)
"""The room for headers beside a queue that trims. It holds the first windows of 600 senders."""

BUS_OUT, BUS_IN = "bus_out", "bus_in"

BY_DSCP_ROLES = ("nic", BUS_OUT, BUS_IN)
"""The roles of the ports that pick a queue by DSCP. In a switch, the controller's rules pick it."""


@dataclass(frozen=True)
class Marking:
    """An ECN or WRED ramp, which rises from zero at depth `min` to `probability` at `max`."""

    min: Bytes
    max: Bytes
    probability: float
    packets_each: float = 1
    """The number of packets that one stands for. It is marked if any of them would have been."""
    late: bool = False
    """True if packets are marked at dequeue, and false if at enqueue."""


@dataclass(frozen=True)
class Lossless:
    """A class's flow control on a link, and the buffer for what arrives over that link."""

    credits: bool
    """True if the link is kept lossless by credits, and false if by PFC."""
    xoff: Bytes
    """The buffered bytes at which PFC pauses the peer, or with credits the peer's whole credit.

    In a pool the dynamic threshold may pause the peer sooner.
    """
    xon_gap: Bytes
    headroom: Bytes


@dataclass(frozen=True)
class Pool:
    """The buffer that the ports of one switch share."""

    name: str
    size: Bytes
    """The bytes that are left to share once reserves and PFC headroom are set aside."""
    headroom_share: float
    """The fraction of the PFC headroom that its ports asked for that they were given."""


@dataclass(frozen=True)
class Queue:
    """One class's share of a port."""

    name: str
    strict: bool
    weight: float
    cap: BytesPerSecond | None
    limit: Bytes | None
    """The most bytes that the queue may hold, or None on a port that never drops."""
    marking: Marking | None
    wred: Marking | None = None
    """The ramp on which WRED drops the packets that `marking` cannot mark."""
    lossless: Lossless | None = None
    alpha: float = 0
    reserve: Bytes = Bytes(0)  # noqa: RUF009
    trims: bool = False
    """True if Ultra Ethernet's packets go on as headers when it is full, ahead of all queues."""

    @property
    def pooled(self) -> bool:
        """True if the queue draws on its switch's shared buffer."""
        return self.alpha > 0


@dataclass(frozen=True)
class Bucket:
    """A token bucket."""

    rate: BytesPerSecond
    burst: Nanos
    """The size of the bucket, as the time that it takes to fill."""


@dataclass(frozen=True)
class Wire:
    """The line after a port: serialisation at `rate`, then `delay` and up to `jitter`, in order."""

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
    """The port's role: one of `HOST_ROLES`, `dci`, a direction of a bus, or its switch's role."""
    rate: BytesPerSecond
    queues: tuple[Queue, ...]
    overhead: int
    """The bytes that each frame costs on the line beyond its own length."""
    mtu: int
    level: int = 0
    """The height of its node above the hosts: 0 on a host, 1 on a leaf, and so on upward."""
    wire: Wire | None = None
    node: str = ""
    number: int = 0
    peer: str = ""
    peer_number: int = 0
    shaper: Bucket | None = None
    bus: str | None = None
    """The name of the host bus that this port belongs to, or that its packets cross."""
    dci: str | None = None
    circuit: int | None = None
    pool: Pool | None = None

    @property
    def name(self) -> str:
        ends = f"{self.label}>{self.peer_label}"
        return f"{ends} ({self.dci}/{self.circuit})" if self.dci else ends


@dataclass(frozen=True)
class Condition:
    """The state in which events have left a port."""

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
    """The new state of each port that changes, by its index in the plan's ports."""
    capacity_left: dict[str, float]
    """The share of capacity that still works afterwards, for each tier of links that lost some."""
    policy: int | None = None
    """The index in `Plan.configs` of the policy that starts, or None if the policy stays."""


@dataclass(frozen=True)
class NetworkConfig:
    """The network under one policy."""

    ports: tuple[Port, ...]
    """Every port. The two directions of link i are at 2i and 2i + 1."""
    policy: ForwardingPolicy
    """The policy that the controller enforces.

    Its queue numbers are indices into the queues of every port outside a scale-up domain.
    """
