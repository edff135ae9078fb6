"""What a way of realising the plan's ports must offer."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from controllers.policy import ForwardingPolicy
from testbed.contract.ports import Port
from testbed.contract.records import QueueCounters
from testbed.linux.netlink import Netlink
from testbed.linux.tc import Element

Sample = tuple[int, int, int, int, int, int, int, int]
"""Port, queue, depth, peak (-1 if unseen), and totals of bytes, drops, marks and time paused.

There are too many of them for a named tuple."""


class Backend(Protocol):
    """Ports are known by their index in the plan, and are installed in that order."""

    name: str

    def elements(
        self, index: int, port: Port, policy: ForwardingPolicy, interface: int, *, cut: bool
    ) -> list[Element]:
        """The root qdisc first. A port that is `cut` has a dead link."""

    def adopt(self, port: Port, netlink: Netlink, elements: list[Element]) -> None:
        """These have just been installed."""

    def counters(self) -> list[list[QueueCounters]]: ...

    def watch(self, queues: Sequence[tuple[int, int]]) -> None:
        """These queues, each given by its port's index and its own, will carry traffic."""

    def sample(self) -> Iterable[Sample]: ...

    def take_depths(self) -> list[tuple[int, int, int, int]] | None:
        """Port, queue (-1 for all together), depth and time spent there, since the last call."""

    def faults(self) -> list[str]:
        """Where the queues' own books do not balance."""
