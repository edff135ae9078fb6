"""Having each workload make its job, and estimating how long that lasts, for `planner.build`."""

from collections.abc import Sequence

from testbed.contract.connections import Bond, Lane
from testbed.contract.jobs import Job, Peer, Step
from testbed.contract.scale import Nanos
from testbed.planner.connections import Connector
from testbed.planner.idle_paths import IdlePaths
from testbed.planner.outline import Outline
from testbed.scenario.endpoints import Endpoint, Pair, zone_of
from testbed.scenario.workloads.base import IdlePathOf
from topologies import Fabric
from topologies.site import GPU_NETWORK


def job(outline: Outline, connector: Connector, fabric: Fabric, name: str) -> Job:
    """Make one workload's job. Its connections are added to the connector's."""
    builder = _Builder(outline, connector, fabric, name)
    return outline.scenario.workloads[name].job(outline.scenario.context(name), builder)


def earliest_end(outline: Outline, job: Job) -> int:
    """Guess on the short side when a job ends, which sets how often the first samples are taken."""
    trip = max(outline.trips[job.name], key=lambda trip: trip.propagation_s)
    rate, latency = outline.scale.rate(trip.bottleneck_bps), outline.scale.time(trip.propagation_s)
    return job.start + job.least_time(lambda size: size * 10**9 // rate + latency // 2, latency)


class _Builder:
    """The `JobBuilder` of one workload, which is where these methods are described."""

    def __init__(self, outline: Outline, connector: Connector, fabric: Fabric, name: str) -> None:
        self._outline, self._connector, self._fabric, self._name = outline, connector, fabric, name
        self.scale = outline.scale
        self.start = outline.scale.time(outline.scenario.start_s(name))
        self.steps: Sequence[Step] = outline.steps[name]
        self.idle_path: IdlePathOf = IdlePaths(outline.scenario)
        self.link_changes = tuple(each.time for each in outline.changes if each.conditions)

    def connect(
        self,
        ends: Pair,
        network: str = GPU_NETWORK,
        ranks: tuple[int, int] | None = None,
        tag: str = "",
        for_credits: bool = False,
    ) -> int:
        return self._connector.connect(self._name, ends, network, ranks, tag, for_credits)

    def longest_rtt(self, connection: int) -> Nanos:
        return self._connector.connections[connection].streams[0].transport.longest_rtt

    def bond(self, end: Endpoint, network: str) -> Bond:
        return self._connector.bond(end, network)

    def peer(self, host: Endpoint, other: Endpoint, network: str) -> Peer:
        near, far = zone_of(host, network), zone_of(other, network)
        transport = self._outline.transports[self._name, frozenset((near, far))]
        lane = Lane(*transport.lanes[0][:: 1 if near <= far else -1])
        return Peer(self.bond(other, network), lane, transport)

    def address(self, bond: Bond, port: int) -> str:
        return self._fabric.bonds[bond][port].address
