"""One call of NCCL: how its buffer is cut into slices, and what a slice costs on each hop.

`scenario.workloads.nccl` makes a `Call` for each operation. It is in production units, whatever
the scale of the run.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.nccl import tuner
from testbed.collectives.nccl.hardware import Communicator, Timing
from testbed.collectives.nccl.protocols import LL128, SIMPLE, SLOTS
from testbed.collectives.nccl.tuner import Choice, Knobs

_POOLED_P2P_SLOTS = 16
_NVLINK_P2P_CHUNK_BYTES = 512 * 2**10
_SMALLEST_SLICE = 1 / 32  # of a full one
_USUAL = Timing()


class HopCost(NamedTuple):
    """What one slice costs on one kind of hop, beside its time on the links."""

    latency_s: float
    """The time from a slice being ready to its being under way. Slices overlap in it."""
    gap_s: float
    rate_bps: float
    """The rate of payload that the channel's threads keep up."""
    inflation: float
    """The bytes sent for each byte of payload."""


@dataclass(frozen=True)
class Call:
    """What NCCL chose for one operation, and what follows from that."""

    size_bytes: float
    algorithm: str
    protocol: str
    channels: int
    channels_are_given: bool
    """True if the job set their number, and false if the tuner did."""
    pieces: int
    """The number of parts of a channel's share that go through the algorithm one after another."""
    lanes: int
    """The number of pieces that a rank works on at once, or 0 if only credits limit that."""
    slice_bytes: float
    """The payload of the largest message."""
    slots: int
    """The number of messages that a connection may have under way."""
    window_bytes: float
    """The payload that those slots hold when they are full."""
    point_to_point: bool
    follows_buffer: bool
    """True if a larger NCCL_BUFFSIZE would enlarge its slots."""
    links_a_channel: int
    """The number of NICs by which each channel leaves a server."""
    channels_a_link: float
    """The number of channels that leave a server by the same NIC."""
    launch_s: float
    offsets_s: tuple[float, ...]
    """The time after the launch at which each channel begins."""
    local: HopCost
    network: HopCost
    relayed: HopCost
    """The cost of a network hop that first crosses to the GPU on the receiver's rail."""
    copy_out_share: float
    """The share of the time for copying out a piece's last slice that applies.

    Only that slice is not copied as it is passed on. A ring that stands for a longer one has more
    pieces for its slices, and so less of this for each.
    """


class Request(NamedTuple):
    """An operation as a job asks for it."""

    algorithm: type[Algorithm]
    named: bool
    """True if the job named the algorithm, and false if that is only its collective's default."""
    size_bytes: float
    point_to_point: bool


def make(
    comm: Communicator,
    knobs: Knobs,
    request: Request,
    largest_message: Callable[[type[Algorithm], float], float],
    links_s: float,
) -> tuple[type[Algorithm], Call]:
    """Choose as NCCL would, and give the algorithm to run with the rest of the choice.

    `largest_message` gives an algorithm's largest message for a size. `links_s` is the delay of the
    emulated links on the shortest hop, which NCCL's latencies already include.
    """
    asked, named, size, p2p = request
    if p2p:
        choice = tuner.choose_p2p(comm, knobs, asked, largest_message(asked, size) / comm.lump)
        full, slots = _p2p_slots(comm, knobs, choice)
    else:
        choice = tuner.choose(comm, knobs, asked, size / comm.lump, named=named)
        full, slots = _slots(knobs, choice, size / comm.lump)
    scheme, algorithm, protocol, channels = choice
    follows_buffer = protocol is SIMPLE and not scheme.in_the_switch
    full = min(full * comm.lump, knobs.slice_bytes or math.inf)
    message = largest_message(algorithm, size) / channels
    pieces, lanes = 1, 0
    if not p2p and (algorithm.forwards or algorithm.pipelined):
        if not algorithm.pipelined:
            lanes = SLOTS // slots if message > full * _SMALLEST_SLICE else 1
        together = lanes or 1
        pieces = max(math.ceil(message / (full * together)), 1) * together
    links = comm.fewest_per_server if scheme.in_the_switch else 1
    native = scheme.algorithms.get(algorithm.collective) is algorithm
    return algorithm, Call(
        size_bytes=size,
        algorithm="p2p" if p2p else scheme.name if native else algorithm.name,
        protocol=protocol.name,
        channels=channels,
        channels_are_given=bool(knobs.channels),
        pieces=pieces,
        lanes=lanes,
        slice_bytes=min(message / pieces, full),
        slots=slots,
        window_bytes=slots * full,
        point_to_point=p2p,
        follows_buffer=follows_buffer,
        links_a_channel=links,
        channels_a_link=channels * links / comm.fewest_per_server,
        launch_s=_shifted(
            scheme.launch_us[protocol.column], comm.timing.launch_s - _USUAL.launch_s
        ),
        offsets_s=_offsets_s(comm, choice, min(message / pieces, full) * (lanes == 1)),
        copy_out_share=1,
        **_hop_costs(comm, choice, links_s, p2p=p2p),
    )


