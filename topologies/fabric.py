"""Sites joined by DCIs, as a Mininet topology."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any, NamedTuple

from mininet.topo import Topo

from topologies.site import GPU_NETWORK, SCALE_UP, Dci, Nodes, Site

_NETWORK = IPv4Network("10.0.0.0/8")
_SUBNET_BITS = 12
MOST_SWITCHES = _NETWORK.num_addresses // 2**_SUBNET_BITS - 1


class HostPort(NamedTuple):
    number: int
    address: str
    switch: str
    switch_port: int


class Fabric(Topo):  # type: ignore[misc]
    """One host per GPU, per node, and per server on each side network.

    Mininet's names are short (`h1`, `s1`) because interface names are made from them. The names
    that users see are each node's `label`: `east/0/1`, `east/leaf0`. Every link has a `rate_bps`,
    and a DCI's links have `dci` and `circuit` too.

    Each port of a host has an address in the subnet of its switch, so that one route can stand
    for all of that switch's hosts. A host's ports on one network, one per plane, form a bond: they
    share a MAC, and any of them takes packets for the others' addresses.
    """

    def build(self, sites: Sequence[Site], dcis: Sequence[Dci] = ()) -> None:
        self.named: dict[str, str] = {}
        """Mininet's names, by label."""
        self.bonds: dict[tuple[str, str], list[HostPort]] = defaultdict(list)
        """By host and network."""
        self._counts: Counter[str] = Counter()
        joined = {dci.between[end] for dci in dcis for end in (0, 1) if dci.network == GPU_NETWORK}
        borders = {}
        for site in sites:
            borders[site.name, GPU_NETWORK] = site.build(self, with_border=site.name in joined)
            self._add_scale_up(site)
            for network in site.networks:
                switch = self._add_side_network(site, network.name, network.nic_bps)
                borders[site.name, network.name] = [switch]
        for dci in dcis:
            for circuit in range(dci.circuits):
                choices = (borders[name, dci.network] for name in dci.between)
                ends = [
                    among[(self._count(f"ends/{among[0]}") - 1) % len(among)] for among in choices
                ]
                self.addLink(*ends, rate_bps=dci.rate_bps, dci=dci.name, circuit=circuit)

    def label(self, node: str) -> str:
        return str(self.nodeInfo(node)["label"])

    def add_tier(self, site: Site, role: str, count: int, plane: int | None = None) -> list[str]:
        place = site.name if plane is None or site.planes == 1 else f"{site.name}/plane{plane}"
        return [
            self._add_switch(site, f"{place}/{role}{index}", role, GPU_NETWORK, plane=plane)
            for index in range(count)
        ]

    def attach_gpu(self, site: Site, server: int, gpu: int, switch: str) -> None:
        label = f"{site.name}/{server}/{gpu}"
        self._attach(site, label, switch, site.nic_bps, server=server, gpu=gpu)

    def attach_nodes(self, site: Site, group: Nodes, switch: str) -> None:
        for index in range(group.count):
            self._attach(site, f"{site.name}/{group.name}/{index}", switch, group.nic_bps)

    def join_tiers(self, lower: list[str], upper: list[str], rate_bps: float) -> None:
        for below in lower:
            for above in upper:
                self.addLink(below, above, rate_bps=rate_bps)

    def wiring(self) -> dict[str, Any]:
        """The graph in the form that the controller reads; see `controllers.network`."""
        switches: dict[str, dict[str, Any]] = {
            name: {"dpid": int(self.nodeInfo(name)["dpid"], 16), "links": {}, "hosts": {}}
            for name in self.switches()
        }
        for name, switch in switches.items():
            if self.nodeInfo(name)["role"] == SCALE_UP:
                switch["exempt"] = True
        for one, other, link in self.links(withInfo=True):
            if self.isSwitch(one) and self.isSwitch(other):
                ends = [link["node1"], link["port1"]], [link["node2"], link["port2"]]
                for (name, port), far_end in (ends, ends[::-1]):
                    switches[name]["links"][str(port)] = far_end
                    if "dci" in link:
                        switches[name].setdefault("dci", []).append(port)
        for ports in self.bonds.values():
            for port in ports:
                switches[port.switch]["hosts"][str(port.switch_port)] = port.address
                switches[port.switch]["subnet"] = str(self._subnet(port.switch))
        bonds = [[port.address for port in ports] for ports in self.bonds.values() if ports[1:]]
        return {"switches": switches, "bonds": bonds}

    def _count(self, what: str) -> int:
        self._counts[what] += 1
        return self._counts[what]

    def _add_switch(self, site: Site, label: str, role: str, network: str, **about: Any) -> str:
        number = self._count("switches")
        self.named[label] = self.addSwitch(
            f"s{number}",
            dpid=f"{number:016x}",
            protocols="OpenFlow13",
            **{"label": label, "site": site.name, "role": role, "network": network, **about},
        )
        return self.named[label]

    def _attach(self, site: Site, label: str, switch: str, rate_bps: float, **about: Any) -> None:
        """Give a host a port on `switch`. Its first port makes the host."""
        place = self._count(f"hosts/{switch}")
        if place >= 1 << _SUBNET_BITS:
            raise ValueError(f"a switch of {site.name} has more hosts than its subnet holds")
        address = self._subnet(switch)[place]
        if label not in self.named:
            self.named[label] = self.addHost(
                f"h{self._count('hosts')}",
                ip=f"{address}/{_NETWORK.prefixlen}",
                mac="02:00:" + address.packed.hex(":"),
                **{"label": label, "site": site.name, **about},
            )
        host = self.named[label]
        number = len(self.ports.get(host, ()))
        self.addLink(host, switch, rate_bps=rate_bps)
        port = HostPort(number, str(address), *self.ports[host][number])
        self.bonds[host, self.nodeInfo(switch)["network"]].append(port)

    def _add_scale_up(self, site: Site) -> None:
        if not site.scale_up_bps:
            return
        for server in range(site.servers):
            label = f"{site.name}/{server}/{SCALE_UP}"
            switch = self._add_switch(site, label, SCALE_UP, SCALE_UP)
            for gpu in range(site.gpus):
                self._attach(site, f"{site.name}/{server}/{gpu}", switch, site.scale_up_bps)

    def _add_side_network(self, site: Site, name: str, nic_bps: float) -> str:
        switch = self._add_switch(site, f"{site.name}/{name}", "switch", name)
        for server in range(site.servers):
            self._attach(site, f"{site.name}/{server}/{name}", switch, nic_bps, server=server)
        for group in site.nodes:
            if group.network == name:
                self.attach_nodes(site, group, switch)
        return switch

    def _subnet(self, switch: str) -> IPv4Network:
        first: IPv4Address = _NETWORK[int(self.nodeInfo(switch)["dpid"], 16) << _SUBNET_BITS]
        return IPv4Network((first, 32 - _SUBNET_BITS))
