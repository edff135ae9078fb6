"""Sites joined by DCIs, as a Mininet topology.

The planner lays one out for each run, the lab builds it, and `custom` gives it to stock Mininet.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple, NotRequired, TypedDict

from mininet.topo import Topo

from topologies.site import GPU_NETWORK, SCALE_UP, Dci, Nodes, Site, circuit_ends
from topologies.tiers import BORDER, links_below

_NETWORK = IPv4Network("10.0.0.0/8")
_SUBNET_BITS = 12
MOST_SWITCHES = _NETWORK.num_addresses // 2**_SUBNET_BITS - 1


class HostPort(NamedTuple):
    """One port of a host, and the switch port that faces it."""

    number: int
    address: str
    switch: str
    switch_port: int


class NodeInfo(NamedTuple):
    """The names of a host or a switch, and its place in the fabric."""

    name: str
    """Mininet's name for it, such as `s1`."""
    label: str
    """The name that users see, such as `east/leaf0`."""
    site: str
    role: str = ""
    """The role of a switch. A host has none."""
    level: int = 0
    """The node's height: 0 for a host, 1 for a switch with hosts, and so on up to the borders."""
    network: str = ""
    """The network of a switch."""
    plane: int | None = None
    server: int | None = None
    """The number of the server that a host is in, or None if it is in no server."""
    rail: int | None = None
    """The rail of a leaf in a rail-aligned fabric."""


class Cable(NamedTuple):
    """One link. Inside a site its first end is the lower one, so a host is always first."""

    ends: tuple[NodeInfo, NodeInfo]
    ports: tuple[int, int]
    rate_bps: float
    dci: str | None
    circuit: int

    @property
    def tier(self) -> str:
        """The name under which results count it, such as `east/spine links` or `dci/metro`."""
        upper = self.ends[1]
        if self.dci:
            return f"dci/{self.dci}"
        own = (
            links_below(upper.role, 1 + bool(self.ends[0].role))
            if upper.network == GPU_NETWORK
            else upper.network
        )
        return f"{upper.site}/{own}"


class SwitchWiring(TypedDict):
    """One switch in the controller's JSON. See `controllers.network`."""

    dpid: int
    links: dict[str, tuple[str, int]]
    hosts: dict[str, str]
    subnet: NotRequired[str]
    dci: NotRequired[list[int]]
    exempt: NotRequired[bool]
    rates: NotRequired[dict[str, int]]
    adapts: NotRequired[bool]


class Wiring(TypedDict):
    """The whole graph in the controller's JSON."""

    switches: dict[str, SwitchWiring]
    bonds: list[list[str]]


