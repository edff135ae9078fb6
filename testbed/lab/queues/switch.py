"""Ports as our own qdisc, sch_fabric. `lab.main` uses this backend once the module has loaded."""

import operator
import random
from collections.abc import Sequence

from controllers.policy import ForwardingPolicy
from testbed.contract.plan import Plan
from testbed.contract.ports import (
    BUS_OUT,
    BY_DSCP_ROLES,
    HEADER_QUEUE_BYTES,
    HOST_ROLES,
    Port,
    Queue,
)
from testbed.contract.records import QueueCounters
from testbed.contract.scale import frame_time
from testbed.lab.queues.backend import Rows, WireCounters
from testbed.linux import fabric_qdisc as qdisc
from testbed.linux.fabric_qdisc import ClassFlag, ClassOptions, FabricQdisc, PortFlag, PortOptions
from testbed.linux.netlink import Netlink
from testbed.linux.tc import ROOT, Element

_HANDLE = 0x1_0000
_HEAVIEST = 2**20
_OF_A_QUEUE = operator.attrgetter(*QueueCounters._fields)


class SwitchQueues:
    """The queue backend with shared buffers, PFC and credits. A port's id is its index plus one."""

    name, polices, samples_itself = "switch", True, True

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        pools = dict.fromkeys(port.pool.name for port in plan.ports if port.pool)
        self._pool_ids = {name: number for number, name in enumerate(pools, 1)}
        self._bus_ids = {p.bus: n for n, p in enumerate(plan.ports, 1) if p.role == BUS_OUT}

    def folds(self, port: Port) -> bool:
        """A DCI keeps netem. So does a link with a host bus, which lies between port and wire."""
        return bool(port.wire) and not port.dci and not port.bus

    def elements(
        self, index: int, port: Port, policy: ForwardingPolicy, interface: int, *, cut: bool
    ) -> list[Element]:
        plan, wire, last = self._plan, port.wire, len(port.queues) - 1
        flags = PortFlag.HOST * (port.role in HOST_ROLES) | PortFlag.CUT * cut
        frame = frame_time(plan.frame_bytes + port.overhead, plan.ports[index].rate)
        options = PortOptions(
            id=index + 1,
            peer_id=(index ^ 1) + 1 if wire else 0,
            bus_id=self._bus_ids.get(port.bus, 0) if port.role == "nic" else 0,
            pool_id=self._pool_ids[port.pool.name] if port.pool else 0,
            pool_size=port.pool.size if port.pool else 0,
            flags=flags | PortFlag.BY_DSCP * (port.role in BY_DSCP_ROLES),
            rate=port.rate,
            overhead=port.overhead,
            slack=plan.slack,
            bucket_rate=port.shaper.rate if port.shaper else 0,
            bucket_burst=port.shaper.burst if port.shaper else 0,
            signal_delay=wire.delay if wire else 0,
            transit=wire.delay + wire.jitter + 2 * frame + 8 * plan.slack if wire else 0,
            seed=random.Random(f"{plan.seed}/{port.label}/{port.number}/{port.role}").getrandbits(
                63
            ),
            default_class=min(policy.default_queue, last),
            class_of_dscp=bytes(min(policy.queue_of(dscp), last) for dscp in range(64)),
        )
        if wire and wire.policer:
            options = options._replace(
                police_rate=wire.policer.rate, police_burst=wire.policer.burst
            )
        if wire and self.folds(port):
            options = options._replace(
                wire_rate=wire.rate,
                wire_delay=wire.delay,
                wire_jitter=wire.jitter,
                wire_loss=round(wire.loss * qdisc.CERTAIN),
                wire_data_loss=round(wire.roce_data_loss * qdisc.CERTAIN),
                wire_seed=wire.seed,
            )
        classes = tuple(self._class(port, queue) for queue in port.queues)
        return [Element(interface, ROOT, _HANDLE, FabricQdisc(options, classes))]

    def _class(self, port: Port, queue: Queue) -> ClassOptions:
        flags = ClassFlag.STRICT * queue.strict | ClassFlag.ENDLESS * (queue.limit is None)
        heaviest = max(other.weight for other in port.queues)
        # A capped class keeps the credit that it earns while each of the others sends a frame.
        waiting = (len(port.queues) + 1) * frame_time(self._plan.frame_bytes, port.rate)
        options = ClassOptions(
            flags=flags,
            weight=max(round(queue.weight / heaviest * _HEAVIEST), 1),
            cap_rate=queue.cap or 0,
            cap_burst=waiting if queue.cap else 0,
            limit=queue.limit or 0,
            reserve=queue.reserve,
            header_limit=HEADER_QUEUE_BYTES * queue.trims,
            alpha=round(queue.alpha * qdisc.ALPHA_ONE),
        )
        if marking := queue.marking:
            draws = -int(-marking.packets_each // 1)
            probability = marking.probability * marking.packets_each / draws
            options = options._replace(
                flags=flags
                | (ClassFlag.MARK_ON_DEQUEUE if marking.late else ClassFlag.MARK_ON_ENQUEUE),
                ecn_min=marking.min,
                ecn_max=marking.max,
                ecn_probability=round(probability * qdisc.CERTAIN),
                ecn_draws=draws,
            )
        if wred := queue.wred:
            options = options._replace(
                wred_min=wred.min,
                wred_max=max(wred.max, 1),
                wred_probability=round(wred.probability * qdisc.CERTAIN),
            )
        if held := queue.lossless:
            options = options._replace(
                flags=options.flags | (ClassFlag.CREDITS if held.credits else ClassFlag.PFC),
                xoff=held.xoff,
                xon_gap=held.xon_gap,
                headroom=held.headroom,
            )
        return options

    def adopt(self, port: Port, netlink: Netlink, elements: list[Element]) -> None:
        """Do nothing, because the qdisc classifies packets without filters."""

    def counters(self) -> list[tuple[list[QueueCounters], WireCounters]]:
        ports: dict[int, tuple[list[QueueCounters], WireCounters]] = {}
        for row in qdisc.counters():
            if not row.queue:
                ports[row.id] = [], WireCounters._make(row[-len(WireCounters._fields) :])
            ports[row.id][0].append(QueueCounters._make(_OF_A_QUEUE(row)))
        return [ports[index + 1] for index in range(len(self._plan.ports))]

    def watch(self, queues: Sequence[tuple[int, int]], origin: int) -> None:
        """The qdisc knows by itself which of its queues are in use."""
        self._origin = origin
        self.schedule([])

    def schedule(self, times: Sequence[int]) -> None:
        qdisc.schedule(self._origin, times)

    def sample(self, now: int) -> None:
        self.schedule([now])

    def take_samples(self) -> tuple[Rows, Rows]:
        return qdisc.take_samples()

    def take_depths(self) -> Rows:
        return qdisc.take_depths()

    def faults(self) -> list[str]:
        rows, found = qdisc.counters(), []
        if lost := sum(row.fault_drops + row.lost_signals for row in rows):
            found.append(f"the switch qdisc lost {lost} packets or signals of its own accord")
        held = sum(row.depth for row in rows)
        if held != sum(row.charged for row in rows) or any(row.pool_used > held for row in rows):
            found.append("the buffers' accounts do not match the packets in them")
        return found
