"""The bases of workloads whose ranks each run on one GPU: collectives, training and graphs.

A kind adds its keys, and writes one iteration's steps in `write`. The rest of `Workload` is
provided here.
"""

import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.collectives import registry
from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation, split
from testbed.collectives.verification import AlgorithmError, rehearse
from testbed.contract.graphs import GraphJob
from testbed.contract.jobs import Step
from testbed.contract.scale import Scale
from testbed.scenario.endpoints import Pair, Zone, along_rails
from testbed.scenario.fields import ANY_CASE, ONE_OR_MANY, Count, Fraction, Model
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import (
    Context,
    Demand,
    Figures,
    JobBuilder,
    Measured,
    SortOf,
    Traffic,
    two_of_each_sort,
)
from testbed.scenario.workloads.placement import RankRequest
from testbed.scenario.workloads.program import Program
from topologies.site import GPU_NETWORK


def _number_or_list(value: Any) -> Any:
    if isinstance(value, str) and value.isascii() and value.isdigit():
        return int(value)
    return value if isinstance(value, list) else [value]


class RankedWorkload(Traffic):
    """A job whose ranks go through the same steps in each of its iterations."""

    ranks: Annotated[list[str] | int, BeforeValidator(_number_or_list)] = ["all"]  # noqa: RUF012
    within: Annotated[list[str], ONE_OR_MANY] | None = None
    placement: Annotated[Literal["packed", "scattered", "random", "listed"], ANY_CASE] | None = None
    iterations: Count = 1

    @model_validator(mode="after")
    def _within_goes_with_a_number(self) -> Self:
        if self.within is not None and not isinstance(self.ranks, int):
            cause = "it says where to place a number of ranks"
            raise Problem(("within",), cause, "Make ranks a number, or remove this key.")
        return self

    @abstractmethod
    def write(self, program: Program) -> None:
        """Add the steps of one iteration to the program."""

    def rank_request(self) -> RankRequest:
        return RankRequest(self.ranks, self.within, self.placement)

    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        ranks = Counter(gpu.site for gpu in context.gpus)
        zones = [Zone(site, GPU_NETWORK) for site in ranks]
        inside = [(zone, zone) for zone in zones if ranks[zone.site] > 1]
        return inside + list(itertools.combinations(zones, 2))

    def sample_pairs(self, context: Context, sort_of: SortOf) -> Iterable[Pair]:
        return itertools.permutations(two_of_each_sort(context.gpus, sort_of), 2)

    def width(self, context: Context) -> int:
        return len(context.gpus)

    def steps_for(self, context: Context, scale: Scale, warnings: list[str]) -> list[Step]:
        self.write(program := Program(context, scale, warnings))
        if not any(step.operation for step in program.steps):
            raise Problem(context.path, "no step sends anything", "Add a collective.")
        return program.steps

    def emulated_bytes(
        self, context: Context, scale: Scale, steps: Sequence[Step], slowest_bps: float
    ) -> float:
        total = 0
        for (operation, group), count in _operations(steps).items():
            layout = Layout([context.gpus[rank] for rank in group])
            total += count * operation.algorithm(layout, operation.size).total_bytes
        return self.iterations * total

    def job(self, context: Context, builder: JobBuilder) -> GraphJob:
        gpus, railed = context.gpus, along_rails(context.sites)
        connections: dict[tuple[int, int, int], int] = {}
        wired: set[tuple[Sequence[int], type[Algorithm], int]] = set()
        for operation, group in _operations(builder.steps):
            places = [gpus[rank] for rank in group]
            layouts = [Layout(places, channel, railed) for channel in range(operation.channels)]
            _check_plugin(context, operation, layouts)
            for channel, layout in enumerate(layouts):
                if (pattern := (group, operation.algorithm, channel)) in wired:
                    continue
                wired.add(pattern)
                for one, other in operation.algorithm(layout, 0).pairs():
                    a, b, tag = group[one], group[other], f"/{channel}" if channel else ""
                    if (a, b, channel) not in connections:
                        number = builder.connect((gpus[a], gpus[b]), ranks=(a, b), tag=tag)
                        connections[a, b, channel] = number
        jitter, slowdown = self._unevenness()
        return GraphJob(
            name=context.name,
            start=builder.start,
            places=tuple((gpu.site, gpu.server, gpu.gpu) for gpu in gpus),
            along_rails=railed,
            steps=tuple(builder.steps),
            connections=connections,
            iterations=self.iterations,
            jitter=jitter,
            slowdown=slowdown,
            seed=context.seed,
        )

    def demand(self, context: Context) -> Demand:
        steps = self.steps_for(context, Scale(1, 1), [])
        return Demand(context.gpus, steps=steps, rounds=self.iterations)

    def figures(self, context: Context, measured: Measured) -> Figures:
        gpus = sum(context.sites[gpu.site].gpus_per_rank for gpu in context.gpus)
        return {**measured.iterations(), "ranks": len(context.gpus), "gpus": gpus}

    def _unevenness(self) -> tuple[float, dict[int, float]]:
        """The jitter of its compute times, and the factor of each slow rank."""
        return 0, {}


class SlowRank(Model):
    """A straggler, whose compute takes `factor` times as long."""

    rank: Annotated[int, Field(ge=0)] = Field(examples=["3"])
    factor: Annotated[float, Field(ge=1, le=1000)] = Field(examples=["1.5"])


class ComputingWorkload(RankedWorkload):
    """A job that computes as well as communicates. Its summary says how well the two overlap."""

    jitter: Fraction = 0.0
    slow: SlowRank | None = None

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        if self.slow and self.slow.rank >= (ranks := len(context.gpus)):
            path, cause = (*context.path, "slow", "rank"), f"there is no rank {self.slow.rank}"
            raise Problem(path, cause, f"Count from 0: the last is {ranks - 1}.")
        return ()

    def steps_for(self, context: Context, scale: Scale, warnings: list[str]) -> list[Step]:
        steps = super().steps_for(context, scale, warnings)
        for key in ("jitter", "slow") if all(step.operation for step in steps) else ():
            if getattr(self, key):
                advice = "Add one that does, or remove the key."
                raise Problem((*context.path, key), "no step computes", advice)
        return steps

    def figures(self, context: Context, measured: Measured) -> Figures:
        time_s, compute_s = measured.iteration_s, measured.compute_s
        return {
            **super().figures(context, measured),
            "compute_s": compute_s,
            "exposed_communication_s": time_s - compute_s,
            "overlap": compute_s / time_s,
        }

    def _unevenness(self) -> tuple[float, dict[int, float]]:
        return self.jitter, {self.slow.rank: self.slow.factor} if self.slow else {}


def _operations(steps: Sequence[Step]) -> Mapping[tuple[Operation, Sequence[int]], int]:
    """How often each group carries out each operation, in the order of their first times."""
    return Counter((s.operation, group) for s in steps if s.operation for group in s.groups)


def _check_plugin(context: Context, operation: Operation, layouts: Sequence[Layout]) -> None:
    if operation.algorithm in registry.built_in().members:
        return
    for piece in dict.fromkeys(split(operation, layouts)):
        try:
            for _ in rehearse(piece):
                pass
        except AlgorithmError as error:
            what = f"the {piece.collective} algorithm '{piece.name}'"
            cause = f"in {what} on {piece.ranks} ranks, {error}"
            raise Problem(context.path, cause, "Correct its steps().") from None
