"""A job's `nccl` keys, and the operation that NCCL makes of a collective on a group of ranks.

`scenario.workloads.operations` asks for each operation. The choices are made at production size,
and only then scaled.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import layout_of
from testbed.collectives.nccl import call as calls
from testbed.collectives.nccl.call import Call, Request
from testbed.collectives.nccl.hardware import Communicator, Timing
from testbed.collectives.nccl.protocols import SLOTS
from testbed.collectives.nccl.tuner import MOST_CHANNELS, Knobs, NoChoiceError
from testbed.collectives.split import Operation
from testbed.contract import frames
from testbed.contract.scale import Scale
from testbed.scenario.endpoints import Gpu
from testbed.scenario.fields import ONE_OR_MANY, Count, Message, Model, keyword
from testbed.scenario.problems import Problem
from testbed.scenario.sites import LINK_DELAY_S, SiteSettings
from testbed.scenario.transports import Parallel, RoceKeys
from testbed.scenario.workloads.base import FEW_PACKETS, Context
from testbed.scenario.workloads.sending import Sending
from testbed.support.documents import Json

LARGEST_BUFFER_BYTES = 2**31 - 1
"""The most that NCCL_BUFFSIZE can be, since NCCL keeps it in an int."""
_SMALLEST_SLOT_BYTES = 4096
_FEWEST_SLOTS = 3  # a ring deadlocks with two, which its two lanes can fill
_TIMEOUT_UNIT_S = 4.096e-6

Channels = Annotated[Count, Field(le=MOST_CHANNELS)]


def _listed(value: object) -> object:
    """Read a list as NCCL's variables write it too, as in `Ring,NVLSTree`."""
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list):
        return words
    if not words or str(words[0]).startswith("^"):
        raise ValueError("it must list the choices that are allowed, and at least one.")
    return [keyword(str(word).strip()).replace("nvlstree", "nvls_tree") for word in words]


_LIST = BeforeValidator(_listed)


class NcclKeys(Model):
    """NCCL's environment variables for one job. A key that is not given has NCCL's default."""

    buffer: Message | None = None
    algorithm: (
        Annotated[list[Literal["ring", "tree", "nvls", "nvls_tree", "pat"]], ONE_OR_MANY, _LIST]
        | None
    ) = None
    protocol: Annotated[list[Literal["ll", "ll128", "simple"]], ONE_OR_MANY, _LIST] | None = None
    min_channels: Channels | None = None
    max_channels: Channels | None = None
    p2p_chunk: Message | None = None
    queue_pairs: Parallel | None = None
    timeout: Annotated[int, Field(ge=1, le=31)] | None = None
    retries: Annotated[int, Field(ge=0, le=7)] | None = None

    @model_validator(mode="after")
    def _within_what_nccl_takes(self) -> Self:
        if (self.min_channels or 1) > (self.max_channels or MOST_CHANNELS):
            raise Problem(("min_channels",), "it is above max_channels", "Change one of the two.")
        for key, slots in (("buffer", SLOTS), ("p2p_chunk", 1)):
            size, least = getattr(self, key), slots * _SMALLEST_SLOT_BYTES
            if size and (size.unit != "B" or not least <= size.value <= LARGEST_BUFFER_BYTES):
                advice = f"Give a size in bytes, from {least // 1024}KiB to 2047MiB."
                raise Problem((key,), "it is out of range", advice)
        return self

    def knobs(self) -> Knobs:
        """Give the settings that the tuner reads."""
        usual = Knobs()
        return Knobs(
            schemes=tuple(self.algorithm or ()),
            protocols=tuple(self.protocol or ()),
            min_channels=self.min_channels or usual.min_channels,
            max_channels=self.max_channels or usual.max_channels,
            buffer_bytes=self.buffer.value if self.buffer else usual.buffer_bytes,
            p2p_chunk_bytes=self.p2p_chunk.value if self.p2p_chunk else usual.p2p_chunk_bytes,
        )

    @property
    def for_the_nic(self) -> Json:
        """The keys of `roce` that its NCCL_IB variables set, with their values."""
        timeout_s = self.timeout and _TIMEOUT_UNIT_S * 2**self.timeout
        given = {"queue_pairs": self.queue_pairs, "timeout": timeout_s, "retries": self.retries}
        return {key: value for key, value in given.items() if value is not None}

    def applied_to(self, sending: Sending) -> Sending:
        """Give sending settings with the NCCL_IB variables in them. A key of `roce` wins."""
        if not (sending.roce and self.for_the_nic):
            return sending
        usual = {key: field.default for key, field in RoceKeys.model_fields.items()}
        free = {k: v for k, v in self.for_the_nic.items() if getattr(sending.roce, k) == usual[k]}
        return sending.model_copy(update={"roce": sending.roce.model_copy(update=free)})


