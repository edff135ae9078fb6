"""Writing the steps of one training iteration, pass by pass through the pipeline.

`kinds.training` calls `write`.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence

from testbed.scenario.workloads.program import Program
from testbed.scenario.workloads.training import schedule
from testbed.scenario.workloads.training.gradients import DataParallel
from testbed.scenario.workloads.training.job import LayerCost, TrainingJob
from testbed.scenario.workloads.training.layers import LayerWriter
from testbed.scenario.workloads.training.schedule import Pass


def write(program: Program, job: TrainingJob) -> None:
    """Add the steps of one iteration, each after all that it waits for."""
    sent: dict[Pass, int] = {}
    stages: list[_Stage] = []
    stages += (_Stage(program, job, number, stages, sent) for number in range(job.grid.pp))
    while any(stage.passes for stage in stages):
        for stage in stages:
            stage.advance()
    if job.tied_bytes:
        ends = stages[0], stages[-1]
        after = [step for stage in ends for step in (*stage.done, *stage.replicas.last)]
        with program.serving("pp"):
            pairs = job.grid.pairs(0, job.grid.pp - 1)
            program.collective("embedding", "all_reduce", job.tied_bytes, pairs, after)


class _Stage:
    """The writer of one stage's passes.

    In Megatron's plain pipeline, a stage posts its send and its next receive after each pass, and
    waits for both. Otherwise receives are posted ahead, and a stage does not wait for its sends.
    """

    def __init__(
        self,
        program: Program,
        job: TrainingJob,
        number: int,
        stages: Sequence["_Stage"],
        sent: dict[Pass, int],
    ) -> None:
        self._program, self._job, self._number = program, job, number
        self._stages, self._sent = stages, sent
        grid = job.grid
        self._blocking = job.as_megatron and grid.vp == 1
        self.passes = deque(schedule.of_stage(number, grid.pp, grid.vp, job.microbatches))
        self.done: list[int] = []
        """The steps that end its latest pass."""
        self.replicas = DataParallel(program, job, number)
        self._layers = LayerWriter(program, job, number)
        self._unsent: Pass | None = None
        self._sending: list[int] = []
        self._needs: dict[int, list[list[int]]] = {}
        self._coming: Iterator[LayerCost] = iter(())
        self._gathered: list[int] = []
        if job.sharding == "optimizer":
            own = range(number, len(job.chunks), grid.pp)
            self._needs = {chunk: self.replicas.gather_buckets(job.chunks[chunk]) for chunk in own}
        elif job.sharding == "full":
            self._coming = itertools.chain(*map(self._layers_of, self.passes))
            if job.overlapped:
                self._gathered = self.replicas.gather_layers([next(self._coming)], ())

    def advance(self) -> None:
        """Write passes until one needs a step of another stage that has not been written."""
        while self._send() and self.passes:
            work = self.passes[0]
            if self._exists(work.next(-1)) and work not in self._sent:
                return
            self._run(work, [self._sent.pop(work)] if work in self._sent else [])

    def _exists(self, work: Pass) -> bool:
        return 0 <= work.chunk < len(self._job.chunks)

    def _layers_of(self, work: Pass) -> list[LayerCost]:
        return self._job.chunks[work.chunk][:: 1 if work.forward else -1]

    def _name(self, work: Pass) -> str:
        grid, name = self._job.grid, "forward" if work.forward else "backward"
        name += f" {work.microbatch}" * (grid.pp > 1 or self._job.microbatches > 1)
        return name + f" chunk {work.chunk}" * (grid.vp > 1)

    def _send(self) -> bool:
        """Write the send of the latest pass, and tell whether none is left to write."""
        if not (work := self._unsent):
            return True
        receiver = self._stages[work.next().chunk % self._job.grid.pp]
        if self._blocking and receiver.passes[0] != work.next():
            return False
        with self._program.serving("pp"):
            self._sent[work.next()] = step = self._program.send(
                f"send {self._name(work)}",
                self._job.activation_bytes,
                self._job.grid.pairs(self._number, receiver._number),
                after=self.done + receiver.done * self._blocking,
                channels=self._job.tuning.channels,
                size_key=("microbatch",) if self._job.as_megatron else ("pipeline", "activations"),
            )
        self._unsent, self._sending = None, [step] * self._blocking
        return True

    def _run(self, work: Pass, arrival: list[int]) -> None:
        job, name, layers = self._job, self._name(work), self._layers_of(work)
        after = arrival + self._sending + self.done * job.as_megatron
        needs = self._needs.pop(work.chunk, None)
        last = not work.forward and work.microbatch == job.microbatches - 1
        syncing = last and job.sharding != "full"
        ends, unreduced = [], list[LayerCost]()
        for index, block in enumerate(self._blocks(layers, singly=bool(needs) or syncing)):
            title = name if len(block) == len(layers) and not syncing else f"{name} {block[0].name}"
            before = after + (needs[index] if needs else [])
            if job.sharding == "full":
                before += self._prefetch(block, after)
                if not work.forward and job.overlapped:
                    self.replicas.reduce_layers(unreduced + block[:-1], before, between_sites=last)
                    unreduced = block[-1:]
            ends.append(self._layers.write(title, block, before, forward=work.forward))
            after = ends[-1] if job.as_megatron else after
        if job.sharding == "full" and not work.forward:
            self.replicas.reduce_layers(unreduced or layers, ends[-1], between_sites=last)
        self.passes.popleft()
        self.done, self._sending = ends[-1], []
        self._unsent = work if self._exists(work.next()) else None
        self._send()
        if syncing:
            self.replicas.reduce_buckets(layers, ends)

    def _prefetch(self, block: Sequence[LayerCost], after: list[int]) -> list[int]:
        """Gather one layer ahead of those being computed, and give what this block waits for."""
        needed, ahead = self._gathered, list(itertools.islice(self._coming, len(block)))
        self._gathered = self.replicas.gather_layers(ahead, after + needed)
        return needed if self._job.overlapped else self._gathered

    def _blocks(self, layers: list[LayerCost], *, singly: bool) -> list[list[LayerCost]]:
        """Cut a pass into the blocks of layers that are written as one."""
        if singly:
            size = 1
        elif not self._job.calls_in_layers:
            size = len(layers)
        else:
            size = self._program.layers_a_step or len(layers)
        count = -(-len(layers) // size)
        cuts = [len(layers) * number // count for number in range(count + 1)]
        return [layers[start:stop] for start, stop in itertools.pairwise(cuts)]
