"""Which buffer a kind of port draws on, and how the ports of one switch share a pool.

`planner.ports` and `capacity.buffers` ask for a port's buffer, and `planner.phases` for the pools.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from testbed.contract.ports import Pool, Queue
from testbed.contract.scale import Bytes, Scale
from testbed.planner.port_kinds import PortKind, in_bytes, kinds_of_link, ways_out
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario, of_the_network
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.sites import DEFAULT_BUFFER, Pools
from testbed.support.units import roughly
from topologies import Fabric
from topologies.tiers import BORDER

MOST_HEADROOM = 0.9
"""The largest fraction of a buffer that may go to PFC headroom.

The rest must stay, or a class would be paused with nothing to send.
"""


class Buffer(NamedTuple):
    """A port's buffer: its production size, the key that set it, and whether it is a pool."""

    size_bytes: float
    key: KeyPath
    shared: bool = False


def of_port(scenario: Scenario, kind: PortKind) -> Buffer:
    """Find the buffer that a kind of port draws on.

    A DCI's own buffer comes first, then the policy's pool, the border's, and the site's.
    """
    return _of_port(scenario, kind, scenario.policy.shared_buffer)


@of_the_network
def _of_port(scenario: Scenario, kind: PortKind, of_the_policy: Pools | None) -> Buffer:
    site, at, role = scenario.sites[kind.site], ("sites", kind.site), kind.role
    if kind.dci:
        dci = scenario.dci[kind.dci]
        if dci.buffer:
            return Buffer(in_bytes(dci.buffer, scenario, kind), ("dci", kind.dci, "buffer"))
        role = ways_out(scenario, Zone(kind.site, dci.network))[0][-1].role
    role = site.pool_role(role)
    border = site.border if role == BORDER else None
    choices = (
        (getattr(of_the_policy, role, None), ("policy", "shared_buffer", role)),
        (border and border.shared_buffer, (*at, "border", "shared_buffer")),
        (border and border.buffer, (*at, "border", "buffer")),
        (getattr(site.shared_buffer, role, None), (*at, "shared_buffer", role)),
        (site.buffer or DEFAULT_BUFFER, (*at, "buffer")),
    )
    size, key = next((size, key) for size, key in choices if size)
    return Buffer(in_bytes(size, scenario), key, shared="shared_buffer" in key)


def pools(
    scenario: Scenario,
    scale: Scale,
    fabric: Fabric,
    queues: Mapping[PortKind, tuple[Queue, ...]],
    warnings: list[str],
) -> dict[str, Pool]:
    """Size the shared pool of each switch, by its label. Reserves and headroom come off first."""
    buffers = {kind: of_port(scenario, kind) for kind in queues if queues[kind][0].pooled}
    members: dict[str, list[PortKind]] = defaultdict(list)
    for cable in fabric.cables:
        for end, kind in zip(cable.ends, kinds_of_link(scenario, cable), strict=True):
            if kind in buffers:
                members[end.label].append(kind)

    found, reported = {}, set()
    for name, kinds in members.items():
        buffer, own = buffers[kinds[0]], [queue for kind in kinds for queue in queues[kind]]
        reserved = sum(queue.reserve for queue in own)
        # What fills a border's pool is the queues of its DCIs.
        room = min(scale.on(kind.dci).size(buffer.size_bytes) for kind in kinds) - reserved
        if room < 2 * scenario.frame_bytes:
            raise Problem(
                buffer.key,
                f"the queues of {name} reserve {roughly(scale.to_bytes(reserved), 'B')} of it",
                "Enlarge it, or lower the classes' reserve.",
            )
        headroom = sum(queue.lossless.headroom for queue in own if queue.lossless)
        share = min(MOST_HEADROOM * room / headroom, 1) if headroom else 1
        if share < 1 and buffer.key not in reported:
            reported.add(buffer.key)
            whose = f"The ports of {name} need"
            warnings.append(short_of_headroom(whose, scale.to_bytes(headroom), buffer, share))
        found[name] = Pool(name, Bytes(room - round(headroom * share)), share)
    return found


def short_of_headroom(who: str, needed_bytes: float, buffer: Buffer, share: float) -> str:
    """Word the warning that a buffer holds only `share` of the PFC headroom that is needed."""
    return (
        f"{who} {roughly(needed_bytes, 'B')} of PFC headroom, and the buffer "
        f"({'.'.join(map(str, buffer.key))}) has room for {share:.0%} of that, "
        "so packets may be lost."
    )
