"""`kind: trace`: one step of a recorded job, with its collectives sent again.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import contextlib
import dataclasses
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.unlisted import ChainReduce, DirectGather, DirectScatter
from testbed.contract.jobs import Step
from testbed.contract.scale import Scale
from testbed.scenario.fields import ONE_OR_MANY
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import FEW_PACKETS_WARNING, Context, Figures, Measured
from testbed.scenario.workloads.program import Groups, Program
from testbed.scenario.workloads.ranked import ComputingWorkload
from testbed.support.errors import InputError
from testbed.traces import files, matching
from testbed.traces.matching import JoinedCall, RankTrace
from testbed.traces.recording import SEND, START, RecordedStep, Recording, Waits

_CARRIED_OUT_AS: dict[str, str | type[Algorithm]] = {
    "barrier": "all_reduce",
    "reduce": ChainReduce,
    "gather": DirectGather,
    "scatter": DirectScatter,
}
_SIZED_BY_OUTPUT = ("all_gather", "gather")
_LEAST_BYTES_A_RANK = 8


class Trace(ComputingWorkload):
    """A job that does what the files of the PyTorch profiler or of Chakra recorded."""

    reads_files = True
    path_keys: ClassVar = {"files": None, "groups": None}

    kind: Literal["trace"]
    files: Annotated[list[str], ONE_OR_MANY, Field(min_length=1)] = Field(examples=["traces/"])
    groups: str | None = None
    step: Annotated[int, Field(ge=0)] | None = None

    def _traces(self, context: Context) -> dict[int, RankTrace]:
        """Read each rank's step. Raises a Problem unless the ranks agree, and fit the job."""
        with _blaming(context, "groups"):
            groups = files.read_groups(Path(self.groups)) if self.groups else {}
        with _blaming(context, "files"):
            read = map(files.read, files.find(self.files))
            by_rank = _by_rank([dataclasses.replace(r, groups=r.groups | groups) for r in read])
            number = self._number(next(iter(by_rank.values())))
        with _blaming(context, "files" if self.step is None else "step"):
            traces = {r: RankTrace(own, _step(own, number)) for r, own in by_rank.items()}
        with _blaming(context, "files"):
            world = _world_size(traces, len(context.gpus))
            if difference := matching.first_difference(traces, world):
                raise InputError(f"the ranks disagree: {difference}. Use the files of one run.")
        _check_ranks(context, traces, world)
        return traces

    def _number(self, first: Recording) -> int | None:
        """Give the step that was asked for, or else the one of median length that has calls."""
        if self.step is not None:
            return self.step
        steps = [step for step in first.steps if step.calls] or first.steps
        return sorted(steps, key=lambda step: step.time_s or 0)[(len(steps) - 1) // 2].number

    def write(self, program: Program) -> None:
        traces = self._traces(program.context)
        with _blaming(program.context, "files"):
            _Writer(program, traces).write()

    def steps_for(self, context: Context, scale: Scale, warnings: list[str]) -> list[Step]:
        """A trace has calls of many sizes, and one warning of the small ones is enough."""
        own: list[str] = []
        steps = super().steps_for(context, scale, own)
        small = [warning for warning in own if FEW_PACKETS_WARNING in warning]
        warnings += [warning for warning in own if warning not in small] + small[:1]
        return steps

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        yield from super().check(context, scale)
        first = next(iter(self._traces(context).values())).recording
        yield from (f"{first.file.name} of {context.name}: {note}" for note in first.notes)
        if first.world_size not in (None, ranks := len(context.gpus)):
            yield (
                f"{context.name} was recorded on {first.world_size} ranks and runs on {ranks}. "
                "Each keeps its recorded compute and input."
            )

    def figures(self, context: Context, measured: Measured) -> Figures:
        times_s = [own.step.time_s for own in self._traces(context).values() if own.step.time_s]
        recorded_s = statistics.fmean(times_s) if times_s else None
        return {**super().figures(context, measured), "recorded_step_s": recorded_s}


@contextlib.contextmanager
def _blaming(context: Context, key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause, _, advice = str(error).rpartition(". ")
        raise Problem((*context.path, key), cause, advice) from None


def _by_rank(recordings: Sequence[Recording]) -> dict[int, Recording]:
    """Files that do not say which rank they are count in the order of their names."""
    found: dict[int, Recording] = {}
    for index, own in enumerate(recordings):
        if (other := found.setdefault(index if own.rank is None else own.rank, own)) is not own:
            names = f"{other.file.name} and {own.file.name}"
            raise InputError(f"{names} are of the same rank. Name the files of one run.")
    return dict(sorted(found.items()))


def _step(own: Recording, number: int | None) -> RecordedStep:
    if step := next((step for step in own.steps if step.number == number), None):
        return step
    has = ", ".join(str(step.number) for step in own.steps if step.number is not None)
    known = f"The numbers of its steps are: {has}" if has else "Its steps are not marked"
    raise InputError(f"{own.file.name} has no step {number}. {known}.")


def _world_size(traces: dict[int, RankTrace], ranks: int) -> int:
    sizes = {own.recording.world_size: own.recording.file.name for own in traces.values()}
    if len(sizes) > 1:
        names = " and ".join(list(sizes.values())[:2])
        raise InputError(f"{names} are of jobs of different sizes. Use the files of one run.")
    return next(iter(sizes)) or (max(traces) + 1 if len(traces) > 1 else ranks)


def _check_ranks(context: Context, traces: dict[int, RankTrace], world: int) -> None:
    if len(traces) == 1:
        return
    if (missing := next((rank for rank in range(world) if rank not in traces), None)) is not None:
        advice = "Give a file for every rank, or one file to stand for all."
        raise Problem((*context.path, "files"), f"rank {missing} of {world} has no file", advice)
    if len(traces) != len(context.gpus):
        cause = f"the files are of {len(traces)} ranks, and the job has {len(context.gpus)}"
        raise Problem((*context.path, "ranks"), cause, f"Name {len(traces)} GPUs in ranks.")


class _Writer:
    """The writer of a trace's steps. One rank's file stands for all, if it is the only one."""

    def __init__(self, program: Program, traces: dict[int, RankTrace]) -> None:
        self._program, self._traces = program, traces
        self._ends: dict[tuple[int, int], Sequence[int]] = {}

    def write(self) -> None:
        for number, call in enumerate(matching.join(self._traces, len(self._program.ranks))):
            name = f"{'send' if call.kind == SEND else call.kind} {number}"
            waits = {r: self._traces[r].step.waits[index] for r, index in call.indices.items()}
            after = {r: self._work(f"before {name}", r, own) for r, own in waits.items()}
            ready = [step for own in after.values() for step in own]
            if call.sent_by:
                added = [*self._ends[call.sent_by], *ready]
            else:
                added = self._call(name, call, ready)
            self._ends.update((each, added or after[each[0]]) for each in call.indices.items())
        for rank, own in self._traces.items():
            self._work("to the end", rank, own.step.end)

    def _work(self, name: str, rank: int, waits: Waits) -> list[int]:
        """Add what a rank does from each earlier call on. Its streams run side by side."""
        ranks, steps = (rank,) if len(self._traces) > 1 else None, list[int]()
        for call, time_s in waits.items():
            after = () if call == START else self._ends[rank, call]
            steps += [self._program.delay(name, time_s, ranks, after)] if time_s else after
        return steps

    def _call(self, name: str, call: JoinedCall, after: Sequence[int]) -> list[int]:
        """Add a call, unless it sends nothing. The smallest must survive the shrink."""
        program, ranks = self._program, len(call.ranks)
        if len({*call.ranks}) < 2 or not (call.input_bytes or call.kind == "barrier"):
            return []
        size = call.input_bytes * (ranks if call.kind in _SIZED_BY_OUTPUT else 1)
        size = max(size, program.scale.shrink * ranks * _LEAST_BYTES_A_RANK)
        groups, key = self._groups(call), ("files",)
        if call.kind == SEND:
            return [program.send(name, size, [(a, b) for a, b in groups], after, size_key=key)]
        kind = _CARRIED_OUT_AS.get(call.kind, call.kind)
        return [program.collective(name, kind, size, groups, after, size_key=key)]

    def _groups(self, call: JoinedCall) -> Groups:
        """With one file, its group is repeated over the job, as evenly spaced groups are."""
        own, world = call.ranks, len(self._program.ranks)
        if len(self._traces) > 1:
            return (own,)
        stride, size = own[1] - own[0], len(own)
        even = stride > 0 and own == tuple(range(own[0], own[-1] + 1, stride))
        if call.kind == SEND or not even or world % (stride * size):
            what = "sends to one peer" if call.kind == SEND else f"has a group of {size} ranks"
            raise InputError(
                f"it {what}, from which the calls of the job's other {world - 1} ranks do not "
                "follow. Give a file for every rank."
            )
        blocks = range(0, world, stride * size)
        return tuple(range(b + n, b + stride * size, stride) for b in blocks for n in range(stride))
