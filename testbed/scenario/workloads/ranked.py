"""The bases of workloads whose ranks each run on one GPU: collectives, training and graphs.

A kind adds its keys, and writes one iteration's steps in `write`. The rest of `Workload` is
provided here.
"""

import contextlib
import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.collectives import likeness
from testbed.collectives.layout import Layout, Location, layout_of
from testbed.collectives.nccl.tuner import Knobs
from testbed.collectives.split import Operation, split
from testbed.collectives.verification import AlgorithmError, rehearse
from testbed.contract.graphs import GraphJob
from testbed.contract.jobs import Step, alike_groups, distinct
from testbed.contract.scale import Scale
from testbed.scenario.endpoints import Gpu, Pair, Zone, along_rails
from testbed.scenario.fields import ANY_CASE, ONE_OR_MANY, Count, Fraction, Model
from testbed.scenario.problems import Problem
from testbed.scenario.workloads import ideal, idle_knobs
from testbed.scenario.workloads.base import (
    Context,
    Demand,
    Figures,
    IdlePathOf,
    JobBuilder,
    Measured,
    SortOf,
    Traffic,
    two_of_each_sort,
)
from testbed.scenario.workloads.nccl import NcclKeys
from testbed.scenario.workloads.placement import RankRequest
from testbed.scenario.workloads.program import Program
from testbed.scenario.workloads.sending import Sending
from testbed.scenario.workloads.wiring import JobWiring
from topologies.site import GPU_NETWORK


def _number_or_list(value: Any) -> Any:
    if isinstance(value, str) and value.isascii() and value.isdigit():
        return int(value)
    return value if isinstance(value, list) else [value]


Ranks = Annotated[list[str] | int, BeforeValidator(_number_or_list)]
"""A job's GPUs: a list of endpoints, or a number of them."""


