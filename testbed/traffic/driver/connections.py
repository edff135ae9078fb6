"""Opening every connection of a plan, before the clock starts."""

import contextlib
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from controllers.pipeline import SPRAY_PORTS
from testbed.linux.batches import FrameBatch
from testbed.plan.model import Bond, Connection, Plan, RoceSettings, Stream
from testbed.plan.scale import frame_time
from testbed.traffic.channel import Carrier, Channel
from testbed.traffic.composite import Relayed, Striped
from testbed.traffic.driver import tcp
from testbed.traffic.driver.host import Host
from testbed.traffic.driver.loop import Loop
from testbed.traffic.driver.nic import Nic
from testbed.traffic.driver.nic_sockets import open_sink
from testbed.traffic.driver.queue_pair import QueuePair

_TCP_HEADER_BYTES = 52  # IP, and TCP with time stamps


class _Probe(NamedTuple):
    bond: Bond
    source_ip: str
    protocol: int
    destination_ip: str
    dscp: int
    segment: bytes


class Connections:
    def __init__(self, plan: Plan, hosts: Mapping[Bond, Host]) -> None:
        self._plan = plan
        self._hosts = hosts
        self._nics: dict[Bond, Nic] = {}
        self.carriers: dict[int, Carrier] = {}
        """By stream."""
        self.longest_rtt = max(stream.transport.longest_rtt for stream in plan.streams)
        roce = [s for s in plan.streams if isinstance(s.transport.settings, RoceSettings)]
        self._roce_bonds = sorted({bond for s in roce for bond in (s.source, s.destination)})
        self._sinks = []
        for namespace in dict.fromkeys(hosts[bond].namespace for bond in self._roce_bonds):
            with namespace.entered():
                self._sinks.append(open_sink())

    def probe(self) -> int:
        """Send one packet, which its receiver ignores, along every path. Returns how many."""
        gap_s = frame_time(0, min(port.rate for port in self._plan.ports)) * 4 / 1e9
        probes = dict.fromkeys(p for stream in self._plan.streams for p in self._probes(stream))
        sockets: dict[tuple[str, int], socket.socket] = {}
        with contextlib.ExitStack() as cleanup:
            for probe in probes:
                if (key := (probe.source_ip, probe.protocol)) not in sockets:
                    with self._hosts[probe.bond].namespace.entered():
                        raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, probe.protocol)
                    sockets[key] = cleanup.enter_context(raw)
                    raw.bind((probe.source_ip, 0))
                sockets[key].setsockopt(socket.IPPROTO_IP, socket.IP_TOS, probe.dscp << 2)
                sockets[key].sendto(probe.segment, (probe.destination_ip, 0))
                time.sleep(gap_s)
        time.sleep(self.longest_rtt / 1e9 + 0.1)
        return len(probes)

    def open(self, loop: Loop, on_rtt: Callable[[int, int, int], None]) -> dict[int, Channel]:
        """Takes two of the longest round trips. `on_rtt` gets a time, a connection and an RTT."""
        plan, batch, zeros = self._plan, FrameBatch(), tcp.open_zeros()
        self._nics = {bond: Nic(plan, self._hosts[bond], loop, batch) for bond in self._roce_bonds}

        def carrier(s: Stream, measured: Callable[[int, int], None]) -> Carrier:
            if isinstance(s.transport.settings, RoceSettings):
                nics = self._nics[s.source], self._nics[s.destination]
                self.carriers[s.number] = QueuePair(plan, s, *nics, measured)
            else:
                hosts = self._hosts[s.source], self._hosts[s.destination]
                self.carriers[s.number] = tcp.TcpChannel(s, *hosts, loop, zeros, measured)
            return self.carriers[s.number]

        def channel(c: Connection) -> Channel:
            parts = [carrier(s, lambda time, rtt: on_rtt(time, c.id, rtt)) for s in c.streams]
            whole = Striped(parts, _payload_bytes(c.streams[0])) if parts[1:] else parts[0]
            if not c.hop:
                return whole
            return Relayed(carrier(c.hop.stream, lambda *_: None), whole, c.hop.piece, c.hop.window)

        channels = {connection.id: channel(connection) for connection in plan.connections}
        time.sleep(2 * self.longest_rtt / 1e9)
        for connection in plan.connections:
            for stream in connection.streams:
                if isinstance(opened := self.carriers[stream.number], tcp.TcpChannel):
                    opened.accept(connection.workload)
        return channels

    def lost_frames(self) -> int:
        """Frames that a NIC's ring had no room for."""
        return sum(nic.lost_frames() for nic in self._nics.values())

    def _probes(self, stream: Stream) -> Iterator[_Probe]:
        dscp, settings = stream.transport.dscp, stream.transport.settings
        ports = stream.source_port, stream.destination_port
        for lane in stream.lanes:
            near = self._hosts[stream.source].ports[lane.source].ip
            far = self._hosts[stream.destination].ports[lane.destination].ip
            if not isinstance(settings, RoceSettings):
                reset, kind = struct.Struct("!HH8xH6x"), socket.IPPROTO_TCP  # it draws no answer
                yield _Probe(stream.source, near, kind, far, dscp, reset.pack(*ports, 0x5004))
                answer = reset.pack(*reversed(ports), 0x5004)
                yield _Probe(stream.destination, far, kind, near, dscp, answer)
                continue
            for port in SPRAY_PORTS[: self._plan.spray_width] if settings.spray else ports[:1]:
                datagram = struct.pack("!4H", port, ports[1], 8, 0)
                yield _Probe(stream.source, near, socket.IPPROTO_UDP, far, dscp, datagram)
            notices = [settings.cnp_dscp] if settings.dcqcn and stream.transport.ecn else []
            for reply_dscp in (dscp, *notices):
                datagram = struct.pack("!4H", *ports, 8, 0)
                yield _Probe(
                    stream.destination, far, socket.IPPROTO_UDP, near, reply_dscp, datagram
                )


def _payload_bytes(stream: Stream) -> int:
    settings = stream.transport.settings
    return (
        settings.path_mtu
        if isinstance(settings, RoceSettings)
        else settings.mtu - _TCP_HEADER_BYTES
    )
