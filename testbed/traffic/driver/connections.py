"""Opening every connection of a plan, before the clock starts."""

import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping

from testbed.linux.batches import FrameBatch
from testbed.plan.model import Connection, Plan, RoceSettings
from testbed.plan.scale import frame_time
from testbed.traffic.channel import Channel
from testbed.traffic.driver import tcp
from testbed.traffic.driver.host import Host
from testbed.traffic.driver.loop import Loop
from testbed.traffic.driver.nic import Nic, QueuePair
from testbed.traffic.driver.nic_sockets import open_sink


class Connections:
    def __init__(self, plan: Plan, hosts: Mapping[str, Host]) -> None:
        self._plan = plan
        self._hosts = hosts
        self._nics: dict[str, Nic] = {}
        self.longest_rtt = max(c.transport.longest_rtt for c in plan.connections)
        roce = [c for c in plan.connections if isinstance(c.transport.settings, RoceSettings)]
        self._roce_hosts = sorted({host for c in roce for host in (c.source, c.destination)})
        self._sinks = []
        for name in self._roce_hosts:
            with hosts[name].namespace.entered():
                self._sinks.append(open_sink())

    def probe(self) -> int:
        """Send one packet, which its receiver ignores, along every path. Returns how many."""
        gap_s = frame_time(0, min(port.rate for port in self._plan.ports)) * 4 / 1e9
        count = 0
        for connection in self._plan.connections:
            for source, destination, protocol, dscp, segment in _probes(connection):
                with self._hosts[source].namespace.entered():
                    raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol)
                with raw:
                    raw.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dscp << 2)
                    raw.sendto(segment, (self._hosts[destination].ip, 0))
                count += 1
                time.sleep(gap_s)
        time.sleep(self.longest_rtt / 1e9 + 0.1)
        return count

    def open(self, loop: Loop, on_rtt: Callable[[int, int, int], None]) -> dict[int, Channel]:
        """Takes two of the longest round trips. `on_rtt` gets a time, a connection and an RTT."""
        plan, batch, zeros = self._plan, FrameBatch(), tcp.open_zeros()
        self._nics = {name: Nic(plan, self._hosts[name], loop, batch) for name in self._roce_hosts}
        channels: dict[int, Channel] = {}
        for c in plan.connections:
            if isinstance(c.transport.settings, RoceSettings):
                nics = self._nics[c.source], self._nics[c.destination]
                channels[c.id] = QueuePair(plan, c, *nics, on_rtt)
            else:
                hosts = self._hosts[c.source], self._hosts[c.destination]
                channels[c.id] = tcp.TcpChannel(c, *hosts, loop, zeros, on_rtt)
        time.sleep(2 * self.longest_rtt / 1e9)
        for channel in channels.values():
            if isinstance(channel, tcp.TcpChannel):
                channel.accept()
        return channels

    def lost_frames(self) -> int:
        """Frames that a NIC's ring had no room for."""
        return sum(nic.lost_frames() for nic in self._nics.values())


def _probes(connection: Connection) -> Iterator[tuple[str, str, int, int, bytes]]:
    there = connection.source, connection.destination
    back = connection.destination, connection.source
    ports = connection.source_port, connection.destination_port
    dscp, settings = connection.transport.dscp, connection.transport.settings
    if isinstance(settings, RoceSettings):
        datagram = struct.pack("!4H", *ports, 8, 0)
        yield *there, socket.IPPROTO_UDP, dscp, datagram
        yield *back, socket.IPPROTO_UDP, dscp, datagram
        if settings.dcqcn and connection.transport.ecn:
            yield *back, socket.IPPROTO_UDP, settings.cnp_dscp, datagram
    else:
        reset = struct.Struct("!HH8xH6x")  # TCP never answers a reset
        yield *there, socket.IPPROTO_TCP, dscp, reset.pack(*ports, 0x5004)
        yield *back, socket.IPPROTO_TCP, dscp, reset.pack(*reversed(ports), 0x5004)
