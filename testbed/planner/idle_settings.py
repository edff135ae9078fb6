"""Warnings about settings that are valid, but do nothing in this scenario.

`planner.phases` asks for them under each policy.
"""

from collections.abc import Iterator, Mapping

from testbed.contract.ports import HOST_ROLES, Queue
from testbed.planner import buffers, routes
from testbed.planner.classes import Classes
from testbed.planner.port_kinds import PortKind, blocks_of
from testbed.scenario.model import Scenario
from testbed.scenario.policy import SETTINGS, Ecn
from topologies import Site


def find(
    scenario: Scenario, classes: Classes, ports: Mapping[PortKind, tuple[Queue, ...]]
) -> Iterator[str]:
    """Yield a warning for each setting that has no effect, given each kind of port's queues."""
    for name, workload in scenario.workloads.items():
        if workload.dci_sending and f"{name}.dci" not in scenario.senders:
            yield f"{name} stays within one site, so its dci block has no effect."
    fastest_nic_bps = max(site.nic * site.planes for site in scenario.sites.values())
    for name, sender in scenario.senders.items():
        if sender.dcqcn and sender.dcqcn.min_rate >= fastest_nic_bps:
            yield f"The min_rate of {name} is not below its line rate, so DCQCN has no effect."
        for own_class in classes.data_classes[name] if sender.cc == "nscc" else ():
            entry = scenario.policy.classes.get(own_class)
            if not (entry and entry.marks and sender.ecn):
                yield (
                    f"No switch marks the packets of {name}, so NSCC slows down only when it loses "
                    f"some or all but stalls. Give class '{own_class}' ecn."
                )
    for name, entry in scenario.policy.classes.items():
        for treatment in (entry, *entry.blocks.values()):
            cap, ecn = treatment.cap, treatment.ecn
            if cap and cap.unit == "bps" and all(cap.value >= port.rate_bps for port in ports):
                yield f"The cap of class '{name}' is above every link's rate, so it has no effect."
            if isinstance(ecn, Ecn) and ecn.min == ecn.max and ecn.probability < 1:
                yield f"In class '{name}', min equals max, so the ECN probability has no effect."
        own = [queue for queues in ports.values() for queue in queues if queue.name == name]
        in_dci_pool = any(kind.dci and queues[0].pooled for kind, queues in ports.items())
        if entry.dci and (entry.dci.alpha or entry.dci.reserve) and not in_dci_pool:
            yield f"No DCI draws on a pool, so alpha and reserve in {name}.dci have no effect."
        dropping = [queue for queue in own if queue.wred]
        if dropping and all(queue.lossless for queue in own if queue.limit):
            yield f"WRED spares lossless packets, so the wred of class '{name}' has no effect."
        pauses = any(queue.lossless and not queue.lossless.credits for queue in own)
        has = {None: True, "pool": any(queue.pooled for queue in own), "pauses": pauses}
        for key, setting in SETTINGS.items():
            given = (getattr(block, key) for block in (entry, *entry.blocks.values()))
            if not has[setting.needs] and any(given):
                yield f"With {setting.if_idle}, the {key} of class '{name}' has no effect."
        roles = {block for kind in ports for block in blocks_of(scenario, kind)} | {"dci"}
        for role in (role for role in entry.blocks if role not in roles):
            yield f"No switch is a {role}, so the block {name}.{role} has no effect."
        if any(each.trim for each in entry.treatments):
            yield from _trimming(scenario, classes, name, own)
    yield from _one_sided_pauses(scenario, ports)
    yield from _routing(scenario)
    yield from _pools(scenario, ports)
    yield from _lone_lossless_dcis(scenario, ports)
    if scenario.pause_watchdog and not any(q.lossless for each in ports.values() for q in each):
        yield "Without PFC or credits, pause_watchdog has no effect."
    trains = any(workload.counts_gpus for workload in scenario.workloads.values())
    for name, site in scenario.sites.items():
        if site.gpus_per_rank > 1 and not trains:
            yield f"Without a training job, {name}'s gpus_per_rank changes no time."
        side_bps = sum(network.nic for network in (site.networks or {}).values())
        if (
            site.host_bus
            and site.host_bus >= (site.nics or site.gpus) * site.planes * site.nic + side_bps
        ):
            yield f"The host_bus of {name} is as fast as all its NICs, so it has no effect."
    if scenario.detection != Scenario.model_fields["detection"].default and not any(
        event.fail for event in scenario.events
    ):
        yield "No event fails anything, so detection has no effect."


