"""The connections between endpoints, and the streams that carry each.

`planner.build` makes one `Connector`, and each workload adds to it through `planner.jobs`.
"""

import random
from collections import Counter, defaultdict

from controllers.pipeline import SPRAY_PORTS
from testbed.contract.connections import (
    Bond,
    Connection,
    Hop,
    Lane,
    Stream,
    Transport,
)
from testbed.contract.scale import Bytes
from testbed.planner import transports
from testbed.planner.outline import Outline
from testbed.scenario.endpoints import Endpoint, Gpu, host_label, zone_of
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import FEW_PACKETS
from topologies import Fabric
from topologies.site import GPU_NETWORK, SCALE_UP

_EPHEMERAL_PORTS = range(49152, SPRAY_PORTS.start)
MOST_STREAMS, _MOST_PER_HOST = 100_000, 10_000
_HOP_PIECE_BYTES = 128e3


class Connector:
    """The maker of a plan's connections, which gives each stream its lanes and port numbers."""

    def __init__(self, outline: Outline, fabric: Fabric) -> None:
        self._outline, self._scenario, self._fabric = outline, outline.scenario, fabric
        self._ports_taken: dict[str, set[int]] = defaultdict(set)
        self._lanes_dealt: Counter[tuple[str, Bond, bool]] = Counter()
        self._between: Counter[str] = Counter()
        self._streams = 0
        self.connections: list[Connection] = []

    def connect(
        self,
        workload: str,
        ends: tuple[Endpoint, Endpoint],
        network: str = GPU_NETWORK,
        ranks: tuple[int, int] | None = None,
        tag: str = "",
        for_credits: bool = False,
    ) -> int:
        """Add a connection between two endpoints, and give its number.

        `tag` tells apart a workload's connections between the same two endpoints.
        """
        scenario, (source, destination) = self._scenario, ends
        # Seeded by its ends, so that neither naming nor adding a workload moves others' paths.
        key = f"{source}/{destination}{tag}"
        rng = random.Random(f"{scenario.seed}/{key}/{self._between[key]}")
        self._between[key] += 1
        zones = [zone_of(end, network) for end in ends]
        transport = self._outline.transports.get((workload, frozenset(zones)))
        sender, hop, start = scenario.sender(workload, *zones), None, source
        streams: tuple[Stream, ...] = ()
        site = scenario.sites[source.site]
        if isinstance(source, Gpu) and isinstance(destination, Gpu) and zones[0] == zones[1]:
            if network == GPU_NETWORK and site.scale_up and source.server == destination.server:
                streams = (self._inside(workload, source, destination, rng),)
            elif (
                network == GPU_NETWORK
                and site.rail_of(source.gpu) != site.rail_of(destination.gpu)
                and site.hops_rails
            ):
                assert transport
                start = source._replace(gpu=destination.gpu)
                hop = self._hop(workload, source, start, transport, rng)
        local = bool(streams)
        if not local:
            assert transport
            bonds = self.bond(start, network), self.bond(destination, network)
            if bonds[0] == bonds[1] and transport.tcp:
                cause = (
                    f"{source} and {destination} share a NIC, so TCP between them crosses no link"
                )
                raise Problem(
                    ("workloads", workload), cause, "Give the site scale_up, or use RoCE."
                )
            lanes = [Lane(*lane[:: 1 if zones[0] <= zones[1] else -1]) for lane in transport.lanes]
            streams = tuple(
                self._stream(workload, bonds, lanes, transport, rng, for_credits)
                for _ in range(1 if for_credits else transport.streams)
            )
        self.connections.append(
            Connection(
                id=len(self.connections),
                workload=workload,
                sender=None if local else sender,
                source=str(source),
                destination=str(destination),
                ranks=ranks,
                crosses_sites=source.site != destination.site,
                streams=streams,
                hop=hop,
                for_credits=for_credits,
            )
        )
        return len(self.connections) - 1

    def bond(self, end: Endpoint, network: str) -> Bond:
        """Give the ports of an endpoint's host on a network."""
        return self._fabric.named[host_label(end, network, self._scenario.sites)], network

    def _inside(self, workload: str, one: Gpu, other: Gpu, rng: random.Random) -> Stream:
        outline = self._outline
        transport = transports.inside_a_server(
            self._scenario, outline.scale, one.site, outline.batch
        )
        bonds = self.bond(one, SCALE_UP), self.bond(other, SCALE_UP)
        return self._stream(workload, bonds, [Lane(0, 0)], transport, rng)

    def _hop(self, workload: str, one: Gpu, via: Gpu, onward: Transport, rng: random.Random) -> Hop:
        scale, site = self._outline.scale, self._scenario.sites[one.site]
        stream = self._inside(workload, one, via, rng)
        packet = stream.transport.settings.framing.payload_bytes
        piece = max(scale.size(_HOP_PIECE_BYTES) // packet, FEW_PACKETS) * packet
        in_flight = scale.rate(site.nic * site.planes) * onward.longest_rtt // 10**9
        return Hop(stream, str(via), Bytes(piece), Bytes(in_flight + 4 * piece))

    def _stream(
        self,
        workload: str,
        bonds: tuple[Bond, Bond],
        lanes: list[Lane],
        transport: Transport,
        rng: random.Random,
        for_credits: bool = False,
    ) -> Stream:
        if not transport.sprays:  # credits take turns of their own, or they would unbalance data
            turn = self._lanes_dealt[workload, bonds[0], for_credits]
            self._lanes_dealt[workload, bonds[0], for_credits] += 1
            lanes = [lanes[turn % len(lanes)]]
        self._streams += 1
        fixed = transport.tcp.port if transport.tcp else transport.roce and transport.roce.udp_port
        return Stream(
            number=self._streams - 1,
            source=bonds[0],
            destination=bonds[1],
            lanes=tuple(lanes),
            source_port=self._free_port(workload, bonds[0][0], rng),
            destination_port=fixed or self._free_port(workload, bonds[1][0], rng),
            first_psn=rng.getrandbits(24),
            transport=transport,
        )

    def _free_port(self, workload: str, host: str, rng: random.Random) -> int:
        taken = self._ports_taken[host]
        if self._streams > MOST_STREAMS or len(taken) >= _MOST_PER_HOST:
            raise Problem(
                ("workloads", workload),
                f"one machine emulates at most {MOST_STREAMS} queue pairs and sockets, "
                f"{_MOST_PER_HOST} on a host",
                "Use fewer ranks, channels or queue pairs.",
            )
        while (port := rng.choice(_EPHEMERAL_PORTS)) in taken:
            pass
        taken.add(port)
        return port
