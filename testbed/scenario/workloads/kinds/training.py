"""`kind: training`: data parallelism inside each stage of a 1F1B pipeline, and model presets.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from testbed.collectives.algorithm import part
from testbed.collectives.registry import built_in
from testbed.contract.scale import Scale
from testbed.scenario.fields import (
    ANY_CASE,
    POSITIVE,
    Count,
    Fraction,
    Keyword,
    Message,
    Model,
    Period,
    whole_number,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads.base import Context, Figures, Measured
from testbed.scenario.workloads.program import Program, Tuning
from testbed.scenario.workloads.ranked import ComputingWorkload

_FLOPS_PER_PARAMETER_AND_TOKEN = 6
_FORWARD_SHARE = 1 / 3
_BYTES_PER_NUMBER = 2
_MOST_STEPS = 100_000
_Pass = tuple[str, int]
"""One pass through a stage: `forward` or `backward`, and the number of a microbatch."""


class Transformer(NamedTuple):
    """The size of a preset model."""

    parameters: float
    layers: int
    width: int
    tokens: int
    """The number of tokens in one training step's batch."""


MODELS = {
    "gpt3_13b": Transformer(13e9, 40, 5120, 2_000_000),
    "gpt3_175b": Transformer(175e9, 96, 12288, 3_200_000),
}
PEAK_FLOPS = {"a100": 312e12, "h100": 989e12}
"""The peak FLOP/s of each GPU, for dense arithmetic on 16-bit numbers."""


class Pipeline(Model):
    """Pipeline parallelism: the layers are cut into stages, and the batch into microbatches."""

    stages: Annotated[int, Field(ge=2)] = Field(examples=["2"])
    microbatches: Count | None = None
    activations: Message | None = None


class Training(Tuning, ComputingWorkload):
    """A model's forward and backward passes, with the all-reduce of its gradients."""

    counts_gpus = True

    kind: Literal["training"]
    model: Keyword | None = None
    gpu: Keyword | None = None
    efficiency: Annotated[Fraction, POSITIVE] | None = None
    layers: Count | None = None
    tokens: Annotated[Count, BeforeValidator(whole_number)] | None = None
    compute_per_layer: Period | None = None
    gradients_per_layer: Message | None = None
    bucket: Message | None = None
    sync: Annotated[Literal["overlapped", "blocking"], ANY_CASE] = "overlapped"
    pipeline: Pipeline | None = None

    @property
    def preset(self) -> Transformer | None:
        return MODELS[self.model] if self.model else None

    @property
    def layer_count(self) -> int:
        return self.layers or MODELS[str(self.model)].layers

    @property
    def tokens_per_step(self) -> int | None:
        return self.tokens or (self.preset.tokens if self.preset else None)

    @model_validator(mode="before")
    @classmethod
    def _gpt_with_a_hyphen(cls, data: dict[str, object]) -> dict[str, object]:
        if not isinstance(name := data.get("model"), str):
            return data
        return data | {"model": name.lower().replace("gpt-3", "gpt3")}

    @model_validator(mode="after")
    def _everything_has_a_source(self, info: ValidationInfo) -> Self:
        self.check_algorithm("all_reduce", info.context or built_in())
        for key, known in (("model", MODELS), ("gpu", PEAK_FLOPS)):
            if (name := getattr(self, key)) not in (None, *known):
                raise Problem((key,), f"there is no preset '{name}'", suggest(name, known))
        if not self.model:
            for key in ("layers", "compute_per_layer", "gradients_per_layer"):
                if getattr(self, key) is None:
                    raise Problem((), f"'{key}' is missing", "Add it, or add model: gpt3_13b.")
            if self.pipeline and not self.pipeline.activations:
                cause = "'activations' is missing"
                raise Problem(("pipeline",), cause, "Add it, or add model: gpt3_13b.")
        if self.compute_per_layer:
            for key in ("gpu", "efficiency"):
                if getattr(self, key) is not None:
                    raise Problem((key,), "compute_per_layer overrides it", "Keep one of the two.")
        elif not self.gpu:
            cause = "nothing says how long compute takes"
            raise Problem((), cause, "Add gpu: h100, or compute_per_layer.")
        if self.pipeline and self.pipeline.stages > self.layer_count:
            cause = f"there are more stages than the {self.layer_count} layers"
            raise Problem(("pipeline", "stages"), cause, "Use fewer stages.")
        return self

    def write(self, program: Program) -> None:
        _Iteration(program, self).write()

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        yield from super().check(context, scale)
        if self.pipeline and self.pipeline.stages == len(context.gpus):
            yield f"Each stage of {context.name} has one rank, so no gradients are all-reduced."

    def figures(self, context: Context, measured: Measured) -> Figures:
        speed = (self.tokens_per_step or math.nan) / measured.iteration_s
        return {**super().figures(context, measured), "tokens_per_s": speed}


