"""The routes between sites, asked of the controller's own routing at any size.

The controller needs every switch, which a large scenario cannot afford. So it is given a skeleton:
each site as one switch below its borders. `round_trips` and capacity call this.
"""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from controllers import routing
from controllers.network import End, Network, Switch
from testbed.scenario.model import Scenario, of_the_network
from topologies.site import GPU_NETWORK, Site, circuit_ends
from topologies.tiers import BORDER, links_below

UP, DOWN = "up", "down"
_ENDLESS_BPS = 1e18
_MOST_PAIRS = 64


class Bundle(NamedTuple):
    """One direction of a circuit, or of all the links between a border and its site."""

    tier: str
    direction: str
    number: int
    """The number of the circuit or of the border."""


def site_routes(scenario: Scenario, network: str, one: str, other: str) -> Iterator[list[str]]:
    """Yield each sequence of sites that packets may cross while all links work."""
    unfinished = [[one]]
    while unfinished:
        if (sites := unfinished.pop())[-1] == other:
            yield sites
        else:
            peers = _next_sites(scenario, network, other)[sites[-1]]
            unfinished += ([*sites, peer] for peer in reversed(peers))


@of_the_network
def _next_sites(scenario: Scenario, network: str, target: str) -> dict[str, list[str]]:
    skeleton, routed = _of_sites(scenario, network)
    return {
        site: list(dict.fromkeys(skeleton.peer(site, port) for port in hops.ports))
        for site, hops in routing.next_hops(routed, target).items()
    }


@of_the_network
def _of_sites(scenario: Scenario, network: str) -> tuple["_Skeleton", Network]:
    skeleton = _Skeleton(scenario.sites)
    for dci in (dci for dci in scenario.dci.values() if dci.network == network):
        skeleton.join(*dci.between, rate_bps=dci.rate, is_dci=True)
    return skeleton, skeleton.network(weighted=False)


def shares(
    scenario: Scenario,
    network: str,
    sites: tuple[str, str],
    allowed: Callable[[str], Iterable[int]],
    *,
    weighted: bool,
) -> dict[Bundle, float]:
    """Give each bundle's share of the traffic from one site to another.

    `allowed` gives the circuits of a DCI that this traffic may use.
    """
    skeleton, ends = _Skeleton(scenario.sites), borders_of_circuits(scenario)
    bundles: dict[tuple[str, int], Bundle] = {}
    for name, dci in ((name, dci) for name, dci in scenario.dci.items() if dci.network == network):
        directions = ">".join(dci.between), ">".join(reversed(dci.between))
        for circuit in allowed(name):
            borders = []
            for site, number in zip(dci.between, ends[name][circuit], strict=True):
                borders.append(border := f"{site}/{number}")
                if skeleton.add(border):
                    tier = f"{site}/{links_below(BORDER, 2)}"
                    feeding_bps = _feeding_bps(scenario, site)[number] * (network == GPU_NETWORK)
                    up, down = skeleton.join(site, border, rate_bps=feeding_bps or _ENDLESS_BPS)
                    bundles |= {up: Bundle(tier, UP, number), down: Bundle(tier, DOWN, number)}
            rate_bps = dci.limit.rate if dci.limit else dci.rate
            joined = skeleton.join(*borders, rate_bps=rate_bps, is_dci=True)
            for end, direction in zip(joined, directions, strict=True):
                bundles[end] = Bundle(f"dci/{name}", direction, circuit)
    hops = routing.next_hops(skeleton.network(weighted=weighted), sites[1])

    def out_of(switch: str) -> list[tuple[str, int]]:
        return [(switch, port) for port in hops[switch].ports] if switch in hops else []

    found: dict[Bundle, float] = {}
    for end, share in routing.spread(out_of(sites[0]), lambda end: out_of(skeleton.peer(*end))):
        found[bundles[end]] = found.get(bundles[end], 0) + share
    return found


