"""The steps of one training iteration: data parallelism inside each stage of a 1F1B pipeline."""

import functools
from collections import deque

from testbed.collectives.steps import part
from testbed.contract.plan import Operation, Step
from testbed.contract.scale import Nanos
from testbed.planner.port_kinds import in_bytes
from testbed.planner.programs import Groups, Programmer
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.collectives import Tuning
from testbed.scenario.workloads.training import PEAK_FLOPS, Training

_FLOPS_PER_PARAMETER_AND_TOKEN = 6
_FORWARD_SHARE = 1 / 3
_BYTES_PER_NUMBER = 2
_MOST_STEPS = 100_000

_Pass = tuple[str, int]
"""`forward` or `backward`, and a microbatch."""


class TrainingProgram:
    """Stage s is the s-th block of ranks, so that a packed job splits between sites by stage."""

    def __init__(self, programmer: Programmer, workload: Training) -> None:
        self._programmer, self._workload = programmer, workload
        self._scenario, self._path = programmer.scenario, programmer.path
        pipeline, ranks = workload.pipeline, len(programmer.gpus)
        stages = pipeline.stages if pipeline else 1
        if ranks % stages:
            cause = f"{ranks} ranks do not divide into {stages} stages"
            raise Problem((*self._path, "pipeline", "stages"), cause, "Change one of the two.")
        self._stages = [range(*part((0, ranks), stage, stages)) for stage in range(stages)]
        self._microbatches = (pipeline.microbatches or stages) if pipeline else 1
        self._operations = functools.cache(self._operation)
        self._arrivals: dict[tuple[int, _Pass], int] = {}
        self.steps: list[Step] = []

        self._check_length()
        self._layer_times = [self._layer_s(stage) for stage in range(stages)]
        self._pairs: dict[tuple[int, int], tuple[tuple[int, int], ...]] = {}
        schedules = [deque(self._schedule(stage)) for stage in range(stages)]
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
        """Of one layer."""
        if given := self._workload.gradients_per_layer:
            return max(1, round(in_bytes(given, self._scenario)))
        preset = self._workload.preset
        assert preset
        return round(preset.parameters / preset.layers * _BYTES_PER_NUMBER)

    @property
    def _bucket_bytes(self) -> int:
        given = self._workload.bucket
        return max(1, round(in_bytes(given, self._scenario))) if given else self._gradient_bytes

    def _layer_s(self, stage: int) -> float:
        """Forward and backward through one layer, for one microbatch."""
        workload = self._workload
        if workload.compute_per_layer:
            return workload.compute_per_layer / self._microbatches
        preset, tokens = workload.preset, workload.tokens_per_step
        assert preset
        assert tokens
        sites = (self._programmer.gpus[rank].site for rank in self._stages[stage])
        gpus = sum(self._scenario.sites[site].gpus_per_rank for site in sites)
        flops = _FLOPS_PER_PARAMETER_AND_TOKEN * preset.parameters / preset.layers * tokens
        speed = gpus * PEAK_FLOPS[str(workload.gpu)] * (workload.efficiency or 1)
        return flops / speed / self._microbatches

    def _activation_bytes(self) -> float:
        """What one rank passes on for one microbatch."""
        workload = self._workload
        if workload.pipeline and workload.pipeline.activations:
            return in_bytes(workload.pipeline.activations, self._scenario)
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
            pairs = self._pairs[stage, receiver]
            operation = self._operations(None, self._activation_bytes())
            self._arrivals[receiver, work] = self._add(
                f"send {name}", pairs, (done[-1],), operation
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
            if start and stop - start < self._programmer.scale.shrink * len(self._stages[stage]):
                break  # what is left would shrink to nothing
            filled = layers_done[-1 if blocking else (stop - 1) // layer]
            operation = self._operations(stage, stop - start)
            groups = (self._stages[stage],)
            previous = (self._add(f"bucket {number}", groups, (filled, *previous), operation),)

    def _operation(self, stage: int | None, size_bytes: float) -> Operation:
        """A stage's all-reduce, or without a stage, a transfer from one rank to another."""
        make, workload = self._programmer.operation, self._workload
        if stage is None:
            key = (*self._path, "pipeline", "activations")
            return make("broadcast", Tuning(channels=workload.channels), size_bytes, ((0, 1),), key)
        size_key = (*self._path, "bucket" if workload.bucket else "gradients_per_layer")
        return make("all_reduce", workload, size_bytes, (self._stages[stage],), size_key)

    def _compute(self, name: str, stage: int, time_s: float, after: tuple[int, ...]) -> int:
        return self._add(name, (self._stages[stage],), after, self._programmer.scale.time(time_s))

    def _add(
        self, name: str, groups: Groups, after: tuple[int, ...], work: Operation | Nanos
    ) -> int:
        self.steps.append(Step(name, groups, after, work))
        return len(self.steps) - 1
