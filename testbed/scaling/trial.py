"""Judging whether some GPUs can stand for all: what the jobs would send on them, and how unlike.

`scaling.search` compares trials, and `scaling.smaller` builds the scenario of the best.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from testbed.collectives import likeness
from testbed.collectives.likeness import Likeness, Seating
from testbed.collectives.split import Operation
from testbed.contract.jobs import Step, distinct
from testbed.scaling.subset import Subset
from testbed.scenario.endpoints import select
from testbed.scenario.model import Scenario

_ALIKE = 0.05
_SERVERS_APART, _SERVERS_TOGETHER, _RAILS = 8, 4, 2
"""The servers that a group should keep if it spans sites and if not, and the GPUs in each.

A shorter ring meets its long hops too often, and a smaller tree has no branches.
"""
_Shape = list[tuple[Operation | None, Sequence[int]]]
"""Groups whose ranks are in the same sites, each with its operation."""


class Calls(NamedTuple):
    """The like steps of a job, with their groups sorted by where their ranks are."""

    job: str
    step: Step
    steps: int
    times: int
    shapes: list[_Shape]


class Whole:
    """The scenario as it was written, with what its jobs send in an iteration."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.calls = [
            Calls(name, step, count, times, self._by_shape(name, step))
            for name in scenario.ranks
            for demand in [scenario.workloads[name].demand(scenario.context(name))]
            for step, count, times in distinct(demand.steps if demand else ())
        ]

    def _by_shape(self, job: str, step: Step) -> list[_Shape]:
        if not step.operation:
            return [[(None, step.groups[0])]]
        gpus, found = self.scenario.ranks[job], defaultdict[object, _Shape](list)
        for operation, group in step.calls():
            found[id(operation), *(gpus[rank].site for rank in group)].append((operation, group))
        return list(found.values())

    def seating(self, job: str, group: Sequence[int]) -> Seating:
        """Say where some of a job's ranks are."""
        return self.scenario.context(job).seating(group)


class Use(NamedTuple):
    """One operation on groups of one shape, in the whole job and in its emulated part."""

    calls: Calls
    operation: Operation
    like: Likeness
    groups: int
    kept_groups: int

    @property
    def whole_bytes(self) -> float:
        """The size of the buffers of all its groups and calls."""
        return self.groups * self.calls.times * self.operation.size

    @property
    def kept_bytes(self) -> float:
        """The same for the emulated groups."""
        return self.kept_groups * self.calls.times * self.operation.size * self.like.size

    @property
    def crossing(self) -> tuple[float, float]:
        """The bytes that it sends between sites in the whole job, and in the part with padding."""
        like = self.like
        padded = self.kept_bytes * like.part.crossing * like.network
        return self.whole_bytes * like.whole.crossing, padded


