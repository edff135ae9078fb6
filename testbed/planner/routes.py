"""The routes between sites, asked of the controller's own routing at any size.

The controller needs every switch, which a large scenario cannot afford. So it is given a skeleton:
each site as one switch below its borders. `round_trips` and capacity call this.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from controllers import routing
from controllers.network import Network, Switch
from testbed.scenario.model import Scenario, of_the_network
from topologies.site import circuit_ends
from topologies.tiers import BORDER, links_below

UP, DOWN = "up", "down"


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
        skeleton.join(*dci.between, is_dci=True)
    return skeleton, skeleton.network


def shares(
    scenario: Scenario, network: str, one: str, other: str, allowed: Callable[[str], Iterable[int]]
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
                    up, down = skeleton.join(site, border, is_dci=False)
                    bundles |= {up: Bundle(tier, UP, number), down: Bundle(tier, DOWN, number)}
            for end, direction in zip(
                skeleton.join(*borders, is_dci=True), directions, strict=True
            ):
                bundles[end] = Bundle(f"dci/{name}", direction, circuit)
    hops = routing.next_hops(skeleton.network, other)

    def out_of(switch: str) -> list[tuple[str, int]]:
        return [(switch, port) for port in hops[switch].ports] if switch in hops else []

    found: dict[Bundle, float] = {}
    for end, share in routing.spread(out_of(one), lambda end: out_of(skeleton.peer(*end))):
        found[bundles[end]] = found.get(bundles[end], 0) + share
    return found


def borders_of_circuits(scenario: Scenario) -> dict[str, list[tuple[int, ...]]]:
    """For each DCI and circuit, give the number of the border at either end."""
    sites = [site.topology(name) for name, site in scenario.sites.items()]
    return circuit_ends(sites, [dci.topology(name) for name, dci in scenario.dci.items()])


class _Skeleton:
    def __init__(self, switches: Iterable[str]) -> None:
        self._links: dict[str, dict[int, tuple[str, int]]] = {name: {} for name in switches}
        self._dci: dict[str, set[int]] = {name: set() for name in self._links}

    def add(self, switch: str) -> bool:
        """Add a switch, and return whether it is new."""
        if is_new := switch not in self._links:
            self._links[switch], self._dci[switch] = {}, set()
        return is_new

    def join(self, *switches: str, is_dci: bool) -> list[tuple[str, int]]:
        ends = [(switch, len(self._links[switch])) for switch in switches]
        for (switch, port), far_end in (ends, ends[::-1]):
            self._links[switch][port] = far_end
            if is_dci:
                self._dci[switch].add(port)
        return ends

    def peer(self, switch: str, port: int) -> str:
        return self._links[switch][port][0]

    @property
    def network(self) -> Network:
        switches = {
            name: Switch(name, 0, None, {}, links, frozenset(self._dci[name]), exempt=False)
            for name, links in self._links.items()
        }
        return Network(switches, bonds=[], policies=(), spray=0, seed=0)
