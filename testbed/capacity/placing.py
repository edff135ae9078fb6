"""Lays one round of a workload on the bundles of parallel links in every tier.

`capacity.planning` places each workload, and `capacity.load` and `capacity.runs` read the result.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from testbed.capacity import graphs, tiers
from testbed.capacity.demand import Inflation, Round
from testbed.capacity.tallies import Array, Mesh, MessageArrays, RankCounts
from testbed.capacity.tiers import BUS, NICS, LinkTier
from testbed.contract import frames
from testbed.contract.frames import Cost
from testbed.planner import pins, routes
from testbed.planner.classes import Classes
from testbed.planner.round_trips import round_trips
from testbed.planner.routes import DOWN, UP
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from topologies.site import GPU_NETWORK, SCALE_UP
from topologies.tiers import BORDER, links_below


class Direction(NamedTuple):
    """One class on one direction of a tier, which is the key that traffic is counted under."""

    tier: str
    direction: str
    traffic_class: str
    """The class's name. Several are joined by `/` if edge rules split the workload."""


class Placed:
    """The bytes that one round of a workload puts on each tier, direction and class.

    Each array in `line_bytes` has a row for each plane and a column for each bundle.
    """

    def __init__(
        self,
        scenario: Scenario,
        classes: Classes,
        known: Mapping[str, LinkTier],
        name: str,
        own: Round,
    ) -> None:
        self.scenario, self.classes, self.tiers = scenario, classes, known
        self.name, (self.demand, self.hosts, listed) = name, own
        self.payload_bytes: dict[Direction, float] = defaultdict(float)
        self.line_bytes: dict[Direction, Array] = {}
        self.sent_bytes = 0.0
        """The payload bytes of one round, with each message counted once."""
        self.crossing_bytes = 0.0
        """The part of that which goes from one site to another."""
        self.streams = 0
        """A lower bound on its queue pairs and sockets: only all-to-all patterns are counted."""
        self.warnings: list[str] = []

        hosts = self.hosts
        self.host = np.zeros_like(hosts.zone)
        """The number of each of its hosts among those of that host's site and network."""
        self.nic, self.rail = self.host.copy(), hosts.gpu.copy()
        """The same of the NIC that each uses, and that NIC's number in its server."""
        for number, zone in enumerate(hosts.zones):
            site, here = scenario.sites[zone.site].topology(zone.site), hosts.zone == number
            of_gpus = zone.network == GPU_NETWORK and not zone.group
            gpus, nics = (site.gpus, site.nics_a_server) if of_gpus else (1, 1)
            first = site.first_host(zone.network, zone.group)
            self.rail[here] = hosts.gpu[here] * nics // gpus
            self.nic[here] = first + hosts.server[here] * nics + self.rail[here]
            self.host[here] = first + hosts.server[here] * gpus + hosts.gpu[here]
        self.groups_above = functools.cache(
            lambda site: tiers.groups_above(scenario.sites[site].topology(site))
        )

        streams: dict[int, int] = defaultdict(int)
        for (a, one), (b, other) in itertools.product(enumerate(hosts.zones), repeat=2):
            if scenario.sender(name, one, other) not in scenario.senders:
                continue  # a site's only rank, with itself
            path, sending, receiving = None, hosts.zone == a, hosts.zone == b
            for index, (messages, inflation) in enumerate(listed):
                own_messages = messages.between(sending, receiving)
                if len(own_messages.senders) and len(own_messages.receivers):
                    path = path or _Path(self, one, other)
                    streams[index] += path.send(own_messages, inflation)
        self.streams = max(streams.values(), default=0)

    def add(
        self, where: Direction, planes: list[int], bundles: Array, counts: Array, cost: Cost
    ) -> None:
        """Add messages of this `cost` to the bundles they cross, split evenly over the planes."""
        if not counts.any():
            return
        tier = self.tiers[where.tier]
        shape = tier.planes, len(tier.link_bps)
        if where not in self.line_bytes:
            self.line_bytes[where] = np.zeros(shape)
        by_bundle = np.bincount(bundles, counts, shape[1])
        self.line_bytes[where][planes] += by_bundle * (cost.line_bytes / len(planes))
        self.payload_bytes[where] += float(by_bundle.sum()) * cost.payload_bytes


