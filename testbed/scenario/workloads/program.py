"""Writing down one iteration of a job with ranks, as steps of compute and of collectives.

A `RankedWorkload` is handed a `Program` and adds its steps in production units. The planner runs
them at the scenario's scale, and capacity counts them at full size.
"""

from collections.abc import Sequence

from testbed.collectives.layout import layout_of
from testbed.collectives.nccl.call import Request
from testbed.collectives.nccl.hardware import Communicator
from testbed.collectives.nccl.tuner import Knobs
from testbed.collectives.registry import Collectives
from testbed.collectives.split import Operation
from testbed.contract.jobs import Step
from testbed.contract.scale import Scale
from testbed.scenario.fields import Keyword, Message, Model
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads import nccl
from testbed.scenario.workloads.base import FEW_PACKETS, FEW_PACKETS_WARNING, Context
from testbed.support.units import roughly

_DEFAULT_CHUNK_BYTES = 512e3
_MOST_DEFAULT_CHUNKS = 64
_MOST_CHUNKS = 4096
_PIECES_A_HOP = 4
"""The pieces that a pipeline needs for each hop, or filling it takes a quarter of its time."""

Groups = tuple[Sequence[int], ...]
"""Sets of ranks that each carry out an operation by themselves. Each is a tuple or a range."""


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


