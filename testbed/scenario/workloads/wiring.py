"""Opening the connections of a job with ranks, and under NCCL working out the pace of each.

`scenario.workloads.ranked` wires each job through a `JobWiring`.
"""

import dataclasses
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from testbed.collectives import likeness
from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import Layout
from testbed.collectives.nccl.bounds import Bounds, IdlePath
from testbed.collectives.nccl.protocols import CREDIT_BYTES
from testbed.collectives.split import Operation
from testbed.contract.nccl import Lumping, NcclWiring, SlicePace
from testbed.contract.scale import Bytes, Nanos
from testbed.scenario.endpoints import Gpu, along_rails
from testbed.scenario.workloads.base import Context, JobBuilder
from testbed.scenario.workloads.nccl import lumped_slots, smallest_message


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


class JobWiring:
    """The connections of one job, by sending rank, receiving rank and channel."""

    def __init__(self, context: Context, builder: JobBuilder) -> None:
        self._context, self._builder, self._scale = context, builder, builder.scale
        self.connections: dict[tuple[int, int, int], int] = {}
        self._ends: dict[int, tuple[Gpu, Gpu]] = {}
        self._on_nvlink: dict[tuple[int, int], int] = {}
        self._wired: dict[tuple[Sequence[int], type[Algorithm], int], list[int]] = {}
        self._credits: dict[int, int] = {}
        self._calls: dict[Operation, list[tuple[Sequence[int], list[int]]]] = defaultdict(list)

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
        self._calls[operation].append((group, own))

    def under_nccl(self) -> NcclWiring:
        """Give the launches, paces and credits of all that has been added."""
        scale, path = self._scale, self._builder.idle_path
        found = NcclWiring({}, {}, self._credits, max(scale.size(CREDIT_BYTES), Bytes(1)))
        for operation, groups in self._calls.items():
            call = operation.nccl
            assert call
            starts_s = (call.launch_s + each for each in call.offsets_s[: operation.channels])
            found.launches[operation] = tuple(map(scale.time, starts_s))
            ends = (self._ends[number] for _, own in groups for number in own)
            leaving = Counter(one.site for one, other in ends if one.site != other.site)
            paces = found.paces[operation] = {}
            for group, own in groups:
                bounds = bounds_of(self._context, operation, group, path)
                crossing = max(leaving.values(), default=0)
                pace = functools.cache(functools.partial(self._pace, operation, bounds, crossing))
                paces.update((number, pace(path(*self._ends[number]))) for number in own)
        return found

    def leads(self) -> dict[Operation, Nanos]:
        """Give the latencies that each operation lacks because it has several calls' messages."""
        return {
            operation: self._scale.time(max(self._lead_s(operation, groups[0][0], len(groups)), 0))
            for operation, groups in self._calls.items()
            if operation.calls > 1
        }

    def _lead_s(self, operation: Operation, group: Sequence[int], groups: int) -> float:
        context, path, calls = self._context, self._builder.idle_path, operation.calls
        seating, gpus = context.seating(group), [context.gpus[rank] for rank in group]
        if not (call := operation.nccl):
            own = operation.algorithm(seating.layout(), operation.size)
            ways = (itertools.pairwise(chain) for chain in [*own.chains()] or own.pairs())
            delays_s = (sum(path(gpus[a], gpus[b]).delay_s for a, b in way) for way in ways)
            return (calls - 1) * max(delays_s)
        # Part of a call's latency passes while its links are busy.
        loads, way = likeness.loads(operation.algorithm, seating), path(gpus[0], gpus[-1])
        each_s = max(loads.nic / way.rate_bps, groups * loads.crossing / 2 / way.between_sites_bps)
        links_s = 8 * call.size_bytes * call.network.inflation * each_s
        single = likeness.repeated(call, 1 / calls, operation.algorithm)
        one, together = (
            bounds_of(context, dataclasses.replace(operation, nccl=each), group, path)
            for each in (single, call)
        )
        return calls * one.least_time_s(links_s / calls) - together.least_time_s(links_s)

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
            self._credits[number] = builder.connect(
                (receiver, nic), ranks=(b, a), tag=f"{tag}/credits", for_credits=True
            )
        self.connections[a, b, channel] = number
        return number

    def _pace(
        self, operation: Operation, bounds: Bounds, crossing: int, path: IdlePath
    ) -> SlicePace:
        call, scale, cost = operation.nccl, self._scale, bounds.cost(path)
        assert call
        merged = call.channels // operation.channels
        slice_size = merged * call.slice_bytes / scale.shrink
        message = max(slice_size, smallest_message(self._context, call.slice_bytes))
        if whole := operation.algorithm.forwards and not call.point_to_point:
            message = slice_size * call.pieces / operation.pieces
        lumping, slots, per_second = None, call.slots, scale.time(1)
        if message > slice_size and (not whole or operation.pieces < call.pieces):
            slots = lumped_slots(slots, message / slice_size)
            # A packet is stored on each link, there and back, and may wait for another there. On
            # a DCI it may also wait for a lump of each of the operation's other connections.
            frames_s = 3 * self._context.mtu * (scale.shrink - 1) * path.seconds_per_byte
            frames_s += 8 * crossing * scale.to_bytes(message - slice_size) / path.between_sites_bps
            measures = path.between_sites_bps < math.inf
            lumping = Lumping(
                slots=call.slots,
                overhead=scale.time(bounds.overhead_s(path) - frames_s) if measures else None,
                least_period=max(bounds.turn_s(path) / call.slots, bounds.lap_s) * per_second,
                burst=call.lanes or call.slots,
            )
        own_link_bps = path.rate_bps / cost.inflation / operation.channels
        return SlicePace(
            latency=scale.time(cost.latency_s),
            gap=cost.gap_s * per_second,
            time_per_byte=1e9 / scale.exact_rate(merged * cost.rate_bps),
            inflation=cost.inflation,
            slice_size=slice_size,
            message=Bytes(operation.size if whole else math.ceil(message)),
            slots=slots,
            lumping=lumping,
            nvlink_time_per_byte=1e9 / scale.exact_rate(own_link_bps) if path.local else 0,
            copy_out_share=call.copy_out_share,
        )
