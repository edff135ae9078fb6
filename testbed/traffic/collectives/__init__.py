"""Collectives as graphs of transfers."""

from collections.abc import Sequence

from testbed.traffic.collectives.ring import RingAllReduce
from testbed.traffic.collectives.steps import Algorithm

_ALGORITHMS: dict[tuple[str, str], type[Algorithm]] = {("all_reduce", "ring"): RingAllReduce}


def algorithm(kind: str, name: str, rank_sites: Sequence[str], size: int) -> Algorithm:
    return _ALGORITHMS[kind, name](rank_sites, size)


def bus_factor(kind: str, ranks: int) -> float:
    """What nccl-tests multiplies algorithm bandwidth by to get bus bandwidth."""
    return {"all_reduce": 2 * (ranks - 1) / ranks}[kind]
