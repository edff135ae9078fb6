"""Expanding an outline into the plan: every port, connection and job.

`runner`, `batch.compare` and `planner.wall_clock` call this.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from controllers import pipeline
from controllers.network import End, Network
from testbed.contract.plan import Adaptation, Plan, Sorting
from testbed.contract.ports import NetworkConfig, Port
from testbed.contract.reachability import Reachability
from testbed.contract.scale import Bytes, Nanos, frame_time
from testbed.planner import jobs as job_planning
from testbed.planner import layout, pins, user_code, wires
from testbed.planner.connections import Connector
from testbed.planner.outline import Outline
from testbed.planner.phases import Phase
from testbed.planner.transports import TCP_MIN_TIMEOUT_S
from testbed.scenario.policy import DEFAULT_CLASS
from testbed.scenario.problems import Problem, suggest
from testbed.support.errors import InputError
from topologies import Fabric

_FLOWLET_GAP_S, _LOAD_INTERVAL_S = 256e-6, 16e-6
_FRAMES_AN_INTERVAL = 8


def build(outline: Outline, capture: Sequence[str] = ()) -> Plan:
    """Make the plan of an outline. `capture` names the DCIs to write to pcap files."""
    scenario, scale = outline.scenario, outline.scale
    for name in capture:
        if name not in scenario.dci:
            raise InputError(f"--pcap: there is no DCI '{name}'. {suggest(name, scenario.dci)}")
    layout.check_cost(scenario, outline.packets)
    fabric = layout.lay_out(scenario)
    configs = tuple(_config(outline, phase, fabric) for phase in outline.phases)
    connector = Connector(outline, fabric)
    jobs = tuple(job_planning.job(outline, connector, fabric, name) for name in scenario.workloads)
    roce = [own for c in connector.connections for s in c.all_streams if (own := s.transport.roce)]
    plan = Plan(
        seed=scenario.seed,
        scale=scale,
        fabric=fabric,
        mtu=scenario.mtu,
        configs=configs,
        queue_names=tuple(outline.queue_names),
        marking_classes=frozenset(
            name for phase in outline.phases for name, c in phase.classes.by_name.items() if c.marks
        ),
        sorting={name: _sorting(outline, name) for name in scenario.workloads},
        spray_width=_spray_width(outline, fabric, configs) if any(r.spray for r in roce) else 0,
        connections=tuple(connector.connections),
        jobs=jobs,
        changes=tuple(outline.changes),
        detection=scale.time(scenario.detection),
        frame_templates=_templates() if roce else {},
        uet_templates=_uet_templates() if any(r.uet for r in roce) else (),
        adaptation=_adaptation(outline, fabric, configs[0].ports),
        nic_backend=outline.nic_backend,
        batch=outline.batch,
        slack=scale.slack,
        tcp_min_timeout=scale.time(TCP_MIN_TIMEOUT_S),
        warmup=scale.time(scenario.warmup),
        shortest_run=Nanos(max(job_planning.earliest_end(outline, job) for job in jobs)),
        packets=outline.packets,
        most_bytes_in_flight=Bytes(max(sum(map(_capacity, each.ports)) for each in configs)),
        deepest_port=Bytes(max(_capacity(port) for each in configs for port in each.ports)),
        capture=tuple(dict.fromkeys(capture)),
    )
    _check_handshakes(plan)
    user_code.check_planes(plan.commands)
    return plan


def _sorting(outline: Outline, workload: str) -> Sorting:
    classes = outline.classes
    sender = workload if workload in classes.dscp_of else f"{workload}.dci"
    return Sorting(classes.dscp_of[sender], tuple(classes.data_classes[sender]))


def _config(outline: Outline, phase: Phase, fabric: Fabric) -> NetworkConfig:
    scenario, classes = phase.scenario, phase.classes.by_name
    numbers = {name: outline.queue_names.index(name) for name in classes}
    addresses: dict[str, list[str]] = defaultdict(list)
    for (host, _), bond in fabric.bonds.items():
        addresses[fabric.label(host)] += (port.address for port in bond)
    policy = dataclasses.replace(
        phase.classes.at_the_edge.with_hosts(addresses.__getitem__),
        queues={dscp: numbers[name] for name, entry in classes.items() for dscp in entry.dscp},
        default_queue=numbers.get(DEFAULT_CLASS, max(numbers.values())),
        pins={
            numbers[name]: pins.enforce(scenario, entry.pin, fabric)
            for name, entry in classes.items()
            if entry.pin
        },
    )
    ports = wires.ports(scenario, outline.scale, fabric, phase.queues, phase.pools)
    return NetworkConfig(tuple(ports), policy)


def _check_handshakes(plan: Plan) -> None:
    first, *later = (Reachability(plan, number) for number in range(len(plan.configs)))
    for connection in plan.connections if later else ():
        stream = connection.streams[0]
        shut_out = stream.transport.tcp and first.blocks(stream)
        if shut_out and not all(reach.blocks(stream) for reach in later):
            cause = "its TCP connections open before time zero, when the domains still block them"
            advice = "Use RoCE, or start under a policy that lets them through."
            raise Problem(("workloads", connection.workload), cause, advice)


def _templates() -> dict[int, bytes]:
    from testbed.lab.nic.roce import layers  # scapy takes half a second to import

    return layers.templates()


def _uet_templates() -> tuple[bytes, ...]:
    from testbed.lab.nic import uet

    return uet.templates()


def _adaptation(outline: Outline, fabric: Fabric, ports: Sequence[Port]) -> dict[str, Adaptation]:
    """The defaults are SAI's. An interval spans a few frames, however long shrinking makes them."""
    scale, found = outline.scale, dict[str, Adaptation]()
    for port in (port for port in ports if port.node in fabric.adapting):
        site = outline.scenario.sites[fabric.info[port.node].site]
        frame = frame_time(outline.scenario.frame_bytes, port.rate)
        gap_s = (site.flowlet_gap or _FLOWLET_GAP_S) * (site.routing == "flowlet")
        idle = Nanos(max(scale.time(gap_s), 1) if gap_s else 0)
        own = Adaptation(
            idle, max(scale.time(_LOAD_INTERVAL_S), Nanos(_FRAMES_AN_INTERVAL * frame))
        )
        found[port.node] = min(own, found.get(port.node, own))
    return found


def _spray_width(outline: Outline, fabric: Fabric, configs: Sequence[NetworkConfig]) -> int:
    ports, policies = configs[0].ports, tuple(config.policy for config in configs)
    up: dict[End, bool] = {}
    states: set[frozenset[End]] = {frozenset()}
    for change in outline.changes:
        up |= {(ports[i].node, ports[i].number): now.up for i, now in change.conditions.items()}
        states.add(frozenset(end for end, works in up.items() if not works))
    network = dataclasses.replace(Network.from_json(fabric.wiring()), policies=policies)
    return pipeline.spray_width(network, states)


def _capacity(port: Port) -> int:
    on_the_wire = port.rate * (port.wire.delay + port.wire.jitter) // 10**9 if port.wire else 0
    return on_the_wire + sum(queue.limit or 0 for queue in port.queues)
