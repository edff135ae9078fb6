"""Putting the plan's queues and wires on Mininet's links, and reading their counters."""

import socket
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from testbed.lab import stock
from testbed.lab.network import Network, interface_indices
from testbed.linux import ip, tc
from testbed.linux.netlink import Netlink
from testbed.linux.qdiscs import Ingress
from testbed.linux.tc import Counters, Element
from testbed.plan.model import Plan, Port
from testbed.records import PortCounters, QueueCounters

_ROCE_DATA: list[tc.Word] = [(8, 0x00FF0000, socket.IPPROTO_UDP << 16), (28, 0xF0000000, 0)]


@dataclass
class _Direction:
    """The kernel's side of one `Port`."""

    port: Port
    sender: Netlink
    receiver: Netlink
    sending: list[Element]
    """The port's own qdiscs and classes."""
    ingress: Element
    wires: list[Element] = field(default_factory=list)

    @property
    def buffers(self) -> list[Element]:
        return self.sending[-len(self.port.queues) :]

    @property
    def losses(self) -> list[float]:
        """RoCE's data gets a wire of its own only where it meets a different loss."""
        wire = self.port.wire
        return list(dict.fromkeys((wire.loss, wire.roce_data_loss)))


class Links:
    """The wires lose nothing until `start_losing`, so that connections can open."""

    def __init__(self, plan: Plan, network: Network) -> None:
        self._plan = plan
        self._root = network.netlink
        self._directions = [self._install(network, port) for port in plan.ports]
        self._qdiscs: dict[Netlink, list[Element]] = defaultdict(list)
        for direction in self._directions:
            self._qdiscs[direction.sender] += direction.buffers
            self._qdiscs[direction.receiver] += direction.wires
        self._gauges = {netlink: tc.Gauge(netlink, q) for netlink, q in self._qdiscs.items()}

    def _install(self, network: Network, port: Port) -> _Direction:
        plan, node, peer = self._plan, network[port.node], network[port.peer]
        near, far = node.intfs[port.number].index, peer.intfs[port.peer_number].index
        direction = _Direction(
            port,
            node.netlink,
            peer.netlink,
            stock.port_elements(port, near, plan.default_queue, plan.frame_bytes),
            Element(far, tc.INGRESS_PARENT, tc.INGRESS_HANDLE, Ingress()),
        )
        for element in direction.sending:
            tc.install(node.netlink, element)
        if port.role == "nic":  # on a switch it is the controller's rules that pick the queue
            for dscp, queue in plan.queue_of_dscp.items():
                if queue != plan.default_queue:
                    match = [(0, 0x00FC0000, dscp << 18)]
                    tc.classify(node.netlink, direction.sending[0], match, stock.class_id(queue))

        tc.install(peer.netlink, direction.ingress)
        for stream in range(len(direction.losses)):
            index = next(interface_indices)
            ip.add_ifb(peer.netlink, index, f"{port.peer}-wire{port.peer_number}{'r' * stream}")
            direction.wires.append(stock.wire_element(port.wire, index, 0, stream))
            tc.install(peer.netlink, direction.wires[-1])
            match = _ROCE_DATA if stream else []
            tc.redirect(peer.netlink, direction.ingress, 2 - stream, match, index)
        return direction

    def start_losing(self) -> None:
        """Also restarts every wire's random numbers, so that set-up leaves no mark on them."""
        for direction in self._directions:
            for stream, loss in enumerate(direction.losses):
                index = direction.wires[stream].interface
                direction.wires[stream] = stock.wire_element(
                    direction.port.wire, index, loss, stream
                )
                tc.install(direction.receiver, direction.wires[stream], change=True)

    def altered(self) -> list[Port]:
        """The ports whose settings in the kernel are not exactly the ones that were asked for."""
        return [
            d.port
            for d in self._directions
            if not all(tc.is_installed(d.sender, element) for element in d.sending)
            or not all(tc.is_installed(d.receiver, element) for element in (d.ingress, *d.wires))
        ]

    def counters(self) -> list[PortCounters]:
        """In the order of the plan's ports."""
        read: dict[tuple[int, int], Counters] = {}
        for netlink, gauge in self._gauges.items():
            keys = ((qdisc.interface, qdisc.handle) for qdisc in self._qdiscs[netlink])
            read.update(zip(keys, gauge.read(), strict=True))
        ports = []
        for direction in self._directions:
            queues = [read[q.interface, q.handle] for q in direction.buffers]
            wires = [read[w.interface, w.handle] for w in direction.wires]
            ports.append(
                PortCounters(
                    queues=[
                        QueueCounters(q.packets, q.bytes, q.drops, q.marks, q.backlog_packets)
                        for q in queues
                    ],
                    delivered=sum(wire.packets for wire in wires),
                    lost=sum(wire.drops for wire in wires),
                    on_the_wire=sum(wire.backlog_packets for wire in wires),
                )
            )
        return ports

    def gauge(self, queues: Sequence[tuple[int, int]]) -> tc.Gauge:
        """For these switch queues, each given by the index of its port and its own."""
        return tc.Gauge(self._root, [self._directions[p].buffers[q] for p, q in queues])
