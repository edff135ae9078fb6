"""`kind: training`: a model's forward and backward passes, divided over ranks as Megatron does.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`. Its parts
are in `workloads.training`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, Self

from pydantic import ValidationInfo, model_validator

from testbed.collectives.registry import built_in
from testbed.contract.scale import Scale
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import Context, Figures, Measured
from testbed.scenario.workloads.program import Program
from testbed.scenario.workloads.ranked import ComputingWorkload
from testbed.scenario.workloads.training import iteration, memory, models
from testbed.scenario.workloads.training.costs import Costs
from testbed.scenario.workloads.training.gpus import GPUS
from testbed.scenario.workloads.training.keys import TrainingKeys
from testbed.support.documents import Json
from testbed.support.units import roughly


class Training(TrainingKeys, ComputingWorkload):
    """A model's forward and backward passes, with the collectives of its parallelism."""

    counts_gpus = True
    path_keys: ClassVar = {"model": None}

    kind: Literal["training"]

    @classmethod
    def is_path(cls, text: str) -> bool:
        return not models.named(text)

    @model_validator(mode="after")
    def _the_algorithm_exists(self, info: ValidationInfo) -> Self:
        self.check_algorithm("all_reduce", known := info.context or built_in())
        sharded = self.sharding in ("optimizer", "full") and not self.is_hierarchical(known)
        usable = None, *known.by_kind["reduce_scatter"]
        if sharded and self.algorithm not in usable:
            cause = "a sharded job has no all-reduce for it"
            raise Problem(("algorithm",), cause, "Use ring or hierarchical.")
        return self

    @property
    def has_layers(self) -> bool:
        return self.as_megatron

    def write(self, program: Program) -> None:
        iteration.write(program, Costs(self, program.context).job)

    def identical_layers(self, context: Context) -> int:
        job = Costs(self, context).job
        return max(map(len, job.chunks)) if job.calls_in_layers else 1

    def periods(self, context: Context) -> Sequence[int]:
        grid = Costs(self, context).grid
        replica = grid.tp * grid.cp
        own = grid.tp, replica, replica * grid.ep, grid.stage_in_a_site
        return [*own, *super().periods(context)]

    def twice_the_load(self) -> Mapping[str, object]:
        if self.gradients_per_layer:
            return {"gradients_per_layer": self.gradients_per_layer.doubled}
        return {"gradients": "fp32"} if self.as_megatron and self.gradients != "fp32" else {}

    def in_one_site(self, context: Context) -> Json | None:
        wanted = self.as_megatron if self.one_site is None else self.one_site
        if not (wanted and _sites(context) > 1):
            return None
        keys: Json = {"across": None, "one_site": None}
        keys |= {"sharding": self.sharding or "none"} if self.as_megatron else {}
        return keys | ({"algorithm": None} if self.is_hierarchical(context.collectives) else {})

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        yield from super().check(context, scale)
        costs, name = Costs(self, context), context.name
        grid = costs.grid
        if grid.pp > 1 and grid.pp == len(context.gpus):
            yield f"Each stage of {name} has one rank, so no gradients are all-reduced."
        for key in ("across", "one_site") if _sites(context) == 1 else ():
            if getattr(self, key):
                yield f"The {key} of {name} has no effect, because its ranks are in one site."
        if self.sharding in ("optimizer", "full") and grid.dp * grid.cp == 1:
            yield f"The sharding of {name} has no effect, because it has one replica."
        if not (self.as_megatron and self.model):
            return
        if not (self.efficiency or self.compute_per_layer):
            yield (
                f"{name} has no efficiency, so its GPUs compute at their peak. Real ones reach "
                "45% to 65% of it."
            )
        state, activations = memory.least_bytes(costs.job, costs.lump)
        if costs.gpu and state + activations > (has := GPUS[costs.gpu].memory_bytes):
            cures = ["shard more"] * (self.sharding != "full" and state > activations)
            cures += ["recompute"] * (self.recompute != "full" and state <= activations)
            yield (
                f"{name} would not fit in the memory of a GPU: it needs {roughly(state, 'B')} for "
                f"the model and the optimizer and {roughly(activations, 'B')} for activations, and "
                f"the {costs.gpu} has {roughly(has, 'B')}. "
                f"{', or '.join(['Raise tp or pp', *cures])}."
            )

    def planned_figures(self, context: Context) -> Figures:
        counts = Costs(self, context).parameters or (None, None)
        return dict(zip(("parameters", "active_parameters"), counts, strict=True))

    def figures(self, context: Context, measured: Measured) -> Figures:
        costs, time_s = Costs(self, context), measured.iteration_s
        gpus = sum(context.sites[gpu.site].gpus_per_rank for gpu in context.gpus)
        at_peak_s = costs.operations / (gpus * costs.peak_flops) if costs.operations else math.nan
        return {
            **super().figures(context, measured),
            "tokens_per_s": (costs.tokens or math.nan) / time_s,
            "utilization": at_peak_s / time_s,
            "bubble_s": measured.idle_s if costs.grid.pp > 1 else 0.0,
            "exposed_s": measured.exposed_s(),
        }


def _sites(context: Context) -> int:
    return len({gpu.site for gpu in context.gpus})
