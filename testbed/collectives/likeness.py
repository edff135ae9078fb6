"""Making an operation on some of a group's ranks behave as it does on all of them.

Each connection carries as many slices as the whole group's busiest, so that credits and threads
hold it back as much. Its messages are then padded or shortened until a NIC and an NVLink carry
what they would. `scenario.workloads.operations` and `scaling.trial` call this.
"""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import Layout, Location
from testbed.collectives.messages import Messages
from testbed.collectives.nccl.call import Call, HopCost

_UNIT = 2**60  # so large that no algorithm's rounding to whole bytes shows


class Seating(NamedTuple):
    """Where a group's ranks are."""

    places: tuple[Location, ...]
    with_nvlink: tuple[str, ...]
    """The sites whose servers have a scale-up domain."""
    along_rails: tuple[str, ...]

    @property
    def domains(self) -> list[Hashable]:
        """The scale-up domain of each rank. A GPU without one is a domain by itself."""
        return [place[:2] if place[0] in self.with_nvlink else place for place in self.places]

    @property
    def in_one_server(self) -> bool:
        """True if all the ranks share one scale-up domain."""
        return len({*self.domains}) == 1

    def layout(self) -> Layout:
        """Give the layout of the first channel."""
        return Layout(self.places, 0, self.along_rails)


class ChannelLoads(NamedTuple):
    """What one channel sends for each byte of its share."""

    connection: float
    """The bytes on the busiest connection, which is one between servers if there are any."""
    far_connection: float
    """The same of the connections between sites."""
    nic: float
    """The bytes through each NIC of the busiest server, one way, as channels take them in turn."""
    nvlink: float
    crossing: float
    """The bytes between sites."""
    total: float
    messages: float
    largest_message: float
    servers: int
    per_server: int


@functools.lru_cache(maxsize=4096)
def loads(algorithm: type[Algorithm], seating: Seating) -> ChannelLoads:
    """Add up an algorithm's messages on these ranks."""
    own, domains = algorithm(seating.layout(), _UNIT), seating.domains
    members = Counter(domains)
    connections: dict[tuple[int, int], float] = defaultdict(float)
    leaving, arriving, inside = (defaultdict[Hashable, float](float) for _ in range(3))
    crossing = count = 0.0
    for each in own.messages():
        size = each.size_bytes * each.times / _UNIT
        for one, other, pairs in _pairs(each, seating, domains):
            connections[one, other] += size
            count += pairs * each.times
            crossing += pairs * size * (seating.places[one][0] != seating.places[other][0])
            if domains[one] == domains[other]:
                inside[domains[one]] += pairs * size
            else:
                leaving[domains[one]] += pairs * size
                arriving[domains[other]] += 0 if each.to_all else pairs * size
    apart = [size for (a, b), size in connections.items() if domains[a] != domains[b]]
    far = (n for (a, b), n in connections.items() if seating.places[a][0] != seating.places[b][0])
    return ChannelLoads(
        far_connection=max(far, default=0),
        connection=max(apart or connections.values(), default=0),
        nic=max((max(leaving[d], arriving[d]) / n for d, n in members.items()), default=0),
        nvlink=max(inside[domain] / n for domain, n in members.items()),
        crossing=crossing,
        total=own.total_bytes / _UNIT,
        messages=count,
        largest_message=own.largest_message / _UNIT,
        servers=len(members),
        per_server=min(members.values()),
    )


def _pairs(
    each: Messages, seating: Seating, domains: list[Hashable]
) -> Iterator[tuple[int, int, int]]:
    """Yield senders and receivers, each pair with the number of pairs that it stands for.

    All-to-all is not listed: each sender has one pair for its server, and one for each site.
    """
    if not each.to_all:
        yield from ((a, b, 1) for a, b in zip(each.senders, each.receivers, strict=True) if a != b)
        return
    sites: dict[str, dict[Hashable, list[int]]] = {}
    for rank in each.receivers:
        sites.setdefault(seating.places[rank][0], {}).setdefault(domains[rank], []).append(rank)
    totals = {site: sum(map(len, servers.values())) for site, servers in sites.items()}
    for rank in each.senders:
        for site, servers in sites.items():
            mates = servers.get(domains[rank], [])
            if others := [mate for mate in mates if mate != rank]:
                yield rank, others[0], len(others)
            if far := next((own for own in servers.values() if own is not mates), None):
                yield rank, far[0], totals[site] - len(mates)


class Likeness(NamedTuple):
    """How an operation on part of a group differs from that on the whole."""

    whole: ChannelLoads
    part: ChannelLoads
    channels: int
    size: float
    """The factor on the size of the buffer."""
    network: float
    """The factor on the bytes that a message puts on the wire between servers."""
    local: float

    @property
    def far_load(self) -> float:
        """The bytes of its busiest connection between sites, over those in the whole group."""
        whole, part = self.whole, self.part
        if not whole.far_connection:
            return 1
        return part.far_connection / part.connection / (whole.far_connection / whole.connection)


def likeness(algorithm: type[Algorithm], channels: int, whole: Seating, part: Seating) -> Likeness:
    """Work out how to run an algorithm with so many channels on part of its ranks."""
    real, few = loads(algorithm, whole), loads(algorithm, part)
    kept = channels
    if algorithm.one_nic_a_channel and real.servers > 1:
        kept = max(round(channels * few.per_server / real.per_server), 1)
    size = real.connection / few.connection * kept / channels
    network = real.nic / (few.nic * size) if few.nic else 1
    local = real.nvlink / (few.nvlink * size) if few.nvlink else 1
    return Likeness(real, few, kept, size, network, local)


def on_part(call: Call, like: Likeness) -> Call:
    """Give the call that stands for this one on part of its ranks."""
    message = like.part.largest_message * call.size_bytes * like.size / like.channels
    pieces, slice_bytes = 1, call.slice_bytes
    if call.pieces > 1 or call.lanes:
        together = call.lanes or 1
        pieces = max(round(message / (slice_bytes * together)), 1) * together
        slice_bytes = message / pieces

    def padded(cost: HopCost, factor: float) -> HopCost:
        return cost._replace(inflation=cost.inflation * factor)

    rails, all_rails = like.part.per_server, like.whole.per_server
    turns = (min(n // rails * all_rails, call.channels - 1) for n in range(like.channels))
    return dataclasses.replace(
        call,
        size_bytes=call.size_bytes * like.size,
        channels=like.channels,
        pieces=pieces,
        slice_bytes=slice_bytes,
        copy_out_share=call.pieces / pieces if call.lanes else 1,
        links_a_channel=min(call.links_a_channel, rails),
        offsets_s=tuple(call.offsets_s[turn] for turn in turns),
        local=padded(call.local, like.local),
        network=padded(call.network, like.network),
        relayed=padded(call.relayed, like.network),
    )


def repeated(call: Call, times: float, algorithm: type[Algorithm]) -> Call:
    """Give one call that has all the slices of several, one after another."""
    in_pieces = not call.point_to_point and (algorithm.forwards or algorithm.pipelined)
    pieces = round(call.pieces * times) if in_pieces else 1
    return dataclasses.replace(call, size_bytes=call.size_bytes * times, pieces=pieces)
