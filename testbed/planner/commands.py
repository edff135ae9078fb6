"""Users' programs as jobs, and what must be said about them."""

from collections.abc import Iterator
from pathlib import Path

from testbed.contract.plan import Bond, CommandJob, Lane, Peer, Transport
from testbed.contract.scale import Nanos, Scale
from testbed.planner.edge import host_label
from testbed.scenario.endpoints import Endpoint, Zone, zone_of
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem, suggest
from testbed.support.units import roughly
from topologies import Fabric

_DEFAULT_TIMEOUT = Nanos(60 * 10**9)


def check(scenario: Scenario, scale: Scale) -> Iterator[str]:
    if not scenario.commands:
        return
    yield (
        f"This scenario is code: running it runs the programs of {', '.join(scenario.commands)}, "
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
    for name, command in scenario.commands.items():
        if not Path(command.directory).is_dir():
            cause = f"there is no directory {command.directory}"
            raise Problem(("workloads", name, "directory"), cause, "Check the path.")
        for text, site in command.mentions():
            if site not in scenario.sites:
                yield (
                    f"{name} gets {{{text}}} as it stands, because there is no site '{site}'. "
                    + suggest(site, scenario.sites)
                )


def check_planes(jobs: list[CommandJob]) -> None:
    """A host has one route to each address, for all its programs."""
    first: dict[tuple[Bond, Bond, int], tuple[str, int]] = {}
    for job in jobs:
        for far, lane, _ in (peer for peer in job.peers if peer.bond != job.host):
            name, port = first.setdefault(
                (job.host, far, lane.destination), (job.name, lane.source)
            )
            if port != lane.source:
                cause = f"it and {name} join the same two hosts, but may not use the same plane"
                raise Problem(("workloads", job.name), cause, "Move one to another host.")


def job(
    scenario: Scenario,
    scale: Scale,
    transports: dict[tuple[str, frozenset[Zone]], Transport],
    fabric: Fabric,
    name: str,
) -> CommandJob:
    command = scenario.commands[name]
    network, (host, *others) = scenario.company[name]

    def bond(end: Endpoint) -> Bond:
        return fabric.named[host_label(end, network)], network

    def peer(end: Endpoint) -> Peer:
        near, far = zone_of(host, network), zone_of(end, network)
        transport = transports[name, frozenset((near, far))]
        return Peer(bond(end), Lane(*transport.lanes[0][:: 1 if near <= far else -1]), transport)

    def address(end: Endpoint) -> str:
        port = 0 if bond(end) == bond(host) else peer(end).lane.destination
        return fabric.bonds[bond(end)][port].address

    timeout = max(scale.time(command.timeout), Nanos(1)) if command.timeout else _DEFAULT_TIMEOUT
    peers = tuple(map(peer, others or [host]))
    return CommandJob(
        name=name,
        start=scale.time(scenario.start_s(name)),
        count=None,
        duration=max(scale.time(command.duration), Nanos(1)) if command.duration else None,
        until=command.until,
        connections=(),
        host=bond(host),
        arguments=command.arguments(scenario.sites, address),
        directory=command.directory,
        timeout=None if command.serves else timeout,
        peers=peers,
    )
