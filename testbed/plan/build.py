"""Expanding an outline into the plan: every port, connection and job."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import Any

from testbed.errors import InputError
from testbed.plan.model import CollectiveJob, Connection, FlowJob, Job, Plan, Port, Wire
from testbed.plan.outline import Outline
from testbed.plan.ports import PortKind, in_bytes
from testbed.plan.scale import Bytes, BytesPerSecond, Nanos, frame_time
from testbed.plan.transports import TCP_MIN_TIMEOUT_S
from testbed.scenario.endpoints import Gpu
from testbed.scenario.network import LINK_DELAY_S
from testbed.scenario.policy import DEFAULT_CLASS
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads import Flow
from testbed.traffic import collectives
from testbed.traffic.roce.frames import ROCE_PORT
from topologies import Fabric

_MOST_NICS = 4000
_MOST_SWITCH_LINKS = 20_000
_EPHEMERAL_PORTS = range(49152, 65536)
_WIRE_HEADROOM = 1.001  # a wire is never the slower part of its link, whatever the rounding


def build(outline: Outline, capture: Sequence[str] = ()) -> Plan:
    scenario, scale = outline.scenario, outline.scale
    for name in capture:
        if name not in scenario.dci:
            raise InputError(f"--pcap: there is no DCI '{name}'. {suggest(name, scenario.dci)}")
    _check_size(outline)
    fabric = Fabric(
        [site.topology(name) for name, site in scenario.sites.items()],
        [dci.topology(name) for name, dci in scenario.dci.items()],
    )
    ports = tuple(_ports(outline, fabric))
    workloads = _Workloads(outline, fabric)
    jobs = tuple(map(workloads.job, scenario.workloads))
    names = list(outline.classes.by_name)
    return Plan(
        seed=scenario.seed,
        scale=scale,
        fabric=fabric,
        mtu=scenario.mtu,
        queue_of_dscp={
            dscp: names.index(name)
            for name, entry in outline.classes.by_name.items()
            for dscp in entry.dscp
        },
        default_queue=names.index(DEFAULT_CLASS) if DEFAULT_CLASS in names else len(names) - 1,
        ports=ports,
        connections=tuple(workloads.connections),
        jobs=jobs,
        frame_templates=_templates(outline),
        batch=outline.batch,
        tcp_min_timeout=scale.time(TCP_MIN_TIMEOUT_S),
        warmup=scale.time(scenario.warmup),
        shortest_run=Nanos(max(_earliest_end(outline, job) for job in jobs)),
        most_bytes_in_flight=Bytes(sum(map(_capacity, ports))),
        capture=tuple(dict.fromkeys(capture)),
    )


def _check_size(outline: Outline) -> None:
    scenario = outline.scenario
    nics = sum(site.servers * site.gpus for site in scenario.sites.values())
    if nics > _MOST_NICS:
        cause = f"there are {nics} GPUs, and one machine emulates at most {_MOST_NICS}"
        raise Problem(("sites",), cause, "Use fewer servers.")
    links = sum(dci.circuits for dci in scenario.dci.values()) + sum(
        site.topology(name).switch_links for name, site in scenario.sites.items()
    )
    if links > _MOST_SWITCH_LINKS:
        cause = f"there are {links} links between switches, and the limit is {_MOST_SWITCH_LINKS}"
        raise Problem(("sites",), cause, "Use fewer spines, borders or circuits.")


def _templates(outline: Outline) -> dict[int, bytes]:
    if not any(workload.roce for workload in outline.scenario.workloads.values()):
        return {}
    from testbed.traffic.roce import layers  # scapy takes half a second to import

    return layers.templates()


def _ports(outline: Outline, fabric: Fabric) -> Iterator[Port]:
    for _, _, link in fabric.links(sort=True, withInfo=True):
        ends = [(link["node1"], link["port1"]), (link["node2"], link["port2"])]
        for (node, number), (peer, peer_number) in (ends, ends[::-1]):
            info, dci = fabric.nodeInfo(node), link.get("dci")
            kind = PortKind(info["site"], "dci" if dci else info["role"], link["rate_bps"], dci)
            yield Port(
                node=node,
                number=number,
                peer=peer,
                peer_number=peer_number,
                role=kind.role,
                rate=outline.scale.rate(kind.rate_bps),
                queues=outline.queues[kind],
                wire=_wire(outline, kind, f"{info['label']}/{number}"),
                dci=dci,
                circuit=link.get("circuit"),
            )


def _wire(outline: Outline, kind: PortKind, name: str) -> Wire:
    scenario, scale = outline.scenario, outline.scale
    rate = scale.rate(kind.rate_bps)
    # A shrunk packet stands for a train of real ones, which a switch forwards as they arrive.
    # So a hop stores and forwards for the time of a real frame, not of a shrunk one.
    wire = Wire(
        rate=BytesPerSecond(round(rate * scale.shrink * _WIRE_HEADROOM)),
        delay=scale.time(LINK_DELAY_S),
        jitter=Nanos(0),
        loss=0.0,
        roce_data_loss=0.0,
        seed=random.Random(f"{scenario.seed}/{name}").getrandbits(63),
    )
    changes: dict[str, Any] = {}
    if kind.dci:
        dci = scenario.dci[kind.dci]
        changes = {"delay": scale.time(dci.delay_s), "jitter": scale.time(dci.jitter)}
        changes |= {"loss": dci.loss, "roce_data_loss": scale.roce_loss(dci.loss)}
    elif kind.role == "nic":
        # Senders in perfect step lock each other out of a full queue, and real ones never are.
        # The noise takes the place of half the serialisation, or of nearly all when shrunk.
        changes = {
            "rate": max(2 * rate, wire.rate),
            "jitter": frame_time(scenario.frame_bytes, rate),
        }
    return dataclasses.replace(wire, **changes)


def _capacity(port: Port) -> int:
    on_the_wire = port.rate * (port.wire.delay + port.wire.jitter) // 10**9
    return on_the_wire + sum(queue.limit or 0 for queue in port.queues)


def _earliest_end(outline: Outline, job: Job) -> int:
    if job.size is None:
        return job.start + (job.duration or 0 if isinstance(job, FlowJob) else 0)
    trip = max(outline.trips[job.name], key=lambda trip: trip.propagation_s)
    once = job.size * 10**9 // outline.scale.rate(trip.bottleneck_bps)
    once += outline.scale.time(trip.propagation_s / 2)
    return job.start + once * (job.iterations if isinstance(job, CollectiveJob) else 1)


class _Workloads:
    """Turns workloads into jobs, and collects the connections that they need."""

    def __init__(self, outline: Outline, fabric: Fabric) -> None:
        self._outline = outline
        self._hosts = {fabric.nodeInfo(host)["label"]: host for host in fabric.hosts()}
        self._ports_taken: set[tuple[str, int]] = set()
        self.connections: list[Connection] = []

    def job(self, name: str) -> Job:
        scenario, scale = self._outline.scenario, self._outline.scale
        workload = scenario.workloads[name]
        start = scale.time(workload.start)
        if isinstance(workload, Flow):
            return FlowJob(
                name=name,
                start=start,
                connections=tuple(self._connect(name, *p) for p in workload.pairs(scenario.sites)),
                size=scale.size(in_bytes(workload.size, scenario)) if workload.size else None,
                duration=scale.time(workload.duration) if workload.duration else None,
                until=workload.until,
            )
        gpus = workload.gpus(scenario.sites)
        rank_sites = tuple(gpu.site for gpu in gpus)
        size = scale.size(in_bytes(workload.size, scenario))
        algorithm = collectives.algorithm(workload.kind, workload.algorithm, rank_sites, size)
        return CollectiveJob(
            name=name,
            start=start,
            kind=workload.kind,
            algorithm=workload.algorithm,
            rank_sites=rank_sites,
            connections={
                (a, b): self._connect(name, gpus[a], gpus[b]) for a, b in algorithm.pairs()
            },
            size=size,
            iterations=workload.iterations,
        )

    def _connect(self, workload: str, source: Gpu, destination: Gpu) -> int:
        # Seeded by name, so that adding a workload does not move the paths of the others.
        rng = random.Random(f"{self._outline.scenario.seed}/{workload}/{source}/{destination}")
        hosts = self._hosts[str(source)], self._hosts[str(destination)]
        is_roce = self._outline.scenario.workloads[workload].roce
        connection = Connection(
            id=len(self.connections),
            workload=workload,
            source=hosts[0],
            destination=hosts[1],
            source_port=self._free_port(hosts[0], rng),
            destination_port=ROCE_PORT if is_roce else self._free_port(hosts[1], rng),
            first_psn=rng.getrandbits(24),
            transport=self._outline.transports[workload],
        )
        self.connections.append(connection)
        return connection.id

    def _free_port(self, host: str, rng: random.Random) -> int:
        while (host, port := rng.choice(_EPHEMERAL_PORTS)) in self._ports_taken:
            pass
        self._ports_taken.add((host, port))
        return port
