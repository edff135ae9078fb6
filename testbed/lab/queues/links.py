"""Putting the plan's queues and wires on Mininet's links, and reading their counters.

`lab.experiment` and `lab.shell.main` install them. `lab.faults` and `lab.shell.prompt` change them.

Our own qdisc is also the wire of a link inside a site. Any other wire is netem, on an IFB device
through which the far end passes all that arrives.
"""

import dataclasses
import socket
from dataclasses import dataclass, field

from testbed.contract.frames import ETHERNET_HEADER_BYTES, ROCE_PORT, UET_PORT
from testbed.contract.plan import Plan
from testbed.contract.ports import BUS_IN, BUS_OUT, Condition, NetworkConfig, Port, Wire
from testbed.contract.records import PortCounters
from testbed.lab.network import LabNetwork, interface_indices
from testbed.lab.queues.backend import Backend
from testbed.lab.queues.groups import AdaptiveGroups
from testbed.linux import ip, tc
from testbed.linux.netlink import Netlink
from testbed.linux.qdiscs import Clsact, Netem
from testbed.linux.tc import Element

_UDP: tc.Word = 8, 0x00FF0000, socket.IPPROTO_UDP << 16
_WRITES: list[list[tc.Word]] = [
    [_UDP, (20, 0xFFFF, ROCE_PORT), (28, 0xF0000000, 0)],
    [_UDP, (20, 0xFFFF, UET_PORT), (28, 0xF8000000, 0x10000000)],
]
"""The matches for the data of RoCE and of Ultra Ethernet."""
_WIRE_HANDLE = 0x1_0000


@dataclass
class _Direction:
    """The kernel's side of one `Port`."""

    port: Port
    sender: Netlink
    receiver: Netlink
    sending: list[Element]
    """The port's own qdiscs and classes."""
    receiving: list[Element] = field(default_factory=list)
    """The far end's clsact qdisc and then its netem qdiscs, or nothing if the wire is folded."""
    wire: Wire | None = None
    """The wire as it is now: with its present losses, and a seed that changes with them."""
    condition: Condition | None = None
    has_tc_policer: bool = False
    """True if the clsact qdisc has a policer, whose drops it then counts."""


