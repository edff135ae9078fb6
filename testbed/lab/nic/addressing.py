"""The headers and the host ports of a queue pair's frames, whichever NIC sends them.

`lab.nic.queue_pair` and `lab.nic.kernel_nic` use it. `lab.paths` and `lab.nic.connections` need
`FIRST_NUMBER` to pick the same ports.
"""

from typing import NamedTuple

from controllers.pipeline import SPRAY_PORTS
from testbed.contract.connections import Lane, Stream
from testbed.contract.plan import Plan
from testbed.contract.reachability import UsablePorts
from testbed.lab.nic.channel import pick_port
from testbed.lab.nic.host import NicHost
from testbed.lab.nic.roce.frames import ECT, Address

FIRST_NUMBER = 0x100
"""The number, on the wire, of the first stream's queue pair."""


class ChosenPorts(NamedTuple):
    """The host ports that a queue pair uses, each as an index into its host's bond."""

    data: list[int | None]
    """The port of each path, or None for a path that is not to be used."""
    replies: int
    cnps: int


class Addressing:
    """The addresses of a queue pair's paths, of its ACKs and NAKs, and of its CNPs."""

    def __init__(self, plan: Plan, stream: Stream, source: NicHost, destination: NicHost) -> None:
        transport, settings = stream.transport, stream.transport.roce
        assert settings
        self.number = FIRST_NUMBER + stream.number
        self.width = len({lane.source for lane in stream.lanes})
        """The number of host ports that the queue pair sends through."""

        def address(lane: Lane, tos: int, port: int, *, back: bool = False) -> Address:
            near = source.mac, source.ports[lane.source].ip
            far = destination.mac, destination.ports[lane.destination].ip
            one, other = (far, near) if back else (near, far)
            return Address(one[0], other[0], one[1], other[1], tos, port, self.number)

        tos, home = transport.dscp << 2, stream.lanes[0]
        udp_ports = SPRAY_PORTS[: plan.spray_width] if settings.spray else [stream.source_port]
        paths = [(lane, port) for port in udp_ports for lane in stream.lanes]
        self.paths = [address(lane, tos | ECT * transport.ecn, port) for lane, port in paths]
        self.replies = address(home, tos, stream.source_port, back=True)
        self.cnps = address(home, settings.cnp_dscp << 2, stream.source_port, back=True)
        self._sprays, self._home = settings.spray, home.destination
        self._homes = [lane.source for lane, _ in paths]
        self._data: list[int | None] = list(self._homes)

    def choose(self, usable: UsablePorts) -> ChosenPorts:
        """Choose among the usable ports. If none can carry data, the paths stay where they were."""
        if self._sprays and set(self._homes) & set(usable.data):
            self._data = [home if home in usable.data else None for home in self._homes]
        elif usable.data:
            self._data = [pick_port(home, usable.data, self.number) for home in self._homes]
        back = (
            pick_port(self._home, ports, self.number) for ports in (usable.replies, usable.cnps)
        )
        return ChosenPorts(self._data, *back)
