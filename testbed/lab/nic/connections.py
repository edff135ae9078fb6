"""Opening every connection of a plan, before the clock starts.

`lab.experiment` opens them, and `lab.faults` moves them to other ports after a failure.
"""

import contextlib
import socket
import struct
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from controllers.pipeline import SPRAY_PORTS
from testbed.contract.connections import Bond, Connection, Lane, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import Reachability
from testbed.contract.scale import frame_time
from testbed.lab.journal import Journal
from testbed.lab.loop import Loop
from testbed.lab.nic import tcp
from testbed.lab.nic.addressing import FIRST_NUMBER
from testbed.lab.nic.backend import NO_FLOW, Nics
from testbed.lab.nic.channel import Carrier, Channel, pick_port
from testbed.lab.nic.composite import Relayed, Striped
from testbed.lab.nic.host import NicHost, NicPort
from testbed.lab.nic.kernel_nic import KernelNics
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce_nic import PythonNics
from testbed.lab.nic.sockets import open_sink
from testbed.lab.series import Series

_IPV4 = 0x0800


class _Probe(NamedTuple):
    bond: Bond
    source_ip: str
    protocol: int
    destination_ip: str
    dscp: int
    segment: bytes
    mark: int


class Connections:
    """The queue pairs and TCP sockets of a plan, and the NICs that RoCE needs."""

    def __init__(self, plan: Plan, hosts: Mapping[Bond, NicHost]) -> None:
        self._plan = plan
        self._hosts = hosts
        self.nics: Nics
        self.carriers: dict[int, Carrier] = {}
        """The queue pair or TCP socket of each stream, by the stream's number."""
        transports = [stream.transport for stream in plan.streams]
        transports += (peer.transport for job in plan.commands for peer in job.peers)
        self.longest_rtt = max(transport.longest_rtt for transport in transports)
        self._reach = Reachability(plan)
        self._rounds = _rounds(plan)
        self.time_to_open = (2 * len(self._rounds) + 1) * self.longest_rtt
        roce = [stream for stream in plan.streams if stream.transport.roce]
        self._roce_bonds = sorted({bond for s in roce for bond in (s.source, s.destination)})
        for transport in transports:
            if transport.roce and plan.nic_backend == "python":
                frames.icrc_tables(transport.roce.path_mtu)
        self._sinks = []
        ends = ((bond, s.destination_port) for s in roce for bond in (s.source, s.destination))
        for namespace, port in dict.fromkeys((hosts[bond].namespace, port) for bond, port in ends):
            with namespace.entered():
                self._sinks.append(open_sink(port))

    def probe(self) -> int:
        """Send a packet that its receiver ignores along every path. Give how many may arrive."""
        gap_s = frame_time(0, min(port.rate for port in self._plan.ports)) * 4 / 1e9
        probes = {p: self._reach.blocks(s) for s in self._plan.streams for p in self._probes(s)}
        sockets: dict[tuple[str, int], socket.socket] = {}
        with contextlib.ExitStack() as cleanup:
            for probe in probes:
                if own := self._own_port(probe):
                    self._send_to_itself(probe, own)
                    time.sleep(gap_s)
                    continue
                if (key := (probe.source_ip, probe.protocol)) not in sockets:
                    with self._hosts[probe.bond].namespace.entered():
                        raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, probe.protocol)
                    sockets[key] = cleanup.enter_context(raw)
                    raw.bind((probe.source_ip, 0))
                sockets[key].setsockopt(socket.IPPROTO_IP, socket.IP_TOS, probe.dscp << 2)
                sockets[key].setsockopt(socket.SOL_SOCKET, socket.SO_MARK, probe.mark)
                sockets[key].sendto(probe.segment, (probe.destination_ip, 0))
                time.sleep(gap_s)
        time.sleep(self.longest_rtt / 1e9 + 0.1)
        return len(probes) - sum(probes.values())

    def _own_port(self, probe: _Probe) -> NicPort | None:
        """Give the port that a probe leaves by, if it is between two GPUs of one NIC."""
        ports = self._hosts[probe.bond].ports
        if all(port.ip != probe.destination_ip for port in ports):
            return None
        return next(port for port in ports if port.mark == probe.mark)

    def _send_to_itself(self, probe: _Probe, port: NicPort) -> None:
        """Linux would loop an IP socket's packet back, where the NIC puts it on the wire."""
        host, size = self._hosts[probe.bond], 20 + len(probe.segment)
        header = struct.pack("!BBH4xBB2x", 0x45, probe.dscp << 2, size, 64, probe.protocol)
        header += socket.inet_aton(probe.source_ip) + socket.inet_aton(probe.destination_ip)
        link = port.interface, _IPV4, 0, 0, bytes.fromhex(host.mac.replace(":", ""))
        with host.namespace.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as raw:
            raw.sendto(header + probe.segment, link)

    def open(self, loop: Loop, logs: Mapping[str, Series], journal: Journal) -> dict[int, Channel]:
        """Open every connection, within `time_to_open`, and give the channels by connection id."""
        plan, zeros = self._plan, tcp.open_zeros(exact_clock=self._plan.scale.exact_clock)
        in_kernel = plan.nic_backend == "kernel" and self._roce_bonds
        hosts = {bond: self._hosts[bond] for bond in self._roce_bonds}
        self.nics = (KernelNics if in_kernel else PythonNics)(plan, hosts, loop, logs, journal)
        starts = {job.name: job.start for job in plan.jobs}

        def carrier(c: Connection, s: Stream) -> Carrier:
            def measured(time: int, rtt: int) -> None:
                logs["rtts"].add(time, c.id, rtt)

            usable = self._reach.usable_ports(s)
            if s.transport.roce:
                flow = NO_FLOW if c.hop and s is c.hop.stream else c.id
                return self.nics.queue_pair(s, usable, flow, starts[c.workload])
            hosts = self._hosts[s.source], self._hosts[s.destination]
            return tcp.TcpChannel(
                s, *hosts, usable, loop, zeros, measured, plan.tcp_time_stamps, journal
            )

        def channel(c: Connection) -> Channel:
            parts = [self.carriers[stream.number] for stream in c.streams]
            unit = c.streams[0].transport.settings.framing.payload_bytes
            whole = Striped(parts, unit) if parts[1:] else parts[0]
            if not c.hop:
                return whole
            return Relayed(self.carriers[c.hop.stream.number], whole, c.hop.piece, c.hop.window)

        for streams in self._rounds:
            self.carriers |= {s.number: carrier(c, s) for c, s in streams}
            time.sleep(2 * self.longest_rtt / 1e9)
            for connection, stream in streams:
                if isinstance(opened := self.carriers[stream.number], tcp.TcpChannel):
                    blocked = self._reach.blocks(stream)
                    opened.abandon() if blocked else opened.accept(connection.workload)
        return {connection.id: channel(connection) for connection in plan.connections}

    def _probes(self, stream: Stream) -> Iterator[_Probe]:
        dscp, roce, protocol = (
            stream.transport.dscp,
            stream.transport.roce,
            stream.transport.protocol,
        )
        ports, usable = (
            (stream.source_port, stream.destination_port),
            self._reach.usable_ports(stream),
        )

        def probe(lane: Lane, choices: list[int], dscp: int, segment: bytes, back: bool) -> _Probe:
            bonds = stream.source, stream.destination
            near, far = (self._hosts[bonds[end]].ports for end in (back, not back))
            turn = FIRST_NUMBER + stream.number if roce else lane[back]
            mark = near[pick_port(lane[back], choices, turn)].mark
            source, destination = near[lane[back]].ip, far[lane[not back]].ip
            return _Probe(bonds[back], source, protocol, destination, dscp, segment, mark)

        for lane in stream.lanes:
            if not roce:
                reset = struct.Struct("!HH8xH6x")  # it draws no answer
                for back, choices in ((False, usable.data), (True, usable.replies)):
                    segment = reset.pack(ports[back], ports[not back], 0x5004)
                    yield probe(lane, choices, dscp, segment, back)
                    # A closed socket's resets have no mark, and the DSCP of what they answer.
                    answered = self._reach.dscp_of(stream, back=not back)
                    yield probe(lane, [], answered, segment, back)
                continue
            for port in SPRAY_PORTS[: self._plan.spray_width] if roce.spray else ports[:1]:
                yield probe(
                    lane, usable.data, dscp, struct.pack("!4H", port, ports[1], 8, 0), False
                )
            datagram = struct.pack("!4H", *ports, 8, 0)
            yield probe(lane, usable.replies, dscp, datagram, True)
            if roce.draws_cnps and stream.transport.ecn:
                yield probe(lane, usable.cnps, roce.cnp_dscp, datagram, True)


def _rounds(plan: Plan) -> list[list[tuple[Connection, Stream]]]:
    """Group the streams into rounds of opening.

    Each TCP stream has a listener of its own, so those that share a port must take turns.
    """
    rounds: list[list[tuple[Connection, Stream]]] = [[]]
    waiting: Counter[tuple[Bond, int]] = Counter()
    for connection in plan.connections:
        for stream in connection.all_streams:
            turn = waiting[listener := (stream.destination, stream.destination_port)]
            waiting[listener] += bool(stream.transport.tcp)
            if turn == len(rounds):
                rounds.append([])
            rounds[turn].append((connection, stream))
    return rounds
