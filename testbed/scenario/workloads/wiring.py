"""Opening the connections of a job with ranks, and under NCCL working out the pace of each.

`scenario.workloads.ranked` wires each job through a `Wiring`.
"""

import functools
import math
from collections.abc import Callable, Sequence

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import Layout
from testbed.collectives.nccl.bounds import Bounds, IdlePath
from testbed.collectives.nccl.protocols import CREDIT_BYTES
from testbed.collectives.split import Operation
from testbed.contract.nccl import Lumping, NcclWiring, Pace
from testbed.contract.scale import Bytes
from testbed.scenario.endpoints import Gpu, along_rails
from testbed.scenario.workloads.base import Context, JobBuilder
from testbed.scenario.workloads.nccl import smallest_message

_FEWEST_SLOTS = 3  # a ring deadlocks with two, which its two lanes can fill


def bounds_of(
    context: Context,
    operation: Operation,
    group: Sequence[int],
    path: Callable[[Gpu, Gpu], IdlePath],
) -> Bounds:
    """Give the bounds on the first channel of an operation under NCCL."""
    call, places = operation.nccl, [context.gpus[rank] for rank in group]
    assert call
    layout = Layout(places, 0, along_rails(context.sites))
    share = operation.algorithm(layout, int(call.size_bytes // call.channels))
    return Bounds(call, share, lambda one, other: path(places[one], places[other]))


class Wiring:
    """The connections of one job, by sending rank, receiving rank and channel."""

    def __init__(self, context: Context, builder: JobBuilder) -> None:
        self._context, self._builder, self._scale = context, builder, builder.scale
        self.connections: dict[tuple[int, int, int], int] = {}
        self._ends: dict[int, tuple[Gpu, Gpu]] = {}
        self._on_nvlink: dict[tuple[int, int], int] = {}
        self._wired: dict[tuple[Sequence[int], type[Algorithm], int], list[int]] = {}
        self.nccl = NcclWiring({}, {}, {}, max(self._scale.size(CREDIT_BYTES), Bytes(1)))

    def add(self, operation: Operation, group: Sequence[int], layouts: Sequence[Layout]) -> None:
        """Open what one group needs for an operation, given a layout for each channel."""
        own: list[int] = []
        for channel, layout in enumerate(layouts):
            if (pattern := (group, operation.algorithm, channel)) not in self._wired:
                pairs = dict.fromkeys(operation.algorithm(layout, 0).pairs())
                self._wired[pattern] = [
                    self._connection(group[one], group[other], channel, operation)
                    for one, other in pairs
                ]
            own += self._wired[pattern]
        if call := operation.nccl:
            bounds = bounds_of(self._context, operation, group, self._builder.idle_path)
            pace = functools.cache(functools.partial(self._pace, operation, bounds))
            self.nccl.launches[operation] = self._scale.time(call.launch_s)
            self.nccl.paces.setdefault(operation, {}).update(
                (number, pace(self._builder.idle_path(*self._ends[number]))) for number in own
            )

    def _connection(self, a: int, b: int, channel: int, operation: Operation) -> int:
        """NVLink has no queue pairs, so under NCCL its channels share one connection."""
        if (a, b, channel) in self.connections:
            return self.connections[a, b, channel]
        builder, tag = self._builder, f"/{channel}" if channel else ""
        sender, receiver = self._context.gpus[a], self._context.gpus[b]
        if (number := self._on_nvlink.get((a, b))) is None:
            number = builder.connect((sender, receiver), ranks=(a, b), tag=tag)
            self._ends[number] = sender, receiver
        if operation.nccl and (path := builder.idle_path(sender, receiver)).local:
            self._on_nvlink[a, b] = number
        elif operation.nccl:
            nic = sender._replace(gpu=receiver.gpu) if path.relayed else sender
            self.nccl.credits[number] = builder.connect(
                (receiver, nic), ranks=(b, a), tag=f"{tag}/credits", for_credits=True
            )
        self.connections[a, b, channel] = number
        return number

    def _pace(self, operation: Operation, bounds: Bounds, path: IdlePath) -> Pace:
        call, scale, cost = operation.nccl, self._scale, bounds.cost(path)
        assert call
        slice_size = call.slice_bytes / scale.shrink
        message = max(slice_size, smallest_message(self._context, call.slice_bytes))
        if whole := operation.algorithm.forwards and not call.point_to_point:
            message = slice_size * call.pieces / operation.pieces
        lumping, slots, per_second = None, call.slots, scale.time(1)
        if message > slice_size and (not whole or operation.pieces < call.pieces):
            slots = max(math.ceil(slots * slice_size / message), min(slots, _FEWEST_SLOTS))
            # A packet may be stored on each link, there and back, and wait for another there.
            frames_s = 3 * self._context.mtu * (scale.shrink - 1) * path.seconds_per_byte
            lumping = Lumping(
                slots=call.slots,
                overhead=scale.time(bounds.overhead_s(path) - frames_s),
                least_period=max(bounds.turn_s(path) / call.slots, bounds.lap_s) * per_second,
                burst=call.lanes or call.slots,
            )
        return Pace(
            latency=scale.time(cost.latency_s),
            gap=cost.gap_s * per_second,
            time_per_byte=1e9 / scale.exact_rate(cost.rate_bps),
            inflation=cost.inflation,
            slice_size=slice_size,
            message=Bytes(operation.size if whole else math.ceil(message)),
            slots=slots,
            lumping=lumping,
        )
