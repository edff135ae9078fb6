"""The Mininet network.

Stock Mininet starts a shell for every node and several commands for every interface, and ignores
their failures. These node and link classes make the same namespaces, veth pairs and bridges
through netlink, so a failure raises and no text ever reaches a shell.
"""

import itertools
import json
import os
from ipaddress import IPv4Interface
from pathlib import Path
from typing import Any

import mininet.link
import mininet.net
import mininet.node

import controllers
from testbed.lab.services import OpenVSwitch, Service
from testbed.linux import ip
from testbed.linux.namespace import Namespace, sysctl
from testbed.linux.netlink import Netlink
from testbed.plan.model import Plan
from testbed.traffic.driver.host import Host as DriverHost

_OPENFLOW_PORT = 6653
_LOOPBACK = 1
_TCP_SETTINGS = {
    "tcp_slow_start_after_idle": 0,  # idleness is judged on the undilated clock
    "tcp_autocorking": 0,
    "tcp_ecn": 2,
}

interface_indices = itertools.count(100_000)
"""Chosen here, well clear of the kernel's own, so that none has to be looked up."""


class _Shelless(mininet.node.Node):  # type: ignore[misc]
    isSetup = True

    def startShell(self, mnopts: str | None = None) -> None:
        self.namespace: Namespace = (
            Namespace.create() if self.inNamespace else self.params["root"][0]
        )
        if self.inNamespace:
            with self.namespace.entered():
                self.netlink = Netlink()
        else:
            self.netlink = self.params["root"][1]


class Host(_Shelless, mininet.node.Host):  # type: ignore[misc]
    def config(self, mac: str, min_timeout_ms: int, **params: Any) -> None:
        interface, address = self.defaultIntf(), IPv4Interface(params["ip"])
        interface.ip, interface.mac = str(address.ip), mac
        ip.set_mac(self.netlink, interface.index, mac)
        ip.add_address(self.netlink, interface.index, address, min_timeout_ms)
        with self.namespace.entered():
            for name, value in _TCP_SETTINGS.items():
                sysctl(f"net.ipv4.{name}", value)


class Interface(mininet.link.Intf):  # type: ignore[misc]
    def config(self, **params: Any) -> None:
        self.index: int = self.link.indices[self.name] if self.link else _LOOPBACK
        ip.set_up(self.node.netlink, self.index)


class Link(mininet.link.Link):  # type: ignore[misc]
    def __init__(self, node1: Any, node2: Any, mtu: int, **params: Any) -> None:
        self._mtu = mtu
        self.indices: dict[str, int] = {}
        super().__init__(node1, node2, **params)

    def makeIntfPair(
        self, name1: str, name2: str, mac1: str, mac2: str, node1: Any, node2: Any, **_: Any
    ) -> None:
        self.indices = {name: next(interface_indices) for name in (name1, name2)}
        ends = (
            ip.veth_end(self.indices[name], name, self._mtu, node.namespace)
            for name, node in ((name1, node1), (name2, node2))
        )
        ip.add_veth(node1.netlink, *ends)


class Switch(_Shelless, mininet.node.Switch):  # type: ignore[misc]
    def __init__(self, name: str, dpid: str, **params: Any) -> None:
        mininet.node.Node.__init__(self, name, **params)  # Switch's own would run ifconfig
        self.dpid = dpid
        self.commands: list[str] = []

    def start(self, controllers: list["Controller"]) -> None:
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
    def batchStartup(cls, switches: list["Switch"]) -> list["Switch"]:
        # With any other QoS type, Open vSwitch replaces the qdiscs of its ports.
        qos = ["--", "--id=@untouched", "create", "QoS", "type=linux-noop"]
        commands = list(qos)
        for switch in switches:
            commands += switch.commands
            if len(commands) > 20_000 or switch is switches[-1]:
                switch.params["ovs"].vsctl(commands)
                commands = list(qos)
        return switches


class Controller:
    """The app of `controllers`, in a process of its own."""

    name = "controller"
    target = f"tcp:127.0.0.1:{_OPENFLOW_PORT}"

    def __init__(self, plan: Plan, python: str, scratch: Path, logs: Path) -> None:
        description = scratch / "network.json"
        network = {
            "seed": plan.seed,
            "queues": plan.queue_of_dscp,
            "default_queue": plan.default_queue,
            "switches": plan.fabric.wiring(),
        }
        description.write_text(json.dumps(network))
        launcher = Path(controllers.__file__).with_name("launch.py")
        self.service = Service(
            self.name,
            [python, "-E", "-P", str(launcher), str(_OPENFLOW_PORT)],
            logs,
            env=os.environ | {"FABRICLAB_NETWORK": str(description)},
        )

    def start(self) -> None:
        self.service.wait_until(lambda: bool(self.version()), "start")

    def wait_for_rules(self) -> None:
        """Open vSwitch's own `is_connected` is refreshed too rarely to go by."""
        self.service.wait_until(lambda: "ready" in self._said(), "install its rules")

    def version(self) -> str:
        return next((line for line in self._said() if line.startswith(("os-ken ", "ryu "))), "")

    def _said(self) -> list[str]:
        return self.service.log.read_text(errors="replace").splitlines()


class Network(mininet.net.Mininet):  # type: ignore[misc]
    def __init__(self, plan: Plan, ovs: OpenVSwitch, controller: Controller) -> None:
        mininet.net.Mininet.inited = True  # or it would change the machine's limits and sysctls
        self._plan = plan
        self.netlink = Netlink()
        ip.set_up(self.netlink, _LOOPBACK)
        root = Namespace(), self.netlink
        min_timeout_ms = max(1, round(plan.tcp_min_timeout / 1e6))
        super().__init__(
            plan.fabric,
            host=lambda name, **params: Host(name, min_timeout_ms=min_timeout_ms, **params),
            switch=lambda name, **params: Switch(name, root=root, ovs=ovs, **params),
            link=lambda one, other, **params: Link(one, other, plan.mtu, **params),
            intf=Interface,
            controller=None,
        )
        self.controllers.append(controller)

    def staticArp(self) -> None:
        """Only between hosts that will talk, so that it does not grow with the square."""
        pairs = {(c.source, c.destination) for c in self._plan.connections}
        for one, other in sorted(pairs | {pair[::-1] for pair in pairs}):
            host, peer = self[one], self[other]
            ip.add_neighbour(host.netlink, host.defaultIntf().index, peer.IP(), peer.MAC())

    def driver_hosts(self) -> dict[str, DriverHost]:
        rates = {port.node: port.rate for port in self._plan.ports if port.role == "nic"}
        return {
            h.name: DriverHost(h.namespace, h.defaultIntf().name, h.IP(), h.MAC(), rates[h.name])
            for h in self.hosts
        }
