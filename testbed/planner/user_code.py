"""Warnings and checks for a scenario that runs the user's plug-ins or programs.

`planner.outline`, `planner.build`, `capacity.planning` and `cli.shell` call this.
"""

from collections.abc import Iterator

from testbed.contract.connections import Bond
from testbed.contract.jobs import CommandJob
from testbed.contract.scale import Scale
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.support.units import roughly


def about_plugins(scenario: Scenario) -> str:
    """Say that a scenario with plug-ins is code."""
    return (
        "This scenario is code: even checking it runs the plug-ins "
        f"{', '.join(scenario.plugins or ())}, with your rights. Read them first."
    )


def check(scenario: Scenario, scale: Scale) -> Iterator[str]:
    """Yield the warnings about a scenario's plug-ins and programs."""
    if scenario.plugins:
        yield about_plugins(scenario)
    if not scenario.programs:
        return
    yield (
        f"This scenario is code: running it runs the programs of {', '.join(scenario.programs)}, "
        "with your rights. Read them first."
    )
    if (slowdown := scale.shrink * scale.dilation) > 1:
        seen = [f"rates {slowdown:.10g} times lower than production's"]
        seen += [f"a byte stands for {scale.shrink:.10g}"] * (scale.shrink > 1)
        if scale.dilation > 1:
            second = roughly(1 / scale.dilation, "s")
            seen += [f"delays {scale.dilation:.10g} times as long", f"a second stands for {second}"]
        yield f"Programs see the emulation's own units: {'; '.join(seen)}."
    if not scenario.scale.dilation and scale.dilation > 1:
        yield (
            "The planner chose that dilation, and may choose another when a setting changes. If a "
            "program sleeps, paces itself or runs for a time, set scale.dilation."
        )
    if any(rule.port or rule.protocol for rule in scenario.policy.edge or ()):
        yield (
            "A program's ports and protocols are not known ahead, so edge rules may put its "
            "packets in another class than the one shown. The rules' own counts tell."
        )


def check_planes(jobs: list[CommandJob]) -> None:
    """Refuse programs that need different planes between the same two hosts.

    A host has one route to each address, for all its programs.
    """
    first: dict[tuple[Bond, Bond, int], tuple[str, int]] = {}
    for job in jobs:
        for far, lane, _ in (peer for peer in job.peers if peer.bond != job.host):
            name, port = first.setdefault(
                (job.host, far, lane.destination), (job.name, lane.source)
            )
            if port != lane.source:
                cause = f"it and {name} join the same two hosts, but may not use the same plane"
                raise Problem(("workloads", job.name), cause, "Move one to another host.")
