"""The connections of a plan, the queue pairs and sockets that carry them, and their settings.

The planner makes these, and `lab.nic` opens them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from controllers.policy import TCP, UDP
from testbed.contract import frames
from testbed.contract.congestion import CongestionControl
from testbed.contract.scale import Bytes, Nanos

NicBackend = Literal["kernel", "python"]
"""Where the RoCE NICs run: in our kernel module, or in the lab's own process."""

LONGEST_TCP_RTT = Nanos(30 * 10**9)  # the kernel's timeout stops growing at 120 s
LONGEST_TIMEOUT = Nanos(2**60)


@dataclass(frozen=True)
class DcqcnSettings:
    """The parameters of DCQCN for one queue pair, in emulated units."""

    g: float
    cnp_interval: Nanos
    alpha_timer: Nanos
    increase_timer: Nanos
    byte_counter: Bytes
    fast_recovery_steps: int
    additive_increase: float
    """The step of the target rate in additive increase, in emulated bytes per second.

    `hyper_increase` and `min_rate` have the same unit. None of the three is rounded, because they
    can be tiny.
    """
    hyper_increase: float
    min_rate: float
    max_cut: float
    clamp_target: bool
    cut_interval: Nanos = Nanos(0)  # noqa: RUF009
    """The least time between two rate cuts. The CNPs within it make one cut at its end."""
    cnps_per_port: bool = False
    """True if all queue pairs of the receiver's port share `cnp_interval`."""


class Delays(NamedTuple):
    """The delays that Swift and NSCC go by. Queueing is a round trip less the flow's base."""

    base_rtt: Nanos
    """The base to begin with. A shorter round trip replaces it, down to `least_base_rtt`."""
    least_base_rtt: Nanos
    rerouted_base_rtt: Nanos
    """The base to begin again with after a reroute."""
    site_rtt: Nanos
    """The longest unloaded round trip inside any site."""
    target: Nanos
    grain: Nanos
    """What shrunk packets add to a round trip."""


@dataclass(frozen=True)
class SwiftSettings:
    """The parameters of Swift for one queue pair."""

    delays: Delays
    packet: float
    """The payload of one of production's packets, which shrinking may make less than a byte."""
    range: Nanos
    """What the target grows by as the flow's rate falls."""
    beta: float
    max_cut: float
    boost: float
    """The factor on the increases and the cuts of a flow between sites."""


@dataclass(frozen=True)
class NsccSettings:
    """The parameters of NSCC for one connection. The gains follow from these and its line rate."""

    delays: Delays
    packet: float
    reference_bdp: float
    reference_rtt: Nanos
    idle_delay: Nanos
    """The queueing under which a path counts as idle."""
    boost: float
    """The factor on the increases of a flow between sites. The periodic one gets it twice."""
    damping: Nanos
    """What such a flow adds to the delay that it divides a decrease by."""


@dataclass(frozen=True)
class UetSettings:
    """What Ultra Ethernet has beside the settings that it shares with RoCE."""

    balance: Literal["none", "oblivious", "reps"]
    freeze: Nanos
    """The time after a timeout for which REPS keeps to paths that it knows."""
    span: Bytes
    """The most bytes from the first that is unacknowledged to the last that is sent."""
    nscc: NsccSettings | None


@dataclass(frozen=True)
class UserControl:
    """A plug-in's congestion control, with the values that the scenario gives its settings."""

    kind: type[CongestionControl]
    settings: Mapping[str, float] = field(hash=False)


@dataclass(frozen=True)
class RoceSettings:
    """The settings of a queue pair: packet size, loss recovery and congestion control.

    It speaks RoCE, or with `uet` Ultra Ethernet.
    """

    path_mtu: int
    timeout: Nanos
    """The first wait for an ACK. Each timeout doubles it, up to `longest_timeout`."""
    retries: int
    ack_every: int
    cnp_dscp: int
    dcqcn: DcqcnSettings | None
    selective: bool = False
    window: Bytes | None = None
    """The most bytes that one queue pair may have unacknowledged."""
    spray: bool = False
    longest_timeout: Nanos = LONGEST_TIMEOUT
    give_up_after: Nanos = Nanos(0)  # noqa: RUF009
    """If not 0, the sender gives up after this long without progress, and not after `retries`.

    Progress then halves its wait, where otherwise it would reset it.
    """
    control: UserControl | None = None
    swift: SwiftSettings | None = None
    uet: UetSettings | None = None
    reordering: Nanos = Nanos(0)  # noqa: RUF009
    """The time by which adaptive routing may let a packet overtake an earlier one of its path."""

    @property
    def sets_window(self) -> bool:
        """True if a congestion control other than DCQCN may hold it back."""
        return bool(self.control or self.swift or (self.uet and self.uet.nscc))

    @property
    def udp_port(self) -> int:
        return frames.UET_PORT if self.uet else frames.ROCE_PORT

    @property
    def draws_cnps(self) -> bool:
        """True if the receiver answers ECN marks with CNPs."""
        return bool(self.dcqcn or self.control)

    @property
    def framing(self) -> frames.Framing:
        """The way in which it cuts a message into frames at this path MTU."""
        if self.uet:
            return frames.Framing(self.path_mtu, frames.UET_HEADER_BYTES)
        return frames.roce(self.path_mtu)