class Program:
    """The steps of one iteration. Each method adds a step, and returns it for a later `after`.

    A rank waits for its own part in each step of `after`, or for all of one that shares no rank
    with this step. It also computes one thing at a time, in the order added.
    """

    def __init__(
        self, context: Context, scale: Scale, warnings: list[str], knobs: Knobs | None
    ) -> None:
        """Start an empty program. `knobs` are NCCL's, or None for the ideal library."""
        self.context, self.scale, self._warnings, self._knobs = context, scale, warnings, knobs
        self.ranks = range(len(context.gpus))
        self.steps: list[Step] = []
        self._operations: dict[object, tuple[Operation, ...]] = {}
        self._shapes: dict[Groups, list[Communicator]] = {}
        self._checked: set[Groups] = set()

    def compute(
        self,
        name: str,
        time_s: float,
        ranks: Sequence[int] | None = None,
        after: Sequence[int] = (),
    ) -> int:
        """Have these ranks, or all, compute for a time."""
        groups = self._groups([self.ranks if ranks is None else ranks], name, least=1)
        return self._add(Step(name, groups, tuple(after), compute=self.scale.time(time_s)))

    def collective(
        self,
        name: str,
        kind: str,
        size_bytes: float,
        groups: Sequence[Sequence[int]] | None = None,
        after: Sequence[int] = (),
        tuning: Tuning | None = None,
        size_key: KeyPath = ("size",),
    ) -> int:
        """Have each group of ranks, or all ranks as one, carry out a collective.

        `size_key` is the workload's key that a message about the size should name.
        """
        own = self._groups([self.ranks] if groups is None else groups, name, least=2)
        return self._call(name, kind, size_bytes, own, after, tuning or Tuning(), size_key)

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
        own, tuning = self._groups(pairs, name, least=2), Tuning(channels=channels)
        return self._call(name, "broadcast", size_bytes, own, after, tuning, size_key, p2p=True)

    def _call(
        self,
        name: str,
        kind: str,
        size_bytes: float,
        groups: Groups,
        after: Sequence[int],
        tuning: Tuning,
        size_key: KeyPath,
        *,
        p2p: bool = False,
    ) -> int:
        known = kind, tuning.algorithm, tuning.channels, tuning.chunk, size_bytes, groups, p2p
        if known not in self._operations:
            context, key = self.context, (*self.context.path, *size_key)
            if kind not in context.collectives.by_kind:
                cause = f"it uses the collective '{kind}', which does not exist"
                raise Problem(context.path, cause, suggest(kind, context.collectives.by_kind))
            tuning.check_algorithm(kind, context.collectives, key[:-1])
            algorithm = context.collectives.algorithm(kind, tuning.algorithm)
            named, p2p = bool(tuning.algorithm), p2p or algorithm.point_to_point
            request = Request(algorithm, named, size_bytes, p2p)
            self._operations[known] = (
                self._under_nccl(request, tuning, groups, key)
                if self._knobs
                else (self._ideal(request, tuning, groups[0], key),)
            )
        first, *others = own = self._operations[known]
        return self._add(Step(name, groups, tuple(after), first, by_group=own if others else ()))

    def _add(self, step: Step) -> int:
        if not all(earlier in range(len(self.steps)) for earlier in step.after):
            raise self._mistake(step.name, "waits for a step that does not come before it")
        self.steps.append(step)
        return len(self.steps) - 1

    def _groups(self, given: Sequence[Sequence[int]], name: str, least: int) -> Groups:
        groups = given if isinstance(given, tuple) else tuple(given)
        try:
            if groups in self._checked:
                return groups
        except TypeError:  # lists cannot be hashed
            groups = tuple(map(tuple, groups))
        members = [rank for group in groups for rank in group]
        if min(map(len, groups), default=0) < least:
            raise self._mistake(name, f"has a group of fewer than {least} ranks")
        if min(members) < 0 or max(members) >= len(self.ranks):
            raise self._mistake(name, f"names a rank beyond the {len(self.ranks)} that there are")
        if len({*members}) < len(members):
            raise self._mistake(name, "names a rank twice")
        if min(map(len, groups)) > 1:
            self._checked.add(groups)
        return groups

    def _mistake(self, step: str, what: str) -> Problem:
        advice = "Check the workload's keys, or the code of its kind."
        return Problem(self.context.path, f"its step '{step}' {what}", advice)

    def _under_nccl(
        self, request: Request, tuning: Tuning, groups: Groups, key: KeyPath
    ) -> tuple[Operation, ...]:
        """Give the operation of each group, or just one if NCCL chooses alike for them all."""
        context = self.context
        assert self._knobs
        chunk = context.in_bytes(tuning.chunk) if tuning.chunk else None
        knobs = self._knobs._replace(channels=tuning.channels, slice_bytes=chunk)
        if groups not in self._shapes:
            self._shapes[groups] = [nccl.communicator(context, group) for group in groups]
        made: dict[Communicator, Operation] = {}
        for shape, group in zip(self._shapes[groups], groups, strict=True):
            if shape not in made:
                made[shape] = operation = nccl.operation(context, self.scale, group, knobs, request)
                self._check_sizes(operation, group, key, chunk)
        return tuple(map(made.__getitem__, self._shapes[groups] if len(made) > 1 else made))

    def _check_sizes(
        self, operation: Operation, group: Sequence[int], key: KeyPath, chunk: float | None
    ) -> None:
        call, layout = operation.nccl, layout_of(tuple(self.context.gpus[rank] for rank in group))
        assert call
        share = operation.algorithm(layout, operation.size // operation.channels)
        lumped = call.channels / operation.channels  # a lower shrink would first undo this
        if not share.total_bytes or self.scale.shrink > 1:
            size = share.largest_message
            self._warnings += self.context.check_message(self.scale, size, key, lumped)
        hops = 0 if call.lanes else max(map(len, share.chains()), default=0)
        needed = min(call.pieces, _PIECES_A_HOP * hops)
        if operation.pieces < needed and len(group) > 2 and self.scale.shrink > 1:
            whole = call.slice_bytes / nccl.smallest_message(self.context, call.slice_bytes)
            room = call.pieces / needed * whole / self.scale.shrink
            self._warnings.append(
                f"After shrinking, {self.context.name} passes on {operation.pieces} pieces for "
                f"NCCL's {call.pieces}, so the hops of its {call.algorithm} "
                f"{FEW_PACKETS_WARNING}. {self.scale.advice(room)}"
            )
        if chunk:
            self._check_chunks(self.scale.size(chunk), share.largest_message, key)
        if chunk and chunk > (full := call.window_bytes / call.slots):
            self._warnings.append(
                f"The chunk of {self.context.name} is larger than NCCL's slots, so its messages "
                f"are at most {roughly(full, 'B')}. Raise nccl.buffer."
            )

    def _check_chunks(self, chunk: int, message: float, key: KeyPath) -> None:
        if chunk * _MOST_CHUNKS < message:
            cause = (
                f"it cuts a message of {roughly(self.scale.to_bytes(message), 'B')} "
                f"into more than {_MOST_CHUNKS} chunks"
            )
            raise Problem((*key[:-1], "chunk"), cause, "Raise it.")

    def _ideal(
        self, request: Request, tuning: Tuning, group: Sequence[int], key: KeyPath
    ) -> Operation:
        context, scale, channels = self.context, self.scale, tuning.channels or 1
        layout, size = (
            layout_of(tuple(context.gpus[rank] for rank in group)),
            scale.size(request.size_bytes),
        )
        share = request.algorithm(layout, size // channels)
        message = share.largest_message
        chunk: int | None = None
        if tuning.chunk:
            self._check_chunks(chunk := scale.size(context.in_bytes(tuning.chunk)), message, key)
        elif share.pipelined and len(group) > 2:
            smallest = max(scale.size(_DEFAULT_CHUNK_BYTES), FEW_PACKETS * context.mtu)
            chunk = max(smallest, -int(-message // _MOST_DEFAULT_CHUNKS))
        if not share.total_bytes or scale.shrink > 1:
            self._warnings += context.check_message(scale, min(message, chunk or message), key)
        return Operation(request.algorithm, size, channels, chunk)
