"""The fabric as a graph, for a scenario that is small enough to emulate.

`planner.outline`, `planner.phases` and `planner.build` lay it out. Sweeps and capacity check the
limits on its size.
"""

from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from topologies import Fabric
from topologies.fabric import MOST_SWITCHES

MANY_PACKETS = 10**7
"""The packets from which a run draws a warning, or is scaled down if it may be."""
MOST_PACKETS = 10**9
PACKETS_PER_MINUTE = {"kernel": 4 * 10**6, "python": 10**6}
"""A rough guide to a run's speed, by its NIC. docs/performance.md has the measurements."""
_MOST_HOST_PORTS = 8192
_MOST_SWITCH_LINKS = 20_000


def too_large(scenario: Scenario) -> Problem | None:
    """Give the Problem that says why one machine cannot emulate the fabric, or None if it can."""
    sites = [site.topology(name) for name, site in scenario.sites.items()]
    if (ports := sum(site.host_ports for site in sites)) > _MOST_HOST_PORTS:
        gpus = sum(site.servers * site.gpus for site in sites)
        cause = (
            f"there are {gpus} GPUs and {ports} host ports, and one machine emulates at most "
            f"{_MOST_HOST_PORTS} ports"
        )
        return Problem(
            ("sites",), cause, "Use scale: auto or fewer servers, or lump them with gpus_per_rank."
        )
    links = sum(dci.circuits for dci in scenario.dci.values())
    links += sum(site.switch_links for site in sites)
    if links > _MOST_SWITCH_LINKS:
        cause = f"there are {links} links between switches, and the limit is {_MOST_SWITCH_LINKS}"
        return Problem(("sites",), cause, "Use fewer spines, borders or circuits.")
    return None


def check_cost(scenario: Scenario, packets: int) -> None:
    """Refuse a run that one machine could not hold, or not finish within a day."""
    if problem := too_large(scenario):
        raise problem
    if packets > MOST_PACKETS:
        cause = f"they send {packets:,} packets or more, and a run takes at most {MOST_PACKETS:,}"
        advice = "Raise scale.shrink to what `fabriclab plan` suggests, or send less."
        raise Problem(("workloads",), cause, advice)


def lay_out(scenario: Scenario) -> Fabric:
    """Build the scenario's Mininet topology. Raises a Problem if it is too large."""
    if problem := too_large(scenario):
        raise problem
    try:
        return Fabric(
            [site.topology(name) for name, site in scenario.sites.items()],
            [dci.topology(name) for name, dci in scenario.dci.items()],
            weighted=scenario.version > 1,
        )
    except IndexError:
        cause = f"there are more than {MOST_SWITCHES} switches, so the addresses run out"
        raise Problem(("sites",), cause, "Use fewer leaves or spines.") from None
