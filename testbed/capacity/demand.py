"""Lists one round of a workload's messages, as arrays of host numbers.

`capacity.planning` asks for each workload's, and `capacity.placing` lays them on the links.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from testbed.capacity.tallies import Array, MessageArrays, as_arrays, in_groups, merged
from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation, split
from testbed.contract.jobs import Step, distinct
from testbed.scenario.endpoints import Endpoint, Gpu, Zone, along_rails
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.base import Demand
from topologies.site import GPU_NETWORK


class NumberedHosts:
    """A workload's endpoints, numbered like ranks. A node is a server with one GPU."""

    def __init__(self, ends: Sequence[Endpoint], network: str) -> None:
        numbers: dict[tuple[str, str], int] = {}
        places = ((end[0], "") if isinstance(end, Gpu) else end[:2] for end in ends)
        self.zone = np.array([numbers.setdefault(place, len(numbers)) for place in places])
        self.zones = [Zone(site, network, group) for site, group in numbers]
        self.server = np.array([end.server if isinstance(end, Gpu) else end.number for end in ends])
        on_gpus = network == GPU_NETWORK
        self.gpu = np.array([end.gpu if on_gpus and isinstance(end, Gpu) else 0 for end in ends])


class Inflation(NamedTuple):
    """The bytes that a library sends for each of payload, between servers and inside one."""

    network: float = 1
    local: float = 1


class Round(NamedTuple):
    """A workload's demand, with all its messages of one round in as few arrays as they allow."""

    demand: Demand
    hosts: NumberedHosts
    messages: list[tuple[MessageArrays, Inflation]]


def of(scenario: Scenario, name: str) -> Round | None:
    """Ask a workload for its demand, which is None if it is not known before a run."""
    if not (demand := scenario.workloads[name].demand(scenario.context(name))):
        return None
    hosts = NumberedHosts(demand.endpoints, demand.network)
    gpus = scenario.ranks.get(name, [])
    by_factor = defaultdict(list)
    for messages, factor in _iteration(demand.steps, gpus, hosts, along_rails(scenario.sites)):
        by_factor[factor].append(messages)
    of_steps = [(each, factor) for factor, own in by_factor.items() for each in merged(own)]
    return Round(
        demand, hosts, [(as_arrays(each), Inflation()) for each in demand.messages] + of_steps
    )


def _iteration(
    steps: Sequence[Step], gpus: list[Gpu], hosts: NumberedHosts, along_rails: Sequence[str]
) -> Iterator[tuple[MessageArrays, Inflation]]:
    railed = np.array([zone.site in along_rails for zone in hosts.zones])[hosts.zone]
    works: dict[tuple[Sequence[int], ...], Counter[Operation]] = defaultdict(Counter)
    for step, _, times in distinct(steps):
        if step.by_group:
            for operation in {id(each): each for each in step.by_group}.values():
                works[tuple(g for own, g in step.calls() if own is operation)][operation] += times
        elif step.operation:
            works[step.groups][step.operation] += times
    alike: dict[tuple[Operation, int, bytes], list[Array]] = defaultdict(list)
    for groups, operations in works.items():
        for shape, rows in _by_shape(groups, hosts, railed):
            for operation, times in operations.items():
                alike[operation, times, shape].append(rows)
    for (operation, times, _), own in alike.items():
        places = [gpus[rank] for rank in own[0][0].tolist()]
        layouts = [Layout(places, n, along_rails) for n in range(operation.channels)]
        # NCCL's slices are left uncut, since they add few headers to those of the packets.
        whole, call, rows = dataclasses.replace(operation, pieces=1), operation.nccl, np.vstack(own)
        more = Inflation(call.network.inflation, call.local.inflation) if call else Inflation()
        for each in merged(_operation(whole, layouts, times)):
            yield in_groups(each.summed(), rows), more


def _operation(operation: Operation, layouts: list[Layout], times: int) -> Iterator[MessageArrays]:
    """A channel's chunks differ by a byte at most, so they all count as their mean."""
    pieces = split(operation, layouts)
    for layout in layouts:
        chunks = [piece for piece in pieces if piece.layout is layout and piece.total_bytes]
        if chunks:
            mean = sum(piece.total_bytes for piece in chunks) / len(chunks) / chunks[0].total_bytes
            for each in chunks[0].messages():
                size_bytes, count = each.size_bytes * mean, each.times * times * len(chunks)
                yield as_arrays(each._replace(size_bytes=size_bytes, times=count))


def _by_shape(
    groups: Sequence[Sequence[int]], hosts: NumberedHosts, railed: Array
) -> Iterator[tuple[bytes, Array]]:
    """Rows of ranks that an algorithm cannot tell apart, so that it is worked out only once."""
    by_length = defaultdict(list)
    for group in groups:
        by_length[len(group)].append(group)
    for length, own in by_length.items():
        rows = np.fromiter(itertools.chain.from_iterable(own), int).reshape(-1, length)
        rails = hosts.gpu[rows]
        rails[(rails == rails[:, :1]).all(1)] = 0
        keys = [_renumbered(hosts.zone[rows]), _renumbered(hosts.server[rows]), rails, railed[rows]]
        shapes = np.hstack(keys)
        if (shapes == shapes[0]).all():
            yield shapes[0].tobytes(), rows
            continue
        by_shape = defaultdict(list)
        for index, shape in enumerate(shapes):
            by_shape[shape.tobytes()].append(index)
        yield from ((shape, rows[indices]) for shape, indices in by_shape.items())


def _renumbered(rows: Array) -> Array:
    """Each row's values as 0, 1, 2 and so on, from its lowest."""
    order, found = rows.argsort(), np.empty_like(rows)
    rising = np.take_along_axis(rows, order, 1)
    np.put_along_axis(found, order, (np.diff(rising, prepend=rising[:, :1]) > 0).cumsum(1), 1)
    return found
