"""Expanding an outline into the plan: every port, connection and job."""

from collections.abc import Sequence

from controllers import pipeline
from controllers.network import End, Network
from testbed.errors import InputError
from testbed.plan import jobs as job_planning
from testbed.plan import layout, wires
from testbed.plan.connections import Connector
from testbed.plan.model import Plan, Port, RoceSettings
from testbed.plan.outline import Outline
from testbed.plan.scale import Bytes, Nanos
from testbed.plan.transports import TCP_MIN_TIMEOUT_S
from testbed.scenario.policy import DEFAULT_CLASS
from testbed.scenario.problems import suggest
from topologies import Fabric


def build(outline: Outline, capture: Sequence[str] = ()) -> Plan:
    scenario, scale = outline.scenario, outline.scale
    for name in capture:
        if name not in scenario.dci:
            raise InputError(f"--pcap: there is no DCI '{name}'. {suggest(name, scenario.dci)}")
    fabric = layout.lay_out(scenario)
    ports = tuple(wires.ports(scenario, scale, fabric, outline.queues, outline.pools))
    connector = Connector(outline, fabric)
    jobs = tuple(job_planning.job(outline, connector, name) for name in scenario.workloads)
    settings = {s.transport.settings for c in connector.connections for s in c.all_streams}
    roce = [each for each in settings if isinstance(each, RoceSettings)]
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
        spray_width=_spray_width(outline, fabric, ports) if any(r.spray for r in roce) else 0,
        ports=ports,
        connections=tuple(connector.connections),
        jobs=jobs,
        changes=tuple(outline.changes),
        detection=scale.time(scenario.detection),
        frame_templates=_templates() if roce else {},
        batch=outline.batch,
        tcp_min_timeout=scale.time(TCP_MIN_TIMEOUT_S),
        warmup=scale.time(scenario.warmup),
        shortest_run=Nanos(max(job_planning.earliest_end(outline, job) for job in jobs)),
        most_bytes_in_flight=Bytes(sum(map(_capacity, ports))),
        capture=tuple(dict.fromkeys(capture)),
    )


def _templates() -> dict[int, bytes]:
    from testbed.traffic.roce import layers  # scapy takes half a second to import

    return layers.templates()


def _spray_width(outline: Outline, fabric: Fabric, ports: Sequence[Port]) -> int:
    up: dict[End, bool] = {}
    states: set[frozenset[End]] = {frozenset()}
    for change in outline.changes:
        up |= {(ports[i].node, ports[i].number): now.up for i, now in change.conditions.items()}
        states.add(frozenset(end for end, works in up.items() if not works))
    return pipeline.spray_width(Network.from_json(fabric.wiring()), states)


def _capacity(port: Port) -> int:
    on_the_wire = port.rate * (port.wire.delay + port.wire.jitter) // 10**9 if port.wire else 0
    return on_the_wire + sum(queue.limit or 0 for queue in port.queues)
