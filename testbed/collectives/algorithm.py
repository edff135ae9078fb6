"""What a collective algorithm is: for each rank, a lazy program of sends and receives.

The files in `algorithms/`, and users' plug-ins, subclass `Algorithm` or one of `kinds`.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from testbed.collectives.layout import Layout
from testbed.collectives.messages import Messages


class Send(NamedTuple):
    """Start sending bytes `start` to `stop` of the buffer, and go on without waiting."""

    peer: int
    start: int
    stop: int


class Receive(NamedTuple):
    """Wait for the peer's next message, then add it to the buffer or overwrite that part."""

    peer: int
    start: int
    stop: int
    reduce: bool


Action = Send | Receive
ByteRange = tuple[int, int]


def part(span: ByteRange, index: int, count: int) -> ByteRange:
    """Give one of `count` even parts of a span. The index wraps around."""
    start, size, index = span[0], span[1] - span[0], index % count
    return start + size * index // count, start + size * (index + 1) // count


Origin = tuple[int, int]
"""A rank, and the offset of a byte in the buffer that it began with."""


class Algorithm(ABC):
    """One way to carry out a collective on a buffer of `size` bytes, as nccl-tests counts them."""

    collective: ClassVar[str]
    """The collective that it carries out, which is a workload's `kind`."""
    name: ClassVar[str]
    """The name by which a scenario's `algorithm` key selects it."""
    default_algorithm: ClassVar[str | None] = None
    """The algorithm of this collective that runs if none is named. None takes the first."""
    aliases: ClassVar[tuple[str, ...]] = ()
    """The collective's other names, besides those that differ only in case and separators."""
    nccl_test: ClassVar[str | None] = None
    """The name of its program in nccl-tests, without `_perf`, if that is not `collective`."""
    reduces: ClassVar[bool] = False
    """True if the collective sums the ranks' data."""
    rooted: ClassVar[bool] = False
    """True if rank 0 is the collective's root."""
    counted_per_rank: ClassVar[bool] = False
    """True if nccl-tests prints the element count of one rank's block, not of the buffer."""
    waits_for_delivery: ClassVar[bool] = False
    """True if a rank is done only when its sends have arrived, as a rank that only sends must."""
    pipelined: ClassVar[bool] = False
    """True if most links would idle unless the buffer went in chunks."""
    strands: ClassVar[int] = 1
    """The number of programs that each rank runs side by side. A message stays in its strand."""
    point_to_point: ClassVar[bool] = False
    """True if NCCL carries out the collective as sends and receives, which have smaller slots."""
    forwards: ClassVar[bool] = False
    """True if NCCL passes each slice on from its slot, and so frees the slot only then.

    It is safe for rings and trees. In any other pattern, ranks could wait on each other for ever.
    """
    one_nic_a_channel: ClassVar[bool] = False
    """True if each channel leaves a server by one NIC, so that it takes several to use them all."""
    has_a_hub: ClassVar[bool] = False
    """True if every message comes from rank 0 or goes to it, which loads its NIC alone."""
    site_by_site: ClassVar[bool] = False
    """True if it reduces in each site first. A training job then makes a call for each phase."""

    def __init__(self, layout: Layout, size: int) -> None:
        self.layout = layout
        self.size = size
        self.ranks = len(layout.places)

    @abstractmethod
    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        """Yield what one rank does, in order. Its peers must not depend on the size."""

    @abstractmethod
    def expected(self, rank: int, offset: int) -> list[Origin] | None:
        """List the bytes whose sum this byte must hold in the end, or None if it may hold any."""

    @classmethod
    def bus_factor(cls, ranks: int) -> float:
        """Give what nccl-tests multiplies algorithm bandwidth by to get bus bandwidth."""
        return (ranks - 1) / ranks

    @classmethod
    def finish_times(cls, starts: Sequence[float]) -> list[float]:
        """Give the time at which each rank would be done if messages took no time."""
        return [max(starts)] * len(starts)

    def messages(self) -> Iterable[Messages]:
        """Describe all that the ranks send. Every count of a collective's bytes comes from here.

        This lists the steps, which is right for any algorithm but slow for many thousands of
        ranks. An algorithm may give the same messages in closed form.
        """
        sent = Counter((rank, s.peer, s.stop - s.start) for rank, s in self._sends())
        alike: dict[tuple[int, int], tuple[list[int], list[int]]] = {}
        for (rank, peer, size), times in sent.items():
            senders, receivers = alike.setdefault((size, times), ([], []))
            senders.append(rank)
            receivers.append(peer)
        return [Messages(*ends, size, times) for (size, times), ends in alike.items()]

    def chains(self) -> Iterable[Sequence[int]]:
        """List the longest runs of ranks through which one piece passes, for a bound on latency."""
        return ()

    def stages(self) -> Iterable[Messages]:
        """List those of its `messages` that each wait for the last, for a bound on time."""
        return ()

    @property
    def total_bytes(self) -> int:
        """The bytes that all ranks together send."""
        return round(self._totals[0])

    @property
    def largest_message(self) -> float:
        """The size in bytes of the largest message that any rank sends."""
        return self._totals[1]

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Yield each sender with each of its receivers. A pair may repeat."""
        return ((rank, send.peer) for rank, send in self._sends())

    @cached_property
    def _totals(self) -> tuple[float, float]:
        total = largest = 0.0
        for each in self.messages():
            if size := each.total_bytes:
                total, largest = total + size, max(largest, each.size_bytes)
        return total, largest

    def _sends(self) -> Iterator[tuple[int, Send]]:
        return (
            (rank, step)
            for rank in range(self.ranks)
            for strand in range(self.strands)
            for step in self.steps(rank, strand)
            if isinstance(step, Send)
        )
