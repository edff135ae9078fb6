"""Listing every port of the fabric, with its queues and its wire.

`planner.build` calls `ports`, and `planner.outline` calls `check_dcis`.
"""

import dataclasses
import random
from collections.abc import Iterator, Mapping
from typing import Any

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import BUS_OUT, HOST_ROLES, Bucket, Pool, Port, Queue, Wire
from testbed.contract.scale import SLOWEST_RATE, Bytes, BytesPerSecond, Nanos, Scale, frame_time
from testbed.planner.dilation import TooDilated
from testbed.planner.port_kinds import PortKind, bus_ports, dci_ports, in_bytes, kinds_of_link
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.sites import LINK_DELAY_S
from topologies import Fabric

_WIRE_SPEEDUP = 1.001  # a wire is never the slower part of its link, whatever the rounding
_LONGEST_JITTER_NS = 2 * 10**9  # netem keeps it in 32 bits
_LONGEST_DELAY_NS = 100 * 10**9
_LONGEST_BURST_NS = 60 * 10**9  # HTB remembers no more


def check_dcis(scenario: Scenario, scale: Scale) -> None:
    """Refuse a DCI whose delay, jitter or rate limit the kernel cannot emulate at this scale."""
    for name, dci in scenario.dci.items():
        for key, time_s, most_ns in (
            ("jitter", dci.jitter, _LONGEST_JITTER_NS),
            ("distance", max(dci.delays_s), _LONGEST_DELAY_NS),
        ):
            if scale.time(time_s) > most_ns:
                cause = f"once dilated it is a delay of more than {most_ns / 1e9:.0f} s"
                advice = "Lower it, or raise scale.shrink."
                raise TooDilated(most_ns / scale.time(time_s), ("dci", name, key), cause, advice)
        for delay_s in dci.delays_s:
            _bucket(scenario, scale, dci_ports(scenario, name, delay_s)[0])


def ports(
    scenario: Scenario,
    scale: Scale,
    fabric: Fabric,
    queues: Mapping[PortKind, tuple[Queue, ...]],
    pools: Mapping[str, Pool],
) -> Iterator[Port]:
    """Yield both directions of each link, in the fabric's sorted order, and then the buses."""

    def plain(kind: PortKind, label: str, peer_label: str, bus: str | None) -> Port:
        rate = scale.on(kind.dci).rate(kind.rate_bps)
        return Port(
            label, peer_label, kind.role, rate, queues[kind], FRAMING_BYTES, scenario.mtu, bus=bus
        )

    tcp = any(sender.transport == "tcp" for sender in scenario.senders.values())
    for cable in fabric.cables:
        ends = list(zip(cable.ends, cable.ports, strict=True))
        kinds, host = kinds_of_link(scenario, cable), cable.ends[0]
        on_bus = (
            kinds[0].role == "nic" and host.server is not None and bus_ports(scenario, host.site)
        )
        bus = f"{host.site}/{host.server}/bus" if on_bus else None
        for kind, ((node, number), (peer, far)) in zip(kinds, (ends, ends[::-1]), strict=True):
            # A switch's port evens out a NIC's noise, so TCP needs more on the way to the next.
            noisy = kind.role in HOST_ROLES or (tcp and bool(peer.role))
            port = dataclasses.replace(
                plain(kind, node.label, peer.label, bus),
                wire=_wire(scenario, scale, kind, f"{node.label}/{number}", noisy=noisy),
                level=node.level,
                node=node.name,
                number=number,
                peer=peer.name,
                peer_number=far,
            )
            if port.queues[0].pooled:
                port = _in_pool(port, pools[port.label])
            yield _on_dci(scenario, scale, kind, port, cable.circuit) if kind.dci else port

    for name, site in scenario.sites.items():
        for kind in bus_ports(scenario, name):
            for server in range(site.servers):
                bus = f"{name}/{server}/bus"
                yield plain(kind, bus, "out" if kind.role == BUS_OUT else "in", bus)


