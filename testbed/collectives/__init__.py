"""Collectives as graphs of transfers."""

import re

from testbed.collectives import direct, ring, tree
from testbed.collectives.halving_doubling import HalvingDoubling
from testbed.collectives.hierarchical import Hierarchical
from testbed.collectives.steps import Algorithm

ALGORITHMS: dict[str, dict[str, type[Algorithm]]] = {
    "all_reduce": {
        "ring": ring.RingAllReduce,
        "tree": tree.TreeAllReduce,
        "halving_doubling": HalvingDoubling,
        "hierarchical": Hierarchical,
    },
    "all_gather": {"ring": ring.RingAllGather},
    "reduce_scatter": {"ring": ring.RingReduceScatter},
    "all_to_all": {"direct": direct.AllToAll},
    "broadcast": {"ring": ring.RingBroadcast, "tree": tree.TreeBroadcast},
    "send_recv": {"ring": direct.SendReceive},
}
"""By kind; the first of each is its default."""

_SPELLINGS = {kind.replace("_", ""): kind for kind in ALGORITHMS} | {"sendreceive": "send_recv"}


def kind_named(text: str) -> str | None:
    """The collective that `text` spells, as we, NCCL or nccl-tests would write it."""
    return _SPELLINGS.get(re.sub("[-_/ ]", "", text.lower()))


def bus_factor(kind: str, ranks: int) -> float:
    """What nccl-tests multiplies algorithm bandwidth by to get bus bandwidth."""
    if kind in ("broadcast", "send_recv"):
        return 1
    return (2 if kind == "all_reduce" else 1) * (ranks - 1) / ranks
