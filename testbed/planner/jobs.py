"""Workloads as jobs."""

from typing import Any

from testbed.collectives import ALGORITHMS
from testbed.collectives.steps import Layout
from testbed.contract.plan import (
    CheckpointJob,
    CommandJob,
    ExchangeJob,
    FlowJob,
    GraphJob,
    Job,
    Operation,
)
from testbed.contract.scale import Bytes, Nanos
from testbed.planner import commands
from testbed.planner.connections import Connector
from testbed.planner.outline import Outline
from testbed.planner.port_kinds import in_bytes
from testbed.scenario.workloads.collectives import Computing
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Checkpoint, Dataset, Flow, Probe, Serving
from testbed.scenario.workloads.placement import Ranked
from testbed.support.units import Amount
from topologies import Fabric

READ_REQUEST = Amount(64, "B")
IDLE_PROBES = 100
_BRIEF_PROGRAM_NS = 250 * 10**6


def job(outline: Outline, connector: Connector, fabric: Fabric, name: str) -> Job:
    workload = outline.scenario.workloads[name]
    if isinstance(workload, Command):
        return commands.job(outline.scenario, outline.scale, outline.transports, fabric, name)
    if isinstance(workload, Ranked):
        return _graph(outline, connector, name, workload)
    return _pairwise(outline, connector, name, workload)


def earliest_end(outline: Outline, job: Job) -> int:
    """A guess on the short side, which only sets how often the first samples are taken."""
    trip = max(outline.trips[job.name], key=lambda trip: trip.propagation_s)
    rate, latency = outline.scale.rate(trip.bottleneck_bps), outline.scale.time(trip.propagation_s)

    def sending(size: int) -> int:
        return size * 10**9 // rate + latency // 2

    if isinstance(job, GraphJob):
        works = [step.work for step in job.steps]
        once = max(sending(work.size) if isinstance(work, Operation) else work for work in works)
        return job.start + once * job.iterations
    if isinstance(job, FlowJob):
        return job.start + (sending(job.size) if job.size else job.duration or 0)
    if isinstance(job, CommandJob):
        return job.start + (job.duration or min(job.timeout or 0, _BRIEF_PROGRAM_NS))
    return job.start + (job.duration or round((job.count or 0) * (job.period or latency)))


def _graph(outline: Outline, connector: Connector, name: str, workload: Ranked) -> GraphJob:
    gpus, steps = outline.scenario.ranks[name], outline.programs[name]
    along_rails = outline.scenario.along_rails
    patterns = dict.fromkeys(
        (group, step.work.kind, step.work.algorithm, channel)
        for step in steps
        if isinstance(step.work, Operation)
        for group in step.groups
        for channel in range(step.work.channels)
    )
    connections: dict[tuple[int, int, int], int] = {}
    for group, kind, algorithm, channel in patterns:
        layout = Layout([gpus[rank] for rank in group], channel, along_rails)
        for one, other in ALGORITHMS[kind][algorithm](layout, 0).pairs():
            a, b = group[one], group[other]
            if (a, b, channel) not in connections:
                connections[a, b, channel] = connector.connect(
                    name, (gpus[a], gpus[b]), ranks=(a, b), tag=f"/{channel}" if channel else ""
                )
    computing = workload if isinstance(workload, Computing) else None
    slow = computing and computing.slow
    return GraphJob(
        name=name,
        start=outline.scale.time(outline.scenario.start_s(name)),
        places=tuple((gpu.site, gpu.server, gpu.gpu) for gpu in gpus),
        along_rails=along_rails,
        steps=tuple(steps),
        connections=connections,
        iterations=workload.iterations,
        jitter=computing.jitter if computing else 0,
        slowdown={slow.rank: slow.factor} if slow else {},
        seed=f"{outline.scenario.seed}/{name}",
    )


def _pairwise(
    outline: Outline,
    connector: Connector,
    name: str,
    workload: Flow | Checkpoint | Dataset | Serving | Probe,
) -> Job:
    scenario, scale = outline.scenario, outline.scale
    network = scenario.zones(name)[0][0].network

    def size(amount: Amount) -> Bytes:
        return max(scale.size(in_bytes(amount, scenario)), Bytes(1))

    there = tuple(connector.connect(name, pair, network) for pair in workload.pairs(scenario.sites))
    common: dict[str, Any] = {
        "name": name,
        "start": scale.time(scenario.start_s(name)),
        "count": None if isinstance(workload, Flow) else workload.count,
        "duration": scale.time(workload.duration) if workload.duration else None,
        "until": workload.until,
        "connections": there,
    }
    if isinstance(workload, Flow):
        return FlowJob(**common, size=size(workload.size) if workload.size else None)
    if isinstance(workload, Checkpoint):
        period = max(scale.time(workload.period), Nanos(1))
        return CheckpointJob(**common, size=size(workload.size), period=period)

    back = tuple(
        connector.connect(name, (other, one), network, tag="/back")
        for one, other in workload.pairs(scenario.sites)
    )
    common |= {"returns": back, "service": 0, "poisson": False, "idle_requests": 0, "lead_in": 0}
    common["seed"] = f"{scenario.seed}/{name}"
    if isinstance(workload, Serving):
        common |= {"request": size(workload.request), "response": size(workload.response)}
        common |= {"service": scale.time(workload.service), "poisson": True}
        return ExchangeJob(**common, period=scale.dilation * 1e9 / workload.requests_per_second)
    common["period"] = max(scale.time(workload.period), 1) if workload.period else None
    if isinstance(workload, Dataset):
        common |= {"connections": back, "returns": there}  # it is the reader that asks
        return ExchangeJob(**common, request=size(READ_REQUEST), response=size(workload.size))
    rtt = max(connector.connections[id].streams[0].transport.longest_rtt for id in there)
    common |= {"idle_requests": IDLE_PROBES, "lead_in": IDLE_PROBES * common["period"] + rtt}
    return ExchangeJob(**common, request=size(workload.size), response=size(workload.size))
