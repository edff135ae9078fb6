"""NCCL's algorithms as its tuner sees them: a latency and a bandwidth for each protocol.

`nccl.tuner` takes the quickest. These estimates only rank the choices, and no result comes from
them. As in NCCL's tables, times are in µs and rates in GB/s.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.algorithms import ring
from testbed.collectives.nccl import pat, trees
from testbed.collectives.nccl.hardware import Communicator
from testbed.collectives.nccl.protocols import LL, LL128, PROTOCOLS, SIMPLE, WireProtocol

ByProtocol = tuple[float, float, float]

_EXPOSED_NETWORK_HOP_US = 5.0, 8.5, 14.0
_TREE_PERCENT = (
    (100,) * 4 + (90, 80, 70, 70, 70, 70, 60, 50, 40, 40, 50, 60, 70, 80, 90) + (100,) * 5,
    (100,) * 5 + (90, 80, 80, 80, 70, 60, 60, 60, 60, 60, 60, 80, 90, 90, 90, 90) + (100,) * 3,
    (90,) * 7 + (80, 70, 60, 60, 50, 50, 50, 50, 60, 70, 80, 70, 70, 80, 90, 90, 90),
)
"""The share of a tree's bandwidth that the tuner expects, for each doubling of size from 64 B."""
_SEARCH_SHARE = 0.96  # the search rates a NIC of 50 GB/s at 48, and one of 25 at 24
_FAST_RING, _FASTEST_RING = 25, 50


class Rings(NamedTuple):
    """What NCCL's search of the topology finds: the number of rings, and the rate of each."""

    number: int
    rate: float


def search(comm: Communicator) -> Rings:
    """Find one ring for each NIC, or as many as NVLink carries, and split the fast ones in two."""
    generation = comm.generation
    if comm.servers == 1:
        return Rings(generation.nvlink_rings, _nvlink(comm) / generation.nvlink_rings)
    count, rate = comm.fewest_per_server, _nic(comm)
    if count > 1:
        rate = min(rate, _nvlink(comm) / count * 2)
    splits = generation.splits_many_rings or count <= 4 or rate >= _FASTEST_RING
    return Rings(2 * count, rate / 2) if rate >= _FAST_RING and splits else Rings(count, rate)


def _nic(comm: Communicator) -> float:
    return comm.nic_bps / comm.lump / 8e9 * _SEARCH_SHARE


def _nvlink(comm: Communicator) -> float:
    return comm.scale_up_bps / comm.lump / 8e9 * comm.generation.nvlink_efficiency