@dataclass(frozen=True)
class TcpSettings:
    """The settings of a TCP connection: congestion control, socket buffers and MTU."""

    cc: str
    window: Bytes
    """The size of the socket buffers, which is large enough never to limit the flow."""
    mtu: int
    port: int | None = None
    """The receiver's TCP port, if the scenario fixes it."""

    @property
    def framing(self) -> frames.Framing:
        """The way in which TCP cuts a message into frames at this MTU."""
        return frames.tcp(self.mtu)


class Lane(NamedTuple):
    """A pair of NIC ports that joins two hosts, each given as an index into its host's bond."""

    source: int
    destination: int


@dataclass(frozen=True)
class Transport:
    """The way a workload sends between two zones: its DSCP, protocol settings and timers."""

    dscp: int
    ecn: bool
    settings: RoceSettings | TcpSettings
    streams: int
    """The number of queue pairs or TCP connections that carry each `Connection`."""
    lanes: tuple[Lane, ...]
    """The lanes that the streams take in turn.

    Each is written from the zone that sorts first to the zone that sorts last.
    """
    longest_rtt: Nanos
    patience: Nanos
    """The time after which a workload that has received no byte at all has failed."""
    later_timeouts: tuple[Nanos, ...] = ()
    """The default RoCE timeout after each change, which may slow the path or lengthen it."""

    @property
    def roce(self) -> RoceSettings | None:
        """The settings of its queue pairs, or None if the transport is TCP."""
        return self.settings if isinstance(self.settings, RoceSettings) else None

    @property
    def tcp(self) -> TcpSettings | None:
        """The TCP settings, or None if the transport is another."""
        return self.settings if isinstance(self.settings, TcpSettings) else None

    @property
    def protocol(self) -> int:
        """The IP protocol number of its packets."""
        return TCP if self.tcp else UDP

    @property
    def sprays(self) -> bool:
        """True if a stream spreads its packets over all equal paths."""
        return bool(self.roce and self.roce.spray)


Bond = tuple[str, str]
"""A host's ports on one network, named by the Mininet host and the network."""


@dataclass(frozen=True)
class Stream:
    """One queue pair, or one TCP connection."""

    number: int
    source: Bond
    destination: Bond
    lanes: tuple[Lane, ...]
    """The lanes that this stream sends on: all of its transport's if it sprays, else one."""
    source_port: int
    destination_port: int
    first_psn: int
    transport: Transport


@dataclass(frozen=True)
class Hop:
    """A connection's first leg, through the scale-up domain to the GPU on the receiver's rail."""

    stream: Stream
    via: str
    piece: Bytes
    """The number of bytes that the relaying GPU passes on at a time."""
    window: Bytes
    """The bytes by which this leg may run ahead of delivery, so that the fabric never waits."""


@dataclass(frozen=True)
class Connection:
    """A one-way channel for messages between two endpoints, striped over its streams."""

    id: int
    workload: str
    sender: str | None
    """Its key in the scenario's `senders`, or None if it stays inside a scale-up domain."""
    source: str
    destination: str
    ranks: tuple[int, int] | None
    crosses_sites: bool
    streams: tuple[Stream, ...]
    hop: Hop | None = None
    for_credits: bool = False
    """True if it carries only NCCL's credits, for a connection the other way."""

    @property
    def all_streams(self) -> tuple[Stream, ...]:
        """The connection's streams, and that of its scale-up hop if it has one."""
        return (*self.streams, self.hop.stream) if self.hop else self.streams
