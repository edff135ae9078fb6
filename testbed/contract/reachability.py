"""Which of its hosts' ports a stream may use, under a policy and with some ports down."""

import functools
from collections.abc import Set
from typing import NamedTuple

from controllers import routing
from controllers.network import End, Network
from controllers.policy import TCP, UDP, Packet, Pin
from testbed.contract.plan import Bond, Plan, RoceSettings, Stream
from topologies.site import SCALE_UP


class Ways(NamedTuple):
    """Indices into a bond: the sender's for its data, the receiver's for replies and for CNPs."""

    out: list[int]
    back: list[int]
    notices: list[int]


class WayFinder:
    def __init__(self, plan: Plan, policy: int = 0, down: Set[End] = frozenset()) -> None:
        self._plan, self._policy, self._down = plan, plan.regimes[policy].policy, frozenset(down)
        self._islands = functools.cache(lambda off: routing.islands(self._graph, off))

    @functools.cached_property
    def _graph(self) -> Network:
        return Network.from_json(self._plan.fabric.wiring())

    def blocks(self, stream: Stream) -> bool:
        """Whether the policy's domains keep its ends apart."""
        ends = self._packet(stream, back=False)[:2]
        return stream.source[1] != SCALE_UP and not self._policy.joins(*ends)

    def dscp_of(self, stream: Stream, *, back: bool = False) -> int:
        """Of its data or of its replies, once they have passed the edge."""
        data = self._packet(stream, back=back)
        return data.dscp if stream.source[1] == SCALE_UP else self._policy.dscp_of(data)

    def ways(self, stream: Stream) -> Ways:
        data, reply = self._packet(stream, back=False), self._packet(stream, back=True)
        settings = stream.transport.settings
        notice = (
            reply._replace(dscp=settings.cnp_dscp) if isinstance(settings, RoceSettings) else reply
        )
        return Ways(
            self._usable(data, stream.source, stream.destination),
            *(self._usable(each, stream.destination, stream.source) for each in (reply, notice)),
        )

    def _packet(self, stream: Stream, *, back: bool) -> Packet:
        ends = [self._plan.fabric.bonds[b][0].address for b in (stream.source, stream.destination)]
        protocol = UDP if isinstance(stream.transport.settings, RoceSettings) else TCP
        ports = stream.source_port, stream.destination_port
        return Packet(ends[back], ends[not back], protocol, ports, stream.transport.dscp)

    def _usable(self, packet: Packet, near: Bond, far: Bond) -> list[int]:
        pin: Pin | None = self._policy.pins.get(self._policy.queue_of(self._policy.dscp_of(packet)))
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
