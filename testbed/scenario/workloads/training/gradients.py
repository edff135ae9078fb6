"""The collectives of data parallelism on one stage: gradients reduced, and parameters gathered.

`training.iteration` has one `DataParallel` for each stage, and tells it as layers begin and end.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from testbed.scenario.workloads.program import Groups, Program
from testbed.scenario.workloads.training.job import BYTES_PER_NUMBER, LayerCost, TrainingJob

_HOLDERS = "dense", "experts"
_GATHER, _SCATTER, _REDUCE = "all_gather", "reduce_scatter", "all_reduce"


class DataParallel:
    """One stage's replicas. Calls go one after another, as on one of NCCL's streams."""

    def __init__(self, program: Program, job: TrainingJob, stage: int) -> None:
        self._program, self._job, self._stage = program, job, stage
        self._latest: dict[str, int] = {}
        self._buckets = 0
        self.last: list[int] = []
        """The last steps that reduce its gradients."""

    def gather_buckets(self, layers: Sequence[LayerCost]) -> list[list[int]]:
        """Gather a sharded optimizer's parameters, and give the steps that each layer needs."""
        needs: list[list[int]] = [[] for _ in layers]
        buckets = sorted(self._cut(layers, by_first=True), key=lambda bucket: bucket[0])
        for index, holders, size_bytes, times in buckets:
            added = self._gather(holders, size_bytes, times, ())
            needs[index if self._job.overlapped else 0] += added
        return needs

    def reduce_buckets(self, layers: Sequence[LayerCost], done: Sequence[Sequence[int]]) -> None:
        """Reduce each bucket as soon as it is full. `done` has the steps that end each layer."""
        buckets = sorted(self._cut(layers, by_first=False), key=lambda bucket: bucket[0])
        for index, holders, size_bytes, times in buckets:
            after = done[index if self._job.overlapped else -1]
            self._reduce(holders, size_bytes, times, after, between_sites=True)

    def gather_layers(self, layers: Sequence[LayerCost], after: Sequence[int]) -> list[int]:
        """Gather the parameters of fully sharded layers, each by itself."""
        return [step for each in _alike(layers) for step in self._gather(*each, after)]

    def reduce_layers(
        self, layers: Sequence[LayerCost], after: Sequence[int], *, between_sites: bool
    ) -> None:
        """Scatter the gradients of fully sharded layers, each by itself."""
        for each in _alike(layers):
            self._reduce(*each, after, between_sites=between_sites)

    def _cut(
        self, layers: Sequence[LayerCost], *, by_first: bool
    ) -> Iterator[tuple[int, str, float, int]]:
        """Yield runs of equal buckets: their last or first layer, holders, size and number."""
        for kind, holders in enumerate(_HOLDERS):
            ends = list(itertools.accumulate(layer.gradient_bytes[kind] for layer in layers))
            found, index = [], 0
            for start, size_bytes in self._spans(ends[-1]):
                while ends[index] < (start + 1 if by_first else start + size_bytes - 0.5):
                    index += 1
                found.append((index, size_bytes))
            for (index, size_bytes), run in itertools.groupby(found):
                times = len(list(run))
                each = (index, holders, size_bytes, times if self._job.as_megatron else 1)
                yield from [each] * (1 if self._job.as_megatron else times)

    def _spans(self, total_bytes: int) -> Iterator[tuple[float, float]]:
        """Yield the start and the size of each bucket."""
        bucket = self._job.bucket_bytes
        if self._job.as_megatron:
            count = math.ceil(total_bytes / bucket)
            yield from ((n * total_bytes / count, total_bytes / count) for n in range(count))
            return
        least = self._program.scale.shrink * len(self._job.grid.stages[self._stage])
        for start in range(0, total_bytes, bucket):
            if not start or min(bucket, total_bytes - start) >= least:  # or it shrinks to nothing
                yield start, min(bucket, total_bytes - start)

    def _tiers(self, holders: str) -> tuple[Groups, Groups]:
        """Give the groups that shard or reduce first, and those that then join the sites."""
        groups = self._job.grid.groups(self._stage, holders)
        return self._job.grid.by_site(groups) if self._job.hierarchical else (groups, ())

    def _gather(
        self, holders: str, gradient_bytes: float, times: int, after: Sequence[int]
    ) -> list[int]:
        size_bytes = gradient_bytes * BYTES_PER_NUMBER / self._job.gradient_size
        groups = self._tiers(holders)[0]
        return self._call("parameters", "first", _GATHER, size_bytes, groups, times, after)

    def _reduce(
        self,
        holders: str,
        size_bytes: float,
        times: int,
        after: Sequence[int],
        *,
        between_sites: bool,
    ) -> None:
        name, (inside, between) = f"bucket {self._buckets}", self._tiers(holders)
        self._buckets += times
        whole, joins = self._job.sharding == "none", bool(between and between[0][1:])
        kind = _REDUCE if whole and not joins else _SCATTER
        after = self._call(name, "first", kind, size_bytes, inside, times, after) or after
        if joins and between_sites:
            share, title = size_bytes / len(inside[0]), f"{name} between sites"
            after = self._call(title, "between", _REDUCE, share, between, times, after)
            if whole:
                self._call(f"{name} back", "back", _GATHER, size_bytes, inside, times, after)
        self.last = list(self._latest.values())

    def _call(
        self,
        name: str,
        stream: str,
        kind: str,
        size_bytes: float,
        groups: Groups,
        times: int,
        after: Sequence[int],
    ) -> list[int]:
        """Add a call to a stream, unless its groups are single ranks."""
        if len(groups[0]) == 1:
            return []
        previous = [self._latest[stream]] if stream in self._latest else []
        with self._program.serving("dp"):
            self._latest[stream] = self._program.collective(
                name,
                kind,
                size_bytes,
                groups,
                after=(*after, *previous),
                tuning=self._job.tuning,
                size_key=self._job.bucket_key,
                times=times,
            )
        return [self._latest[stream]]


def _alike(layers: Sequence[LayerCost]) -> Iterator[tuple[str, float, int]]:
    """Yield the holders, size and number of each run of layers with equal gradients."""
    for kind, holders in enumerate(_HOLDERS):
        for size_bytes, run in itertools.groupby(layer.gradient_bytes[kind] for layer in layers):
            if size_bytes:
                yield holders, size_bytes, len(list(run))
