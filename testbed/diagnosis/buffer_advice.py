"""The values of NCCL's variables that would fill a link, for `diagnosis.advice`."""

import math
from collections.abc import Iterator

from testbed.collectives.nccl.protocols import DEFAULT_BUFFER_BYTES, SIMPLE, SLOTS
from testbed.collectives.nccl.schemes import RingScheme, TreeScheme
from testbed.collectives.nccl.tuner import MOST_CHANNELS
from testbed.diagnosis.causes import Starvation
from testbed.scenario.workloads.nccl import LARGEST_BUFFER_BYTES
from testbed.support.documents import Json

_MIB = 2**20
_MARGIN = 1.1
_RING_SLOTS = SLOTS // 2
_COPYING_SHARE = 0.3
"""The share of a channel's top rate to ask of it, since copying also lengthens a slot's turn."""
_MOST_FOR_COPYING = 32  # each channel takes a multiprocessor from the job's own kernels
_VARIABLES = {
    "nccl.buffer": "NCCL_BUFFSIZE",
    "nccl.p2p_chunk": "NCCL_P2P_NET_CHUNKSIZE",
    "nccl.algorithm": "NCCL_ALGO",
    "nccl.protocol": "NCCL_PROTO",
    "nccl.min_channels": "NCCL_MIN_NCHANNELS",
    "channels": "NCCL_MIN_NCHANNELS",
}

Remedy = tuple[str, dict[str, str]]


def remedies(starved: Starvation, keys: Json) -> Iterator[Remedy]:
    """Yield changes to a job's `keys`, from the best down, each with its words."""
    if (
        changes := _for_p2p(starved, keys)
        if starved.call.point_to_point
        else _for_rings(starved, keys)
    ):
        told = (
            f"{_VARIABLES[key]}={int(v[:-3]) * _MIB if v.endswith('MiB') else v}"
            for key, v in changes.items()
            if key in _VARIABLES
        )
        yield f"Set {' '.join(told)}", changes
    without = {"nccl": "null"} if "nccl" in keys else {}
    yield "See what the network alone would give", {"library": "ideal"} | without


def _for_p2p(starved: Starvation, keys: Json) -> dict[str, str]:
    call = starved.call
    if call.slots * call.slice_bytes < call.window_bytes:
        return {}
    copying = min(starved.rate_bps / call.network.rate_bps, 1)
    wanted = _in_flight(starved.window_bytes, call.slots, 1 + copying) / call.slots
    chunk = min(math.ceil(wanted / _MIB), LARGEST_BUFFER_BYTES // SLOTS // _MIB) * _MIB
    changes = {"nccl.p2p_chunk": _mib(chunk), "nccl.buffer": _mib(SLOTS * chunk)}
    return changes | ({"chunk": "null"} if "chunk" in keys else {})


def _for_rings(starved: Starvation, keys: Json) -> dict[str, str]:
    """Advise a buffer for the protocol Simple, whose buffer NCCL_BUFFSIZE sizes.

    A ring has four slices under way however small they are, and no slice is more than half of a
    rank's part. Where that is too little, an all-reduce needs a tree.
    """
    algorithm, call, ranks, window_bytes, rate_bps = starved
    own, changes = keys.get("nccl", {}), {}
    window_bytes, rate_bps = (each * call.links_a_channel for each in (window_bytes, rate_bps))
    more = math.ceil(rate_bps / (_COPYING_SHARE * call.network.rate_bps)) or 1
    more = max(
        min(more, _MOST_FOR_COPYING // call.channels),
        math.ceil(2 * _MARGIN * window_bytes / LARGEST_BUFFER_BYTES),
    )
    if (channels := min(call.channels * more, MOST_CHANNELS)) > call.channels:
        changes["channels" if "channels" in keys else "nccl.min_channels"] = str(channels)
        changes |= {"nccl.max_channels": "null"} if "max_channels" in own else {}
    window_bytes, rate_bps = (each * call.channels / channels for each in (window_bytes, rate_bps))
    copying = min(rate_bps / call.network.rate_bps, 1)

    buffer = _in_flight(window_bytes, _RING_SLOTS, (2 if ranks == 2 else 1) + copying)
    ring_is_short = buffer / _RING_SLOTS > call.size_bytes / (channels * ranks * 2)
    free = "algorithm" not in keys and algorithm.collective in TreeScheme.algorithms
    scheme = TreeScheme if ring_is_short and ranks > 2 else RingScheme
    if free and (scheme.name != call.algorithm or not call.follows_buffer):
        changes["nccl.algorithm"] = scheme.name
    elif call.lanes and call.pieces <= call.lanes:
        return {}
    if (free and scheme is TreeScheme) or not (free or call.lanes):
        buffer = min(_in_flight(window_bytes, SLOTS, 1 + copying), call.size_bytes / channels)
    if call.protocol != SIMPLE.name or "nccl.algorithm" in changes:
        changes["nccl.protocol"] = SIMPLE.name
    changes |= {"chunk": "null"} if "chunk" in keys else {}
    return (
        {"nccl.buffer": _mib(max(buffer, DEFAULT_BUFFER_BYTES))}
        if buffer > DEFAULT_BUFFER_BYTES or "buffer" in own
        else {}
    ) | changes


def _in_flight(window_bytes: float, slots: int, being_sent: float) -> float:
    """Give the buffer that keeps a window in flight while some slots are still being sent."""
    return _MARGIN * window_bytes * slots / max(slots - being_sent, 1)


def _mib(size_bytes: float) -> str:
    return f"{min(math.ceil(size_bytes / _MIB), LARGEST_BUFFER_BYTES // _MIB)}MiB"
