"""Warnings of a job's `nccl` keys that are valid, but change nothing that NCCL chose for it.

`scenario.workloads.ranked` asks for them while a job is planned.
"""

from collections.abc import Iterator, Sequence

from testbed.collectives.nccl.protocols import DEFAULT_BUFFER_BYTES, SIMPLE, SLOTS
from testbed.contract.jobs import Step, alike_groups, distinct
from testbed.scenario.workloads.nccl import NcclKeys
from testbed.support.units import roughly


def find(name: str, keys: NcclKeys, steps: Sequence[Step]) -> Iterator[str]:
    """Yield a warning for each key that has no effect on these steps."""
    calls = {own.nccl for step, *_ in distinct(steps) for own, *_ in alike_groups(step)}
    sends = [call for call in calls if call and call.point_to_point]
    others = [call for call in calls if call and not call.point_to_point]
    knobs = keys.knobs()

    def idle(key: str, why: str) -> Iterator[str]:
        if getattr(keys, key):
            yield f"The nccl.{key} of {name} has no effect, because {why}"

    if not others:
        for key in ("algorithm", "protocol"):
            yield from idle(key, "send/receive does not use it.")
    elif not any(call.algorithm in knobs.schemes for call in others):
        yield from idle("algorithm", "the job names an algorithm, or NCCL has none for its kind.")
    if not any(call.protocol == SIMPLE.name for call in sends):
        yield from idle("p2p_chunk", "it has no send/receive that is large enough to use it.")
    elif keys.p2p_chunk and SLOTS * knobs.p2p_chunk_bytes > knobs.buffer_bytes:
        yield (
            f"The nccl.p2p_chunk of {name} is cut to {roughly(knobs.buffer_bytes / SLOTS, 'B')}, "
            "an eighth of nccl.buffer. Raise that too."
        )
    is_larger = knobs.buffer_bytes > DEFAULT_BUFFER_BYTES
    if is_larger and not any(call.follows_buffer for call in others) and not keys.p2p_chunk:
        cure = "nccl.p2p_chunk" if not others else "nccl.protocol: simple, and a ring or a tree"
        yield from idle("buffer", f"what NCCL chose has slots of its own size. Set {cure}.")
    if all(call.channels_are_given for call in sends + others):
        for key in ("min_channels", "max_channels"):
            yield from idle(key, "channels gives their number.")
