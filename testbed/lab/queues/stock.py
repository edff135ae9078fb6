"""Ports as stock Linux qdiscs.

`lab.main` uses this backend when our kernel module is not loaded, and `interop.tc` exports the same
qdiscs. Each port has:

HTB (shaper, strict and weighted scheduler) → per class: bfifo, RED or, if it never drops, fq
"""

from array import array
from collections.abc import Sequence
from functools import cached_property

from controllers.policy import ForwardingPolicy
from testbed.contract.plan import Plan
from testbed.contract.ports import BY_DSCP_ROLES, Port, Queue
from testbed.contract.records import QueueCounters
from testbed.contract.scale import frame_time
from testbed.lab.queues.backend import WireCounters
from testbed.lab.queues.marking import red_for
from testbed.linux import tc
from testbed.linux.netlink import Netlink
from testbed.linux.qdiscs import Bfifo, Fq, Htb, HtbClass, Options
from testbed.linux.tc import ROOT, Element

_ROOT_HANDLE = 0x1_0000
_LINK_CLASS = _ROOT_HANDLE | 0xFF
_FIRST_LEAF_HANDLE = 0x10
_LOWEST_PRIORITY = 7


def class_id(queue_index: int) -> int:
    """Give the HTB class that OpenFlow's `set_queue` sends to: queue N is class 1:(N + 1)."""
    return _ROOT_HANDLE | queue_index + 1


def port_elements(
    port: Port, interface: int, default_queue: int, frame_bytes: int, slack: int = 2000
) -> list[Element]:
    """List a port's qdiscs and classes: the root first, and last each queue's qdisc in order."""
    # HTB sends a frame whenever it is not in debt, so a burst shorter than a frame paces exactly.
    burst = HtbClass.ticks(slack)
    elements = [
        Element(interface, ROOT, _ROOT_HANDLE, Htb(min(default_queue + 1, len(port.queues))))
    ]

    def shaped(rate: int) -> HtbClass:
        if port.shaper and port.shaper.rate < rate:
            credit = HtbClass.ticks(port.shaper.burst)
            return HtbClass(port.shaper.rate, rate, credit, burst, port.overhead, frame_bytes)
        return HtbClass(rate, rate, burst, burst, port.overhead, frame_bytes)

    if len(port.queues) == 1:
        rate = min(port.rate, port.queues[0].cap or port.rate)
        elements.append(Element(interface, _ROOT_HANDLE, class_id(0), shaped(rate)))
    else:
        elements.append(Element(interface, _ROOT_HANDLE, _LINK_CLASS, shaped(port.rate)))
        for index, options in enumerate(_borrowing_classes(port, frame_bytes)):
            elements.append(Element(interface, _LINK_CLASS, class_id(index), options))

    for index, queue in enumerate(port.queues):
        handle = _FIRST_LEAF_HANDLE + index << 16
        elements.append(Element(interface, class_id(index), handle, _buffer(queue, frame_bytes)))
    return elements


def _borrowing_classes(port: Port, frame_bytes: int) -> list[HtbClass]:
    """Classes with no rate of their own. HTB lends them the link's by priority, then by quantum."""
    lightest = min((queue.weight for queue in port.queues if not queue.strict), default=1)
    quanta = [
        frame_bytes if queue.strict else min(round(frame_bytes * queue.weight / lightest), 2**30)
        for queue in port.queues
    ]
    strict = [queue for queue in port.queues if queue.strict]
    return [
        HtbClass(
            rate=1,
            ceiling=queue.cap or 2 * port.rate,
            burst_ticks=0,
            # A capped class keeps the credit that it earns while it waits: for the frame that is
            # leaving, and then for each other class's turn, which may run over by a frame.
            ceiling_burst_ticks=HtbClass.ticks(
                frame_time(sum(quanta) - quantum + len(quanta) * frame_bytes, port.rate)
            ),
            overhead=port.overhead,
            quantum=quantum,
            priority=strict.index(queue) if queue.strict else _LOWEST_PRIORITY,
        )
        for queue, quantum in zip(port.queues, quanta, strict=True)
    ]


def _buffer(queue: Queue, frame_bytes: int) -> Options:
    if queue.limit is None:
        return Fq(frame_bytes)
    return red_for(queue.marking, queue.limit) if queue.marking else Bfifo(queue.limit)


class StockQueues:
    """The queue backend that needs no kernel module: HTB over bfifo, RED or fq."""

    name, polices, samples_itself = "stock", False, False

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._buffers: list[tuple[Netlink, list[Element]]] = []

    def elements(
        self, index: int, port: Port, policy: ForwardingPolicy, interface: int, *, cut: bool
    ) -> list[Element]:
        plan = self._plan
        return port_elements(port, interface, policy.default_queue, plan.frame_bytes, plan.slack)

    def folds(self, port: Port) -> bool:
        return False

    def adopt(self, port: Port, netlink: Netlink, elements: list[Element]) -> None:
        self._buffers.append((netlink, elements[-len(port.queues) :]))
        policy = self._plan.configs[0].policy
        for dscp, queue in policy.queues.items():
            if port.role in BY_DSCP_ROLES and queue != policy.default_queue:
                tc.classify(netlink, elements[0], [(0, 0x00FC0000, dscp << 18)], class_id(queue))

    @cached_property
    def _all(self) -> tc.Gauges:
        return tc.Gauges(self._buffers)

    def counters(self) -> list[tuple[list[QueueCounters], WireCounters]]:
        def of_queue(q: tc.QdiscCounters) -> QueueCounters:
            return QueueCounters(q.packets, q.bytes, q.drops, q.marks, waiting=q.backlog_packets)

        return [(list(map(of_queue, port)), WireCounters()) for port in self._all.read()]

    def watch(self, queues: Sequence[tuple[int, int]], origin: int) -> None:
        self._watched = queues
        self._some = tc.Gauges([(self._buffers[p][0], [self._buffers[p][1][q]]) for p, q in queues])
        self._before, self._rows = self._some.read(), array("q")

    def schedule(self, times: Sequence[int]) -> None:
        """Do nothing, because stock qdiscs must be read at each time."""

    def sample(self, now: int) -> None:
        rows = self._rows
        for queue, (read,), (zero,) in zip(
            self._watched, self._some.read(), self._before, strict=True
        ):
            totals = read.bytes - zero.bytes, read.drops - zero.drops, read.marks - zero.marks
            rows.extend(
                (now, *queue, read.backlog_bytes, -1, *totals, 0, 0)
            )  # no peak, pauses or trims

    def take_samples(self) -> tuple[bytes, bytes]:
        rows, self._rows = self._rows, array("q")
        return rows.tobytes(), b""

    def take_depths(self) -> bytes:
        return b""

    def faults(self) -> list[str]:
        return []
