"""The kinds of port that a scenario has. Their number does not grow with the fabric.

The planner and capacity work out queues and timers once for each kind, and `planner.wires` gives
every port those of its kind.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario, of_the_network
from testbed.support.units import Amount
from topologies.fabric import Cable
from topologies.site import GPU_NETWORK, SCALE_UP, LinkKind, Way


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


def ways_out(scenario: Scenario, zone: Zone) -> list[list[PortKind]]:
    """List the kinds of path from a host to its site's DCIs, with both ports of each link."""
    site = scenario.sites[zone.site].topology(zone.site)
    ways = site.ways_out(zone.group) if zone.network == GPU_NETWORK else [_one_hop(scenario, zone)]
    return [_buses(scenario, zone) + _ports(zone.site, way) for way in ways]


def ways_between(scenario: Scenario, one: Zone, other: Zone) -> list[list[PortKind]]:
    """List the longest kinds of path between two zones of one site, in the same form."""
    if one.network == GPU_NETWORK:
        ways = scenario.sites[one.site].topology(one.site).ways_between(one.group, other.group)
    else:
        ways = [_one_hop(scenario, one) + _one_hop(scenario, other)]
    return [_buses(scenario, one, other) + _ports(one.site, way) for way in ways]


def _one_hop(scenario: Scenario, zone: Zone) -> Way:
    """Give the way up on a network of one switch."""
    site = scenario.sites[zone.site]
    if zone.network == SCALE_UP:
        return (LinkKind("gpu", SCALE_UP, site.scale_up or 0),)
    return (LinkKind("nic", "switch", site.nic_bps(zone.group, zone.network)),)


def _ports(site: str, hops: Iterable[LinkKind]) -> list[PortKind]:
    return [PortKind(site, role, rate_bps) for *roles, rate_bps in hops for role in map(str, roles)]


def _buses(scenario: Scenario, *zones: Zone) -> list[PortKind]:
    crossing = (zone for zone in zones if not zone.group and zone.network != SCALE_UP)
    return [port for zone in crossing for port in bus_ports(scenario, zone.site)]


def blocks_of(scenario: Scenario, port: PortKind) -> tuple[str, ...]:
    """Name the blocks of a class that apply to a kind of port, with the one that wins last."""
    if port.dci:
        return "border", "dci"
    on_a_host = port.is_bus or port.role in (*HOST_ROLES, SCALE_UP)
    return () if on_a_host else (_block_of(scenario, port.site, port.role),)


@of_the_network
def _block_of(scenario: Scenario, site: str, role: str) -> str:
    return scenario.sites[site].block_of(role)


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
        yield from bus_ports(scenario, name)
        yield from _ports(name, site.topology(name).hops(with_border=scenario.has_border(name)))
        networks = [*(site.networks or ()), *([SCALE_UP] if site.scale_up else [])]
        zones = [Zone(name, network) for network in networks]
        zones += (Zone(name, nodes.network, group) for group, nodes in (site.nodes or {}).items())
        for zone in (zone for zone in zones if zone.network != GPU_NETWORK):
            yield from _ports(name, _one_hop(scenario, zone))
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
