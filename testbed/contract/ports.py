"""The network of a plan: every port with its queues and its wire, and what events do to them.

The planner makes these, and `lab.queues` puts them into the kernel. Nothing here names a qdisc.
"""

from dataclasses import dataclass

from controllers.policy import ForwardingPolicy
from testbed.contract.scale import Bytes, BytesPerSecond, Nanos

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
    level: int = 0
    """The height of its node above the hosts: 0 on a host, 1 on a leaf, and so on upward."""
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
    """The number of the config that begins."""


@dataclass(frozen=True)
class NetworkConfig:
    """The network under one policy."""

    ports: tuple[Port, ...]
    """The two directions of a link are at 2i and 2i + 1."""
    policy: ForwardingPolicy
    """Its queues are indices into those of every port outside a scale-up domain."""
