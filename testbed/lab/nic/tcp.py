"""Channels over the kernel's own TCP. `lab.nic.connections` opens one for each TCP stream."""

import os
import select
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple

from testbed.contract.connections import LONGEST_TCP_RTT, Stream
from testbed.contract.frames import TCP_IP_BYTES, TIME_STAMP_BYTES
from testbed.contract.reachability import UsablePorts
from testbed.lab.journal import Journal
from testbed.lab.loop import Loop
from testbed.lab.nic.channel import Carrier, Counts, SenderState, pick_port
from testbed.lab.nic.host import SO_RCVBUFFORCE, SO_SNDBUFFORCE, NicHost
from testbed.linux import libc
from testbed.linux.namespace import sysctl
from testbed.support.errors import RunError

_CHUNK_BYTES = 2**20
_SHORT_WRITE_BYTES = 2**17  # without an exact clock, the kernel takes time for each packet
_TCP_NOTSENT_LOWAT = 25  # not in every build of Python
_USES_ECN = 8
_USABLE_BUFFER = 1 / 8  # at the least: the kernel counts its own overhead against a buffer
_RECOVERING = 3  # TCP_CA_Recovery, which TCP_CA_Loss follows
_PADDING = (
    b"\1" * TIME_STAMP_BYTES
)  # IP no-ops as long as a time stamp, so that frames keep their sizes
_DISCARDED = bytearray(4 * _CHUNK_BYTES)  # never written to: MSG_TRUNC only counts


class _Info(NamedTuple):
    """Fields of the kernel's `struct tcp_info`."""

    state: int
    backoff: int
    options: int
    timeout_us: int
    mss: int
    rtt_us: int
    window_packets: int
    retransmits: int
    pacing_rate: int
    acknowledged: int
    received: int
    data_packets: int
    busy_us: int
    receiver_limited_us: int
    buffer_limited_us: int
    sent: int
    resent: int
    timeouts: int


_INFO = struct.Struct("xB2xBB2xI4xI48xI8xI16xIQ8xQQ20xI8xQQQ8xQQ24xH")


def _info(sock: socket.socket) -> _Info:
    """Read a socket's TCP_INFO. Before Linux 6.7 it lacks `timeouts`, which then reads as 0."""
    known = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _INFO.size)
    return _Info._make(_INFO.unpack(known.ljust(_INFO.size, b"\0")))


class Zeros(NamedTuple):
    """A file of zeros, which is as long as one write should be."""

    file: int
    size: int


def open_zeros(*, exact_clock: bool) -> Zeros:
    """Open a file of zeros. Sending from it lends the kernel pages instead of copying them."""
    zeros = Zeros(libc.memory_file("zeros"), _CHUNK_BYTES if exact_clock else _SHORT_WRITE_BYTES)
    os.write(zeros.file, bytes(zeros.size))
    return zeros