class Trial:
    """The jobs of a scenario on a subset of its GPUs."""

    def __init__(self, whole: Whole, subset: Subset) -> None:
        self.whole, self.subset, self._scenario = whole, subset, whole.scenario
        self.kept = {
            name: {rank for rank, gpu in enumerate(gpus) if gpu in subset.gpus}
            for name, gpus in whole.scenario.ranks.items()
        }

    def _parts(
        self,
    ) -> Iterator[tuple[Calls, int, Operation | None, Sequence[int], list[list[int]]]]:
        """Yield each shape of group with its number, one of them, and each one's emulated ranks."""
        for calls in self.whole.calls:
            kept = self.kept[calls.job]
            for shape in calls.shapes:
                own = [each for each in shape if not kept.isdisjoint(each[1])]
                parts = [[rank for rank in group if rank in kept] for _, group in own]
                yield calls, len(shape), *(own or shape)[0], parts

    @cached_property
    def is_possible(self) -> bool:
        """True if every step keeps ranks, and every group its ways between servers and sites.

        Under NCCL a connection between sites must also keep its bytes, since credits limit those.
        Padding keeps a server's mean load, so a gather or a scatter needs all its ranks in one.
        """
        for calls, _, operation, group, parts in self._parts():
            if not parts or (operation and min(map(len, parts)) < 2):
                return False
            if operation:
                if operation.algorithm.has_a_hub and parts[0][0] != group[0]:
                    return False
                real = _reach(self.whole.seating(calls.job, group))
                if any(_reach(self.whole.seating(calls.job, part)) != real for part in parts):
                    return False
        hubs = (use.like for use in self.uses if use.operation.algorithm.has_a_hub)
        if any(like.part.per_server < like.whole.per_server for like in hubs):
            return False
        return all(abs(use.like.far_load - 1) < _ALIKE for use in self.uses if use.operation.nccl)

    @cached_property
    def uses(self) -> list[Use]:
        """Each operation on each shape of group."""
        return [
            Use(calls, operation, like, groups, len(parts))
            for calls, groups, operation, group, parts in self._parts()
            if operation
            for seats in [(self.whole.seating(calls.job, each) for each in (group, parts[0]))]
            for like in [likeness.likeness(operation.algorithm, operation.channels, *seats)]
        ]

    @cached_property
    def gpu_factor(self) -> float:
        """The number of GPUs that each emulated one stands for."""
        return sum(s.servers * s.gpus for s in self._scenario.sites.values()) / len(self.subset)

    @cached_property
    def dci_factor(self) -> float:
        """The factor by which the jobs send less between sites, and so the DCIs are divided."""
        whole, kept = (sum(use.crossing[end] for use in self.uses) for end in (0, 1))
        return whole / kept if kept else self.gpu_factor

    @cached_property
    def dci_error(self) -> float:
        """The share of the bytes between sites that some calls send in the place of others."""
        wrong = sum(abs(whole - kept * self.dci_factor) for whole, kept in self._crossings())
        return wrong / (sum(whole for whole, _ in self._crossings()) or 1) / 2

    def _crossings(self) -> Iterator[tuple[float, float]]:
        return (use.crossing for use in self.uses)

    def fewer_senders(self, name: str) -> float:
        """Give the factor by which a workload between pairs has fewer of its GPUs."""
        scenario = self._scenario
        named = scenario.workloads[name].singled_out(scenario.context(name))
        ends = [select(text, scenario.sites, ()) for text in named]
        widest = max((end for end in ends if not end.group), key=len, default=None)
        return len(widest) / len(self.subset.within(widest)) if widest else 1

    def crosses(self, name: str) -> bool:
        """Tell whether a workload sends between sites."""
        return any(one.site != other.site for one, other in self._scenario.zones(name))

    @cached_property
    def unlike_rivals(self) -> dict[str, float]:
        """The flows of each workload between pairs on the DCIs, over its share of them."""
        return {
            name: self.dci_factor / self.fewer_senders(name)
            for name, workload in self._scenario.workloads.items()
            if name not in self.kept and workload.is_load and self.crosses(name)
        }

    @cached_property
    def shortfall(self) -> float:
        """How many doublings its groups lack, and how unlike the whole's its DCI load is."""
        lacks = [0.0] * 3
        for like in (use.like for use in self.uses if use.like.whole.servers > 1):
            apart = bool(like.whole.crossing)
            wanted = min(like.whole.servers, _SERVERS_APART if apart else _SERVERS_TOGETHER)
            lacks[apart] = max(lacks[apart], math.log2(wanted / like.part.servers) * (1 + apart))
            rails = min(like.whole.per_server, _RAILS) / like.part.per_server
            lacks[2] = max(lacks[2], math.log2(rails))
        rivals = sum(abs(math.log2(factor)) for factor in self.unlike_rivals.values())
        return sum(lacks) + 10 * self.dci_error + rivals

    @cached_property
    def left_out(self) -> float:
        """The mean share of its ranks that a group which uses the network does without."""
        likes = [use.like for use in self.uses if use.like.whole.servers > 1]
        shares = (
            each.part.servers * each.part.per_server / each.whole.servers / each.whole.per_server
            for each in likes
        )
        return 1 - sum(shares) / len(likes) if likes else 0

    @cached_property
    def events(self) -> float:
        """The fewest tasks and messages of a run, with identical layers and slices all lumped."""
        tasks = sum(calls.steps * sum(map(len, parts)) for calls, *_, parts in self._parts())
        return tasks + sum(
            use.calls.steps * use.kept_groups * use.like.channels * use.like.part.messages * 2
            for use in self.uses
            if use.like.whole.servers > 1
        )


def _reach(seating: Seating) -> tuple[set[str], bool]:
    return {place[0] for place in seating.places}, seating.in_one_server