def _slots(knobs: Knobs, choice: Choice, size: float) -> tuple[float, int]:
    """Give the payload of a full slice, and how many a connection holds.

    A ring under Simple puts two slots in each slice, and two slices in each chunk.
    """
    scheme, algorithm, protocol, channels = choice
    slot = protocol.slot_bytes(knobs.buffer_bytes)
    if protocol is SIMPLE and algorithm.forwards and not algorithm.pipelined:
        return 2 * slot, SLOTS // 2
    for chunks, least in scheme.halvings(algorithm, protocol):
        while size / (channels * slot) < chunks and slot > least:
            slot = max(slot / 2, least) if protocol is SIMPLE else slot / 2
    return slot, SLOTS


def _p2p_slots(comm: Communicator, knobs: Knobs, choice: Choice) -> tuple[float, int]:
    """The transfers on one channel share a pool of slots."""
    slot = choice.protocol.slot_bytes(knobs.buffer_bytes)
    if comm.servers == 1:
        return min(slot, _NVLINK_P2P_CHUNK_BYTES), SLOTS
    peers = comm.ranks - 1 if choice.algorithm.counted_per_rank else 1
    sharing = min(math.ceil(peers * choice.channels / tuner.p2p_channels(comm, knobs)[0]), SLOTS)
    return min(slot, knobs.p2p_chunk_bytes), min(_POOLED_P2P_SLOTS // sharing, SLOTS)


def _offsets_s(comm: Communicator, choice: Choice, slice_bytes: float) -> tuple[float, ...]:
    """Let the channels of one NIC begin a slice apart, for a ring that has one slice under way.

    Real channels drift apart. In perfect step, they would leave the NIC idle between all steps.
    """
    each_s = 8 * slice_bytes / choice.protocol.payload_share / comm.nic_bps * (comm.servers > 1)
    return tuple(n // comm.fewest_per_server * each_s for n in range(choice.channels))


def _shifted(table_us: float, change_s: float) -> float:
    return max(table_us * 1e-6 + change_s, 0)


def _hop_costs(
    comm: Communicator, choice: Choice, links_s: float, *, p2p: bool
) -> dict[str, HopCost]:
    (scheme, _, protocol, channels), timing = choice, comm.timing
    inflation = 1 / protocol.payload_share
    rate_bps = timing.ll128_channel_bps if protocol is LL128 else timing.channel_bps / inflation
    local = HopCost(
        _shifted(
            scheme.nvlink_hop_us[protocol.column],
            timing.nvlink_hop_s - _USUAL.nvlink_hop_s - links_s,
        ),
        0,
        rate_bps * comm.lump,
        inflation / comm.generation.nvlink_efficiency,
    )
    if scheme.in_the_switch:
        # With the switch's help, each GPU sends and receives its buffer and one part more. In a
        # direct exchange it is the other GPUs' parts, twice.
        heads = comm.fewest_per_server
        local = local._replace(
            rate_bps=timing.nvls_bps * comm.lump / (channels * heads),
            inflation=local.inflation * (heads + 1) / (2 * (heads - 1)),
        )
    network = relayed = HopCost(
        _shifted(
            scheme.network_hop_us[protocol.column],
            timing.network_hop_s - _USUAL.network_hop_s - links_s,
        ),
        timing.message_gap_s,
        rate_bps * comm.lump,
        inflation,
    )
    if p2p:
        share = comm.lump / tuner.p2p_channels(comm, Knobs())[1] / inflation
        network, relayed = (
            network._replace(gap_s=0, rate_bps=each * share)
            for each in (timing.p2p_bps, timing.relayed_p2p_bps)
        )
    return {"local": local, "network": network, "relayed": relayed}