class _Iteration:
    """The writer of one training iteration's steps.

    Stage s is the s-th block of ranks, so that a packed job splits between sites by stage.
    """

    def __init__(self, program: Program, workload: Training) -> None:
        self._program, self._workload = program, workload
        self._context, self._path = program.context, program.context.path
        pipeline, ranks = workload.pipeline, len(program.ranks)
        stages = pipeline.stages if pipeline else 1
        if ranks % stages:
            cause = f"{ranks} ranks do not divide into {stages} stages"
            raise Problem((*self._path, "pipeline", "stages"), cause, "Change one of the two.")
        self._stages = [range(*part((0, ranks), stage, stages)) for stage in range(stages)]
        self._microbatches = (pipeline.microbatches or stages) if pipeline else 1
        self._arrivals: dict[tuple[int, _Pass], int] = {}

        self._check_length()
        self._layer_times = [self._layer_s(stage) for stage in range(stages)]
        self._pairs: dict[tuple[int, int], tuple[tuple[int, int], ...]] = {}

    def write(self) -> None:
        schedules = [deque(self._schedule(stage)) for stage in range(len(self._stages))]
        while any(schedules):
            for stage, schedule in enumerate(schedules):
                while schedule and (after := self._input(stage, schedule[0])) is not None:
                    self._run(stage, schedule.popleft(), after)

    def _check_length(self) -> None:
        layers = self._workload.layer_count
        buckets = layers * self._gradient_bytes / self._bucket_bytes
        for count, key in (
            (buckets, ("bucket",)),
            (layers, ("layers",)),
            (4 * len(self._stages) * self._microbatches, ("pipeline", "microbatches")),
        ):
            if count > _MOST_STEPS:
                cause = f"it makes more than {_MOST_STEPS} steps in an iteration"
                raise Problem((*self._path, *key), cause, "Use fewer and larger ones.")

    @property
    def _gradient_bytes(self) -> int:
        """The size of one layer's gradients."""
        if given := self._workload.gradients_per_layer:
            return max(1, round(self._context.in_bytes(given)))
        preset = self._workload.preset
        assert preset
        return round(preset.parameters / preset.layers * _BYTES_PER_NUMBER)

    @property
    def _bucket_bytes(self) -> int:
        given = self._workload.bucket
        return max(1, round(self._context.in_bytes(given))) if given else self._gradient_bytes

    def _layer_s(self, stage: int) -> float:
        """Give the time of the forward and backward passes of one microbatch through one layer."""
        workload = self._workload
        if workload.compute_per_layer:
            return workload.compute_per_layer / self._microbatches
        preset, tokens = workload.preset, workload.tokens_per_step
        assert preset
        assert tokens
        sites = (self._context.gpus[rank].site for rank in self._stages[stage])
        gpus = sum(self._context.sites[site].gpus_per_rank for site in sites)
        flops = _FLOPS_PER_PARAMETER_AND_TOKEN * preset.parameters / preset.layers * tokens
        speed = gpus * PEAK_FLOPS[str(workload.gpu)] * (workload.efficiency or 1)
        return flops / speed / self._microbatches

    def _activation_bytes(self) -> float:
        """What one rank passes on for one microbatch."""
        workload = self._workload
        if workload.pipeline and workload.pipeline.activations:
            return self._context.in_bytes(workload.pipeline.activations)
        preset, tokens = workload.preset, workload.tokens_per_step
        assert preset
        assert tokens
        own_tokens = tokens / self._microbatches / len(self._stages[0])
        return own_tokens * preset.width * _BYTES_PER_NUMBER

    def _schedule(self, stage: int) -> list[_Pass]:
        """Forward until the pipeline below is full, then one backward for each forward."""
        ahead = min(len(self._stages) - 1 - stage, self._microbatches)
        passes = [("forward", batch) for batch in range(ahead)]
        for batch in range(self._microbatches):
            if batch + ahead < self._microbatches:
                passes.append(("forward", batch + ahead))
            passes.append(("backward", batch))
        return passes

    def _neighbour(self, stage: int, direction: str, way: int) -> int | None:
        other = stage + (way if direction == "forward" else -way)
        return other if 0 <= other < len(self._stages) else None

    def _input(self, stage: int, work: _Pass) -> tuple[int, ...] | None:
        """The steps that this pass waits for, or None if they have not been listed yet."""
        if self._neighbour(stage, work[0], -1) is None:
            return ()
        return (self._arrivals[stage, work],) if (stage, work) in self._arrivals else None

    def _run(self, stage: int, work: _Pass, after: tuple[int, ...]) -> None:
        direction, batch = work
        layers = range(*part((0, self._workload.layer_count), stage, len(self._stages)))
        name = f"{direction} {batch}" if self._workload.pipeline else direction
        share = _FORWARD_SHARE if direction == "forward" else 1 - _FORWARD_SHARE
        layer_s = self._layer_times[stage] * share
        syncing = work == ("backward", self._microbatches - 1)
        if syncing:
            done = [self._compute(f"{name} layer {n}", stage, layer_s, after) for n in layers[::-1]]
        else:
            done = [self._compute(name, stage, layer_s * len(layers), after)]

        if (receiver := self._neighbour(stage, direction, 1)) is not None:
            if (stage, receiver) not in self._pairs:
                ends = self._stages[stage], self._stages[receiver]
                self._pairs[stage, receiver] = tuple(zip(*ends, strict=True))
            self._arrivals[receiver, work] = self._program.send(
                f"send {name}",
                self._activation_bytes(),
                self._pairs[stage, receiver],
                after=done[-1:],
                channels=self._workload.channels,
                size_key=("pipeline", "activations"),
            )
        if syncing and len(self._stages[stage]) > 1:
            self._synchronise(stage, done)

    def _synchronise(self, stage: int, layers_done: list[int]) -> None:
        """Buckets go one after another, as on one NCCL stream, each as soon as it is full."""
        bucket, layer = self._bucket_bytes, self._gradient_bytes
        total, blocking = layer * len(layers_done), self._workload.sync == "blocking"
        previous: tuple[int, ...] = ()
        for number, start in enumerate(range(0, total, bucket)):
            stop = min(start + bucket, total)
            if start and stop - start < self._program.scale.shrink * len(self._stages[stage]):
                break  # what is left would shrink to nothing
            filled = layers_done[-1 if blocking else (stop - 1) // layer]
            added = self._program.collective(
                f"bucket {number}",
                "all_reduce",
                stop - start,
                (self._stages[stage],),
                after=(filled, *previous),
                tuning=self._workload,
                size_key=("bucket" if self._workload.bucket else "gradients_per_layer",),
            )
            previous = (added,)

    def _compute(self, name: str, stage: int, time_s: float, after: tuple[int, ...]) -> int:
        return self._program.compute(name, time_s, self._stages[stage], after)
