"""The steps of some layers in one pass: compute, and tensor, context and expert parallelism.

`training.iteration` has one `LayerWriter` for each stage.
"""

from collections import Counter
from collections.abc import Sequence

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.unlisted import DirectGather, DirectScatter
from testbed.scenario.workloads.program import Program
from testbed.scenario.workloads.training.job import LayerCost, TrainingJob


class LayerWriter:
    """The writer of one stage's layers."""

    def __init__(self, program: Program, job: TrainingJob, stage: int) -> None:
        self._program, self._job, self._grid, self._stage = program, job, job.grid, stage
        self._busiest = tuple(group[0] for group in job.grid.groups(stage, "ep"))

    def write(
        self, name: str, layers: Sequence[LayerCost], after: Sequence[int], *, forward: bool
    ) -> list[int]:
        """Add the steps of these layers as one block, and give those that end it."""
        passes = 1 if forward or self._job.recompute != "full" else 2
        times_s = [layer.forward_s if forward else layer.backward_s for layer in layers]
        tensors = Counter(size for layer in layers for size in layer.tensor_bytes * passes)
        beside: list[int] = []
        if self._job.overlap_tp:
            beside = self._tensor(
                name, "reduce_scatter", tensors, self._gather(name, tensors, after)
            )
        elif self._job.sequence_parallel:
            after = self._gather(name, tensors, after)

        def share_s(field: str) -> float:
            return sum(t * getattr(each, field) for t, each in zip(times_s, layers, strict=True))

        time_s, ranks = sum(times_s), self._grid.stages[self._stage]
        if rings := [layer.context_bytes for layer in layers if layer.context_bytes]:
            # Backward, the keys and values go round with their gradients.
            times = len(rings) * (self._grid.cp - 1) * (passes + (not forward))
            time_s -= (attention_s := share_s("attention_share"))
            after = [
                self._call(f"{name} keys", "cp", "send_recv", rings[0], times, after),
                self._program.compute(f"{name} attention", attention_s, ranks, after),
            ]
        if routed := [layer.expert_bytes for layer in layers if layer.expert_bytes]:
            time_s -= (experts_s := share_s("expert_share"))
            after = [self._program.compute(name, time_s, ranks, after)]
            after = self._experts(name, routed[0], len(routed) * passes, experts_s, after)
        else:
            after = [self._program.compute(name, time_s, ranks, after)]
        if self._job.overlap_tp:
            return [*after, *beside * bool(tensors)]
        reduction = "reduce_scatter" if self._job.sequence_parallel else "all_reduce"
        return self._tensor(name, reduction, tensors, after)

    def _gather(self, name: str, sizes: Counter[float], after: Sequence[int]) -> list[int]:
        return self._tensor(name, "all_gather", sizes, after)

    def _tensor(
        self, name: str, kind: str, sizes: Counter[float], after: Sequence[int]
    ) -> list[int]:
        for size_bytes, times in sizes.items():
            after = [self._call(f"{name} {kind}", "tp", kind, size_bytes, times, after)]
        return list(after)

    def _experts(
        self, name: str, size_bytes: float, times: int, time_s: float, after: Sequence[int]
    ) -> list[int]:
        """The first rank of each group is the busiest, and the others share the rest evenly."""
        load, ranks = self._job.expert_load, self._grid.ep
        others = (ranks - load) / (ranks - 1)

        def exchange(title: str, extra: type[Algorithm], after: Sequence[int]) -> list[int]:
            calls = ("all_to_all", size_bytes * others), (extra, size_bytes * (load - others))
            return [self._call(title, "ep", kind, n, times, after) for kind, n in calls if n]

        after = exchange(f"{name} dispatch", DirectGather, after)
        everyone = self._grid.stages[self._stage]
        after = [self._program.compute(f"{name} experts", time_s * others, everyone, after)]
        if load > 1:
            more_s = time_s * (load - others)
            after.append(self._program.compute(f"{name} busiest", more_s, self._busiest, after))
        return exchange(f"{name} combine", DirectScatter, after)

    def _call(
        self,
        name: str,
        purpose: str,
        kind: str | type[Algorithm],
        size_bytes: float,
        times: int,
        after: Sequence[int],
    ) -> int:
        groups = self._grid.groups(self._stage, purpose)
        with self._program.serving(purpose):
            return self._program.collective(
                name, kind, size_bytes, groups, after, size_key=("microbatch",), times=times
            )
