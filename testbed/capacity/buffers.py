"""Suggests buffers, ECN thresholds and PFC headroom to start from, for each kind of switch port.

`capacity.planning` calls it.
"""

from collections.abc import Iterator

from testbed.capacity.document import PortBuffers, SuggestedBuffers
from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import HOST_ROLES
from testbed.contract.scale import Scale
from testbed.planner import buffers
from testbed.planner.classes import Classes
from testbed.planner.lossless import HEADROOM_FRAMES
from testbed.planner.port_kinds import PortKind, port_kinds, ways_between
from testbed.planner.ports import LARGEST_QUEUE_BYTES, PortPlanner
from testbed.planner.round_trips import round_trips
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.sites import LINK_DELAY_S
from topologies.site import GPU_NETWORK, SCALE_UP

_BUFFER_BDP, _ECN_MIN_BDP, _ECN_MAX_BDP = 2.5, 0.75, 1.5
_LEAST_BDP_FRAMES = 8


def check(scenario: Scenario, classes: Classes) -> None:
    """Refuse a policy that does not fit a port, but not a buffer that is too deep to emulate."""
    for kind in dict.fromkeys(port_kinds(scenario)):
        shrink = max(buffers.of_port(scenario, kind).size_bytes / LARGEST_QUEUE_BYTES, 1)
        PortPlanner(scenario, classes, Scale(shrink, 1), kind, set(), []).queues()


def suggest(scenario: Scenario) -> Iterator[PortBuffers]:
    """Yield the present buffer and the suggested settings of each kind of switch port."""
    frame_bytes = scenario.frame_bytes + FRAMING_BYTES
    for kind in dict.fromkeys(port_kinds(scenario)):
        if kind.role in (*HOST_ROLES, SCALE_UP) or kind.is_bus:
            continue
        rtt_s, link_s = _site_rtt_s(scenario, kind.site), 2 * LINK_DELAY_S
        if kind.dci:
            rtt_s = max(rtt_s, _fibre_rtt_s(scenario, kind))
            link_s = 2 * kind.delay_s + scenario.dci[kind.dci].jitter
        bdp_bytes, present = kind.rate_bps / 8 * rtt_s, buffers.of_port(scenario, kind)
        basis_bytes = max(bdp_bytes, _LEAST_BDP_FRAMES * frame_bytes)
        headroom_bytes = kind.rate_bps / 8 * link_s + HEADROOM_FRAMES * frame_bytes
        yield PortBuffers(
            site=kind.site,
            role=kind.role,
            dci=kind.dci,
            rate_bps=kind.rate_bps,
            rtt_s=rtt_s,
            bdp_bytes=bdp_bytes,
            buffer_bytes=present.size_bytes,
            shared=present.shared,
            suggested=SuggestedBuffers(
                buffer_bytes=_BUFFER_BDP * basis_bytes,
                ecn_min_bytes=_ECN_MIN_BDP * basis_bytes,
                ecn_max_bytes=_ECN_MAX_BDP * basis_bytes,
                pfc_headroom_bytes=headroom_bytes,
            ),
        )


def _site_rtt_s(scenario: Scenario, site: str) -> float:
    """Give a site's longest round trip: up to the top of the fabric and down again, each way."""
    ports = ways_between(scenario, Zone(site, GPU_NETWORK), Zone(site, GPU_NETWORK))[0]
    return LINK_DELAY_S * sum(not port.is_bus for port in ports)


def _fibre_rtt_s(scenario: Scenario, kind: PortKind) -> float:
    """Give a circuit's round trip, or that of the longest chain of DCIs a workload uses it in."""
    zones = {ends for name in scenario.workloads for ends in scenario.zones(name)}
    trips = (t for ends in zones for t in round_trips(scenario, *ends) if kind in t.ports)
    return max([2 * kind.delay_s, *(sum(port.delay_s for port in trip.ports) for trip in trips)])
