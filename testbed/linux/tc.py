"""Installing qdiscs, classes and filters, and reading them back: what `tc` would do.

`lab.queues` sets up the ports and wires with it, and reads their counters.
"""

import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from testbed.linux import netlink as nl
from testbed.linux.batches import ReplyBatch
from testbed.linux.netlink import Netlink, attribute, text, u32
from testbed.linux.qdiscs import HtbClass, Options

ROOT = 0xFFFFFFFF
INGRESS_PARENT, INGRESS_HANDLE = 0xFFFFFFF1, 0xFFFF0000
ARRIVING, LEAVING = 0xFFFFFFF2, 0xFFFFFFF3
"""The ingress and egress hooks of a clsact qdisc, to which filters are attached."""

_NEW_QDISC, _GET_QDISC, _NEW_CLASS, _GET_CLASS, _NEW_FILTER = 36, 38, 40, 42, 44
_KIND, _OPTIONS, _STATISTICS = 1, 2, 7
_MESSAGE = struct.Struct("4xiIII")  # interface, handle, parent, info
_SO_RCVBUFFORCE = 33


class QdiscCounters(NamedTuple):
    """The statistics of one qdisc, as `tc -s` shows them."""

    bytes: int = 0
    packets: int = 0
    """The packets that have left the qdisc. `bytes` also counts only what has left."""
    drops: int = 0
    marks: int = 0
    backlog_bytes: int = 0
    backlog_packets: int = 0


@dataclass(frozen=True)
class Element:
    """A qdisc or a class on an interface."""

    interface: int
    parent: int
    handle: int
    options: Options

    @property
    def is_class(self) -> bool:
        return isinstance(self.options, HtbClass)


def install(netlink: Netlink, element: Element, *, change: bool = False) -> None:
    """Create a qdisc or class, or with `change`, alter one that exists."""
    body = _MESSAGE.pack(element.interface, element.handle, element.parent, 0)
    body += text(_KIND, element.options.kind) + attribute(_OPTIONS, element.options.encode())
    kind = _NEW_CLASS if element.is_class else _NEW_QDISC
    netlink.request(kind, 0 if change else nl.CREATE, body)


def is_installed(netlink: Netlink, element: Element) -> bool:
    """Tell whether the kernel has this element with exactly these options."""
    try:
        (reply,) = netlink.request(*_query(element))
    except OSError:
        return False
    found = nl.attributes(reply, _MESSAGE.size)
    if found[_KIND].rstrip(b"\0").decode() != element.options.kind:
        return False
    return element.options.decode(found.get(_OPTIONS, b"")) == element.options


def _query(element: Element) -> tuple[int, int, bytes]:
    kind = _GET_CLASS if element.is_class else _GET_QDISC
    return kind, nl.ECHO, _MESSAGE.pack(element.interface, element.handle, 0, 0)


Word = tuple[int, int, int]
"""An offset from the start of the IP header, a 32-bit mask, and the value under the mask."""


def classify(netlink: Netlink, root: Element, match: Sequence[Word], class_id: int) -> None:
    """Add a u32 filter to a root qdisc that puts the matching packets in a class."""
    _add_filter(netlink, root.interface, root.handle, 1, match, u32(1, class_id))


def redirect(
    netlink: Netlink, interface: int, hook: int, priority: int, match: Sequence[Word], target: int
) -> None:
    """Send the matching packets out of `target`. If that is an IFB, they then come back."""
    stolen, egress_redirect = 4, 1
    mirred = attribute(2, struct.pack("IIiiiiI", 0, 0, stolen, 0, 0, egress_redirect, target))
    _add_filter(netlink, interface, hook, priority, match, _action("mirred", mirred))


def police(netlink: Netlink, interface: int, rate: int, burst_ns: int, overhead: int) -> None:
    """Drop arriving packets that exceed a token bucket. The rest go on to the other filters."""
    drop, carry_on, ethernet, any_size = 2, 2**32 - 1, 1, 2**16
    bucket = struct.pack("IiIII", 0, drop, 0, HtbClass.ticks(burst_ns), any_size)
    bucket += struct.pack("BBHhHI", 8, ethernet, overhead, 0, 0, min(rate, 2**32 - 1)) + bytes(24)
    options = attribute(1, bucket) + attribute(2, bytes(1024)) + u32(5, carry_on) + nl.u64(8, rate)
    _add_filter(netlink, interface, ARRIVING, 1, [], _action("police", options))


