"""The interface of a queue backend, which turns the plan's ports into qdiscs.

`lab.queues.stock` and `lab.queues.switch` implement it, and `lab.main` picks one.
`lab.queues.links` and `lab.sampler` are its main callers.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from controllers.policy import ForwardingPolicy
from testbed.contract.ports import Port
from testbed.contract.records import QueueCounters
from testbed.linux.netlink import Netlink
from testbed.linux.tc import Element

Sample = tuple[int, int, int, int, int, int, int, int]
"""One reading of a queue.

It holds the port, queue, depth, peak (-1 if unseen), and totals of bytes, drops, marks and time
paused.

There are too many of them for a named tuple.
"""


class Backend(Protocol):
    """One way to build and read the ports' queues.

    Ports are known by their index in the plan, and are installed in that order.
    """

    name: str

    def elements(
        self, index: int, port: Port, policy: ForwardingPolicy, interface: int, *, cut: bool
    ) -> list[Element]:
        """List a port's qdiscs and classes, the root first. A `cut` port has a dead link."""

    def adopt(self, port: Port, netlink: Netlink, elements: list[Element]) -> None:
        """Finish setting up a port whose `elements` have just been installed."""

    def counters(self) -> list[list[QueueCounters]]:
        """Read the counters of every queue, by port and then by queue."""

    def watch(self, queues: Sequence[tuple[int, int]]) -> None:
        """Name the queues that `sample` must cover, each by its port's index and its own."""

    def sample(self) -> Iterable[Sample]:
        """Read the present depth and the totals of each queue that carries traffic."""

    def take_depths(self) -> list[tuple[int, int, int, int]] | None:
        """List the time spent at each depth since the last call, or give None if it is not kept.

        A row has the port, the queue (-1 for all together), the depth and the time.
        """

    def faults(self) -> list[str]:
        """Describe where the queues' own accounting does not add up."""