def _tree_share(protocol: WireProtocol, size: float, doublings: int) -> float:
    index = int(size // 64).bit_length() - 1
    return _TREE_PERCENT[protocol.column][index] / 100 if 0 <= index < doublings else 1


class Scheme(ABC):
    """One value of NCCL_ALGO, on one communicator."""

    name: ClassVar[str]
    algorithms: ClassVar[Mapping[str, type[Algorithm]]]
    """The algorithm that carries it out, for each collective that has it."""
    needs: ClassVar[str] = ""
    """What a communicator must have for it, in words."""
    protocols: ClassVar[tuple[WireProtocol, ...]] = PROTOCOLS
    launch_us: ClassVar[ByProtocol] = 6.8, 14, 8.4
    nvlink_hop_us: ClassVar[ByProtocol] = 0.6, 1.25, 4
    in_the_switch: ClassVar[bool] = False
    """True if the NVLink switch does the reduction."""

    def __init__(self, comm: Communicator) -> None:
        self.comm, self._rings, self._generation = comm, search(comm), comm.generation

    @property
    def is_possible(self) -> bool:
        """True if the communicator has what it `needs`."""
        return True

    @property
    def network_hop_us(self) -> ByProtocol:
        """The latency of a hop between servers, under each protocol."""
        return _EXPOSED_NETWORK_HOP_US

    @abstractmethod
    def estimate_us(self, algorithm: type[Algorithm], protocol: WireProtocol, size: float) -> float:
        """Give the time by which the tuner ranks this choice."""

    def channel_bytes(self, protocol: WireProtocol) -> int:
        """Give the bytes that each channel must have, or the operation uses fewer channels."""
        return protocol.channel_bytes

    def halvings(
        self, algorithm: type[Algorithm], protocol: WireProtocol
    ) -> list[tuple[float, int]]:
        """List rules that halve a chunk: how many a channel should have, and the least size."""
        return []


def _by_kind(*algorithms: type[Algorithm]) -> dict[str, type[Algorithm]]:
    return {each.collective: each for each in algorithms}


class TreeScheme(Scheme):
    """The double binary tree."""

    name, algorithms = "tree", _by_kind(trees.DoubleTree)

    def estimate_us(self, algorithm: type[Algorithm], protocol: WireProtocol, size: float) -> float:
        comm, generation, (count, rate), at = (
            self.comm,
            self._generation,
            self._rings,
            protocol.column,
        )
        bus = count * min(0.92 * rate, generation.tree[comm.column])
        if protocol is LL:
            bus = min(bus / 3.8, generation.ll_total[comm.column])
        elif protocol is LL128:
            share = 7 / 9 if comm.servers == 1 else protocol.payload_share
            bus = min(bus * share, count * generation.tree_ll128[comm.column])
        one_way = (comm.ranks // comm.servers - 1) * self.nvlink_hop_us[at]
        one_way += int(math.log2(comm.servers)) * self.network_hop_us[at]
        bus *= _tree_share(protocol, size, 23)
        return self.launch_us[at] + 2 * one_way + size / (1000 * bus / 2)

    def halvings(
        self, algorithm: type[Algorithm], protocol: WireProtocol
    ) -> list[tuple[float, int]]:
        per_server = self.comm.per_server
        depth = (1 + int(math.log2(self.comm.servers)) + 0.1 * per_server) / per_server
        return [(64 * depth, 2**17), (16 * depth, 2**15)] if protocol is LL128 else []


class RingScheme(Scheme):
    """The ring, whose figures also serve for algorithms that NCCL does not have."""

    name = "ring"
    algorithms = _by_kind(
        ring.RingAllReduce, ring.RingAllGather, ring.RingReduceScatter, ring.RingBroadcast
    )
    launch_us, nvlink_hop_us = (6.6, 14, 8.4), (0.6, 1.9, 3.4)

    @property
    def network_hop_us(self) -> ByProtocol:
        return _EXPOSED_NETWORK_HOP_US if self.comm.per_server == 1 else (2.7, 4, 14)

    def estimate_us(self, algorithm: type[Algorithm], protocol: WireProtocol, size: float) -> float:
        comm, generation, (count, rate), at = (
            self.comm,
            self._generation,
            self._rings,
            protocol.column,
        )
        bus = (
            min(count * rate / 2, generation.ll_total[comm.column]),
            count * min(0.92 * rate, generation.ring_ll128),
            count * rate,
        )[at]
        factor, apart = algorithm.bus_factor(comm.ranks), comm.servers > 1
        local = self.nvlink_hop_us[at]
        if algorithm.rooted:
            latency = self.launch_us[at] + comm.ranks * (
                self.network_hop_us[at] if apart else local
            )
            return latency + size * factor / (1000 * bus)
        passes = round(factor * comm.ranks / (comm.ranks - 1)) or 1
        if apart:
            local = max(local, generation.host_overhead_us * (3 if protocol is SIMPLE else 1))
        latency = self.launch_us[at] + passes * (
            (comm.ranks - comm.servers) * local + (comm.servers - 1) * self.network_hop_us[at]
        )
        if protocol is SIMPLE and apart and passes > 1 and size >= 64 * 2 * count * comm.ranks:
            latency *= 1.4
        return latency + size * factor / (1000 * bus)

    def channel_bytes(self, protocol: WireProtocol) -> int:
        return protocol.channel_bytes * (self.comm.ranks if protocol is LL else 1)


class NvlsScheme(Scheme):
    """Reduction in the NVLink switch of one server."""

    name, algorithms = "nvls", _by_kind(trees.SwitchedTree)
    needs = "one server, from Hopper on, with three ranks or more"
    protocols, in_the_switch = (SIMPLE,), True
    nvlink_hop_us = (8.3,) * 3  # two of these and a launch make NCCL's 25 µs

    @property
    def is_possible(self) -> bool:
        return self._has_switch and self.comm.servers == 1

    @property
    def _has_switch(self) -> bool:
        return bool(self._generation.nvls_efficiency) and self.comm.fewest_per_server > 2

    @property
    def network_hop_us(self) -> ByProtocol:
        return (20.9,) * 3

    def estimate_us(self, algorithm: type[Algorithm], protocol: WireProtocol, size: float) -> float:
        comm, generation, at = self.comm, self._generation, protocol.column
        heads = comm.fewest_per_server
        bus = 2 * _nvlink(comm) * generation.nvls_efficiency * (heads - 1) / heads
        if comm.servers > 1:
            rail = _nic(comm) * (2 if comm.servers == 2 else 1)
            bus = min(bus, heads * rail, heads * generation.nvls_tree[comm.column])
            bus *= _tree_share(protocol, size, 24) if generation.marks_down_nvls else 1
        latency = self.launch_us[at] + 2 * self.nvlink_hop_us[at]
        latency += 2 * int(math.log2(comm.servers)) * self.network_hop_us[at]
        return latency + size * algorithm.bus_factor(comm.ranks) / (1000 * bus)

    def channel_bytes(self, protocol: WireProtocol) -> int:
        return 0

    def halvings(
        self, algorithm: type[Algorithm], protocol: WireProtocol
    ) -> list[tuple[float, int]]:
        heads = self.comm.fewest_per_server
        return [(math.inf, 2**17), (64 * heads, 2**16), (8 * heads, 2**15), (2 * heads, 2**14)]


class NvlsTreeScheme(NvlsScheme):
    """Reduction in each server's NVLink switch, with a double binary tree on each rail."""

    name = "nvls_tree"
    needs = "several servers, from Hopper on, with three ranks or more in each"

    @property
    def is_possible(self) -> bool:
        return self._has_switch and self.comm.servers > 1

    def halvings(
        self, algorithm: type[Algorithm], protocol: WireProtocol
    ) -> list[tuple[float, int]]:
        heads = self.comm.fewest_per_server
        return [(math.inf, 2**17), (4 * heads, 2**16), (heads, 2**15)]


class PatScheme(Scheme):
    """Parallel aggregated trees."""

    name, algorithms = "pat", _by_kind(pat.PatAllGather, pat.PatReduceScatter)
    needs = "one rank in each server"
    protocols, launch_us = (SIMPLE,), (8,) * 3

    @property
    def is_possible(self) -> bool:
        return self.comm.per_server == 1

    def estimate_us(self, algorithm: type[Algorithm], protocol: WireProtocol, size: float) -> float:
        (count, rate), ranks, at = self._rings, self.comm.ranks, protocol.column
        latency = self.launch_us[at] + int(math.log2(ranks)) * self.network_hop_us[at] / 3.5
        return latency + 2.8 * ranks + size / (1000 * 0.75 * count * rate)

    def halvings(
        self, algorithm: type[Algorithm], protocol: WireProtocol
    ) -> list[tuple[float, int]]:
        return [(16 if algorithm.reduces else 32, 2**16)]


SCHEMES: Mapping[str, type[Scheme]] = {
    each.name: each for each in (TreeScheme, RingScheme, NvlsScheme, NvlsTreeScheme, PatScheme)
}
