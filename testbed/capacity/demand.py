"""What each workload sends in one round, and how many rounds it makes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from testbed.capacity import patterns
from testbed.capacity.messages import Array, Messages, in_groups, merged, mesh, pairs
from testbed.collectives.split import split
from testbed.collectives.steps import Layout
from testbed.contract.plan import Operation, Step
from testbed.contract.scale import Scale
from testbed.planner.jobs import READ_REQUEST
from testbed.planner.port_kinds import in_bytes
from testbed.planner.programs import Programmer
from testbed.planner.training import TrainingProgram
from testbed.scenario.endpoints import Endpoint, Gpu, Zone, select
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.collectives import Collective, Graph
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Checkpoint, Dataset, Flow, Probe, Serving
from testbed.scenario.workloads.training import Training
from topologies.site import GPU_NETWORK


class Hosts:
    """A workload's endpoints, numbered like ranks. A node is a server with one GPU."""

    def __init__(self, ends: Sequence[Endpoint], network: str) -> None:
        numbers: dict[tuple[str, str], int] = {}
        places = ((end[0], "") if isinstance(end, Gpu) else end[:2] for end in ends)
        self.zone = np.array([numbers.setdefault(place, len(numbers)) for place in places])
        self.zones = [Zone(site, network, group) for site, group in numbers]
        self.server = np.array([end.server if isinstance(end, Gpu) else end.number for end in ends])
        on_gpus = network == GPU_NETWORK
        self.gpu = np.array([end.gpu if on_gpus and isinstance(end, Gpu) else 0 for end in ends])


@dataclass(frozen=True)
class Demand:
    hosts: Hosts
    messages: list[Messages]
    """Of one round. They are empty if the workload takes whatever rate it can get."""
    rounds: float | None
    """In a whole run, unless that depends on the run."""
    rounds_per_s: float | None = None
    """Of a steady workload. The others send a round as fast as they can."""

    def rounds_in(self, window_s: float) -> float:
        return self.rounds_per_s * window_s if self.rounds_per_s else 1


def of(scenario: Scenario, name: str) -> Demand:
    workload = scenario.workloads[name]
    if isinstance(workload, Serving):
        return _serving(scenario, name, workload)
    if isinstance(workload, Flow | Checkpoint | Dataset | Probe):
        return _pairwise(scenario, name, workload)
    assert not isinstance(workload, Command)
    programmer = Programmer(scenario, Scale(1, 1), name, [])
    match workload:
        case Collective():
            steps = programmer.collective(workload)
        case Graph():
            steps = programmer.graph(workload)
        case Training():
            steps = TrainingProgram(programmer, workload).steps
    hosts = Hosts(programmer.gpus, GPU_NETWORK)
    messages = _iteration(steps, programmer.gpus, hosts, scenario.along_rails)
    return Demand(hosts, merged(messages), workload.iterations)


def _iteration(
    steps: list[Step], gpus: list[Gpu], hosts: Hosts, along_rails: Sequence[str]
) -> Iterator[Messages]:
    railed = np.array([zone.site in along_rails for zone in hosts.zones])[hosts.zone]
    works: dict[tuple[Sequence[int], ...], Counter[Operation]] = defaultdict(Counter)
    for step in steps:
        if isinstance(step.work, Operation):
            works[step.groups][step.work] += 1
    for groups, operations in works.items():
        for alike in _by_shape(groups, hosts, railed):
            places = [gpus[rank] for rank in alike[0].tolist()]
            channels = range(max(op.channels for op in operations))
            layouts = [Layout(places, n, along_rails) for n in channels]
            for operation, times in operations.items():
                yield from _operation(operation, layouts, alike, times)


def _operation(
    operation: Operation, layouts: list[Layout], groups: Array, times: int
) -> Iterator[Messages]:
    """A channel's chunks differ by a byte at most, so they all count as their mean."""
    pieces = split(operation, layouts)
    for layout in layouts:
        chunks = [piece for piece in pieces if piece.layout is layout and piece.total_bytes]
        if chunks:
            mean = sum(piece.total_bytes for piece in chunks) / len(chunks) / chunks[0].total_bytes
            for each in patterns.of(chunks[0]):
                yield in_groups(each, groups, times * len(chunks), each.size_bytes * mean)


def _by_shape(groups: Sequence[Sequence[int]], hosts: Hosts, railed: Array) -> Iterator[Array]:
    """Rows of ranks that an algorithm cannot tell apart, so that it is worked out only once."""
    by_length = defaultdict(list)
    for group in groups:
        by_length[len(group)].append(group)
    for rows in map(np.array, by_length.values()):
        keys = [_renumbered(hosts.zone[rows]), _renumbered(hosts.server[rows]), hosts.gpu[rows]]
        by_shape = defaultdict(list)
        for index, shape in enumerate(np.hstack([*keys, railed[rows]])):
            by_shape[shape.tobytes()].append(index)
        yield from (rows[indices] for indices in by_shape.values())


def _renumbered(rows: Array) -> Array:
    """Each row's values as 0, 1, 2 and so on, from its lowest."""
    order, found = rows.argsort(), np.empty_like(rows)
    rising = np.take_along_axis(rows, order, 1)
    np.put_along_axis(found, order, (np.diff(rising, prepend=rising[:, :1]) > 0).cumsum(1), 1)
    return found


def _pairwise(
    scenario: Scenario, name: str, workload: Flow | Checkpoint | Dataset | Probe
) -> Demand:
    ends = [end for pair in workload.pairs(scenario.sites) for end in pair]
    hosts = Hosts(ends, scenario.zones(name)[0][0].network)
    sources, destinations = np.arange(len(ends)).reshape(-1, 2).T
    size = in_bytes(workload.size, scenario) if workload.size else 0
    there = pairs(sources, destinations, 1, size)
    if isinstance(workload, Flow):
        return Demand(hosts, [there], 1 if size else None)
    period, rounds = workload.period, None
    if period and workload.duration:
        rounds = round(workload.duration / period, 9)
    if isinstance(workload, Checkpoint):
        return Demand(hosts, [there], workload.count or (rounds and math.ceil(rounds)))
    back = pairs(
        destinations, sources, 1, size if isinstance(workload, Probe) else READ_REQUEST.value
    )
    return Demand(hosts, [there, back], workload.count or rounds, 1 / period if period else None)


def _serving(scenario: Scenario, name: str, workload: Serving) -> Demand:
    """A round is one request, spread evenly over all the pairs that it might be on."""
    clients, servers = (
        list(select(text, scenario.sites, ())) for text in (workload.source, workload.destination)
    )
    hosts = Hosts(clients + servers, scenario.zones(name)[0][0].network)
    asking, answering = np.split(np.arange(len(hosts.zone)), [len(clients)])
    there = mesh(asking, answering, 1, in_bytes(workload.request, scenario))
    to_itself, _ = there.tally([], [hosts.zone, hosts.server, hosts.gpu])
    share = 1 / (len(clients) * len(servers) - to_itself.counts.sum())
    back = mesh(answering, asking, share, in_bytes(workload.response, scenario))
    rate = workload.requests_per_second
    rounds = workload.count or (workload.duration and workload.duration * rate)
    return Demand(hosts, [replace(there, count=share), back], rounds, rate)