class _Path:
    """The way that a workload's messages take from one zone to another, or within one."""

    def __init__(self, placed: Placed, one: Zone, other: Zone) -> None:
        scenario, classes = placed.scenario, placed.classes
        self._placed, self._scenario, self._hosts = placed, scenario, placed.hosts
        self._zones, sender = {UP: one, DOWN: other}, scenario.sender(placed.name, one, other)
        self._sending, names = scenario.senders[sender], classes.data_classes[sender]
        self._nic_class, self._class = classes.class_of[sender], "/".join(names)
        self._pins = [classes.by_name[name].pin for name in names]
        weighted = scenario.version > 1 or scenario.sites[one.site].adapts
        ends = one.site, other.site
        self._shares = routes.shares(scenario, one.network, ends, self._circuits, weighted=weighted)

        detours = scenario.pins_circuits or any(event.fail for event in scenario.events)
        trips = round_trips(scenario, one, other, detours=detours)
        mtus = (scenario.dci[port.dci].mtu for trip in trips for port in trip.ports if port.dci)
        self._mtu = min(filter(None, mtus), default=scenario.mtu)

        lanes = math.lcm(*(len(self._planes(zone)) for zone in (one, other)))
        asked, sprays = self._sending.parallel_streams, self._sending.sprays
        self._streams = asked or (1 if sprays else lanes)
        if self._streams % lanes and not sprays:
            placed.warnings.append(
                f"The streams of {sender} do not divide evenly over the planes, so some planes "
                "may carry more than is planned."
            )

    def send(self, messages: MessageArrays, inflation: Inflation) -> int:
        """Lay messages on every tier they cross. Give the streams that they open if all-to-all."""
        placed, one, other = self._placed, self._zones[UP], self._zones[DOWN]
        site, size = self._scenario.sites[one.site], messages.size_bytes
        cost = self._sending.framing(self._mtu).cost(size * inflation.network)
        cost = cost._replace(payload_bytes=size)
        apart = [placed.host] if one == other else []
        scales_up = one == other == Zone(one.site, GPU_NETWORK) and site.scale_up
        if scales_up:
            sent, received = messages.tally(apart, [self._hosts.server])
            self._scale_up(UP, placed.host[sent.ranks], sent.counts, size, inflation.local)
            self._scale_up(
                DOWN, placed.host[received.ranks], received.counts, size, inflation.local
            )
            placed.sent_bytes += float(sent.counts.sum()) * size
            apart = [self._hosts.server]

        sent, received = messages.tally(apart)
        count = float(sent.counts.sum())
        if not count:
            return 0
        placed.sent_bytes += count * size
        placed.crossing_bytes += count * size * (one.site != other.site)
        self._nics(DOWN, received, placed.nic[received.ranks], cost)
        if scales_up and site.hops_rails and not messages.keep_to(placed.rail):
            self._hop(messages, cost, inflation.network)
        else:
            self._nics(UP, sent, placed.nic[sent.ranks], cost)
            self._climb(messages, apart, placed.nic, cost)
        self._cross(count, cost)
        return round(count / messages.count) * self._streams if isinstance(messages, Mesh) else 0

    def _climb(self, messages: MessageArrays, apart: list[Array], hosts: Array, cost: Cost) -> None:
        """Inside a site, a message goes up to the first tier that is above both its ends."""
        placed, inside = self._placed, self._zones[UP].site == self._zones[DOWN].site
        for end, (direction, zone) in enumerate(self._zones.items()):
            if zone.network != GPU_NETWORK:
                continue
            site = self._scenario.sites[zone.site].topology(zone.site)
            if not site.is_layered:
                if not (inside and end):
                    self._route(messages, apart, hosts, cost, direction)
                continue
            above = zip(placed.groups_above(zone.site), site.tiers()[1:], strict=False)
            for level, (groups, upper) in enumerate(above, 2):
                group = groups.take(hosts, mode="clip")  # other sites' hosts are not in the tally
                tally = messages.tally([*apart, group] if inside else apart)[end]
                tier = f"{zone.site}/{links_below(upper.role, level)}"
                where = Direction(tier, direction, self._class)
                placed.add(where, self._planes(zone), group[tally.ranks], tally.counts, cost)

    def _route(
        self, messages: MessageArrays, apart: list[Array], hosts: Array, cost: Cost, direction: str
    ) -> None:
        """Follow messages through a graph: to their receivers' switches, or to or from its DCIs."""
        placed, zone = self._placed, self._zones[direction]
        graph, everyone = graphs.of(self._scenario, zone.site), np.ones(len(hosts), bool)
        near, far = (graph.leaf_of.take(own, mode="clip") for own in (hosts, placed.nic))
        tier = f"{zone.site}/{links_below(BORDER, 2)}", direction
        exits = {graph.exits[b.number]: n for b, n in self._shares.items() if b[:2] == tier}

        def by_switch(tally: RankCounts, leaves: Array) -> dict[str, float]:
            counts = np.bincount(leaves[tally.ranks], tally.counts)
            return {graph.switches[n]: float(counts[n]) for n in np.flatnonzero(counts)}

        sent: dict[str, dict[str, float]] = {}
        if not exits:
            for leaf in np.unique(far[messages.receivers]):
                tally = messages.between(everyone, far == leaf).tally(apart)[0]
                sent[graph.switches[leaf]] = by_switch(tally, near)
        elif direction == UP:
            own = by_switch(messages.tally(apart)[0], near)
            sent = {to: {n: share * own[n] for n in own} for to, share in exits.items()}
        else:
            own = by_switch(messages.tally(apart)[1], far)
            sent = {to: {n: share * own[to] for n, share in exits.items()} for to in own}
        for target, counts in sent.items():
            for name, way, crossing in graph.toward(target, counts):
                where = Direction(f"{zone.site}/{name}", way, self._class)
                placed.add(where, self._planes(zone), np.arange(len(crossing)), crossing, cost)

    def _circuits(self, dci: str) -> list[int]:
        """A circuit may be used if any of the pins allows it."""
        every = range(self._scenario.dci[dci].circuits)
        allowed = (pins.circuits(self._scenario, pin, dci) if pin else every for pin in self._pins)
        return sorted(set().union(*allowed))

    def _planes(self, zone: Zone) -> list[int]:
        return sorted({n for pin in self._pins for n in pins.planes(self._scenario, pin, zone)})

    def _nics(self, direction: str, tally: RankCounts, hosts: Array, cost: Cost) -> None:
        placed, zone = self._placed, self._zones[direction]
        tier = NICS if zone.network == GPU_NETWORK else zone.network
        where = Direction(
            f"{zone.site}/{tier}", direction, self._nic_class if direction == UP else self._class
        )
        placed.add(where, self._planes(zone), hosts, tally.counts, cost)
        if self._scenario.sites[zone.site].host_bus and not zone.group:
            where = where._replace(tier=f"{zone.site}/{BUS}")
            placed.add(where, [0], self._hosts.server[tally.ranks], tally.counts, cost)

    def _scale_up(
        self, direction: str, hosts: Array, counts: Array, size_bytes: float, inflation: float
    ) -> None:
        where = Direction(f"{self._zones[UP].site}/{SCALE_UP}", direction, SCALE_UP)
        cost = frames.roce(frames.path_mtu(self._scenario.mtu)).cost(size_bytes * inflation)
        self._placed.add(where, [0], hosts, counts, cost._replace(payload_bytes=size_bytes))

    def _hop(self, messages: MessageArrays, cost: Cost, inflation: float) -> None:
        """A message leaves its server by the GPU on its receiver's rail."""
        placed, gpu = self._placed, self._hosts.gpu
        rail_of = self._scenario.sites[self._zones[UP].site].rail_of
        for number in np.unique(gpu[messages.receivers]):
            own = messages.between(np.ones(len(gpu), bool), gpu == number)
            sent, _ = own.tally([self._hosts.server])
            on_the_rail = placed.nic - placed.rail + rail_of(number)
            hosts, via = placed.host[sent.ranks], (placed.host - gpu + number)[sent.ranks]
            self._nics(UP, sent, on_the_rail[sent.ranks], cost)
            self._climb(own, [self._hosts.server], on_the_rail, cost)
            hopping = sent.counts * (placed.rail[sent.ranks] != rail_of(number))
            self._scale_up(UP, hosts, hopping, messages.size_bytes, inflation)
            self._scale_up(DOWN, via, hopping, messages.size_bytes, inflation)

    def _cross(self, count: float, cost: Cost) -> None:
        by_direction: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        for (name, direction, number), share in self._shares.items():
            by_direction[name, direction][number] = share * count
        network = self._zones[UP].network
        for (name, direction), counts in by_direction.items():
            tier, own = self._placed.tiers.get(name), cost
            if not tier or not (tier.dci or network == GPU_NETWORK):
                continue  # the circuits end on the hosts' own switch
            if tier.site and not self._scenario.sites[tier.site].topology("").is_layered:
                continue  # its links are not by the border, and `_route` has laid them
            if tier.dci and (extra := self._scenario.dci[tier.dci].encryption):
                own = cost.encrypted(extra.value)
            planes = [0] if tier.dci else self._planes(Zone(tier.site, network))
            arrays = np.array(list(counts)), np.array(list(counts.values()))
            self._placed.add(
                Direction(name, direction, self._class), planes, arrays[0], arrays[1], own
            )
