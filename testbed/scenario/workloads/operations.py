"""Turning a job's calls into operations: NCCL's choice, at the run's scale, on the emulated ranks.

`scenario.workloads.program` has one `Operations` for each program.
"""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from testbed.collectives import likeness
from testbed.collectives.layout import layout_of
from testbed.collectives.likeness import Likeness, Seating
from testbed.collectives.nccl.call import Call, Request
from testbed.collectives.nccl.hardware import Communicator
from testbed.collectives.nccl.tuner import Knobs
from testbed.collectives.split import Operation, WholeCall
from testbed.contract.scale import Scale
from testbed.scenario.problems import KeyPath, Problem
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


class CallOrder(NamedTuple):
    """A call as a job asks for it, with the job's own settings."""

    request: Request
    channels: int | None
    chunk_bytes: float | None
    calls: int
    """The number of such calls, one after another, that the operation is to stand for."""


class Operations:
    """The maker of one job's operations. `knobs` are NCCL's, or None for the ideal library."""

    def __init__(
        self, context: Context, scale: Scale, warnings: list[str], knobs: Knobs | None
    ) -> None:
        self._context, self._scale, self._warnings, self._knobs = context, scale, warnings, knobs
        self._shapes: dict[Groups, list[int]] = {}
        self._communicators: dict[Communicator, int] = {}

    def make(
        self, order: CallOrder, whole: Groups, emulated: Groups, key: KeyPath
    ) -> tuple[Operation, ...]:
        """Give the operation of each emulated group, or just one if it is the same for them all.

        `whole` has each of those groups as it is in the whole job. `key` is that of the size.
        """
        shapes = self._shapes_of(whole) if self._knobs else [0] * len(whole)
        if self._context.part:
            pairs = zip(whole, emulated, strict=True)
            found = [self._operation(order, *pair, key) for pair in pairs]
            return tuple(found if len({*found}) > 1 else found[:1])
        made = {
            shape: self._operation(order, whole[index], whole[index], key)
            for shape in dict.fromkeys(shapes)
            for index in [shapes.index(shape)]
        }
        return tuple(map(made.__getitem__, shapes if len(made) > 1 else made))

    def _shapes_of(self, groups: Groups) -> list[int]:
        """Number each group's communicator. A large pipeline has many thousands of like pairs."""
        if groups not in self._shapes:
            context, known, found = self._context.whole, dict[Hashable, int](), []
            gpus, numbers = context.gpus, self._communicators
            for group in groups:
                if len(group) == 2:
                    one, other = gpus[group[0]], gpus[group[1]]
                    alike: Hashable = one[0], other[0], one[1] == other[1]
                else:
                    servers = Counter([gpus[rank][:2] for rank in group])
                    alike = tuple([(site, ranks) for (site, _), ranks in servers.items()])
                if alike not in known:
                    known[alike] = numbers.setdefault(
                        nccl.communicator(context, group), len(numbers)
                    )
                found.append(known[alike])
            self._shapes[groups] = found
        return self._shapes[groups]

    def _operation(
        self, order: CallOrder, whole: Sequence[int], group: Sequence[int], key: KeyPath
    ) -> Operation:
        if not self._knobs:
            return self._ideal(order, whole, group, key)
        context = self._context
        knobs = self._knobs._replace(channels=order.channels, slice_bytes=order.chunk_bytes)
        algorithm, chosen = nccl.choose(context.whole, whole, knobs, order.request)
        call = chosen
        if len(group) < len(whole):
            seats = context.whole.seating(whole), context.seating(group)
            call = likeness.on_part(call, likeness.likeness(algorithm, call.channels, *seats))
        call = likeness.repeated(call, order.calls, algorithm)
        one_way = bool(context.fold) and _takes_one_way(context.seating(group), call)
        operation = nccl.operation(context, self._scale, algorithm, call, one_way=one_way)
        if call != chosen:
            stands_for = WholeCall(chosen, len(whole))
            operation = dataclasses.replace(operation, calls=order.calls, stands_for=stands_for)
        self._check_sizes(operation, group, key, order.chunk_bytes)
        return operation

    def _check_sizes(
        self, operation: Operation, group: Sequence[int], key: KeyPath, chunk: float | None
    ) -> None:
        context, scale, call = self._context, self._scale, operation.nccl
        assert call
        layout = layout_of(tuple(context.gpus[rank] for rank in group))
        share = operation.algorithm(layout, operation.size // operation.channels)
        lumped = call.channels / operation.channels  # a lower shrink would first undo this
        if not share.total_bytes or scale.shrink > 1:
            size, whole = share.largest_message, operation.stands_for
            size *= (
                call.network.inflation / whole.call.network.inflation if whole and size >= 1 else 1
            )
            self._warnings += context.check_message(scale, size, key, lumped)
        hops = 0 if call.lanes else max(map(len, share.chains()), default=0)
        needed = min(call.pieces, _PIECES_A_HOP * hops)
        if operation.pieces < needed and len(group) > 2 and scale.shrink > 1:
            slices = call.slice_bytes / nccl.smallest_message(context, call.slice_bytes)
            room = call.pieces / needed * slices / scale.shrink
            self._warnings.append(
                f"After shrinking, {context.name} passes on {operation.pieces} pieces for "
                f"NCCL's {call.pieces}, so the hops of its {call.algorithm} "
                f"{FEW_PACKETS_WARNING}. {scale.advice(room)}"
            )
        if chunk:
            self._check_chunks(scale.size(chunk) * operation.calls, share.largest_message, key)
        if chunk and chunk > (full := call.window_bytes / call.slots):
            self._warnings.append(
                f"The chunk of {context.name} is larger than NCCL's slots, so its messages "
                f"are at most {roughly(full, 'B')}. Raise nccl.buffer."
            )

    def _check_chunks(self, chunk: int, message: float, key: KeyPath) -> None:
        if chunk * _MOST_CHUNKS < message:
            cause = (
                f"it cuts a message of {roughly(self._scale.to_bytes(message), 'B')} "
                f"into more than {_MOST_CHUNKS} chunks"
            )
            raise Problem((*key[:-1], "chunk"), cause, "Raise it.")

    def _ideal(
        self, order: CallOrder, whole: Sequence[int], group: Sequence[int], key: KeyPath
    ) -> Operation:
        context, scale, algorithm = self._context, self._scale, order.request.algorithm
        channels, size_bytes = order.channels or 1, order.request.size_bytes * order.calls
        if len(group) < len(whole):
            seats = context.whole.seating(whole), context.seating(group)
            like: Likeness = likeness.likeness(algorithm, channels, *seats)
            channels = like.channels
            size_bytes *= like.size * (like.network if like.part.nic else like.local)
        size = scale.size(size_bytes)
        share = algorithm(layout_of(tuple(context.gpus[rank] for rank in group)), size // channels)
        message = share.largest_message
        chunk: int | None = None
        if order.chunk_bytes:
            chunk = scale.size(order.chunk_bytes)
            self._check_chunks(chunk * order.calls, message, key)
        elif share.pipelined and len(group) > 2:
            smallest = max(scale.size(_DEFAULT_CHUNK_BYTES), FEW_PACKETS * context.mtu)
            chunk = max(smallest, -int(-message // _MOST_DEFAULT_CHUNKS))
        if not share.total_bytes or scale.shrink > 1:
            self._warnings += context.check_message(scale, min(message, chunk or message), key)
        return Operation(algorithm, size, channels, chunk, calls=order.calls)


def _takes_one_way(seating: Seating, call: Call) -> bool:
    """Tell whether a call stays on NVLink, or is a send that has no circuits to choose from."""
    in_one_site = len({place[0] for place in seating.places}) == 1
    return seating.in_one_server or (in_one_site and call.point_to_point)
