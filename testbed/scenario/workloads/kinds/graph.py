"""`kind: graph`: steps of compute and of collectives, as the user lists them.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from testbed.collectives.registry import built_in
from testbed.scenario.endpoints import Gpu
from testbed.scenario.fields import (
    ONE_OR_MANY,
    Model,
    Name,
    Period,
    keyword,
)
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads.kinds.collective import CollectiveCall
from testbed.scenario.workloads.program import Groups, Program
from testbed.scenario.workloads.ranked import ComputingWorkload

_MOST_LISTED = 10**6


def _with_ranges(value: Any) -> Any:
    """Rank numbers, in which 0-3 stands for 0, 1, 2, 3."""
    numbers: list[Any] = []
    for entry in value if isinstance(value, list) else [value]:
        span = re.fullmatch(r"(\d{1,9}) *- *(\d{1,9})", str(entry), re.ASCII)
        if span and 0 <= int(span[2]) - int(span[1]) < _MOST_LISTED - len(numbers):
            numbers += range(int(span[1]), int(span[2]) + 1)
        else:
            numbers.append(entry)
    return numbers


RankNumbers = Annotated[
    list[Annotated[int, Field(ge=0)]], BeforeValidator(_with_ranges), Field(min_length=1)
]


def _all_is_the_default(value: Any) -> Any:
    return None if str(value).lower() == "all" else value


class _Step(Model):
    ranks: Annotated[RankNumbers | None, BeforeValidator(_all_is_the_default)] = None
    after: Annotated[list[Name], ONE_OR_MANY] | None = None


class ComputeStep(_Step):
    """A time for which some ranks compute."""

    compute: Period

    def add_to(self, program: Program, name: str, ranks: Sequence[int], after: list[int]) -> int:
        """Add this step to a program, and return its number."""
        return program.compute(name, self.compute, ranks, after)


class CollectiveStep(CollectiveCall, _Step):
    """A collective over some ranks, or over several groups of them at once."""

    per: Annotated[Literal["server", "rail", "site"], BeforeValidator(keyword)] | None = None
    groups: Annotated[list[RankNumbers], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_way_to_group(self) -> Self:
        if self.groups and (self.per or self.ranks):
            raise Problem(("groups",), "it already says who takes part", "Remove per and ranks.")
        return self

    def add_to(self, program: Program, name: str, ranks: Sequence[int], after: list[int]) -> int:
        """Add this step to a program, and return its number."""
        context = program.context
        groups = self._groups(program, ranks, (*context.path, "steps", name))
        size, key = context.in_bytes(self.size), ("steps", name, "size")
        return program.collective(name, self.kind, size, groups, after, self, key)

    def _groups(self, program: Program, ranks: Sequence[int], path: KeyPath) -> Groups:
        groups: Groups = (ranks,)
        if self.groups:
            _checked(program, [rank for group in self.groups for rank in group], (*path, "groups"))
            groups = tuple(map(tuple, self.groups))
        elif self.per:
            members = defaultdict(list)
            for rank in ranks:
                members[_group_key(program.context.gpus[rank], self.per)].append(rank)
            groups = tuple(map(tuple, members.values()))
        if min(map(len, groups)) < 2:
            key = "groups" if self.groups else "per" if self.per else "ranks"
            raise Problem((*path, key), "a group would have one rank", "Give each two or more.")
        return groups


def _group_key(gpu: Gpu, per: str) -> object:
    return {"server": gpu[:2], "rail": gpu.gpu, "site": gpu.site}[per]


def _checked(program: Program, ranks: list[int] | None, path: KeyPath) -> tuple[int, ...]:
    if ranks and max(ranks) >= len(program.ranks):
        cause = f"there is no rank {max(ranks)}"
        raise Problem(path, cause, f"Count from 0: the last is {len(program.ranks) - 1}.")
    if ranks and len(set(ranks)) < len(ranks):
        raise Problem(path, "a rank is listed twice", "List each rank once.")
    return tuple(ranks or ())


def _step(data: Any, info: ValidationInfo) -> ComputeStep | CollectiveStep:
    if not isinstance(data, dict) or not {"compute", "kind"} & data.keys():
        raise Problem((), "nothing says what this step does", "Add compute: 1ms, or a kind.")
    if "compute" in data:
        return ComputeStep.model_validate(data)
    collectives = info.context or built_in()
    if not (kind := collectives.kind_named(str(data["kind"]))):
        cause = f"there is no collective '{data['kind']}'"
        raise Problem(("kind",), cause, suggest(str(data["kind"]), collectives.by_kind))
    return CollectiveStep.model_validate({**data, "kind": kind}, context=collectives)


GraphStep = Annotated[ComputeStep | CollectiveStep, PlainValidator(_step), SerializeAsAny()]


class Graph(ComputingWorkload):
    """A job whose steps the scenario lists. By default each waits for the one before it."""

    kind: Literal["graph"]
    steps: dict[Name, GraphStep] = Field(examples=["{sum: {kind: all_reduce, size: 8MB}}"])

    @model_validator(mode="after")
    def _steps_wait_for_earlier_ones(self) -> Self:
        earlier: dict[str, None] = {}
        for name, step in self.steps.items():
            for other in step.after or ():
                path = ("steps", name, "after")
                if other not in self.steps:
                    raise Problem(path, f"there is no step '{other}'", suggest(other, self.steps))
                if other not in earlier:
                    cause = f"'{other}' does not come before '{name}'"
                    raise Problem(path, cause, "List each step below those that it waits for.")
            earlier[name] = None
        if all(isinstance(step, ComputeStep) for step in self.steps.values()):
            raise Problem(("steps",), "no step sends anything", "Add a collective.")
        return self

    def twice_the_load(self) -> Mapping[str, object]:
        calls = ((name, s) for name, s in self.steps.items() if isinstance(s, CollectiveStep))
        return {f"steps.{name}.size": step.size.doubled for name, step in calls}

    def write(self, program: Program) -> None:
        added: dict[str, int] = {}
        for name, step in self.steps.items():
            path = (*program.context.path, "steps", name, "ranks")
            ranks = _checked(program, step.ranks, path) or program.ranks
            previous = [len(added) - 1] if added else []
            after = previous if step.after is None else [added[each] for each in step.after]
            added[name] = step.add_to(program, name, ranks, after)
