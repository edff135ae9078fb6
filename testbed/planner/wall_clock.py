"""A scenario's bare fabric, at a scale that a machine can hold on the wall clock.

`cli.shell` calls this to plan the network behind an interactive prompt.
"""

import dataclasses
from collections.abc import Iterator

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.pace import Abilities
from testbed.contract.plan import Plan
from testbed.contract.ports import HOST_ROLES
from testbed.contract.scale import Nanos
from testbed.planner import buffers, classes
from testbed.planner.build import build
from testbed.planner.outline import Outline, outline
from testbed.planner.port_kinds import port_kinds
from testbed.planner.ports import TOO_COARSE
from testbed.scenario.model import ScaleSettings, Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.kinds.command import Command
from topologies.site import GPU_NETWORK

_SHORTEST_FRAME_S = 500e-6
_SLACK = Nanos(2 * 10**6)  # a host's timers are this late now and then
_PLEASANT_RTT_S = 0.2  # with one full queue
_LONGEST_RTT_S = 2.0
_MOST_HOST_PORTS = 512  # every host is told of every other
_ROUND = [digit * 10**power for power in range(8) for digit in (1, 2, 5)]


def fabric_alone(written: Outline) -> tuple[Outline, Plan]:
    """Plan a scenario's fabric without its workloads and events, and give the outline and plan.

    The outline keeps only the warnings that still apply.
    """
    scenario = written.scenario
    ports = sum(site.topology(name).host_ports for name, site in scenario.sites.items())
    if ports > _MOST_HOST_PORTS:
        cause = f"there are {ports} host ports, and a shell takes at most {_MOST_HOST_PORTS}"
        raise Problem(("sites",), cause, "Use fewer servers.")
    bare = scenario.replacing(
        workloads=_stand_ins(scenario), events=[], warmup=0.0, stagger=None, plugins=None
    )
    found, problems = [], []
    for scale in _scales(written):
        try:
            tried = outline(bare.replacing(scale=scale), Abilities(exact_clock=False))
        except Problem as problem:
            problems.append(problem)
            continue
        coarse = [warning for warning in tried.warnings if TOO_COARSE in warning]
        found.append(dataclasses.replace(tried, warnings=coarse))
        if not coarse:
            break
    if not found:
        raise problems[-1]
    return found[-1], dataclasses.replace(build(found[-1]), slack=_SLACK)


def _stand_ins(scenario: Scenario) -> dict[str, Command]:
    """Programs in every site and across every DCI, for the planner to check the queues against."""
    policy, used = scenario.policy, {0, *classes.dscps(scenario).values()}
    pinned = {name for name, entry in policy.classes.items() if entry.pin}
    dscps = [dscp for dscp in sorted(used) if policy.class_of(dscp) not in pinned] or [0]
    places = [(site, site, GPU_NETWORK) for site in scenario.sites]
    places += ((dci.between[0], dci.between[1], dci.network) for dci in scenario.dci.values())
    return {
        f"traffic-{number}-dscp{dscp}": Command.model_validate(
            {"kind": "command", "host": f"{near}/0", "run": f"{{{far}/0}}", "directory": "/"}
            | {"network": network, "dscp": dscp}
        )
        for number, (near, far, network) in enumerate(places)
        for dscp in dscps
    }


def _scales(written: Outline) -> Iterator[ScaleSettings]:
    """Yield the scales to try, which all divide rates by the same factor.

    The later ones have finer queues, and longer delays.
    """
    scenario, asked = written.scenario, written.scenario.scale
    kinds = list(port_kinds(scenario))
    fastest_bps = max(kind.rate_bps for kind in kinds if kind.role in (*HOST_ROLES, "dci"))
    least = _SHORTEST_FRAME_S * fastest_bps / 8 / (scenario.frame_bytes + FRAMING_BYTES)
    if asked.dilation and asked.shrink * asked.dilation >= least:
        yield asked
        return
    slowdown = next((each for each in _ROUND if each >= least), _ROUND[-1])
    rtt_s = 2 * max(kind.delay_s for kind in kinds) + max(
        buffers.of_port(scenario, kind).size_bytes * 8 / kind.rate_bps
        for kind in kinds
        if kind.role not in HOST_ROLES and not kind.is_bus
    )
    dilations = [each for each in _ROUND if each <= slowdown]
    first = max((each for each in dilations if each * rtt_s <= _PLEASANT_RTT_S), default=1)
    for each in dilations:
        if each == first or (each > first and each * rtt_s <= _LONGEST_RTT_S):
            yield ScaleSettings.model_construct(given_shrink=slowdown / each, dilation=each)
