"""The interface of a queue backend, which turns the plan's ports into qdiscs.

`lab.queues.stock` and `lab.queues.switch` implement it, and `lab.main` picks one.
`lab.queues.links` and `lab.sampler` are its main callers.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from controllers.policy import ForwardingPolicy
from testbed.contract.ports import Port
from testbed.contract.records import QueueCounters
from testbed.linux.netlink import Netlink
from testbed.linux.tc import Element

Rows = bytes | memoryview
"""Packed rows of a time series, which last only until the next call that gives any."""


class WireCounters(NamedTuple):
    """The packets that a port has sent into its wire, by what became of them."""

    delivered: int = 0
    lost: int = 0
    in_flight: int = 0
    policed: int = 0


class Backend(Protocol):
    """One way to build and read the ports' queues.

    Ports are known by their index in the plan, and are installed in that order.
    """

    name: str
    polices: bool
    """True if its ports also police their wires."""
    samples_itself: bool
    """True if the kernel takes the scheduled samples."""

    def folds(self, port: Port) -> bool:
        """Tell whether a port's qdisc is also its wire, which then needs no netem."""

    def elements(
        self, index: int, port: Port, policy: ForwardingPolicy, interface: int, *, cut: bool
    ) -> list[Element]:
        """List a port's qdiscs and classes, the root first. A `cut` port has a dead link."""

    def adopt(self, port: Port, netlink: Netlink, elements: list[Element]) -> None:
        """Finish setting up a port whose `elements` have just been installed."""

    def counters(self) -> list[tuple[list[QueueCounters], WireCounters]]:
        """Read the counters of each port's queues, and what its qdisc has counted of its wire."""

    def watch(self, queues: Sequence[tuple[int, int]], origin: int) -> None:
        """Name the queues that samples must cover, by port and queue, and start their totals.

        `origin` is time zero, on the monotonic clock.
        """

    def schedule(self, times: Sequence[int]) -> None:
        """Name the times of the next samples. Unless it `samples_itself`, call `sample` at each."""

    def sample(self, now: int) -> None:
        """Take a sample of each queue that carries traffic, in place of any still scheduled."""

    def take_samples(self) -> tuple[Rows, Rows]:
        """Take the new rows of the series `queue_samples`, and the kernel's `sender_samples`."""

    def take_depths(self) -> Rows:
        """Take the rows of `queue_depths` since the last call. Stock queues have none."""

    def faults(self) -> list[str]:
        """Describe where the queues' own accounting does not add up."""
