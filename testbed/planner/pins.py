"""Which planes and circuits a pinned class may use.

`planner.phases` checks pins, `planner.build` hands them to the controller, and `planner.transports`
and capacity keep to them.
"""

from collections.abc import Iterator

import networkx as nx

from controllers import policy as enforced
from controllers.policy import End
from testbed.planner.classes import Classes
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.separation import Pin
from topologies import Fabric
from topologies.site import GPU_NETWORK


def planes(scenario: Scenario, pin: Pin | None, zone: Zone) -> list[int]:
    """List the planes that a pin allows in a zone. It leaves alone a site with only one plane."""
    count = scenario.sites[zone.site].planes if zone.network == GPU_NETWORK else 1
    chosen = pin.planes if pin and count > 1 else None
    return [plane for plane in range(count) if chosen is None or plane in chosen]


def circuits(scenario: Scenario, pin: Pin, dci: str) -> list[int]:
    """List the circuits of a DCI that a pin allows.

    A bare number in the pin leaves alone a DCI that has only one circuit.
    """
    count, chosen = scenario.dci[dci].circuits, pin.circuits
    if chosen is None or dci in chosen or (count == 1 and any(map(str.isdigit, chosen))):
        return list(range(count))
    return [n for n in range(count) if str(n) in chosen or f"{dci}/{n}" in chosen]


def check(scenario: Scenario, classes: Classes, warnings: list[str]) -> None:
    """Refuse a pin that names a missing path or cuts off a sender, and warn of a needless one."""
    for name, entry in classes.by_name.items():
        if not (pin := entry.pin):
            continue
        path = ("policy", "classes", name, "pin")
        _check_names(scenario, pin, path)
        zones = [Zone(site, GPU_NETWORK) for site in scenario.sites]
        if all(planes(scenario, pin, z) == planes(scenario, None, z) for z in zones) and all(
            len(circuits(scenario, pin, key)) == dci.circuits for key, dci in scenario.dci.items()
        ):
            warnings.append(f"The pin of class '{name}' rules out no path, so it has no effect.")
        for workload in scenario.workloads:
            for ends in scenario.zones(workload):
                sender = scenario.sender(workload, *ends)
                gets_cnps = name == classes.cnp_class and scenario.senders[sender].draws_cnps
                if name in classes.all_of(sender) or gets_cnps:
                    _check_reach(scenario, pin, sender, ends, path)


def _check_names(scenario: Scenario, pin: Pin, path: KeyPath) -> None:
    most_planes = max(site.planes for site in scenario.sites.values())
    if 1 < most_planes <= max(pin.planes or [0]):
        cause = f"no site has a plane {max(pin.planes or [])}"
        raise Problem((*path, "planes"), cause, f"Count from 0: the last is {most_planes - 1}.")
    for text in pin.circuits or ():
        name, _, number = ("", "", text) if text.isdigit() else text.partition("/")
        if name and name not in scenario.dci:
            cause = f"there is no DCI '{name}'"
            raise Problem((*path, "circuits"), cause, suggest(name, scenario.dci))
        counts = [dci.circuits for key, dci in scenario.dci.items() if name in ("", key)]
        if number and int(number) >= (most := max(counts, default=1)) and (name or most > 1):
            cause = f"there is no circuit {text}"
            raise Problem((*path, "circuits"), cause, f"Count from 0: the last is {most - 1}.")


def _check_reach(
    scenario: Scenario, pin: Pin, sender: str, ends: tuple[Zone, Zone], path: KeyPath
) -> None:
    for zone in ends:
        if not planes(scenario, pin, zone):
            cause = f"{zone.site} has none of these planes, and {sender} runs there"
            raise Problem((*path, "planes"), cause, "Add one that it has.")
    graph = scenario.site_graph(ends[0].network).copy()
    graph.remove_edges_from(
        [edge for edge in graph.edges(keys=True) if not circuits(scenario, pin, edge[2])]
    )
    if not nx.has_path(graph, ends[0].site, ends[1].site):
        cause = f"none of them leads from {ends[0].site} to {ends[1].site}, as {sender} needs"
        raise Problem((*path, "circuits"), cause, "Add one that does.")


def enforce(scenario: Scenario, pin: Pin, fabric: Fabric) -> enforced.PathPin:
    """Put a pin in the controller's form: the switch ports that its class must avoid."""

    def avoided() -> Iterator[End]:
        for cable in fabric.cables:
            if any(
                node.plane not in planes(scenario, pin, Zone(node.site, GPU_NETWORK))
                for node in cable.ends
                if node.plane is not None
            ) or (cable.dci and cable.circuit not in circuits(scenario, pin, cable.dci)):
                ends = zip(cable.ends, cable.ports, strict=True)
                yield from ((node.name, port) for node, port in ends if node.role)

    return enforced.PathPin(frozenset(avoided()), falls_back=pin.fallback == "any")
