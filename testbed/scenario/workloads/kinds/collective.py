"""`kind: all_reduce` and every other collective, repeated by itself as nccl-tests does.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

from collections.abc import Iterable
from typing import Self

from pydantic import Field, ValidationInfo, model_validator

from testbed.collectives.registry import Collectives, built_in
from testbed.scenario.fields import Message
from testbed.scenario.workloads.base import Context, Figures, Measured
from testbed.scenario.workloads.program import Program, Tuning
from testbed.scenario.workloads.ranked import RankedWorkload


class CollectiveCall(Tuning):
    """The keys of one collective, whether it is a workload or a step of a graph."""

    kind: str
    size: Message = Field(examples=["64MB"])

    @model_validator(mode="after")
    def _the_algorithm_exists(self, info: ValidationInfo) -> Self:
        self.check_algorithm(self.kind, info.context or built_in())
        return self


class Collective(CollectiveCall, RankedWorkload):
    """One collective over all of a job's ranks in each iteration."""

    @classmethod
    def kind_names(cls, collectives: Collectives) -> Iterable[str]:
        return collectives.by_kind

    def write(self, program: Program) -> None:
        program.collective(self.kind, self.kind, program.context.in_bytes(self.size), tuning=self)

    def figures(self, context: Context, measured: Measured) -> Figures:
        scale, algorithm = measured.scale, context.collectives.algorithm(self.kind, self.algorithm)
        algbw = scale.to_bytes(scale.size(context.in_bytes(self.size))) / measured.iteration_s
        busbw = algbw * algorithm.bus_factor(len(context.gpus))
        return {**super().figures(context, measured), "algbw_Bps": algbw, "busbw_Bps": busbw}
