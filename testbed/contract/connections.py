"""The connections of a plan, the queue pairs and sockets that carry them, and their settings.

The planner makes these, and `lab.nic` opens them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from controllers.policy import TCP, UDP
from testbed.contract import frames
from testbed.contract.scale import Bytes, Nanos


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

    @property
    def framing(self) -> frames.Framing:
        """How this transport cuts a message into frames."""
        return frames.roce(self.path_mtu)


@dataclass(frozen=True)
class TcpSettings:
    cc: str
    window: Bytes
    """Socket buffers of this size never limit the flow."""
    mtu: int
    port: int | None = None
    """The receiver's, if the scenario fixes it."""

    @property
    def framing(self) -> frames.Framing:
        """How this transport cuts a message into frames."""
        return frames.tcp(self.mtu)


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

    @property
    def roce(self) -> RoceSettings | None:
        """Its settings if it is RoCE, and otherwise None."""
        return self.settings if isinstance(self.settings, RoceSettings) else None

    @property
    def tcp(self) -> TcpSettings | None:
        """Its settings if it is TCP, and otherwise None."""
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
