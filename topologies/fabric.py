"""Sites joined by DCIs, as a Mininet topology."""

from collections import Counter
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from mininet.topo import Topo

from topologies.site import Dci, Site

_NETWORK = IPv4Network("10.0.0.0/8")
_SUBNET_BITS = 12


class Fabric(Topo):  # type: ignore[misc]
    """One host per GPU, each with one NIC.

    Mininet's names are short (`h1`, `s1`) because interface names are made from them. The names
    that users see are each node's `label`: `east/0/1`, `east/leaf0`. Every link has a `rate_bps`,
    and a DCI's links have `dci` and `circuit` too. The hosts of one switch share a subnet, so
    that a route can stand for all of them.
    """

    def build(self, sites: Sequence[Site], dcis: Sequence[Dci] = ()) -> None:
        self._switch_count = 0
        self._hosts_on: Counter[str] = Counter()
        self._host_count = 0
        joined = {name for dci in dcis for name in dci.between}
        borders = {site.name: site.build(self, with_border=site.name in joined) for site in sites}
        ends_taken: Counter[str] = Counter()
        for dci in dcis:
            for circuit in range(dci.circuits):
                ends = [borders[s][ends_taken[s] % len(borders[s])] for s in dci.between]
                ends_taken.update(dci.between)
                self.addLink(*ends, rate_bps=dci.rate_bps, dci=dci.name, circuit=circuit)

    def add_tier(self, site: Site, role: str, count: int) -> list[str]:
        switches = []
        for index in range(count):
            self._switch_count += 1
            switches.append(
                self.addSwitch(
                    f"s{self._switch_count}",
                    dpid=f"{self._switch_count:016x}",
                    label=f"{site.name}/{role}{index}",
                    site=site.name,
                    role=role,
                    protocols="OpenFlow13",
                )
            )
        return switches

    def add_gpu(self, site: Site, server: int, gpu: int, switch: str) -> None:
        self._host_count += 1
        self._hosts_on[switch] += 1
        if self._hosts_on[switch] >= 1 << _SUBNET_BITS:
            raise ValueError(f"a switch of {site.name} has more hosts than its subnet holds")
        address = self._subnet(switch)[self._hosts_on[switch]]
        host = self.addHost(
            f"h{self._host_count}",
            ip=f"{address}/{_NETWORK.prefixlen}",
            mac="02:00:" + address.packed.hex(":"),
            label=f"{site.name}/{server}/{gpu}",
            site=site.name,
            role="nic",
        )
        self.addLink(host, switch, rate_bps=site.nic_bps)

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
            for port, (peer, _) in self.ports[name].items():
                if self.isSwitch(peer):
                    switch["links"][str(port)] = peer
                else:
                    switch["hosts"][str(port)] = self.nodeInfo(peer)["ip"].split("/")[0]
                    switch["subnet"] = str(self._subnet(name))
        return switches

    def _subnet(self, switch: str) -> IPv4Network:
        first: IPv4Address = _NETWORK[int(self.nodeInfo(switch)["dpid"], 16) << _SUBNET_BITS]
        return IPv4Network((first, 32 - _SUBNET_BITS))
