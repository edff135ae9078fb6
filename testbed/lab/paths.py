"""The ports that each stream's data crosses, at the start and after each change.

`lab.experiment` puts them in the records.

The controller's own tables give each switch's equal ports. Open vSwitch is asked which of them its
hash picks, before any traffic and while all ports are up. A switch that adapts is taken to spread
each stream evenly.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

from controllers import pipeline, routing
from controllers.network import End, Network
from controllers.routing import NextHop
from testbed.contract.connections import Lane, Stream
from testbed.contract.plan import Plan
from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES
from testbed.contract.reachability import Reachability
from testbed.contract.records import Route
from testbed.lab.nic.addressing import FIRST_NUMBER
from testbed.lab.nic.channel import pick_port
from testbed.lab.services import OpenVSwitch


def find(plan: Plan, ovs: OpenVSwitch) -> list[dict[int, Route]]:
    """Give each stream's route by its number, at the start and then after each change."""
    tracer = _Tracer(plan, ovs)
    down: frozenset[End] = frozenset()
    policy, found = 0, [tracer.paths(0, down)]
    for change in plan.changes:
        for index, condition in change.conditions.items():
            if (port := plan.ports[index]).role not in HOST_ROLES:
                end = {(port.node, port.number)}
                down = down - end if condition.up else down | end
        policy = change.policy or policy
        found.append(tracer.paths(policy, down))
    return found


class _Tracer:
    def __init__(self, plan: Plan, ovs: OpenVSwitch) -> None:
        self._plan, self._network = plan, Network.from_json(plan.fabric.wiring())
        self._index = {(p.node, p.number): i for i, p in enumerate(plan.ports) if p.wire}
        self._buses = {(p.bus, p.role): i for i, p in enumerate(plan.ports) if not p.wire}
        self._hashed = functools.cache(ovs.hashed_port)
        self.paths = functools.cache(self._paths)

    def _paths(self, number: int, down: frozenset[End]) -> dict[int, Route]:
        plan = self._plan
        reach, policy = Reachability(plan, number, down), plan.configs[number].policy
        routes = functools.cache(lambda pin: routing.routes(self._network, down, pin))
        paths = {}
        for stream in plan.streams:
            queue = policy.queue_of(reach.dscp_of(stream))
            shares: dict[int, float] = defaultdict(float)
            lanes = [] if reach.blocks(stream) else _lanes(stream, reach.usable_ports(stream).data)
            for port, lane in lanes:
                tables = routes(policy.pins.get(queue))
                for index, share in self._follow(stream, port, lane, tables):
                    shares[index] += share / len(lanes)
            paths[stream.number] = Route(queue, dict(shares))
        return paths

    def _follow(
        self, stream: Stream, first: int, lane: Lane, tables: routing.RoutingTables
    ) -> Iterator[tuple[int, float]]:
        ports = self._plan.ports
        near, far = (self._plan.fabric.bonds[bond] for bond in (stream.source, stream.destination))
        address = far[lane.destination].address
        protocol = "tcp" if stream.transport.tcp else "udp"
        flow = (
            f"{protocol},nw_src={near[lane.source].address},nw_dst={address},"
            f"{protocol}_src={stream.source_port},{protocol}_dst={stream.destination_port}"
        )
        start = self._index[stream.source[0], near[first].number]
        if ports[start].bus:
            yield self._buses[ports[start].bus, BUS_OUT], 1

        def onward(index: int) -> list[int]:
            if (node := ports[index].peer) not in tables:
                bus = ports[index].wire and ports[index ^ 1].bus
                return [self._buses[bus, BUS_IN]] if bus else []
            equal = self._lookup(tables[node], address)
            if equal[1:] and not (stream.transport.sprays or node in self._plan.adaptation):
                basis = pipeline.hash_basis(self._network, node)
                equal = (self._hashed(node, flow, basis, equal),)
            return [self._index[node, number] for number in equal]

        yield from routing.spread([start], onward)

    def _lookup(self, table: dict[str, NextHop], address: str) -> tuple[int, ...]:
        home = self._network.switches[self._homes[address]].subnet
        hop = table.get(f"{address}/32") or table.get(str(home))
        return hop.ports if hop else ()

    @functools.cached_property
    def _homes(self) -> dict[str, str]:
        return {p.address: p.switch for ports in self._plan.fabric.bonds.values() for p in ports}


def _lanes(stream: Stream, usable: list[int]) -> list[tuple[int, Lane]]:
    """List the lanes that a stream's data takes, each with the host port that it leaves by."""
    if not usable:
        return []
    roce = stream.transport.roce
    left = [(lane.source, lane) for lane in stream.lanes if lane.source in usable]
    return left or [
        (
            pick_port(lane.source, usable, FIRST_NUMBER + stream.number if roce else lane.source),
            lane,
        )
        for lane in stream.lanes
    ]
