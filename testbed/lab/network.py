"""The plan's hosts, switches and links as a Mininet network. `lab.main` builds it.

Stock Mininet starts a shell for every node and several commands for every interface, and ignores
their failures. These node and link classes make the same namespaces, veth pairs and bridges
through netlink, so a failure raises and no text ever reaches a shell.
"""

import contextlib
import itertools
import socket
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Interface, IPv4Network
from typing import Any

import mininet.link
import mininet.net
import mininet.node

from testbed.contract.connections import Bond
from testbed.contract.plan import Plan
from testbed.contract.ports import Port
from testbed.lab.controller import Controller
from testbed.lab.nic.host import NicHost, NicPort
from testbed.lab.services import OpenVSwitch
from testbed.linux import ip
from testbed.linux.namespace import Namespace, sysctl
from testbed.linux.netlink import Netlink

LOOPBACK = 1
_TCP_SETTINGS: dict[str, object] = {
    "tcp_slow_start_after_idle": 0,  # idleness is judged on the undilated clock
    "tcp_autocorking": 0,
    "tcp_ecn": 2,
}

interface_indices = itertools.count(100_000)
"""The indices for new interfaces: well clear of the kernel's own, so none has to be looked up."""


def _without_ipv6() -> None:
    """Switch IPv6 off in this namespace, so that an idle fabric is silent."""
    with contextlib.suppress(FileNotFoundError):
        sysctl("net.ipv6.conf.default.disable_ipv6", 1)


class _Shelless(mininet.node.Node):  # type: ignore[misc]
    isSetup = True

    def startShell(self, mnopts: str | None = None) -> None:
        self.namespace: Namespace = (
            Namespace.create() if self.inNamespace else self.params["root"][0]
        )
        if self.inNamespace:
            with self.namespace.entered():
                self.netlink = Netlink()
                _without_ipv6()
        else:
            self.netlink = self.params["root"][1]


class LabHost(_Shelless, mininet.node.Host):  # type: ignore[misc]
    """A host in a network namespace of its own.

    With several ports, a packet leaves by the one that its mark, or else its source address, names.
    """

    def config(self, mac: str, addresses: dict[int, str], **params: Any) -> None:
        self.mac = mac
        network = IPv4Interface(params["ip"]).network
        for number, address in addresses.items():
            index, table = self.intfs[number].index, self.mark(number) or ip.MAIN_TABLE
            self.intfs[number].ip, self.intfs[number].mac = address, mac
            ip.set_mac(self.netlink, index, mac)
            ip.add_address(self.netlink, index, address)
            if len(addresses) > 1:
                ip.add_rules(self.netlink, address, table)
            ip.set_route(self.netlink, table, network, index, params["min_timeout_ms"])
        self.tune({})

    def tune(self, settings: dict[str, object]) -> None:
        """Set these `net.ipv4` sysctls on the host, on top of the lab's own TCP settings."""
        with self.namespace.entered():
            for name, value in (_TCP_SETTINGS | settings).items():
                sysctl(f"net.ipv4.{name}", value)

    def route(self, number: int, mtu: int, address: str | None = None) -> None:
        """Make port `number` the default for packets to `address`, or to the whole network.

        It takes the packets whose mark and source address name no port. Every port's route gets
        `mtu`.
        """
        network = IPv4Network(address) if address else IPv4Interface(self.params["ip"]).network
        tables = {self.mark(own): own for own in self.intfs if self.mark(own)}
        for table, own in (tables | {ip.MAIN_TABLE: number}).items():
            index = self.intfs[own].index
            ip.set_route(self.netlink, table, network, index, self.params["min_timeout_ms"], mtu)

    def mark(self, number: int) -> int:
        """Give the socket mark that selects a port, which is also its routing table's number.

        A host with one port needs none, and gets 0.
        """
        return 1 + number if len(self.intfs) > 1 else 0


class Interface(mininet.link.Intf):  # type: ignore[misc]
    """A Mininet interface that knows its index, and is brought up through netlink."""

    def config(self, **params: Any) -> None:
        self.index: int = self.link.indices[self.name] if self.link else LOOPBACK
        ip.set_up(self.node.netlink, self.index)


class VethLink(mininet.link.Link):  # type: ignore[misc]
    """A veth pair. One that crosses a host bus is two, whose inner ends `Links` splices."""

    def __init__(self, node1: Any, node2: Any, first: Port, **params: Any) -> None:
        self._first = first
        self.indices: dict[str, int] = {}
        self.splice: tuple[str, ...] = ()
        """The names of the inner ends: the one toward the host, then the one toward the switch."""
        super().__init__(node1, node2, **params)

    def makeIntfPair(
        self, name1: str, name2: str, mac1: str, mac2: str, node1: Any, node2: Any, **_: Any
    ) -> None:
        if self._first.bus:
            self.splice = f"{name1}a", f"{name1}b"
        chain = [(name1, node1), *((name, node2) for name in self.splice), (name2, node2)]
        self.indices = {name: next(interface_indices) for name, _ in chain}
        ends = [
            ip.veth_end(self.indices[name], name, self._first.mtu, node.namespace)
            for name, node in chain
        ]
        for pair in zip(ends[::2], ends[1::2], strict=True):
            ip.add_veth(node1.netlink, *pair)
        for name in self.splice:
            ip.set_up(node2.netlink, self.indices[name])