class TcpChannel(Carrier):
    """Both sockets of one TCP connection, which carries zeros one way."""

    def __init__(
        self,
        stream: Stream,
        source: NicHost,
        destination: NicHost,
        usable: UsablePorts,
        loop: Loop,
        zeros: Zeros,
        on_rtt: Callable[[int, int], None],
        time_stamps: bool,
        journal: Journal,
    ) -> None:
        """Start the handshake. Call `accept` once it has had time to finish."""
        super().__init__(stream.number, journal)
        assert stream.transport.tcp
        self._stream, self._settings = stream, stream.transport.tcp
        self._source, self._destination = source, destination
        (self._lane,) = stream.lanes
        near = source.ports[self._lane.source].ip, stream.source_port
        far = destination.ports[self._lane.destination].ip, stream.destination_port
        self._loop, self._zeros, self._on_rtt = loop, zeros, on_rtt
        self._unwritten = self._read_bytes = self._low_water = self._sampled_bytes = 0
        self._writing = False
        self._time_stamps = time_stamps
        self._recovering = self._timeouts = self._last_look = 0
        self._peak_bytes = self._peak_rtt_us = 0
        self._buffer_bytes = 2 * self._settings.window
        self._final: tuple[_Info, _Info] | None = None

        self._receiver = self._open(destination, far)
        self._receiver.listen(1)
        self._sender = self._open(source, near)
        self.route(usable)
        with source.namespace.entered():
            sysctl("net.ipv4.tcp_ecn", 1 if stream.transport.ecn else 2)
            sysctl("net.ipv4.tcp_timestamps", int(time_stamps))
            self._sender.connect_ex(far)

    def _open(self, host: NicHost, address: tuple[str, int]) -> socket.socket:
        with host.namespace.entered():
            sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, self._stream.transport.dscp << 2)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, 0)  # setting the TOS changed it
        sock.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, self._settings.window)
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, self._settings.window)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, self._settings.cc.encode())
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _CHUNK_BYTES)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, self._settings.mtu - TCP_IP_BYTES)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(address)
        return sock

    def accept(self, name: str) -> None:
        """Accept the connection, and check that it got its congestion control and ECN setting.

        `name` is the workload's, for the error message.
        """
        with self._receiver as listener:
            try:
                self._receiver = listener.accept()[0]
            except BlockingIOError:
                raise RunError(f"A TCP connection of {name} did not open.") from None
        self._receiver.setblocking(False)
        for sock in (self._sender, self._receiver):
            if not self._time_stamps:
                sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, _PADDING)
            # Without ECN at both ends the kernel swaps DCTCP for Reno and says nothing.
            cc = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0")
            live = cc.decode(), bool(_info(sock).options & _USES_ECN)
            if live != (self._settings.cc, self._stream.transport.ecn):
                raise RunError(f"{name} got {live[0]} with ecn: {live[1]}, not what it asked for.")
        self._handshake = _info(self._sender)
        self._buffer_bytes = min(
            self._sender.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF),
            self._receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF),
        )
        self._loop.watch(self._sender, 0, self._write)
        self._loop.watch(self._receiver, select.EPOLLIN, self._read)

    def abandon(self) -> None:
        """Close a connection whose handshake the policy blocks. Sending on it then fails."""
        self._handshake = _info(self._sender)
        self._final = self._handshake, _info(self._receiver)
        self._sender.close()
        self._receiver.close()

    def _transmit(self, size: int) -> None:
        if self._final:
            self._loop.at(self._loop.now, lambda: self.on_failure("TCP could not connect"))
            return
        self._unwritten += size
        self._await_message()
        self._write()

    def _write(self) -> None:
        try:
            size = min(self._unwritten, self._zeros.size)
            self._unwritten -= os.sendfile(self._sender.fileno(), self._zeros.file, 0, size)
            error = 0 if size else self._sender.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        except BlockingIOError:
            error = 0
        except OSError as failure:
            error = failure.errno or 0
        if error:
            self.on_failure(f"TCP gave up ({os.strerror(error).lower()})")
        elif self._writing != bool(self._unwritten):
            self._writing = bool(self._unwritten)
            self._loop.rewatch(self._sender, select.EPOLLOUT if self._writing else 0)

    def _read(self) -> None:
        try:
            self._read_bytes += self._receiver.recv_into(_DISCARDED, 0, socket.MSG_TRUNC)
        except BlockingIOError:
            return
        except OSError as failure:
            self.on_failure(f"TCP gave up ({failure.strerror})")
            return
        self.arrived(self._loop.now, self._read_bytes)
        if not self._final:
            self._await_message()

    def _await_message(self) -> None:
        """Wake exactly at a message's end, and otherwise only as often as keeps the window open."""
        wanted = min(self._ends[0] - self._read_bytes, _CHUNK_BYTES) if self._ends else _CHUNK_BYTES
        if wanted != self._low_water:
            self._low_water = wanted
            self._receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, wanted)

    def _note_arrival(self, time: int, end: int) -> None:
        left = time - self._look(time).rtt_us * 1000
        self._journal.departed(self._stream_number, end, left, True, 0, self._recovering)
        super()._note_arrival(time, end)

    def _look(self, now: int) -> _Info:
        """The kernel keeps no total of the time spent on losses, so each look adds to one."""
        info = self._sent()
        self._recovering += (now - self._last_look) * (info.state >= _RECOVERING)
        self._recovering += (
            info.timeouts - self._timeouts
        ) * info.timeout_us * 1000 >> info.backoff
        self._peak_bytes = max(self._peak_bytes, info.window_packets * info.mss)
        self._peak_rtt_us = max(self._peak_rtt_us, info.rtt_us)
        self._last_look, self._timeouts = now, info.timeouts
        return info

    def stop(self) -> None:
        if not self._final:
            self._final = _info(self._sender), _info(self._receiver)
            if self._posts:
                self._note_unfinished(self._final[1].received)
            for sock in (self._sender, self._receiver):
                self._loop.forget(sock)
                sock.close()

    def _sent(self) -> _Info:
        return self._final[0] if self._final else _info(self._sender)

    def route(self, usable: UsablePorts) -> None:
        near, far = self._lane
        for sock, port in (
            (self._sender, self._source.ports[pick_port(near, usable.data, near)]),
            (self._receiver, self._destination.ports[pick_port(far, usable.replies, far)]),
        ):
            if not self._final:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, port.mark)

    def sent_bytes(self) -> int:
        info = self._sent()
        return info.sent - info.resent

    def acknowledged_bytes(self) -> int:
        return self._sent().acknowledged - self._handshake.acknowledged

    def known_acknowledged(self) -> int:
        return self._sampled_bytes

    def delivered_bytes(self) -> int:
        return (self._final[1] if self._final else _info(self._receiver)).received

    def counts(self) -> Counts:
        now, before = self._sent(), self._handshake
        retransmits, timeouts = now.retransmits - before.retransmits, now.timeouts - before.timeouts
        return Counts(now.data_packets, retransmits, timeouts)

    def sample(self, now: int) -> SenderState:
        info = self._look(now)
        acknowledged = info.acknowledged - self._handshake.acknowledged
        if acknowledged > self._sampled_bytes:
            self._sampled_bytes = acknowledged
            self._on_rtt(now, info.rtt_us * 1000)
        rate = info.pacing_rate if self._settings.cc == "bbr" else -1
        return SenderState(rate, info.window_packets * info.mss, acknowledged)

    def round_trip(self) -> int:
        return self._sent().rtt_us * 1000

    def distortion(self) -> str | None:
        """Linux opens its receive window gradually, which is no distortion. A full buffer is."""
        info = self._sent()
        if max(self._peak_rtt_us, info.rtt_us) * 1000 > LONGEST_TCP_RTT:
            return "its dilated round trip was longer than the kernel's TCP can wait"
        peak_bytes = max(self._peak_bytes, info.window_packets * info.mss)
        if peak_bytes < _USABLE_BUFFER * self._buffer_bytes:
            return None
        limited_us = info.receiver_limited_us + info.buffer_limited_us
        if limited_us > 0.01 * info.busy_us:
            return f"socket buffers held TCP back for {limited_us / info.busy_us:.0%} of the time"
        return None