class RankedWorkload(Traffic):
    """A job whose ranks go through the same steps in each of its iterations."""

    ranks: Ranks = ["all"]  # noqa: RUF012
    within: Annotated[list[str], ONE_OR_MANY] | None = None
    placement: Annotated[Literal["packed", "scattered", "random", "listed"], ANY_CASE] | None = None
    iterations: Count = 1
    library: Annotated[Literal["nccl", "ideal"], ANY_CASE] | None = None
    nccl: NcclKeys | None = None

    @model_validator(mode="after")
    def _within_goes_with_a_number(self) -> Self:
        if self.within is not None and not isinstance(self.ranks, int):
            cause = "it says where to place a number of ranks"
            raise Problem(("within",), cause, "Make ranks a number, or remove this key.")
        return self

    @model_validator(mode="after")
    def _nccls_keys_reach_the_nic(self) -> Self:
        blocks = [each for each in (self, self.dci) if each]
        for key, value in self.nccl.for_the_nic.items() if self.nccl else ():
            assert self.nccl
            applied = [own for each in blocks if (own := self.nccl.applied_to(each).roce)]
            if not any(getattr(roce, key) == value for roce in applied):
                why = f"roce.{key} overrides it" if applied else "it has no effect without RoCE"
                raise Problem(("nccl", key), why, "Keep one of the two.")
        return self

    @property
    def sending(self) -> Sending:
        return self.nccl.applied_to(self) if self.nccl else self

    @property
    def dci_sending(self) -> Sending | None:
        return self.nccl.applied_to(self.dci) if self.nccl and self.dci else self.dci

    def uses_nccl(self, context: Context) -> bool:
        """Tell whether NCCL carries out its collectives, which from version 2 is the default."""
        return self.library == "nccl" if self.library else context.version > 1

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
        if self.nccl and not self.uses_nccl(context):
            advice = "Add library: nccl, or remove the block."
            raise Problem((*context.path, "nccl"), "the ideal library ignores it", advice)
        knobs = (self.nccl or NcclKeys()).knobs() if self.uses_nccl(context) else None
        self.write(program := Program(context, scale, warnings, knobs))
        if not any(step.operation for step in program.steps):
            raise Problem(context.path, "no step sends anything", "Add a collective.")
        return program.steps

    def omissions(self, context: Context, steps: Sequence[Step], path: IdlePathOf) -> Iterable[str]:
        if self.uses_nccl(context):
            yield from idle_knobs.find(context.name, self.nccl, steps) if self.nccl else ()
            return
        for site in dict.fromkeys(gpu.site for gpu in context.gpus):
            if context.sites[site].timing:
                yield f"{context.name} uses the ideal library, so {site}'s timing has no effect."
        yield from ideal.idle_nics(context, steps)
        if len({gpu.site for gpu in context.gpus}) > 1:
            with contextlib.suppress(Problem):  # NCCL would refuse the job as it is written
                self.write(real := Program(context, Scale(1, 1), [], Knobs()))
                yield from ideal.credits(context, real.steps, path)

    def emulated_bytes(
        self, context: Context, scale: Scale, steps: Sequence[Step], slowest_bps: float
    ) -> float:
        total = 0.0
        for step, count, times in distinct(steps):
            calls = self.iterations * (count if step.measured else times)
            calls = calls.bit_length() if step.measured else calls
            for operation, group, groups in alike_groups(step):
                total += calls * groups * _sent_bytes(context, operation, group)
        return total

    def job(self, context: Context, builder: JobBuilder) -> GraphJob:
        gpus, railed = context.gpus, along_rails(context.sites)
        wiring = JobWiring(context, builder)
        for operation, group in _calls(builder.steps):
            places = [gpus[rank] for rank in group]
            layouts = [Layout(places, channel, railed) for channel in range(operation.channels)]
            _check_plugin(context, operation, layouts)
            wiring.add(operation, group, layouts)
        (jitter, slowdown), originals = self._unevenness(), []
        if part := context.part:
            slowdown = {part.numbers[rank]: factor for rank, factor in slowdown.items()}
            originals = [(rank, _location(part.whole.gpus[rank])) for rank in part.numbers]
        return GraphJob(
            name=context.name,
            start=builder.start,
            places=tuple(map(_location, gpus)),
            originals=tuple(originals),
            leads=wiring.leads(),
            link_changes=builder.link_changes,
            along_rails=railed,
            steps=tuple(builder.steps),
            connections=wiring.connections,
            nccl=wiring.under_nccl() if self.uses_nccl(context) else None,
            iterations=self.iterations,
            jitter=jitter,
            slowdown=slowdown,
            seed=context.seed,
        )

    def demand(self, context: Context) -> Demand:
        steps = self.steps_for(context, Scale(1, 1), [])
        return Demand(context.gpus, steps=steps, rounds=self.iterations)

    def periods(self, context: Context) -> Sequence[int]:
        return list(Counter(gpu.site for gpu in context.gpus).values())

    def singled_out(self, context: Context) -> list[str]:
        return [str(context.gpus[rank]) for rank in (0, *self._unevenness()[1])]

    def scaled_down(self, rename: Callable[[str], str], fewer: float, lighter: float) -> Self:
        return self

    def figures(self, context: Context, measured: Measured) -> Figures:
        gpus = sum(context.sites[gpu.site].gpus_per_rank for gpu in context.gpus)
        return {
            **measured.iterations(),
            **measured.library(),
            "ranks": len(context.gpus),
            "gpus": gpus,
        }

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


def _location(gpu: Gpu) -> Location:
    return gpu.site, gpu.server, gpu.gpu


def _calls(steps: Sequence[Step]) -> Iterable[tuple[Operation, Sequence[int]]]:
    """List each group with each of its operations, in the order of their first times."""
    return dict.fromkeys(call for step, *_ in distinct(steps) for call in step.calls())


def _sent_bytes(context: Context, operation: Operation, group: Sequence[int]) -> float:
    """Count a call's bytes on the wire. Flags are left out, but not a stand-in's padding."""
    call, layout = operation.nccl, layout_of(tuple(context.gpus[rank] for rank in group))
    sent = operation.algorithm(layout, operation.size).total_bytes
    if call and operation.stands_for:
        own = likeness.loads(operation.algorithm, context.seating(group))
        local = own.nvlink / (own.nvlink + own.nic)
        return sent * (local * call.local.inflation + (1 - local) * call.network.inflation)
    return sent * (min(1, call.local.inflation) if call else 1)


def _check_plugin(context: Context, operation: Operation, layouts: Sequence[Layout]) -> None:
    if operation.algorithm.__module__.startswith("testbed."):
        return
    for piece in dict.fromkeys(split(operation, layouts)):
        try:
            for _ in rehearse(piece):
                pass
        except AlgorithmError as error:
            what = f"the {piece.collective} algorithm '{piece.name}'"
            cause = f"in {what} on {piece.ranks} ranks, {error}"
            raise Problem(context.path, cause, "Correct its steps().") from None
