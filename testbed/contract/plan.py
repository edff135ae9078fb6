"""The plan: everything that the lab will do, in emulated units.

The planner makes it and the lab carries it out. Results and the diagnosis read it beside the
records. Nothing here names a qdisc or an engine.
"""

from dataclasses import dataclass
from typing import NamedTuple

from testbed.contract import frames
from testbed.contract.connections import Connection, NicBackend, Stream
from testbed.contract.jobs import CommandJob, Job
from testbed.contract.ports import HOST_ROLES, Change, NetworkConfig, Port
from testbed.contract.scale import Bytes, Nanos, Scale, frame_time
from topologies import Fabric


class Sorting(NamedTuple):
    """The DSCP and the classes of a workload's packets under the first policy."""

    dscp: int
    classes: tuple[str, ...]
    """The workload's classes in the switches. Edge rules may split it over several."""


class Adaptation(NamedTuple):
    """How a switch chooses among equal paths by the load of its ports."""

    idle: Nanos
    """The pause after which a flow may move to another port, or 0 if every packet may."""
    interval: Nanos
    """The time between samples of what a port has sent."""


@dataclass(frozen=True)
class Plan:
    """One run's network, connections, jobs and events."""

    seed: int
    scale: Scale
    fabric: Fabric
    mtu: int
    configs: tuple[NetworkConfig, ...]
    queue_names: tuple[str, ...]
    """The class of each queue of a port, outside a scale-up domain."""
    marking_classes: frozenset[str]
    """The classes that have ECN on any port, under any of the policies."""
    sorting: dict[str, Sorting]
    spray_width: int
    """The number of UDP source ports that a sprayed stream cycles through, or 0 if none sprays."""
    connections: tuple[Connection, ...]
    jobs: tuple[Job, ...]
    changes: tuple[Change, ...]
    detection: Nanos
    frame_templates: dict[int, bytes]
    """A template of each RoCE frame, by opcode, as scapy built it."""
    uet_templates: tuple[bytes, ...]
    """Those of Ultra Ethernet's request, ACK and NACK, if any stream speaks it."""
    adaptation: dict[str, Adaptation]
    """How each switch that goes by load does so, by Mininet's name for it."""
    nic_backend: NicBackend
    batch: int
    """The most packets that a Python NIC hands to the kernel at once."""
    tcp_min_timeout: Nanos
    warmup: Nanos
    shortest_run: Nanos
    packets: int
    """A low estimate of the number of packets that the run sends."""
    most_bytes_in_flight: Bytes
    deepest_port: Bytes
    """The most bytes that any one port and its wire can hold."""
    capture: tuple[str, ...]
    """The DCIs to write to pcap files."""
    slack: Nanos
    """The time by which a shaper's timer may be late without the link losing time."""

    @property
    def commands(self) -> list[CommandJob]:
        """The user's programs that the jobs run."""
        return [command for job in self.jobs for command in job.commands()]

    @property
    def ports(self) -> tuple[Port, ...]:
        """Every port, as the first policy configures it."""
        return self.configs[0].ports

    @property
    def frame_bytes(self) -> int:
        return frames.largest_frame(self.mtu)

    @property
    def tcp_time_stamps(self) -> bool:
        """True if TCP uses time stamps, as it does unless a dilated run has events.

        They run on the undilated clock, so TCP would discard what a reroute reorders.
        """
        return self.scale.dilation == 1 or not self.changes

    @property
    def streams(self) -> list[Stream]:
        return [stream for connection in self.connections for stream in connection.all_streams]

    @property
    def shortest_frame_time(self) -> Nanos:
        """The time that the fastest host port takes to send a full frame."""
        fastest = max(port.rate for port in self.ports if port.role in HOST_ROLES)
        return frame_time(self.frame_bytes, fastest)