class LabSwitch(_Shelless, mininet.node.Switch):  # type: ignore[misc]
    """An Open vSwitch bridge. All bridges are created together, in a few `ovs-vsctl` calls."""

    def __init__(self, name: str, dpid: str, **params: Any) -> None:
        mininet.node.Node.__init__(self, name, **params)  # Switch's own would run ifconfig
        self.dpid = dpid
        self.commands: list[str] = []

    def start(self, controllers: list[Controller]) -> None:
        name, (controller,) = self.name, controllers
        self.commands = [
            *("--", f"--id=@{name}", "create", "Controller", f'target="{controller.target}"'),
            *("inactivity_probe=0", "max_backoff=1000", "--", "add-br", name),
            *("--", "set", "Bridge", name, f"controller=@{name}", "fail_mode=secure"),
            f"protocols={self.params['protocols']}",
            f"other_config:datapath-id={self.dpid}",
            "other_config:disable-in-band=true",
        ]
        for number, interface in self.intfs.items():
            self.commands += ["--", "add-port", name, interface.name, "qos=@untouched"]
            self.commands += ["--", "set", "Interface", interface.name, f"ofport_request={number}"]

    @classmethod
    def batchStartup(cls, switches: list["LabSwitch"]) -> list["LabSwitch"]:
        # With any other QoS type, Open vSwitch replaces the qdiscs of its ports.
        qos = ["--", "--id=@untouched", "create", "QoS", "type=linux-noop"]
        commands = list(qos)
        for switch in switches:
            commands += switch.commands
            if len(commands) > 20_000 or switch is switches[-1]:
                switch.params["ovs"].vsctl(commands)
                commands = list(qos)
        return switches


NodeClasses = tuple[type[LabHost], type[LabSwitch]]


class LabNetwork(mininet.net.Mininet):  # type: ignore[misc]
    """The Mininet network of a plan's fabric, without its queues and wires."""

    def __init__(
        self,
        plan: Plan,
        ovs: OpenVSwitch,
        controller: Controller,
        nodes: NodeClasses = (LabHost, LabSwitch),
    ) -> None:
        mininet.net.Mininet.inited = True  # or it would change the machine's limits and sysctls
        self._plan = plan
        self._introduced: set[tuple[Bond, Bond]] = set()
        self._indices = {(port.node, port.number): i for i, port in enumerate(plan.ports)}
        self.netlink = Netlink()
        _without_ipv6()
        ip.set_up(self.netlink, LOOPBACK)
        self._root = Namespace()
        addresses: dict[str, dict[int, str]] = defaultdict(dict)
        for (host, _), ports in plan.fabric.bonds.items():
            addresses[host] |= {port.number: port.address for port in ports}
        timeout = {"min_timeout_ms": max(1, round(plan.tcp_min_timeout / 1e6))}
        root = self._root, self.netlink
        super().__init__(
            plan.fabric,
            host=lambda name, **params: nodes[0](
                name, addresses=addresses[name], **timeout, **params
            ),
            switch=lambda name, **params: nodes[1](name, root=root, ovs=ovs, **params),
            link=lambda one, other, **params: VethLink(
                one, other, plan.ports[self._indices[one.name, params["port1"]]], **params
            ),
            intf=Interface,
            controller=None,
        )
        self.controllers.append(controller)

    def count_blocked(self) -> None:
        """Bring up each bridge's local port, which counts blocked packets only while it is up."""
        for switch in self.switches:
            ip.set_up(self.netlink, socket.if_nametoindex(switch.name))

    def staticArp(self) -> None:
        """Add ARP entries only between hosts that will talk, so that they do not grow as n^2."""
        self.introduce((stream.source, stream.destination) for stream in self._plan.streams)

    def introduce(self, pairs: Iterable[tuple[Bond, Bond]]) -> None:
        """Give the two hosts of each pair static ARP entries for each other."""
        bonds = self._plan.fabric.bonds
        new = {way for pair in pairs for way in (pair, pair[::-1])} - self._introduced
        self._introduced |= new
        for one, other in sorted(new):
            host, mac = self[one[0]], self[other[0]].mac
            for own, far in itertools.product(bonds[one], bonds[other]):
                ip.add_neighbour(host.netlink, host.intfs[own.number].index, far.address, mac)

    def nic_hosts(self) -> dict[Bond, NicHost]:
        """Describe each bond's ports in the form that `lab.nic` needs."""
        return {bond: self._nic_host(bond) for bond in self._plan.fabric.bonds}

    def _nic_host(self, bond: Bond) -> NicHost:
        host, members = self[bond[0]], self._plan.fabric.bonds[bond]
        ports = []
        for member in members:
            interface = host.intfs[member.number]
            splice = interface.link.splice
            exit = (self._root, splice[1]) if splice else (host.namespace, interface.name)
            mark, index = host.mark(member.number), self._indices[host.name, member.number]
            ports.append(NicPort(interface.name, member.address, exit, mark, index))
        rate = self._plan.ports[ports[0].index].rate
        return NicHost(host.namespace, host.mac, tuple(ports), rate)