def _action(kind: str, options: bytes) -> bytes:
    return attribute(7, attribute(1, text(1, kind), attribute(2, options)))


def _add_filter(
    netlink: Netlink,
    interface: int,
    parent: int,
    priority: int,
    match: Sequence[Word],
    outcome: bytes,
) -> None:
    terminal, all_protocols = 1, socket.htons(3)
    words = match or [(0, 0, 0)]
    selector = struct.pack("BBB13x", terminal, 0, len(words))
    for offset, mask, value in words:
        selector += struct.pack("!II", mask, value) + struct.pack("ii", offset, 0)
    body = _MESSAGE.pack(interface, 0, parent, priority << 16 | all_protocols)
    body += text(_KIND, "u32") + attribute(_OPTIONS, attribute(5, selector), outcome)
    netlink.request(_NEW_FILTER, nl.CREATE, body)


class Gauge:
    """Reads the counters of many qdiscs in one namespace, with two system calls per few hundred."""

    _BATCH = 256
    _REPLY_BYTES = 1024

    def __init__(self, netlink: Netlink, qdiscs: Sequence[Element]) -> None:
        self._socket = netlink.socket
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, self._BATCH * 16384)
        self._batches = []
        for first in range(0, len(qdiscs), self._BATCH):
            batch = qdiscs[first : first + self._BATCH]
            requests = b"".join(nl.message(*_query(qdisc)) for qdisc in batch)
            self._batches.append((requests, [qdisc.options.kind == "red" for qdisc in batch]))
        self._replies = ReplyBatch(max(1, min(len(qdiscs), self._BATCH)), self._REPLY_BYTES)
        self._layouts: dict[bytes, tuple[int, int, int]] = {}

    def read(self) -> list[QdiscCounters]:
        """Read the counters of every qdisc, in the order in which they were given."""
        counters = []
        data = self._replies.data
        for requests, marking in self._batches:
            self._socket.send(requests)
            self._replies.receive(self._socket, len(marking))
            for index, marks in enumerate(marking):
                start = index * self._REPLY_BYTES
                basic, queue, extra = self._layout(start)
                sent_bytes, packets = struct.unpack_from("QI", data, start + basic)
                length, backlog, drops = struct.unpack_from("3I", data, start + queue)
                marked = struct.unpack_from("12xI", data, start + extra)[0] if marks else 0
                counters.append(QdiscCounters(sent_bytes, packets, drops, marked, backlog, length))
        return counters

    def _layout(self, start: int) -> tuple[int, int, int]:
        """Where a reply keeps its counters. Replies of one size and qdisc are laid out alike."""
        data, first = self._replies.data, start + nl.HEADER.size + _MESSAGE.size
        key = bytes(data[start : start + 6] + data[first : first + 7])
        if key not in self._layouts:
            size, kind = nl.HEADER.unpack_from(data, start)[:2]
            if kind != _NEW_QDISC:
                raise OSError("a qdisc has disappeared")
            statistics = nl.spans(data, first, start + size)[_STATISTICS]
            parts = nl.spans(data, statistics.start, statistics.stop)
            basic, queue, extra = (parts.get(part, parts[1]).start - start for part in (1, 3, 4))
            self._layouts[key] = basic, queue, extra
        return self._layouts[key]


class Gauges:
    """Reads groups of qdiscs across namespaces, with one `Gauge` for each namespace."""

    def __init__(self, groups: Sequence[tuple[Netlink, Sequence[Element]]]) -> None:
        self._groups = groups
        qdiscs: dict[Netlink, list[Element]] = {}
        for netlink, elements in groups:
            qdiscs.setdefault(netlink, []).extend(elements)
        self._gauges = {netlink: Gauge(netlink, own) for netlink, own in qdiscs.items()}

    def read(self) -> list[list[QdiscCounters]]:
        """Read the counters of every group's qdiscs, in the order in which they were given."""
        read = {netlink: iter(gauge.read()) for netlink, gauge in self._gauges.items()}
        return [[next(read[netlink]) for _ in elements] for netlink, elements in self._groups]
