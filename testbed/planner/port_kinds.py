"""The kinds of port that a scenario has. Their number does not grow with the fabric.

The planner and capacity work out queues and timers once for each kind, and `planner.wires` gives
every port those of its kind.
"""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.contract.ports import BUS_IN, BUS_OUT
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.support.units import Amount
from topologies.fabric import Cable
from topologies.site import GPU_NETWORK, SCALE_UP


class PortKind(NamedTuple):
    """A set of ports that are all configured alike."""

    site: str
    role: str
    rate_bps: float
    dci: str | None = None
    delay_s: float = 0
    """The one-way delay of a DCI's circuit. It is 0 for other ports."""

    @property
    def is_bus(self) -> bool:
        return self.role in (BUS_OUT, BUS_IN)

    def __str__(self) -> str:
        if self.is_bus:
            return f"{self.site}'s host buses"
        return f"the DCI {self.dci}" if self.dci else f"{self.site}'s {self.role} ports"


def climb(scenario: Scenario, zone: Zone, *, with_border: bool) -> list[PortKind]:
    """List the ports from a host upward: for each link, the upward one and then the downward."""
    site = scenario.sites[zone.site]
    if zone.network == SCALE_UP:
        return [PortKind(zone.site, role, site.scale_up or 0) for role in ("gpu", SCALE_UP)]
    if zone.network == GPU_NETWORK:
        tiers = site.topology(zone.site).climb(zone.group, with_border=with_border)
    else:
        tiers = [("switch", site.nic_bps(zone.group, zone.network))]
    below = ["nic", *(role for role, _ in tiers)]
    ports = [
        PortKind(zone.site, role, rate_bps)
        for lower, (upper, rate_bps) in zip(below, tiers, strict=False)
        for role in (lower, upper)
    ]
    return bus_ports(scenario, zone.site) + ports if not zone.group else ports


def bus_ports(scenario: Scenario, site: str) -> list[PortKind]:
    """List the two directions of a site's host buses, or nothing if it has no `host_bus`."""
    rate_bps = scenario.sites[site].host_bus
    return [PortKind(site, role, rate_bps) for role in (BUS_OUT, BUS_IN)] if rate_bps else []


def dci_ports(scenario: Scenario, name: str, delay_s: float) -> list[PortKind]:
    """List the ports at the two ends of a DCI's circuit that has this delay."""
    dci = scenario.dci[name]
    return [PortKind(site, "dci", dci.rate, name, delay_s) for site in dci.between]


def port_kinds(scenario: Scenario) -> Iterator[PortKind]:
    """Yield every kind of port in the scenario. A kind may repeat."""
    for name, site in scenario.sites.items():
        networks = [GPU_NETWORK, *(site.networks or ()), *([SCALE_UP] if site.scale_up else [])]
        zones = [Zone(name, network) for network in networks]
        zones += (Zone(name, nodes.network, group) for group, nodes in (site.nodes or {}).items())
        for zone in zones:
            yield from climb(scenario, zone, with_border=scenario.has_border(name))
    for name, dci in scenario.dci.items():
        for delay_s in dci.delays_s:
            yield from dci_ports(scenario, name, delay_s)


def kinds_of_link(scenario: Scenario, cable: Cable) -> list[PortKind]:
    """Give the kind of the port at a link's first end, and of the one at its second."""
    if cable.dci:
        delays_s = scenario.dci[cable.dci].delays_s
        return dci_ports(scenario, cable.dci, delays_s[cable.circuit % len(delays_s)])
    host_role = "gpu" if cable.ends[1].role == SCALE_UP else "nic"
    return [PortKind(end.site, end.role or host_role, cable.rate_bps) for end in cable.ends]


def in_bytes(amount: Amount, scenario: Scenario, port: PortKind | None = None) -> float:
    """Convert a size to production bytes. One in `bdp` needs the DCI port that it is for."""
    if amount.unit == "bdp":
        assert port
        return amount.value * port.rate_bps / 8 * 2 * port.delay_s
    return amount.value * (scenario.frame_bytes if amount.unit == "pkt" else 1)
