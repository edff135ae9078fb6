"""Collectives, alone or as steps of a user's graph."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, SerializeAsAny, model_validator

from testbed.collectives import ALGORITHMS, kind_named
from testbed.scenario.fields import (
    ONE_OR_MANY,
    Count,
    Fraction,
    Keyword,
    Message,
    Model,
    Name,
    Period,
    keyword,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads.placement import Ranked

_MOST_LISTED = 10**6


class Tuning(Model):
    """How a collective is carried out."""

    algorithm: Keyword | None = None
    channels: Annotated[Count, Field(le=64)] = 1
    chunk: Message | None = None

    def check_algorithm(self, kind: str) -> None:
        if self.algorithm not in (None, *ALGORITHMS[kind]):
            cause = f"{kind} has no algorithm '{self.algorithm}'"
            raise Problem(("algorithm",), cause, suggest(str(self.algorithm), ALGORITHMS[kind]))


class Operation(Tuning):
    kind: str
    size: Message = Field(examples=["64MB"])

    @model_validator(mode="after")
    def _the_algorithm_exists(self) -> Self:
        self.check_algorithm(self.kind)
        return self


class Collective(Operation, Ranked):
    pass


class SlowRank(Model):
    rank: Annotated[int, Field(ge=0)] = Field(examples=["3"])
    factor: Annotated[float, Field(ge=1, le=1000)] = Field(examples=["1.5"])


class Computing(Ranked):
    """A job that computes as well as communicates."""

    jitter: Fraction = 0.0
    slow: SlowRank | None = None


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
    compute: Period


class CollectiveStep(Operation, _Step):
    per: Annotated[Literal["server", "rail", "site"], BeforeValidator(keyword)] | None = None
    groups: Annotated[list[RankNumbers], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_way_to_group(self) -> Self:
        if self.groups and (self.per or self.ranks):
            raise Problem(("groups",), "it already says who takes part", "Remove per and ranks.")
        return self


def _step(data: Any) -> ComputeStep | CollectiveStep:
    if not isinstance(data, dict) or not {"compute", "kind"} & data.keys():
        raise Problem((), "nothing says what this step does", "Add compute: 1ms, or a kind.")
    if "compute" in data:
        return ComputeStep.model_validate(data)
    if not (kind := kind_named(str(data["kind"]))):
        cause = f"there is no collective '{data['kind']}'"
        raise Problem(("kind",), cause, suggest(str(data["kind"]), ALGORITHMS))
    return CollectiveStep.model_validate({**data, "kind": kind})


Step = Annotated[ComputeStep | CollectiveStep, PlainValidator(_step), SerializeAsAny()]


class Graph(Computing):
    kind: Literal["graph"]
    steps: dict[Name, Step] = Field(examples=["{sum: {kind: all_reduce, size: 8MB}}"])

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
        if not any(isinstance(step, ComputeStep) for step in self.steps.values()):
            for key in (key for key in ("jitter", "slow") if getattr(self, key)):
                raise Problem((key,), "no step computes", "Add one that does, or remove the key.")
        return self
