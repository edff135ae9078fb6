"""Writing down one iteration of a job with ranks, as steps of compute and of collectives.

A `RankedWorkload` is handed a `Program` and adds its steps in production units. The planner runs
them at the scenario's scale, on the ranks that are emulated, and capacity counts them at full size.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.nccl.call import Request
from testbed.collectives.nccl.tuner import Knobs
from testbed.collectives.registry import Collectives
from testbed.collectives.split import Operation
from testbed.contract.jobs import HashedOnce, Step
from testbed.contract.scale import Scale
from testbed.scenario.fields import Keyword, Message, Model
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads import nccl
from testbed.scenario.workloads.base import Context
from testbed.scenario.workloads.operations import CallOrder, Groups, Operations

__all__ = ["Groups", "Program", "Tuning"]


class Tuning(Model):
    """The keys that say how a collective is carried out."""

    algorithm: Keyword | None = None
    channels: nccl.Channels | None = None
    chunk: Message | None = None

    def check_algorithm(self, kind: str, collectives: Collectives, at: KeyPath = ()) -> None:
        """Raise a Problem unless this collective has the algorithm that is named."""
        if self.algorithm not in (None, *(known := collectives.by_kind[kind])):
            cause = f"{kind} has no algorithm '{self.algorithm}'"
            raise Problem((*at, "algorithm"), cause, suggest(str(self.algorithm), known))


_UNTUNED = Tuning()


class Program:
    """The steps of one iteration. Each method adds a step, and returns it for a later `after`.

    A rank waits for its own part in each step of `after`, or for all of one that shares no rank
    with this step. It also computes one thing at a time, in the order added.
    """

    def __init__(
        self, context: Context, scale: Scale, warnings: list[str], knobs: Knobs | None
    ) -> None:
        """Start an empty program. `knobs` are NCCL's, or None for the ideal library."""
        self.context, self.scale, self._context = context.whole, scale, context
        self.ranks = range(len(self.context.gpus))
        self.steps: list[Step] = []
        self._operations = Operations(context, scale, warnings, knobs)
        self._made: dict[object, tuple[Operation, ...]] = {}
        self._checked: dict[Groups, tuple[Groups, int]] = {}
        self._emulated = functools.cache(self._restrict)
        self._in_servers = functools.cache(self._stay_in_servers)
        self._purpose = ""

    @property
    def layers_a_step(self) -> int | None:
        """The number of identical layers to write as one, or None for as many as there are."""
        return None if self._context.fold is None else max(self._context.fold, 1)

    @contextlib.contextmanager
    def serving(self, purpose: str) -> Iterator[None]:
        """Count the calls that are added meanwhile under this kind of parallelism."""
        self._purpose = purpose
        yield
        self._purpose = ""

    def compute(
        self,
        name: str,
        time_s: float,
        ranks: Sequence[int] | None = None,
        after: Sequence[int] = (),
    ) -> int:
        """Have these ranks, or all, compute for a time."""
        groups = self._groups([self.ranks if ranks is None else ranks], name, least=1)
        return self._add(
            Step(name, self._emulated(groups)[1], tuple(after), compute=self.scale.time(time_s))
        )

    def delay(
        self, name: str, time_s: float, ranks: Sequence[int] | None, after: Sequence[int]
    ) -> int:
        """Have these ranks, or all, work for a time beside whatever else they compute."""
        self.compute(name, time_s, ranks, after)
        self.steps[-1] = dataclasses.replace(self.steps[-1], in_turn=False)
        return len(self.steps) - 1

    def collective(
        self,
        name: str,
        kind: str | type[Algorithm],
        size_bytes: float,
        groups: Sequence[Sequence[int]] | None = None,
        after: Sequence[int] = (),
        tuning: Tuning | None = None,
        size_key: KeyPath = ("size",),
        times: int = 1,
    ) -> int:
        """Have each group of ranks, or all ranks as one, carry out a collective so many times.

        `size_key` is the workload's key that a message about the size should name.
        """
        own = self._groups([self.ranks] if groups is None else groups, name, least=2)
        return self._call(name, kind, size_bytes, own, after, tuning or _UNTUNED, size_key, times)

    def send(
        self,
        name: str,
        size_bytes: float,
        pairs: Sequence[tuple[int, int]],
        after: Sequence[int] = (),
        channels: int | None = None,
        size_key: KeyPath = ("size",),
    ) -> int:
        """Have the first rank of each pair send to the second. No rank may be in two pairs."""
        own, tuning = self._groups(pairs, name, least=2), _with_channels(channels)
        return self._call(name, "broadcast", size_bytes, own, after, tuning, size_key, p2p=True)

    def _call(
        self,
        name: str,
        kind: str | type[Algorithm],
        size_bytes: float,
        groups: Groups,
        after: Sequence[int],
        tuning: Tuning,
        size_key: KeyPath,
        times: int = 1,
        *,
        p2p: bool = False,
    ) -> int:
        fold, (whole, own) = self._context.fold, self._emulated(groups)
        measured = bool(fold) and not p2p and self._in_servers(own)
        calls = times if fold and not measured else 1
        known = kind, tuning.algorithm, tuning.channels, tuning.chunk, size_bytes, own, p2p, calls
        if known not in self._made:
            key = (*self.context.path, *size_key)
            algorithm = self._algorithm(kind, tuning, key) if isinstance(kind, str) else kind
            request = Request(
                algorithm, bool(tuning.algorithm), size_bytes, p2p or algorithm.point_to_point
            )
            chunk_bytes = self.context.in_bytes(tuning.chunk) if tuning.chunk else None
            order = CallOrder(request, tuning.channels, chunk_bytes, calls)
            self._made[known] = self._operations.make(order, whole, own, key)
        made = self._made[known]
        for _ in range(times if fold == 0 else 1):
            step = Step(
                name,
                own,
                tuple(after),
                made[0],
                by_group=made if len(made) > 1 else (),
                times=1 if fold == 0 else times // calls,
                measured=measured,
                purpose=self._purpose,
            )
            after = (self._add(step),)
        return after[0]

    def _algorithm(self, kind: str, tuning: Tuning, key: KeyPath) -> type[Algorithm]:
        known = self.context.collectives
        if kind not in known.by_kind:
            cause = f"it uses the collective '{kind}', which does not exist"
            raise Problem(self.context.path, cause, suggest(kind, known.by_kind))
        tuning.check_algorithm(kind, known, key[:-1])
        return known.algorithm(kind, tuning.algorithm)

    def _restrict(self, groups: Groups) -> tuple[Groups, Groups]:
        """Give the groups that have emulated ranks: as they are, and by those ranks' numbers."""
        if not (part := self._context.part):
            return groups, groups
        numbers = part.numbers
        own = ((group, tuple(numbers[r] for r in group if r in numbers)) for group in groups)
        whole, emulated = zip(*(pair for pair in own if pair[1]), strict=True)
        return HashedOnce(whole), HashedOnce(emulated)

    def _stay_in_servers(self, groups: Groups) -> bool:
        return all(self._context.seating(group).in_one_server for group in groups)

    def _add(self, step: Step) -> int:
        if step.after and not 0 <= min(step.after) <= max(step.after) < len(self.steps):
            raise self._mistake(step.name, "waits for a step that does not come before it")
        self.steps.append(step)
        return len(self.steps) - 1

    def _groups(self, given: Sequence[Sequence[int]], name: str, least: int) -> Groups:
        """Check groups, and give the one object that all steps with those groups share."""
        groups = given if isinstance(given, tuple) else tuple(given)
        try:
            known = self._checked.get(groups)
        except TypeError:  # lists cannot be hashed
            groups = tuple(map(tuple, groups))
            known = self._checked.get(groups)
        shared, smallest = known or (HashedOnce(groups), min(map(len, groups), default=0))
        if smallest < least:
            raise self._mistake(name, f"has a group of fewer than {least} ranks")
        if not known:
            members = [rank for group in groups for rank in group]
            if min(members) < 0 or max(members) >= len(self.ranks):
                cause = f"names a rank beyond the {len(self.ranks)} that there are"
                raise self._mistake(name, cause)
            if len({*members}) < len(members):
                raise self._mistake(name, "names a rank twice")
            self._checked[groups] = shared, smallest
        return shared

    def _mistake(self, step: str, what: str) -> Problem:
        advice = "Check the workload's keys, or the code of its kind."
        return Problem(self.context.path, f"its step '{step}' {what}", advice)


@functools.cache
def _with_channels(channels: int | None) -> Tuning:
    return Tuning(channels=channels)
