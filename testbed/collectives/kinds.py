"""What each of NCCL's collectives means, whichever algorithm carries it out.

An algorithm, in `algorithms/` or in a plug-in, subclasses one of these, and adds its `name` and its
`steps`.
"""

from collections.abc import Sequence

from testbed.collectives.algorithm import Algorithm, Origin


class AllReduce(Algorithm):
    """Every rank ends with the sum of all ranks' buffers."""

    collective, default_algorithm, reduces = "all_reduce", "ring", True

    def expected(self, rank: int, offset: int) -> list[Origin]:
        return [(other, offset) for other in range(self.ranks)]

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        return 2 * (ranks - 1) / ranks


class AllGather(Algorithm):
    """Rank r begins with part r of the buffer, and every rank ends with all the parts."""

    collective, default_algorithm, counted_per_rank = "all_gather", "ring", True

    def expected(self, rank: int, offset: int) -> list[Origin]:
        return [(_owner(self, offset), offset)]


class ReduceScatter(Algorithm):
    """Rank r ends with the sum of part r of all ranks' buffers."""

    collective, default_algorithm = "reduce_scatter", "ring"
    reduces = counted_per_rank = True

    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        everyone = [(other, offset) for other in range(self.ranks)]
        return everyone if _owner(self, offset) == rank else None


class AllToAll(Algorithm):
    """Block p of rank r becomes block r of rank p. As in nccl-tests, blocks are rounded down."""

    collective, default_algorithm, nccl_test = "all_to_all", "direct", "alltoall"
    counted_per_rank = point_to_point = True

    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        block = self.size // self.ranks
        if offset >= block * self.ranks:
            return None
        return [(offset // block, rank * block + offset % block)]


class Broadcast(Algorithm):
    """Every rank ends with the buffer of rank 0."""

    collective, default_algorithm = "broadcast", "ring"
    rooted = waits_for_delivery = True

    def expected(self, rank: int, offset: int) -> list[Origin]:
        return [(0, offset)]

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        return 1

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        return [max(start, starts[0]) for start in starts]


class SendReceive(Algorithm):
    """Every rank ends with the buffer of the rank before it."""

    collective, default_algorithm, nccl_test = "send_recv", "ring", "sendrecv"
    aliases = ("send_receive",)
    waits_for_delivery = point_to_point = True

    def expected(self, rank: int, offset: int) -> list[Origin]:
        return [((rank - 1) % self.ranks, offset)]

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        return 1

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        return [max(start, starts[rank - 1]) for rank, start in enumerate(starts)]


def _owner(algorithm: Algorithm, offset: int) -> int:
    """The rank whose part of the buffer holds this byte."""
    return ((offset + 1) * algorithm.ranks - 1) // algorithm.size