@of_the_network
def _feeding_bps(scenario: Scenario, name: str) -> list[float]:
    """Give the rate of all the links from a site to each of its borders, or 0 if it is its own."""
    site = scenario.sites[name].topology(name)
    if site.is_layered:
        *own, top = site.layers(with_border=True)
        each_bps = site.planes * own[-1].width * top.link_bps[0] if top.role == BORDER else 0
        return [each_bps] * site.exits
    planned = site.blueprint(with_border=True)
    borders = {switch.name for switch in planned.switches if switch.role == BORDER}
    return [
        site.planes
        * sum(bps for _, upper, bps in planned.links if upper == exit and exit in borders)
        for exit in planned.exits
    ]


def inside(
    site: Site, *, with_border: bool, weighted: bool
) -> tuple[Network, list[tuple[End, End]]]:
    """Give one plane of a site's switches, and both ends of each link between them in order."""
    planned = site.blueprint(with_border=with_border)
    skeleton = _Skeleton(switch.name for switch in planned.switches)
    links = [link for link in planned.links if isinstance(link.lower, str)]
    ends = [skeleton.join(str(lower), upper, rate_bps=bps) for lower, upper, bps in links]
    leaves = {switch.name for switch in planned.switches if switch.level == 1}
    return skeleton.network(weighted=weighted, leaves=leaves), ends


@of_the_network
def would_be_weighted(scenario: Scenario) -> bool:
    """Tell whether any workload has parallel paths whose shares would differ by their rates."""
    pairs = {(a.network, a.site, b.site) for w in scenario.workloads for a, b in scenario.zones(w)}
    rates = {(dci.rate, dci.limit) for dci in scenario.dci.values()}
    several = rates and (
        len(rates) > 1 or any(s.topology("").exits > 1 for s in scenario.sites.values())
    )

    def every(dci: str) -> range:
        return range(scenario.dci[dci].circuits)

    for network, one, other in itertools.islice(sorted(pairs), _MOST_PAIRS if several else 0):
        equal, by_rate = (
            shares(scenario, network, (one, other), every, weighted=w) for w in (False, True)
        )
        if any(abs(share - by_rate.get(bundle, 0)) > 1e-6 for bundle, share in equal.items()):
            return True
    for name, settings in scenario.sites.items():
        if not (site := settings.topology(name)).is_layered and not site.adapts:
            plain, weighted = (
                inside(site, with_border=False, weighted=w)[0] for w in (False, True)
            )
            leaves = (leaf for leaf, level in plain.levels.items() if not level)
            if any(routing.next_hops(plain, n) != routing.next_hops(weighted, n) for n in leaves):
                return True
    return False


def borders_of_circuits(scenario: Scenario) -> dict[str, list[tuple[int, ...]]]:
    """For each DCI and circuit, give the number of the border at either end."""
    sites = [site.topology(name) for name, site in scenario.sites.items()]
    return circuit_ends(sites, [dci.topology(name) for name, dci in scenario.dci.items()])


class _Skeleton:
    def __init__(self, switches: Iterable[str]) -> None:
        self._switches: dict[str, Switch] = {}
        for name in switches:
            self.add(name)

    def add(self, name: str) -> bool:
        """Add a switch, and return whether it is new."""
        if is_new := name not in self._switches:
            self._switches[name] = Switch(name, 0, None, {}, {}, frozenset(), exempt=False)
        return is_new

    def join(
        self, one: str, other: str, *, rate_bps: float, is_dci: bool = False
    ) -> tuple[End, End]:
        ends = (one, len(self._switches[one].links)), (other, len(self._switches[other].links))
        for (name, port), far_end in (ends, ends[::-1]):
            switch = self._switches[name]
            switch.links[port], switch.rates[port] = far_end, math.ceil(rate_bps)
            if is_dci:
                self._switches[name] = replace(switch, dci=switch.dci | {port})
        return ends

    def peer(self, switch: str, port: int) -> str:
        return self._switches[switch].links[port][0]

    def network(self, *, weighted: bool, leaves: Container[str] = ()) -> Network:
        switches = {
            name: replace(
                own, rates=own.rates if weighted else {}, hosts={-1: ""} if name in leaves else {}
            )
            for name, own in self._switches.items()
        }
        return Network(switches, bonds=[], policies=(), spray=0, seed=0)