class Fabric(Topo):  # type: ignore[misc]
    """The Mininet topology, with one host per GPU, per node, and per server on each side network.

    A NIC that GPUs share is a host too, and their own hosts are then only on the scale-up domain.

    Mininet's names are short (`h1`, `s1`) because interface names are made from them. The names
    that users see are each node's `label`: `east/0/1`, `east/leaf0`.

    Each port of a host has an address in the subnet of its switch, so that one route can stand
    for all of that switch's hosts. A host's ports on one network, one per plane, form a bond: they
    share a MAC, and any of them takes packets for the others' addresses.
    """

    def build(
        self, sites: Sequence[Site], dcis: Sequence[Dci] = (), weighted: bool = False
    ) -> None:
        """Add every node and link. Mininet's constructor calls this with its own arguments.

        If it is `weighted`, the controller is told the links' rates, and its shares follow them.
        """
        self._weighted, self._limits_bps = weighted, {dci.name: dci.limit_bps for dci in dcis}
        self.adapting: set[str] = set()
        """The switches that choose among equal paths by load."""
        self.info: dict[str, NodeInfo] = {}
        """Each node, by Mininet's name for it."""
        self.named: dict[str, str] = {}
        """Mininet's name for each node, by its label."""
        self.bonds: dict[tuple[str, str], list[HostPort]] = defaultdict(list)
        """The ports of each host on each of its networks."""
        self._counts: Counter[str] = Counter()
        joined = {dci.between[end] for dci in dcis for end in (0, 1) if dci.network == GPU_NETWORK}
        borders = {}
        for site in sites:
            borders[site.name, GPU_NETWORK] = self._add_site(site, with_border=site.name in joined)
            self._add_scale_up(site)
            for network in site.networks:
                switch = self._add_side_network(site, network.name, network.nic_bps)
                borders[site.name, network.name] = [switch]
        numbers = circuit_ends(sites, dcis)
        for dci in dcis:
            for circuit, both in enumerate(numbers[dci.name]):
                ends = (borders[s, dci.network][n] for s, n in zip(dci.between, both, strict=True))
                self.addLink(*ends, rate_bps=dci.rate_bps, dci=dci.name, circuit=circuit)

    def label(self, node: str) -> str:
        """Give the name that users see for one of Mininet's nodes."""
        return self.info[node].label

    @cached_property
    def cables(self) -> list[Cable]:
        """Every link, in Mininet's sorted order."""
        return [
            Cable(
                (self.info[link["node1"]], self.info[link["node2"]]),
                (link["port1"], link["port2"]),
                link["rate_bps"],
                link.get("dci"),
                link.get("circuit", 0),
            )
            for _, _, link in self.links(sort=True, withInfo=True)
        ]

    def wiring(self) -> Wiring:
        """Give the graph in the form that the controller reads."""
        switches = {
            name: SwitchWiring(dpid=_number(name), links={}, hosts={}) for name in self.switches()
        }
        for name, switch in switches.items():
            if self.info[name].role == SCALE_UP:
                switch["exempt"] = True
            if name in self.adapting:
                switch["adapts"] = True
        for one, other, link in self.links(withInfo=True):
            if self.isSwitch(one) and self.isSwitch(other):
                ends = (link["node1"], link["port1"]), (link["node2"], link["port2"])
                for (name, port), far_end in (ends, ends[::-1]):
                    switches[name]["links"][str(port)] = far_end
                    if self._weighted:
                        rate_bps = self._limits_bps.get(link.get("dci")) or link["rate_bps"]
                        switches[name].setdefault("rates", {})[str(port)] = math.ceil(rate_bps)
                    if "dci" in link:
                        switches[name].setdefault("dci", []).append(port)
        for ports in self.bonds.values():
            for port in ports:
                switches[port.switch]["hosts"][str(port.switch_port)] = port.address
                switches[port.switch]["subnet"] = str(_subnet(port.switch))
        bonds = [[port.address for port in ports] for ports in self.bonds.values() if ports[1:]]
        return {"switches": switches, "bonds": bonds}

    def _add_site(self, site: Site, *, with_border: bool) -> list[str]:
        """Add a site's GPU network, and return the switches where DCIs may end."""
        planned = site.blueprint(with_border=with_border)
        borders = {each.name: each for each in planned.switches if each.role == BORDER}
        planes: list[dict[str, str]] = []
        for plane in range(site.planes):
            place = site.name if site.planes == 1 else f"{site.name}/plane{plane}"
            own = {
                name: self._add_switch(site, f"{place}/{name}", role, GPU_NETWORK, level, plane)
                for name, role, level in planned.switches
                if role != BORDER
            }
            planes.append(own)
            for lower, upper, rate_bps in planned.links:
                if isinstance(lower, int):
                    self._attach_nic(site, lower, own[upper], rate_bps)
                elif upper in own:
                    self.addLink(own[lower], own[upper], rate_bps=rate_bps)
        shared = {
            name: self._add_switch(site, f"{site.name}/{name}", role, GPU_NETWORK, level)
            for name, role, level in borders.values()
        }
        for plane, own in enumerate(planes):
            own |= shared
            for lower, upper, rate_bps in planned.links:
                if upper in shared and not (plane and lower in shared):
                    self.addLink(own[str(lower)], own[upper], rate_bps=rate_bps)
        if site.adapts:
            self.adapting.update(name for own in planes for name in own.values())
        return [planes[0][name] for name in planned.exits]

    def _attach_nic(self, site: Site, number: int, leaf: str, rate_bps: float) -> None:
        server, rail = divmod(number, site.nics_a_server)
        in_server = server < site.servers
        label = f"{site.name}/{site.nic_name(number)}"
        self._attach(site, label, leaf, rate_bps, server if in_server else None)
        if in_server and site.follows_rails:
            self.info[leaf] = self.info[leaf]._replace(rail=rail)

    def _add_scale_up(self, site: Site) -> None:
        if not site.scale_up_bps:
            return
        for server in range(site.servers):
            switch = self._add_switch(site, f"{site.name}/{server}/{SCALE_UP}", SCALE_UP, SCALE_UP)
            for gpu in range(site.gpus):
                self._attach(site, f"{site.name}/{server}/{gpu}", switch, site.scale_up_bps, server)

    def _add_side_network(self, site: Site, name: str, nic_bps: float) -> str:
        switch = self._add_switch(site, f"{site.name}/{name}", "switch", name)
        for server in range(site.servers):
            self._attach(site, f"{site.name}/{server}/{name}", switch, nic_bps, server)
        for group in site.nodes:
            if group.network == name:
                self._attach_nodes(site, group, switch)
        return switch

    def _add_switch(
        self,
        site: Site,
        label: str,
        role: str,
        network: str,
        level: int = 1,
        plane: int | None = None,
    ) -> str:
        number = self._count("switches")
        name: str = self.addSwitch(
            f"s{number}", dpid=f"{number:016x}", protocols="OpenFlow13", label=label
        )
        self.named[label] = name
        self.info[name] = NodeInfo(name, label, site.name, role, level, network, plane)
        return name

    def _attach_nodes(self, site: Site, group: Nodes, switch: str) -> None:
        for index in range(group.count):
            self._attach(site, f"{site.name}/{group.name}/{index}", switch, group.nic_bps, None)

    def _attach(
        self, site: Site, label: str, switch: str, rate_bps: float, server: int | None
    ) -> None:
        """Give a host a port on `switch`. Its first port makes the host."""
        place = self._count(f"hosts/{switch}")
        if place >= 1 << _SUBNET_BITS:
            raise ValueError(f"a switch of {site.name} has more hosts than its subnet holds")
        address = _subnet(switch)[place]
        if label not in self.named:
            self.named[label] = name = self.addHost(
                f"h{self._count('hosts')}",
                ip=f"{address}/{_NETWORK.prefixlen}",
                mac="02:00:" + address.packed.hex(":"),
                label=label,
            )
            self.info[name] = NodeInfo(name, label, site.name, server=server)
        host = self.named[label]
        number = len(self.ports.get(host, ()))
        self.addLink(host, switch, rate_bps=rate_bps)
        port = HostPort(number, str(address), *self.ports[host][number])
        self.bonds[host, self.info[switch].network].append(port)

    def _count(self, what: str) -> int:
        self._counts[what] += 1
        return self._counts[what]


def _number(switch: str) -> int:
    return int(switch.removeprefix("s"))


def _subnet(switch: str) -> IPv4Network:
    first: IPv4Address = _NETWORK[_number(switch) << _SUBNET_BITS]
    return IPv4Network((first, 32 - _SUBNET_BITS))
