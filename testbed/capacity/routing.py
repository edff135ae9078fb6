"""One round of a workload, laid on the bundles of every tier."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from testbed.capacity import crossing, tiers
from testbed.capacity.demand import Demand
from testbed.capacity.messages import Array, Mesh, Messages, Tally
from testbed.capacity.tiers import BUS, DOWN, NICS, SPINE_LINKS, UP, Tier
from testbed.contract import frames
from testbed.contract.frames import Cost
from testbed.planner import pins
from testbed.planner.classes import Classes
from testbed.planner.round_trips import round_trips
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from topologies.site import GPU_NETWORK, SCALE_UP


class Way(NamedTuple):
    tier: str
    direction: str
    traffic_class: str
    """Several are joined by `/`, if edge rules split the workload."""


class Routed:
    """`line_bytes` has a row for each plane and a column for each bundle."""

    def __init__(
        self,
        scenario: Scenario,
        classes: Classes,
        known: Mapping[str, Tier],
        name: str,
        demand: Demand,
    ) -> None:
        self.scenario, self.classes, self.tiers = scenario, classes, known
        self.name, self.demand = name, demand
        self.payload_bytes: dict[Way, float] = defaultdict(float)
        self.line_bytes: dict[Way, Array] = {}
        self.sent_bytes = 0.0
        """The payload, once for each message."""
        self.streams = 0
        """On the low side: only all-to-all patterns are counted."""
        self.warnings: list[str] = []

        hosts = demand.hosts
        self.host, self.leaf = np.zeros_like(hosts.zone), np.zeros_like(hosts.zone)
        for number, zone in enumerate(hosts.zones):
            site, own = scenario.sites[zone.site].topology(zone.site), hosts.zone == number
            gpus = site.gpus if zone.network == GPU_NETWORK and not zone.group else 1
            first = tiers.first_host(site, zone.network, zone.group)
            self.host[own] = first + hosts.server[own] * gpus + hosts.gpu[own]
            if zone.network == GPU_NETWORK:
                self.leaf[own] = tiers.leaves(site)[self.host[own]]

        streams: dict[int, int] = defaultdict(int)
        for (a, one), (b, other) in itertools.product(enumerate(hosts.zones), repeat=2):
            if scenario.sender(name, one, other) not in scenario.senders:
                continue  # a site's only rank, with itself
            path, sending, receiving = None, hosts.zone == a, hosts.zone == b
            for index, messages in enumerate(demand.messages):
                own_messages = messages.between(sending, receiving)
                if len(own_messages.senders) and len(own_messages.receivers):
                    path = path or _Path(self, one, other)
                    streams[index] += path.send(own_messages)
        self.streams = max(streams.values(), default=0)

    def add(self, way: Way, planes: list[int], bundles: Array, counts: Array, cost: Cost) -> None:
        if not counts.any():
            return
        tier = self.tiers[way.tier]
        shape = tier.planes, len(tier.link_bps)
        if way not in self.line_bytes:
            self.line_bytes[way] = np.zeros(shape)
        by_bundle = np.bincount(bundles, counts, shape[1])
        self.line_bytes[way][planes] += by_bundle * (cost.line_bytes / len(planes))
        self.payload_bytes[way] += float(by_bundle.sum()) * cost.payload_bytes


class _Path:
    """From one zone to another, or within one."""

    def __init__(self, routed: Routed, one: Zone, other: Zone) -> None:
        scenario, classes = routed.scenario, routed.classes
        self._routed, self._scenario, self._hosts = routed, scenario, routed.demand.hosts
        self._zones, sender = {UP: one, DOWN: other}, scenario.sender(routed.name, one, other)
        self._sending, names = scenario.senders[sender], classes.data_classes[sender]
        self._nic_class, self._class = classes.class_of[sender], "/".join(names)
        self._pins = [classes.by_name[name].pin for name in names]
        apart = one.site != other.site
        self._shares = crossing.shares(scenario, one, other, self._pins) if apart else {}

        detours = scenario.pins_circuits or any(event.fail for event in scenario.events)
        trips = round_trips(scenario, one, other, detours=detours)
        mtus = (scenario.dci[port.dci].mtu for trip in trips for port in trip.ports if port.dci)
        self._mtu = min(filter(None, mtus), default=scenario.mtu)

        roce, tcp = self._sending.roce, self._sending.tcp
        lanes = math.lcm(*(len(self._planes(zone)) for zone in (one, other)))
        asked, sprays = roce.queue_pairs if roce else tcp and tcp.sockets, roce and roce.spray
        self._streams = asked or (1 if sprays else lanes)
        if self._streams % lanes and not sprays:
            routed.warnings.append(
                f"The streams of {sender} do not divide evenly over the planes, so some planes "
                "may carry more than is planned."
            )

    def send(self, messages: Messages) -> int:
        """Returns how many streams a mesh opens on the network."""
        routed, one, other = self._routed, self._zones[UP], self._zones[DOWN]
        site, size = self._scenario.sites[one.site], messages.size_bytes
        cost = frames.cost(size, self._sending.transport, self._mtu)
        apart = [routed.host] if one == other else []
        scales_up = one == other == Zone(one.site, GPU_NETWORK) and site.scale_up
        if scales_up:
            sent, received = messages.tally(apart, [self._hosts.server])
            self._scale_up(UP, routed.host[sent.ranks], sent.counts, size)
            self._scale_up(DOWN, routed.host[received.ranks], received.counts, size)
            routed.sent_bytes += float(sent.counts.sum()) * size
            apart = [self._hosts.server]

        sent, received = messages.tally(apart)
        count = float(sent.counts.sum())
        routed.sent_bytes += count * size
        self._nics(DOWN, received, routed.host[received.ranks], cost)
        if scales_up and site.hops_rails:
            self._hop(messages, cost)
        else:
            self._nics(UP, sent, routed.host[sent.ranks], cost)
            if one.site == other.site:
                sent, received = messages.tally([*apart, routed.leaf])
            for (direction, zone), tally in zip(self._zones.items(), (sent, received), strict=True):
                way = Way(f"{zone.site}/{SPINE_LINKS}", direction, self._class)
                if zone.network == GPU_NETWORK and way.tier in routed.tiers:
                    routed.add(
                        way, self._planes(zone), routed.leaf[tally.ranks], tally.counts, cost
                    )
        self._cross(count, cost)
        return round(count / messages.count) * self._streams if isinstance(messages, Mesh) else 0

    def _planes(self, zone: Zone) -> list[int]:
        return sorted({n for pin in self._pins for n in pins.planes(self._scenario, pin, zone)})

    def _nics(self, direction: str, tally: Tally, hosts: Array, cost: Cost) -> None:
        routed, zone = self._routed, self._zones[direction]
        tier = NICS if zone.network == GPU_NETWORK else zone.network
        way = Way(
            f"{zone.site}/{tier}", direction, self._nic_class if direction == UP else self._class
        )
        routed.add(way, self._planes(zone), hosts, tally.counts, cost)
        if self._scenario.sites[zone.site].host_bus and not zone.group:
            way = way._replace(tier=f"{zone.site}/{BUS}")
            routed.add(way, [0], self._hosts.server[tally.ranks], tally.counts, cost)

    def _scale_up(self, direction: str, hosts: Array, counts: Array, size_bytes: float) -> None:
        way = Way(f"{self._zones[UP].site}/{SCALE_UP}", direction, SCALE_UP)
        cost = frames.cost(size_bytes, "roce", self._scenario.mtu)
        self._routed.add(way, [0], hosts, counts, cost)

    def _hop(self, messages: Messages, cost: Cost) -> None:
        """A message leaves its server by the GPU on its receiver's rail."""
        gpu, everyone = self._hosts.gpu, np.ones(len(self._hosts.gpu), bool)
        for rail in np.unique(gpu[messages.receivers]):
            sent, _ = messages.between(everyone, gpu == rail).tally([self._hosts.server])
            hosts = self._routed.host[sent.ranks]
            via = hosts - gpu[sent.ranks] + rail
            self._nics(UP, sent, via, cost)
            hopping = sent.counts * (via != hosts)
            self._scale_up(UP, hosts, hopping, messages.size_bytes)
            self._scale_up(DOWN, via, hopping, messages.size_bytes)

    def _cross(self, count: float, cost: Cost) -> None:
        by_way: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        for (name, direction, number), share in self._shares.items():
            by_way[name, direction][number] = share * count
        network = self._zones[UP].network
        for (name, direction), counts in by_way.items():
            tier, own = self._routed.tiers.get(name), cost
            if not tier or not (tier.dci or network == GPU_NETWORK):
                continue  # the circuits end on the hosts' own switch
            if tier.dci and (extra := self._scenario.dci[tier.dci].encryption):
                own = cost.encrypted(extra.value)
            planes = [0] if tier.dci else self._planes(Zone(tier.site, network))
            arrays = np.array(list(counts)), np.array(list(counts.values()))
            self._routed.add(Way(name, direction, self._class), planes, arrays[0], arrays[1], own)
