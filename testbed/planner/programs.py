"""The steps of a collective or of a user's graph."""

from collections import defaultdict
from collections.abc import Sequence

from testbed.collectives import ALGORITHMS
from testbed.collectives.steps import Layout
from testbed.contract.plan import Operation, Step
from testbed.contract.scale import Bytes, Scale
from testbed.planner.port_kinds import in_bytes
from testbed.scenario.endpoints import Gpu
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.workloads.collectives import Collective, CollectiveStep, Graph, Tuning
from testbed.support.units import roughly

FEW_PACKETS = 4
"""Below this, a shrunk message pays noticeably more for headers than the real one."""

_DEFAULT_CHUNK_BYTES = 512e3
_MOST_DEFAULT_CHUNKS = 64
_MOST_CHUNKS = 4096

Groups = tuple[Sequence[int], ...]


class Programmer:
    """Turns one workload's operations into emulated ones."""

    def __init__(self, scenario: Scenario, scale: Scale, name: str, warnings: list[str]) -> None:
        self.scenario, self.scale, self.name = scenario, scale, name
        self.gpus = scenario.ranks[name]
        self.path: KeyPath = ("workloads", name)
        self._warnings = warnings

    def collective(self, workload: Collective) -> list[Step]:
        groups, size = (range(len(self.gpus)),), in_bytes(workload.size, self.scenario)
        operation = self.operation(workload.kind, workload, size, groups, (*self.path, "size"))
        return [Step(workload.kind, groups, (), operation)]

    def graph(self, workload: Graph) -> list[Step]:
        steps: list[Step] = []
        index_of = {name: index for index, name in enumerate(workload.steps)}
        for name, step in workload.steps.items():
            path = (*self.path, "steps", name)
            ranks = self._checked(step.ranks, (*path, "ranks")) or range(len(self.gpus))
            previous = (len(steps) - 1,) if steps else ()
            after = previous if step.after is None else tuple(index_of[n] for n in step.after)
            if isinstance(step, CollectiveStep):
                groups, size = self._groups(step, ranks, path), in_bytes(step.size, self.scenario)
                operation = self.operation(step.kind, step, size, groups, (*path, "size"))
                steps.append(Step(name, groups, after, operation))
            else:
                steps.append(Step(name, (ranks,), after, self.scale.time(step.compute)))
        return steps

    def operation(
        self, kind: str, tuning: Tuning, size_bytes: float, groups: Groups, key: KeyPath
    ) -> Operation:
        scale, name = self.scale, tuning.algorithm or next(iter(ALGORITHMS[kind]))
        layout = Layout([self.gpus[rank] for rank in groups[0]])
        share = ALGORITHMS[kind][name](layout, scale.size(size_bytes) // tuning.channels)
        message, chunk = share.largest_message, None
        if tuning.chunk:
            chunk = scale.size(in_bytes(tuning.chunk, self.scenario))
            if chunk * _MOST_CHUNKS < message:
                cause = (
                    f"it cuts a message of {roughly(scale.to_bytes(message), 'B')} "
                    f"into more than {_MOST_CHUNKS} chunks"
                )
                raise Problem((*key[:-1], "chunk"), cause, "Raise it.")
        elif share.pipelined and len(layout.places) > 2:
            smallest = max(scale.size(_DEFAULT_CHUNK_BYTES), FEW_PACKETS * self.scenario.mtu)
            chunk = Bytes(max(smallest, -int(-message // _MOST_DEFAULT_CHUNKS)))
        if not share.total_bytes or scale.shrink > 1:
            message = min(message, chunk or message)
            self._warnings += check_message(self.scenario, scale, self.name, message, key)
        return Operation(kind, name, scale.size(size_bytes), tuning.channels, chunk)

    def _checked(self, ranks: list[int] | None, path: KeyPath) -> tuple[int, ...]:
        if ranks and max(ranks) >= len(self.gpus):
            cause = f"there is no rank {max(ranks)}"
            raise Problem(path, cause, f"Count from 0: the last is {len(self.gpus) - 1}.")
        if ranks and len(set(ranks)) < len(ranks):
            raise Problem(path, "a rank is listed twice", "List each rank once.")
        return tuple(ranks or ())

    def _groups(self, step: CollectiveStep, ranks: Sequence[int], path: KeyPath) -> Groups:
        groups: Groups = (ranks,)
        if step.groups:
            self._checked([rank for group in step.groups for rank in group], (*path, "groups"))
            groups = tuple(map(tuple, step.groups))
        elif step.per:
            members = defaultdict(list)
            for rank in ranks:
                members[_group_key(self.gpus[rank], step.per)].append(rank)
            groups = tuple(map(tuple, members.values()))
        if min(map(len, groups)) < 2:
            key = "groups" if step.groups else "per" if step.per else "ranks"
            raise Problem((*path, key), "a group would have one rank", "Give each two or more.")
        return groups


def _group_key(gpu: Gpu, per: str) -> object:
    return {"server": gpu[:2], "rail": gpu.gpu, "site": gpu.site}[per]


def check_message(
    scenario: Scenario, scale: Scale, name: str, size: float, key: KeyPath
) -> list[str]:
    """`size` is emulated. Returns warnings."""
    if size < 1:
        lower = ", or lower scale.shrink." if scale.shrink > 1 else "."
        raise Problem(key, "each message would be less than one byte", f"Raise it{lower}")
    if scale.shrink > 1 and size < FEW_PACKETS * scenario.mtu:
        return [
            f"After shrinking, each message of {name} is {size / scenario.mtu:.2g} packets, "
            "so whole packets and headers weigh more than in production. Lower scale.shrink."
        ]
    return []
