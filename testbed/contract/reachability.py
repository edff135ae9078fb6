"""The host ports that a stream may use, under a policy and with some ports down.

`lab.nic`, `lab.faults` and `lab.paths` ask during a run, `planner.build` before it, and
`results.tables` after it.
"""

import functools
from collections.abc import Set
from typing import NamedTuple

from controllers import routing
from controllers.network import End, Network
from controllers.policy import PacketHeaders, PathPin
from testbed.contract.connections import Bond, Stream
from testbed.contract.plan import Plan
from topologies.site import SCALE_UP


class UsablePorts(NamedTuple):
    """The host ports that lead to the other end of a stream, as indices into a bond."""

    data: list[int]
    """The sender's ports for its data."""
    replies: list[int]
    """The receiver's ports for its ACKs and NAKs."""
    cnps: list[int]
    """The receiver's ports for its CNPs, which may be in a class with another pin."""


class Reachability:
    """The network as streams see it, under one of the plan's policies and with some ports down."""

    def __init__(self, plan: Plan, policy: int = 0, down: Set[End] = frozenset()) -> None:
        self._plan, self._policy, self._down = plan, plan.configs[policy].policy, frozenset(down)
        self._islands = functools.cache(lambda off: routing.islands(self._graph, off))

    @functools.cached_property
    def _graph(self) -> Network:
        return Network.from_json(self._plan.fabric.wiring())

    def blocks(self, stream: Stream) -> bool:
        """Tell whether the policy's domains keep a stream's two ends apart."""
        ends = self._packet(stream, back=False)[:2]
        return stream.source[1] != SCALE_UP and not self._policy.joins(*ends)

    def dscp_of(self, stream: Stream, *, back: bool = False) -> int:
        """Give the DSCP of a stream's data, or with `back` of its replies, after the edge rules."""
        data = self._packet(stream, back=back)
        return data.dscp if stream.source[1] == SCALE_UP else self._policy.dscp_of(data)

    def usable_ports(self, stream: Stream) -> UsablePorts:
        """Find the host ports from which a stream's data, replies and CNPs can arrive."""
        data, reply = self._packet(stream, back=False), self._packet(stream, back=True)
        roce = stream.transport.roce
        cnp = reply._replace(dscp=roce.cnp_dscp) if roce else reply
        return UsablePorts(
            self._usable(data, stream.source, stream.destination),
            *(self._usable(each, stream.destination, stream.source) for each in (reply, cnp)),
        )

    def _packet(self, stream: Stream, *, back: bool) -> PacketHeaders:
        ends = [self._plan.fabric.bonds[b][0].address for b in (stream.source, stream.destination)]
        protocol = stream.transport.protocol
        ports = stream.source_port, stream.destination_port
        return PacketHeaders(ends[back], ends[not back], protocol, ports, stream.transport.dscp)

    def _usable(self, packet: PacketHeaders, near: Bond, far: Bond) -> list[int]:
        pin: PathPin | None = self._policy.pins.get(
            self._policy.queue_of(self._policy.dscp_of(packet))
        )
        if not pin:
            return self._joined(near, far, self._down)
        pinned = self._joined(near, far, self._down | pin.avoided)
        return pinned or (self._joined(near, far, self._down) if pin.falls_back else [])

    def _joined(self, near: Bond, far: Bond, off: frozenset[End]) -> list[int]:
        bonds = self._plan.fabric.bonds
        if not off:
            return list(range(len(bonds[near])))
        islands = self._islands(off)
        theirs = {islands[port.switch] for port in bonds[far] if port[2:] not in off}
        return [
            index
            for index, port in enumerate(bonds[near])
            if port[2:] not in off and islands[port.switch] in theirs
        ]
