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
from testbed.collectives.messages import Messages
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
        return self.cost(path).latency_s + self.copy_s(path) + self._sending_s(path)

    def _sending_s(self, path: IdlePath) -> float:
        return 8 * self._call.slice_bytes * self.cost(path).inflation / path.rate_bps

    def turn_s(self, path: IdlePath) -> float:
        """Give the time from the grant of a slot to its next. On NVLink, a credit takes none."""
        return self.overhead_s(path) + path.delay_s * (1 if path.local else 2)

    @cached_property
    def lap_s(self) -> float:
        """The least time between a ring's slices, as each waits for one from the rank before."""
        time_s, hops = self._chain
        return time_s / len(hops) / self._call.lanes if self._call.lanes and hops else 0

    @cached_property
    def _chain(self) -> tuple[float, list[IdlePath]]:
        """The time that the first piece takes along the longest chain, and that chain's hops."""
        chains = () if self._call.point_to_point else self._share.chains()
        timed = (self._along(list(itertools.pairwise(chain))) for chain in chains)
        return max(timed, key=lambda each: each[0], default=(0, []))

    def _along(self, pairs: list[tuple[int, int]]) -> tuple[float, list[IdlePath]]:
        call, hops = self._call, list(itertools.starmap(self._path, pairs))
        time_s = sum(n * (self.overhead_s(hop) + hop.delay_s) for hop, n in Counter(hops).items())
        if call.lanes or not self._share.reduces:
            return time_s, hops
        # Half of a NIC's channels climb each tree in step, and go down to all children at once.
        together = max(call.channels_a_link // 2, 1)
        for index, (hop, (sender, _)) in enumerate(zip(hops, pairs, strict=True)):
            children = max(self._peers[sender] - 1, 1) if 2 * index >= len(hops) else 1
            time_s += 0 if hop.local else (together * children - 1) * self._sending_s(hop)
        return time_s, hops

    @cached_property
    def _peers(self) -> Counter[int]:
        """The number of ranks that each rank of a tree sends to over the network."""
        pairs = (zip(m.senders, m.receivers, strict=True) for m in self._share.messages())
        return Counter(a for a, b in itertools.chain(*pairs) if not self._path(a, b).local)

    def least_time_s(self, links_s: float = 0, *, whole_turns: bool = False) -> float:
        """Give the least time of the call, given what its bytes need on the busiest link.

        With `whole_turns`, a last turn of the slots counts in full though it fills only some. That
        holds unless a run lumps slices.
        """
        call, (chain_s, hops) = self._call, self._chain
        times = [links_s + self.idle_links_s(), self._stages_s()]
        for path, size_bytes, count in self.connections:
            slices = count * max(size_bytes / call.slice_bytes, 1)
            cost, offer_s = self.cost(path), 0 if path.local else path.delay_s
            copying_s = (slices - 1) * cost.gap_s + 8 * count * size_bytes / cost.rate_bps
            if call.lanes:  # the same threads copy out what comes last
                copying_s += (call.pieces - call.lanes) * self.copy_s(path) * call.copy_out_share
            turns = slices / call.slots
            turns = math.ceil(turns - 1e-3) if call.lanes > 1 or whole_turns else turns
            turning_s = (turns - 1) * self.turn_s(path) + self._first_slices_s(path, 1)
            times.append(offer_s + cost.latency_s + max(copying_s, turning_s) + path.delay_s)
        if call.lanes and hops:
            offer_s = 0 if hops[0].local else hops[0].delay_s
            last_s = self._first_slices_s(hops[0], call.lanes) - self._sending_s(hops[0])
            times.append(offer_s + max(last_s, 0) + call.pieces / call.lanes * chain_s)
        elif hops:
            chain_s += self.copy_s(hops[-1])
            # While the pipeline fills, the leaves already send as much as their slots take. That
            # is a quarter of a branching tree's load on a NIC, and may be all of it elsewhere.
            branches = max(self._peers.values(), default=0) > 2
            apart = any(hop.between_sites_bps < math.inf for hop in hops)
            early = call.slots / 4 if branches and not apart else call.slots
            times.append(chain_s + links_s * max(1 - (1 + early) / call.pieces, 0))
            times += (chain_s + self._draining_s(hop) for hop in set(hops))
        return call.launch_s + max(times)

    def _first_slices_s(self, path: IdlePath, each: int) -> float:
        """Give the time that a ring's NIC needs for the first slices of each of its channels."""
        call = self._call
        channels = 1 if path.local else max(int(call.channels_a_link), 1)
        return each * channels * self._sending_s(path) if call.lanes else 0

    def _stages_s(self) -> float:
        """Add up the stages, in which the channels share each link for as long as they keep step.

        They take NVLink one after another, and from then on may be at different stages.
        """
        stages = list(self._share.stages())
        if self._call.channels_a_link == self._call.channels:
            return sum(self._stage_s(stage, in_step=True) for stage in stages)
        alone = [self._stage_s(stage, in_step=False) for stage in stages]
        busy = (sum(alone[:n]) + self._busy_s(stage) for n, stage in enumerate(stages))
        return max([sum(alone), *busy, self._there_and_back_s(stages, alone)])

    def _there_and_back_s(self, stages: list[Messages], alone: list[float]) -> float:
        """Bound exchanges that go through their stages, NVLink's first, and then back again.

        Channels take NVLink in turn, so none begins its last stage there before all have ended the
        others. Then either the network carries them all, or NVLink does on the way back.
        """
        near = sum(self._path(each.senders[0], each.receivers[0]).local for each in stages)
        if not near or any(each.times != 2 for each in stages):
            return 0
        busy = [max(self._busy_s(stage), own) for stage, own in zip(stages, alone, strict=True)]
        there_s = (sum(busy[: near - 1]) + alone[near - 1]) / 2
        network_s = max(sum(map(self._busy_s, stages[near:])), sum(alone[near:]))
        back_s = sum(map(self._busy_s, stages[:near])) / 2
        return there_s + max(network_s + sum(alone[:near]) / 2, sum(alone[near:]) + back_s)

    def _busy_s(self, stage: Messages) -> float:
        """Give the time that all channels need on a link, if a stage's hops are all of one kind.

        Where only some of a site's ranks send, each channel may choose others.
        """
        paths = set(map(self._path, stage.senders, stage.receivers))
        if len({path.local for path in paths}) != 1 or not self._call.slice_bytes:
            return 0
        slices = self._call.channels * stage.times * stage.size_bytes / self._call.slice_bytes
        places = self._share.layout.places
        sites = {places[rank][0] for rank in stage.senders}
        sending = min(len(stage.senders) / sum(place[0] in sites for place in places), 1)
        return slices * sending * min(map(self._sending_s, paths))

    def _stage_s(self, stage: Messages, *, in_step: bool) -> float:
        """Give one stage's time. A ring moves at its slowest hop, and pairs each at their own."""
        call, paths = self._call, set(map(self._path, stage.senders, stage.receivers))
        mixed = len({path.local for path in paths}) > 1

        def on(path: IdlePath) -> float:
            cost, slices = self.cost(path), stage.size_bytes / call.slice_bytes
            sharing = call.channels if in_step else 1
            slice_s = max(sharing * self._sending_s(path), cost.gap_s + self.copy_s(path))
            waiting_s = cost.latency_s + path.delay_s
            sending_s = stage.times * (slices * slice_s - cost.gap_s)
            sending_s += waiting_s * (1 if mixed or (in_step and stage.times > 2) else stage.times)
            turns = stage.times * slices / call.slots - 1
            return max(sending_s, turns * self.turn_s(path) + waiting_s)

        pick = max if stage.times > 2 else min
        return pick(map(on, paths), default=0) if call.slice_bytes else 0

    def idle_links_s(self) -> float:
        """Give the time from the launch to the first packet, and from the last to the end."""
        call = self._call
        copies = 1 + (self._share.forwards and not call.point_to_point)
        rests = (
            self.cost(path).latency_s
            + copies * 8 * min(size_bytes, call.slice_bytes) / self.cost(path).rate_bps
            + path.delay_s * (1 if path.local else 2)  # the first offer, and the last packet
            for path, size_bytes, _ in self.connections
        )
        return min(rests, default=0)

    def _draining_s(self, path: IdlePath) -> float:
        """Give the time from a pipeline's first piece to its last, on one of its hops."""
        call = self._call
        copying_s = (call.pieces - 1) * (self.cost(path).gap_s + self.copy_s(path))
        return max(copying_s, (math.ceil(call.pieces / call.slots) - 1) * self.turn_s(path))

    @cached_property
    def connections(self) -> list[tuple[IdlePath, float, float]]:
        """Each sort of connection's path, with the size and the number of its messages."""
        return list(self._connections())

    def _connections(self) -> Iterator[tuple[IdlePath, float, float]]:
        for each in self._share.messages():
            pairs = zip(each.senders, each.receivers, strict=True)
            if each.to_all:
                pairs = zip(itertools.repeat(each.senders[0]), each.receivers, strict=False)
            paths = {self._path(*pair) for pair in pairs if pair[0] != pair[1]}
            yield from ((path, each.size_bytes, each.times) for path in paths if each.total_bytes)