def _wire(scenario: Scenario, scale: Scale, kind: PortKind, name: str, *, noisy: bool) -> Wire:
    rate = scale.rate(kind.rate_bps)
    # A shrunk packet stands for a train of real ones, which a switch forwards as they arrive.
    # So a hop stores and forwards for the time of a real frame, not of a shrunk one.
    wire = Wire(
        rate=BytesPerSecond(round(rate * scale.shrink * _WIRE_SPEEDUP)),
        delay=scale.time(LINK_DELAY_S),
        jitter=Nanos(0),
        loss=0.0,
        roce_data_loss=0.0,
        seed=random.Random(f"{scenario.seed}/{name}").getrandbits(63),
    )
    changes: dict[str, Any] = {}
    if kind.dci:
        dci = scenario.dci[kind.dci]
        changes = {"delay": scale.time(kind.delay_s), "jitter": scale.time(dci.jitter)}
        changes |= {"loss": dci.loss, "roce_data_loss": scale.roce_loss(dci.loss)}
        if dci.limit and dci.limit.excess == "drop":
            changes["policer"] = _bucket(scenario, scale, kind)
    elif kind.role == "gpu" and scale.shrink > 1:
        # Nothing is dropped here, so it needs no noise. A train ends when its last packet does.
        changes = {"rate": BytesPerSecond(round(rate * _WIRE_SPEEDUP))}
    elif noisy:
        # Senders in perfect step lock each other out of a full queue, and real ones never are.
        # The noise takes the place of half the serialisation, or of nearly all when shrunk.
        changes = {
            "rate": max(2 * rate, wire.rate),
            "jitter": frame_time(scenario.frame_bytes, rate),
        }
    return dataclasses.replace(wire, **changes)


def _in_pool(port: Port, pool: Pool) -> Port:
    def granted(queue: Queue) -> Queue:
        if not (held := queue.lossless):
            return queue
        headroom = Bytes(int(held.headroom * pool.headroom_share))
        return dataclasses.replace(queue, lossless=dataclasses.replace(held, headroom=headroom))

    return dataclasses.replace(port, pool=pool, queues=tuple(map(granted, port.queues)))


def _on_dci(scenario: Scenario, scale: Scale, kind: PortKind, port: Port, circuit: int) -> Port:
    dci = scenario.dci[str(kind.dci)]
    shaped = dci.limit and dci.limit.excess == "queue"
    return dataclasses.replace(
        port,
        dci=kind.dci,
        circuit=circuit,
        mtu=dci.mtu or scenario.mtu,
        overhead=FRAMING_BYTES + (round(dci.encryption.value) if dci.encryption else 0),
        shaper=_bucket(scenario, scale, kind) if shaped else None,
    )


def _bucket(scenario: Scenario, scale: Scale, kind: PortKind) -> Bucket | None:
    dci, path = scenario.dci[str(kind.dci)], ("dci", str(kind.dci), "limit")
    if not dci.limit:
        return None
    scale = scale.on(kind.dci)
    if (rate := scale.rate(dci.limit.rate)) < SLOWEST_RATE:
        raise Problem((*path, "rate"), "it is too slow to emulate", "Raise it.")
    size = scale.size(in_bytes(dci.limit.burst, scenario, kind))
    if size < (least := 2 * scenario.frame_bytes):
        cause = "it holds less than two frames" + (" after shrinking" if scale.shrink > 1 else "")
        raise Problem((*path, "burst"), cause, f"Make it at least {scale.to_bytes(least):.0f}B.")
    if (burst := size * 10**9 // rate) > _LONGEST_BURST_NS:
        cause = "in the emulation it would take more than a minute to fill"
        raise Problem((*path, "burst"), cause, "Lower it, or raise scale.shrink.")
    return Bucket(rate, Nanos(burst))
