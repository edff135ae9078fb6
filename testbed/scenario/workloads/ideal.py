"""Warnings that `library: ideal` gives another answer than NCCL would.

`scenario.workloads.ranked` asks for them while a job is planned.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation
from testbed.contract.jobs import Step, distinct
from testbed.scenario.workloads import nccl
from testbed.scenario.workloads.base import Context, IdlePathOf
from testbed.support.units import roughly

_BINDING = 0.8
"""The share of the links' rate below which credits count as holding a job back."""


def _calls(steps: Sequence[Step]) -> Iterator[tuple[Operation, Sequence[Sequence[int]]]]:
    """Yield each different operation, with all the groups that run their step beside its own."""
    for step, *_ in distinct(steps):
        if step.operation:
            yield step.operation, step.groups


def idle_nics(context: Context, steps: Sequence[Step]) -> Iterator[str]:
    """Warn if a ring or a tree leaves a server by fewer than half of its ranks' NICs."""
    for operation, groups in _calls(steps):
        if not operation.algorithm.one_nic_a_channel:
            continue
        shape = nccl.communicator(context, groups[0])
        if shape.servers > 1 and 2 * operation.channels < (nics := shape.fewest_per_server):
            yield (
                f"{context.name} uses {operation.channels} of the {nics} NICs in each server, "
                "because the ideal library has one for each channel. NCCL would use them all. Set "
                f"library: nccl, which is the default of version 2, or channels: {min(nics, 64)}."
            )
            return


def credits(context: Context, under_nccl: Sequence[Step], path: IdlePathOf) -> Iterator[str]:
    """Warn if NCCL's slots would not fill the links between sites, given the steps it would run."""
    for operation, groups in _calls(under_nccl):
        call, apart = operation.nccl, [g for g in groups if _spans_sites(context, g)]
        assert call
        if not apart or (call.lanes and call.pieces <= call.lanes):
            continue
        places = [context.gpus[rank] for rank in apart[0]]
        share = operation.algorithm(Layout(places), operation.size // operation.channels)
        home, leaving, far = places[0].site, Counter[int](), places[0]
        for each in share.messages():
            if each.size_bytes * each.times > call.window_bytes:
                away = [rank for rank in each.receivers if places[rank].site != home]
                pairs = zip(each.senders, each.receivers, strict=True)
                for one, other in (
                    ((s, away[0]) for s in each.senders if away) if each.to_all else pairs
                ):
                    if places[one].site == home != places[other].site:
                        leaving[one] += len(away) if each.to_all else 1
                        far = places[other]
        if not leaving:
            continue
        way = path(places[0], far)
        allowed_bps = len(apart) * call.channels * leaving.total() * 8 * call.window_bytes
        allowed_bps /= 2 * way.delay_s
        nics = min(len(leaving) * call.channels, sum(place.site == home for place in places))
        if allowed_bps < _BINDING * min(way.between_sites_bps, len(apart) * nics * way.rate_bps):
            yield (
                f"NCCL's credits would hold {context.name} to {roughly(allowed_bps, 'bps')} from "
                f"{home} to {far.site}, and the ideal library has no such limit. "
                "Set library: nccl, which is the default of version 2."
            )
            return


def _spans_sites(context: Context, group: Sequence[int]) -> bool:
    return any(context.gpus[rank].site != context.gpus[group[0]].site for rank in group)
