"""What `lab.jobs.graph` asks of a collective library, and what every library is given."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation, split
from testbed.contract.graphs import GraphJob
from testbed.contract.precedence import Task
from testbed.lab.journal import Journal
from testbed.lab.nic.channel import Channel


class Caller(NamedTuple):
    """The job that calls a library."""

    plan: GraphJob
    channels: Mapping[int, Channel]
    journal: Journal
    at: Callable[[int, Callable[[], None]], None]
    """The function that calls back at a time, unless the job has ended by then."""
    done: Callable[[Task, int], None]
    """The function that is told when a task ends."""


class Library(ABC):
    """One job's collective library."""

    def __init__(self, caller: Caller) -> None:
        self._plan, self._channels, self._journal, self._at, self._done = caller
        self._layout = functools.cache(self._lay_out)
        self.pieces = functools.cache(self._split)

    def _lay_out(self, group: Sequence[int], channel: int) -> Layout:
        places = [self._plan.places[rank] for rank in group]
        return Layout(places, channel, self._plan.along_rails)

    def _split(self, operation: Operation, group: Sequence[int]) -> list[Algorithm]:
        return split(operation, [self._layout(group, c) for c in range(operation.channels)])

    @abstractmethod
    def start(
        self, task: Task, operation: Operation, group: Sequence[int], seat: int, time: int
    ) -> None:
        """Begin one rank's part in an operation. `seat` is the rank's index in its group."""

    @abstractmethod
    def on_message(self, connection: int, time: int) -> None:
        """Take the next message of a connection, which arrived at this time."""

    def payload_bytes(self, connection: int) -> int:
        """Count what a connection has delivered of the job's buffers, without flags or credits."""
        return self._channels[connection].delivered_bytes()
