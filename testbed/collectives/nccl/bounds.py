"""The least time that NCCL's own latencies, threads and credits allow a call on an idle network.

Capacity reports it. A shrunk run takes a connection's least period from here too, for the slices
that it has lumped together. Everything is in production units.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.nccl.call import Call, HopCost


class IdlePath(NamedTuple):
    """The way from one GPU to another, at its best."""

    delay_s: float
    rate_bps: float
    seconds_per_byte: float
    """The time that a byte takes to be sent on each link in turn, by the longest way."""
    between_sites_bps: float = math.inf
    """The rate of all the circuits of its narrowest DCI."""
    local: bool = False
    """True if it stays inside a scale-up domain."""
    relayed: bool = False
    """True if it first crosses the scale-up domain to another rail."""


class Bounds:
    """The bounds on one channel of a call. `path` gives the way between two of its ranks."""

    def __init__(self, call: Call, share: Algorithm, path: Callable[[int, int], IdlePath]) -> None:
        """Take the algorithm on one channel's share of the buffer."""
        self._call, self._share, self._path = call, share, path

    def cost(self, path: IdlePath) -> HopCost:
        """Give the costs of the kind of hop that this path is."""
        call = self._call
        return call.local if path.local else call.relayed if path.relayed else call.network

    def copy_s(self, path: IdlePath) -> float:
        """Give the time that the channel's threads take over one slice."""
        return 8 * self._call.slice_bytes / self.cost(path).rate_bps

    def overhead_s(self, path: IdlePath) -> float:
        """Give the time from a slice being ready to its arrival, less the path's delay."""
        cost = self.cost(path)
        sending_s = 8 * self._call.slice_bytes * cost.inflation / path.rate_bps
        return cost.latency_s + self.copy_s(path) + sending_s

    def turn_s(self, path: IdlePath) -> float:
        """Give the time from the grant of a slot to its next. On NVLink, a credit takes none."""
        return self.overhead_s(path) + path.delay_s * (1 if path.local else 2)

    @cached_property
    def lap_s(self) -> float:
        """The least time between a ring's slices, as each waits for one from the rank before."""
        hops = max((chain.total() for chain in self._chains), default=0)
        return self._chain_s / hops / self._call.lanes if self._call.lanes and hops else 0

    @cached_property
    def _chains(self) -> list[Counter[IdlePath]]:
        return [
            Counter(itertools.starmap(self._path, itertools.pairwise(chain)))
            for chain in self._share.chains()
        ]

    def _through(self, chain: Counter[IdlePath]) -> float:
        return sum(hops * (self.overhead_s(path) + path.delay_s) for path, hops in chain.items())

    @cached_property
    def _chain_s(self) -> float:
        return max(map(self._through, self._chains), default=0)

    def least_time_s(self) -> float:
        """Give the time before which the call cannot be done, if no link were shared."""
        call, times = self._call, [0.0]
        for path, size_bytes, count in self.connections():
            slices = count * max(size_bytes / call.slice_bytes, 1)
            cost, offer_s = self.cost(path), 0 if path.local else path.delay_s
            copying_s = (slices - 1) * cost.gap_s + 8 * count * size_bytes / cost.rate_bps
            if call.lanes:  # the same threads copy out what comes last
                copying_s += (call.pieces - call.lanes) * self.copy_s(path)
            turning_s = (slices / call.slots - 1) * self.turn_s(path)
            times.append(offer_s + cost.latency_s + max(copying_s, turning_s) + path.delay_s)
        if call.lanes:
            times.append(self._chain_s + (call.pieces / call.lanes - 1) * self._chain_s)
        for chain in () if call.lanes or call.point_to_point else self._chains:
            times += (self._through(chain) + self._draining_s(path) for path in chain)
        return call.launch_s + max(times)

    def _draining_s(self, path: IdlePath) -> float:
        """Give the time from a pipeline's first piece to its last, on one of its hops."""
        call = self._call
        copying_s = (call.pieces - 1) * (self.cost(path).gap_s + self.copy_s(path))
        return max(copying_s, (math.ceil(call.pieces / call.slots) - 1) * self.turn_s(path))

    def connections(self) -> Iterator[tuple[IdlePath, float, float]]:
        """Yield each sort of connection's path, with the size and the number of its messages."""
        for each in self._share.messages():
            pairs = zip(each.senders, each.receivers, strict=True)
            if each.to_all:
                pairs = zip(itertools.repeat(each.senders[0]), each.receivers, strict=False)
            paths = {self._path(*pair) for pair in pairs if pair[0] != pair[1]}
            yield from ((path, each.size_bytes, each.times) for path in paths if each.total_bytes)