@functools.lru_cache
def _slowest(*timings: Timing) -> Timing:
    figures = zip(Timing._fields, *timings, strict=True)
    return Timing._make((max if key.endswith("_s") else min)(each) for key, *each in figures)


def communicator(context: Context, group: Sequence[int]) -> Communicator:
    """Describe a group of ranks to the tuner. Where its sites differ, the slowest counts."""
    gpus = [context.gpus[rank] for rank in group]
    own = {name: context.sites[name] for name in dict.fromkeys(gpu.site for gpu in gpus)}
    domains = Counter(gpu[:2] if own[gpu.site].scale_up else gpu for gpu in gpus)
    sites, most = own.values(), [_most_on_a_nic(gpus, name, site) for name, site in own.items()]
    return Communicator(
        ranks=len(gpus),
        servers=len(domains),
        fewest_per_server=min(domains.values()),
        nic_bps=min(
            site.nic * site.planes / sharing for site, sharing in zip(sites, most, strict=True)
        ),
        scale_up_bps=min(site.scale_up or math.inf for site in sites),
        generation=min(
            (site.generation for site in sites),
            key=lambda each: (each.nvls_tree, each.nvls_efficiency),
        ),
        timing=_slowest(*(site.nccl_timing for site in sites)),
        lump=min(site.gpus_per_rank for site in sites),
    )


def _most_on_a_nic(gpus: Sequence[Gpu], name: str, site: SiteSettings) -> int:
    if site.gpus_a_nic == 1:
        return 1
    return max(Counter((g.server, site.rail_of(g.gpu)) for g in gpus if g.site == name).values())


def choose(
    context: Context, group: Sequence[int], knobs: Knobs, request: Request
) -> tuple[type[Algorithm], Call]:
    """Give NCCL's choice for one group. Raises a Problem if the knobs leave it none."""
    layout = layout_of(tuple(context.gpus[rank] for rank in group))

    def largest_message(algorithm: type[Algorithm], size_bytes: float) -> float:
        return algorithm(layout, round(size_bytes)).largest_message

    try:
        return calls.make(
            communicator(context, group), knobs, request, largest_message, 2 * LINK_DELAY_S
        )
    except NoChoiceError as error:
        raise Problem((*context.path, "nccl", error.key), str(error), "Allow another.") from None


def operation(
    context: Context, scale: Scale, algorithm: type[Algorithm], call: Call, *, one_way: bool
) -> Operation:
    """Scale a call. With `one_way`, its channels all take the same links, and may be lumped."""
    lumping = smallest_message(context, call.slice_bytes) * scale.shrink / (call.slice_bytes or 1)
    # Lumping a tree's pieces lengthens its pipeline. Channels that all use every NIC are lumped
    # first, down to one for each of the two trees.
    channels = call.channels
    while lumping > 1 and not channels % (2 if one_way else 4):
        if not (one_way or call.links_a_channel > 1):
            break
        channels, lumping = channels // 2, lumping / 2
    pieces = max(int(call.pieces / max(lumping, 1)), 1)
    if pieces > call.lanes > 1:
        pieces -= pieces % call.lanes
    return Operation(algorithm, scale.size(call.size_bytes), channels, None, call, pieces)


def lumped_slots(slots: int, slices_a_message: float) -> int:
    """Give the slots of a connection whose messages each stand for this many slices."""
    return max(math.ceil(slots / slices_a_message), min(slots, _FEWEST_SLOTS))


def widening(context: Context, shrink: float, slice_bytes: float, slots: int) -> float:
    """Give the factor by which lumping raises the bytes that a connection may have under way."""
    slices = max(smallest_message(context, slice_bytes) * shrink / slice_bytes, 1)
    return lumped_slots(slots, slices) * slices / slots


def smallest_message(context: Context, slice_bytes: float) -> float:
    """Give the emulated size up to which slices are lumped, to keep their headers light."""
    return min(slice_bytes, FEW_PACKETS * frames.path_mtu(context.mtu))