def _trimming(scenario: Scenario, classes: Classes, name: str, own: list[Queue]) -> Iterator[str]:
    if not any(queue.trims for queue in own):
        yield f"Class '{name}' is lossless wherever it has trim, so nothing is trimmed."
    for sender, keys in scenario.senders.items():
        if name in classes.data_classes[sender] and not keys.uet:
            yield f"Class '{name}' trims only packets of uet, so those of {sender} are dropped."


def _one_sided_pauses(
    scenario: Scenario, ports: Mapping[PortKind, tuple[Queue, ...]]
) -> Iterator[str]:
    if not any(entry.blocks.keys() - {"dci"} for entry in scenario.policy.classes.values()):
        return
    for name, site in scenario.sites.items():
        for *roles, bps in site.topology(name).hops(with_border=scenario.has_border(name)):
            ends = (ports[PortKind(name, str(role), bps)] for role in roles)
            for one, other in zip(*ends, strict=True):
                if bool(one.lossless) != bool(other.lossless):
                    yield (
                        f"Class '{one.name}' has PFC at only one end of the links from {roles[0]} "
                        f"to {roles[1]}, so pauses there are ignored and packets may be lost."
                    )


def _routing(scenario: Scenario) -> Iterator[str]:
    for name, site in scenario.sites.items():
        circuits = sum(dci.circuits for dci in scenario.dci.values() if name in dci.between)
        if site.adapts and circuits < 2 and not _has_choices(site.topology(name)):
            yield f"No switch of {name} has two equal paths, so its routing has no effect."
    if scenario.version == 1 and routes.would_be_weighted(scenario):
        yield (
            "Under version 1, parallel paths get equal shares though their rates differ. With "
            "version: 2 the shares follow the rates."
        )


def _has_choices(site: Site) -> bool:
    if site.is_layered:
        return any(tier.width > 1 for tier in site.tiers())
    planned = site.blueprint(with_border=False)
    return sum(isinstance(link.lower, str) for link in planned.links) >= len(planned.switches)


def _pools(scenario: Scenario, ports: Mapping[PortKind, tuple[Queue, ...]]) -> Iterator[str]:
    used = {buffers.of_port(scenario, kind).key for kind in ports if kind.role not in HOST_ROLES}
    for name, dci in scenario.dci.items():
        if dci.buffer and scenario.policy.shared_buffer:
            yield (
                f"The DCI {name} has a buffer of its own, so the policy's pool, alpha and reserve "
                f"do not apply there. To use them, set dci.{name}.buffer=null."
            )
    written = {("sites", name): site.shared_buffer for name, site in scenario.sites.items()}
    for at, pools in (*written.items(), (("policy",), scenario.policy.shared_buffer)):
        given = [role for role, size in pools or () if size]
        idle = [role for role in given if (*at, "shared_buffer", role) not in used]
        if pools and (idle == given or (idle and len(given) < len(type(pools).model_fields))):
            roles = f" ({', '.join(idle)})" if idle else ""
            yield f"No switch takes its pool from {'.'.join(at)}.shared_buffer{roles}."


def _lone_lossless_dcis(
    scenario: Scenario, ports: Mapping[PortKind, tuple[Queue, ...]]
) -> Iterator[str]:
    lossy = {
        (kind.site, queue.name)
        for kind, queues in ports.items()
        for queue in queues
        if kind.role == "nic" and not queue.lossless
    }
    for kind, queues in ports.items():
        if kind.dci and any(q.lossless and (kind.site, q.name) in lossy for q in queues):
            yield (
                f"The DCI {kind.dci} has flow control and the site {kind.site} has none, so "
                "packets can still be dropped where the two meet."
            )