class Links:
    """The queues and wires of every port, as installed in the kernel.

    The wires lose nothing until `start_losing`, so that connections can open.
    """

    def __init__(self, plan: Plan, network: LabNetwork, backend: Backend) -> None:
        self._plan, self._network, self._backend = plan, network, backend
        self._root, self._config = network.netlink, plan.configs[0]
        self._directions = [self._install(index, port) for index, port in enumerate(plan.ports)]
        self._splice_buses()
        self.groups = AdaptiveGroups(plan)
        self._far_ends = tc.Gauges(
            [(d.receiver, d.receiving[0 if d.has_tc_policer else 1 :]) for d in self._directions]
        )

    def _install(self, index: int, port: Port) -> _Direction:
        sender = receiver = self._root
        if port.wire:
            sender, receiver = (self._network[name].netlink for name in (port.node, port.peer))
            near = self._network[port.node].intfs[port.number].index
        else:
            ip.add_ifb(sender, near := next(interface_indices), f"bus{index}")
        direction = _Direction(port, sender, receiver, [])
        if port.wire:
            direction.wire = dataclasses.replace(port.wire, loss=0, roce_data_loss=0)
        direction.sending = self._elements(index, direction, near)
        for element in direction.sending:
            tc.install(sender, element)
        self._backend.adopt(port, sender, direction.sending)
        if port.wire and not self._backend.folds(port):
            self._lay_wire(index, direction)
        return direction

    def _lay_wire(self, index: int, direction: _Direction) -> None:
        port, wire, netlink = direction.port, direction.port.wire, direction.receiver
        assert wire
        far = self._network[port.peer].intfs[port.peer_number].index
        direction.receiving.append(Element(far, tc.INGRESS_PARENT, tc.INGRESS_HANDLE, Clsact()))
        tc.install(netlink, direction.receiving[0])
        if wire.policer and not self._backend.polices:
            direction.has_tc_policer = True
            overhead = port.overhead + ETHERNET_HEADER_BYTES  # which it does not see
            tc.police(netlink, far, wire.policer.rate, wire.policer.burst, overhead)
        # RoCE's data gets a wire of its own only where it ever meets a different loss.
        later = [c.conditions[index] for c in self._plan.changes if index in c.conditions]
        apart = wire.loss != wire.roce_data_loss or any(c.loss != c.roce_data_loss for c in later)
        for stream in range(1 + apart):
            device = next(interface_indices)
            ip.add_ifb(netlink, device, f"{port.peer}-wire{port.peer_number}{'r' * stream}")
            direction.receiving.append(wire_element(wire, port.overhead, device, 0, stream))
            tc.install(netlink, direction.receiving[-1])
            for match in _WRITES if stream else [[]]:
                tc.redirect(netlink, far, tc.ARRIVING, 3 - stream, match, device)

    def _splice_buses(self) -> None:
        """Between a NIC's port and its wire, packets pass a device that the whole server shares."""
        buses = {(d.port.bus, d.port.role): d.sending[0].interface for d in self._directions}
        for port in self._plan.ports:
            if not (port.bus and port.role == "nic"):
                continue
            link = self._network[port.node].intfs[port.number].link
            inner, outer = (link.indices[name] for name in link.splice)
            for own, other, role in ((inner, outer, BUS_IN), (outer, inner, BUS_OUT)):
                tc.install(self._root, Element(own, tc.INGRESS_PARENT, tc.INGRESS_HANDLE, Clsact()))
                tc.redirect(self._root, own, tc.ARRIVING, 1, [], other)
                tc.redirect(self._root, own, tc.LEAVING, 1, [], buses[port.bus, role])

    def start_losing(self) -> None:
        """Give the wires their loss rates, and reseed them so that set-up leaves no mark."""
        for index, direction in enumerate(self._directions):
            if (wire := direction.port.wire) and (wire.loss or wire.jitter):
                self._set_losses(direction, wire.loss, wire.roce_data_loss)
                self._requeue(index)

    def apply(self, index: int, condition: Condition) -> None:
        """Give the port with this index a new rate and loss, or cut or mend it."""
        direction = self._directions[index]
        direction.condition = condition
        self._set_losses(direction, condition.loss, condition.roce_data_loss)
        self._requeue(index)

    def enforce(self, config: NetworkConfig) -> None:
        """Change every port's queues to another configuration. The queues keep their packets."""
        self._config = config
        for index in range(len(self._directions)):
            self._requeue(index)

    def _elements(self, index: int, direction: _Direction, interface: int) -> list[Element]:
        port, cut = dataclasses.replace(self._config.ports[index], wire=direction.wire), False
        if condition := direction.condition:
            port, cut = dataclasses.replace(port, rate=condition.rate), not condition.up
        return self._backend.elements(index, port, self._config.policy, interface, cut=cut)

    def _requeue(self, index: int) -> None:
        direction = self._directions[index]
        wanted = self._elements(index, direction, direction.sending[0].interface)
        for old, new in zip(direction.sending, wanted, strict=True):
            if new != old:
                tc.install(direction.sender, new, change=True)
        direction.sending = wanted

    def _set_losses(self, direction: _Direction, loss: float, roce_data_loss: float) -> None:
        """Change a wire's losses. If it is folded, they take effect once the port is requeued."""
        assert direction.wire
        wire = direction.wire = dataclasses.replace(
            direction.wire, loss=loss, roce_data_loss=roce_data_loss, seed=direction.wire.seed + 2
        )
        elements = direction.receiving
        for stream, (old, own) in enumerate(
            zip(elements[1:], (loss, roce_data_loss), strict=False)
        ):
            new = wire_element(wire, direction.port.overhead, old.interface, own, stream)
            elements[1 + stream] = new
            tc.install(direction.receiver, new, change=True)

    def altered(self) -> list[Port]:
        """List the ports whose settings in the kernel are not exactly those asked for."""
        return [
            d.port
            for d in self._directions
            if not all(tc.is_installed(d.sender, element) for element in d.sending)
            or not all(tc.is_installed(d.receiver, element) for element in d.receiving)
        ]

    def counters(self) -> list[PortCounters]:
        """Read the counters of each port's queues and wire, in the order of the plan's ports."""
        ports = []
        read = self._backend.counters(), self._far_ends.read()
        for direction, (queues, own), far in zip(self._directions, *read, strict=True):
            policed = far.pop(0).drops if direction.has_tc_policer else own.policed
            if direction.port.wire and not far:
                ports.append(PortCounters(queues, own.delivered, own.lost, own.in_flight, policed))
                continue
            ports.append(
                PortCounters(
                    queues=queues,
                    delivered=sum(wire.packets for wire in far),
                    lost=sum(wire.drops for wire in far),
                    on_the_wire=sum(wire.backlog_packets for wire in far),
                    policed=policed,
                )
            )
        return ports


def wire_element(wire: Wire, overhead: int, interface: int, loss: float, stream: int) -> Element:
    """Make the netem qdisc for a wire. `stream` picks one of its series of random numbers."""
    half = wire.jitter // 2  # netem spreads its jitter both ways
    netem = Netem(
        delay=wire.delay + half,
        jitter=half,
        rate=wire.rate,
        overhead=overhead,
        loss=round(loss * (2**32 - 1)),
        seed=wire.seed + stream,
    )
    return Element(interface, tc.ROOT, _WIRE_HANDLE, netem)
