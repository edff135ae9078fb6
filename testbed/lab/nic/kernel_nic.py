"""The NICs in our kernel module, used as verbs are. `lab.nic.connections` opens them.

Python posts a work request for each message, and is woken when that message has arrived. All that
is done for each packet is in testbed/kernel: in nic/, roce/ and uet/.
"""

import socket
from collections.abc import Mapping

from testbed.contract.connections import Bond, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import UsablePorts
from testbed.lab.journal import Journal
from testbed.lab.loop import Loop
from testbed.lab.nic.addressing import Addressing
from testbed.lab.nic.backend import RAN_OUT_OF_RETRIES
from testbed.lab.nic.channel import Carrier, Counts, SenderState
from testbed.lab.nic.host import NicHost
from testbed.lab.nic.kernel_settings import settings_for
from testbed.lab.nic.roce.frames import OPCODES, Address
from testbed.lab.series import Series
from testbed.linux import fabric_nic as abi
from testbed.linux.fabric_nic import ARRIVED, WRITE, Labels, NicDevice, NicRing
from testbed.support.errors import RunError


class KernelNics:
    """The owner of the module's NIC, which serves every host."""

    def __init__(
        self,
        plan: Plan,
        hosts: Mapping[Bond, NicHost],
        loop: Loop,
        logs: Mapping[str, Series],
        journal: Journal,
    ) -> None:
        self._plan, self._hosts, self._logs, self._journal = plan, hosts, logs, journal
        templates = [plan.frame_templates[opcode] for opcode in OPCODES]
        self.device = NicDevice(len(plan.streams), loop.origin, templates, plan.uet_templates)
        self._pairs: dict[int, KernelQueuePair] = {}
        loop.poll_first(self.device, self._on_readable)

    def queue_pair(self, stream: Stream, usable: UsablePorts, flow: int, start: int) -> Carrier:
        assert stream.transport.roce
        source, destination = self._hosts[stream.source], self._hosts[stream.destination]
        frames = Addressing(self._plan, stream, source, destination)
        settings = settings_for(
            stream.transport.roce, stream.first_psn, len(frames.paths), source.rate * frames.width
        )
        addresses = list(map(packed, frames.paths)), packed(frames.replies), packed(frames.cnps)
        self.device.create(stream.number, Labels(stream.number, flow, start), settings, *addresses)
        pair = KernelQueuePair(stream, self.device, frames, (source, destination), self._journal)
        pair.use_ports(usable, routed=True)  # a NIC learns that it has no route only at a reroute
        self._pairs[stream.number] = pair
        return pair

    def flush_logs(self) -> None:
        self._logs["rtts"].add_packed(self.device.take(NicRing.RTTS))
        self._logs["departures"].add_packed(self.device.take(NicRing.DEPARTURES))

    def lost_entries(self) -> int:
        return self.device.lost_rows()

    def _on_readable(self) -> None:
        for time, index, outcome, value in self.device.completions():
            if outcome == ARRIVED:
                self._pairs[index].arrived(time, value)
            elif outcome == abi.GAVE_UP:
                self._pairs[index].on_failure(RAN_OUT_OF_RETRIES)
            elif outcome == abi.NO_MEMORY:
                raise MemoryError("the kernel's NIC has run out")
            else:
                raise RunError(f"The NIC refused a request with opcode {value} on stream {index}.")
        if self.device.has_full_logs():
            self.flush_logs()


class KernelQueuePair(Carrier):
    """Both ends of a reliable connection in the kernel's NIC."""

    is_sampled_by_nic = True

    def __init__(
        self,
        stream: Stream,
        device: NicDevice,
        addressing: Addressing,
        hosts: tuple[NicHost, NicHost],
        journal: Journal,
    ) -> None:
        super().__init__(stream.number, journal)
        self._index, self._device = stream.number, device
        self._addressing, self._hosts = addressing, hosts
        self._wakes_from = 0

    def use_ports(self, usable: UsablePorts, *, routed: bool) -> None:
        """Move to the usable ports. Without a route it sends nothing, but its retries run out."""
        near, far = ([port.index + 1 for port in host.ports] for host in self._hosts)
        chosen = self._addressing.choose(usable)
        ports = [0 if port is None else near[port] for port in chosen.data]
        self._device.route(self._index, routed, far[chosen.replies], far[chosen.cnps], ports)

    def route(self, usable: UsablePorts) -> None:
        self.use_ports(usable, routed=bool(usable.data))

    def set_timeout(self, timeout: int) -> None:
        self._device.post(abi.TIMEOUT, self._index, timeout)

    def wake_from(self, total_bytes: int) -> None:
        if total_bytes != self._wakes_from:
            self._wakes_from = total_bytes
            self._device.post(abi.WAKE_FROM, self._index, total_bytes)

    def _transmit(self, size: int) -> None:
        self._device.post(WRITE, self._index, size)

    def stop(self) -> None:
        self._device.post(abi.STOP, self._index, bool(self._posts))
        if self._posts:
            self._note_unfinished(self.delivered_bytes())

    def sent_bytes(self) -> int:
        return self._device.status(self._index).sent_bytes

    def acknowledged_bytes(self) -> int:
        return self._device.status(self._index).acknowledged_bytes

    known_acknowledged = acknowledged_bytes

    def delivered_bytes(self) -> int:
        return self._device.status(self._index).delivered_bytes

    def round_trip(self) -> int:
        return self._device.status(self._index).round_trip

    def counts(self) -> Counts:
        return Counts._make(self._device.status(self._index)[-len(Counts._fields) :])

    def sample(self, now: int) -> SenderState:
        """Give what is known outside the NIC, which logs the rate itself."""
        return SenderState(-1, -1, self.acknowledged_bytes())


def packed(address: Address) -> bytes:
    """Give an address as the module's `struct roce_address`."""
    macs = bytes.fromhex((address.destination_mac + address.source_mac).replace(":", ""))
    ips = socket.inet_aton(address.source_ip) + socket.inet_aton(address.destination_ip)
    return abi.ADDRESS.pack(macs, ips, address.source_port, address.tos, address.queue_pair)
