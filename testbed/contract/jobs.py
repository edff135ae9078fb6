"""The jobs of a plan: what each workload sends, and when, in emulated units.

A workload kind makes one of these, and the class in `lab.jobs` that names its type carries it out.
Everything else uses a job only through what `Job` itself offers.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from testbed.collectives.layout import Location
from testbed.collectives.split import Operation
from testbed.contract.connections import Bond, Lane, Transport
from testbed.contract.scale import Bytes, Nanos

_BRIEF_PROGRAM_NS = 250 * 10**6
_STEP_BYTES, _PROGRAM_BYTES = 2**11, 2**29
_Item = TypeVar("_Item")


class Episode(NamedTuple):
    """A part of a job that the diagnosis may explain, such as one iteration."""

    what: str
    start: int
    end: int
    event: int
    """The row of the `causes` series that ended it."""


class Episodes(Protocol):
    """The episodes that the diagnosis can find in the records of one job."""

    def iterations(self, word: str) -> list[Episode]:
        """List the job's iterations, each called by this word and its number."""

    def requests(self, connections: Sequence[int]) -> list[Episode]:
        """List the requests that were made on these connections after the warm-up."""

    def slowest_flow(self, what: str, connections: Sequence[int]) -> list[Episode]:
        """List the one flow that ended last, or that delivered least."""


class HashedOnce(tuple[_Item, ...]):
    """A tuple that keeps its hash, for the ranks and groups that thousands of steps share."""

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True)
class Step:
    """One node of a job's graph: an operation, or else a time of compute."""

    name: str
    groups: tuple[Sequence[int], ...]
    """The groups of ranks. Each carries out the operation alone, with its first rank as root."""
    after: tuple[int, ...]
    """The indices of the earlier steps that it waits for."""
    operation: Operation | None = None
    compute: Nanos = Nanos(0)  # noqa: RUF009
    by_group: tuple[Operation, ...] = ()
    """Each group's own operation, if NCCL does not choose the first group's for them all."""
    times: int = 1
    """The number of times that each group carries out the operation, one after another."""
    measured: bool = False
    """True if it stays inside servers, and may take the time of an earlier call instead."""
    purpose: str = ""
    """The kind of parallelism that it serves, such as `dp`."""
    in_turn: bool = True
    """False for compute that need not wait until the rank's earlier compute is over."""

    @property
    def likeness(self) -> tuple[int, ...]:
        """A key that steps share if they have the same operations on the same groups."""
        return id(self.operation), id(self.by_group), id(self.groups)

    def calls(self) -> Iterable[tuple[Operation, Sequence[int]]]:
        """List each group with its operation. A step of compute has none."""
        if not self.operation:
            return ()
        return zip(self.by_group or [self.operation] * len(self.groups), self.groups, strict=True)


def alike_groups(step: Step) -> list[tuple[Operation, Sequence[int], int]]:
    """List the first of a step's groups of each operation and size, with the number of those."""
    found: dict[tuple[int, int], tuple[Operation, Sequence[int], int]] = {}
    for operation, group in step.calls():
        _, first, count = found.get(key := (id(operation), len(group)), (operation, group, 0))
        found[key] = operation, first, count + 1
    return list(found.values())


def distinct(steps: Iterable[Step]) -> list[tuple[Step, int, int]]:
    """List the first of each set of like steps, with their number and the sum of their `times`."""
    found: dict[tuple[int, ...], tuple[Step, int, int]] = {}
    for step in steps:
        first, count, times = found.get(key := step.likeness, (step, 0, 0))
        found[key] = first, count + 1, times + step.times
    return list(found.values())


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """The base of every job. A job without ranks has no `places` and no `steps`."""

    name: str
    start: Nanos
    duration: Nanos | None = None
    until: str | None = None
    """The job whose end stops this one."""
    lead_in: Nanos = Nanos(0)  # noqa: RUF009
    """The time for which the job already sends before time zero."""
    places: tuple[Location, ...] = ()
    steps: tuple[Step, ...] = ()
    slowdown: dict[int, float] = field(default_factory=dict)
    """The factor by which each slow rank's compute times are multiplied."""
    originals: tuple[tuple[int, Location], ...] = ()
    """Each rank's number and place in the whole job, if only part of that is emulated."""

    @property
    def memory_bytes(self) -> int:
        """The memory that the guest needs for its steps and its programs, generously."""
        return len(self.steps) * _STEP_BYTES + len(self.commands()) * _PROGRAM_BYTES

    def original(self, rank: int) -> tuple[int, Location]:
        """Give the number and the place that a rank has in the scenario as it was written."""
        return self.originals[rank] if self.originals else (rank, self.places[rank])

    @abstractmethod
    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        """Estimate the job's length on the short side, given the time to send a size.

        This only sets how often the first samples are taken.
        """

    def episodes(self, found: Episodes) -> list[Episode]:
        """List the job's episodes. The diagnosis explains the longest, if there are any."""
        return []

    def compute_time(self) -> float:
        """Give the mean time of its iterations if messages took none."""
        return 0

    def busy_time(self) -> float:
        """Give the mean time for which one of its ranks computes in an iteration."""
        return 0

    def waiting(self, spans: Mapping[tuple[int, int], tuple[int, int]]) -> dict[str, int]:
        """Give the communication on an iteration's longest chain of steps, by its purpose.

        `spans` has the start and the end of each step on each rank.
        """
        return {}

    def commands(self) -> list["CommandJob"]:
        """List the user's programs that it runs."""
        return []


@dataclass(frozen=True, kw_only=True)
class FlowJob(Job):
    """A job that sends one message on each connection, or without a size sends until stopped."""

    connections: tuple[int, ...]
    size: Bytes | None

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        return sending(self.size) if self.size else self.duration or 0

    def episodes(self, found: Episodes) -> list[Episode]:
        what = "the slowest flow" if self.size else "the time of the slowest flow"
        return found.slowest_flow(what, self.connections)


@dataclass(frozen=True, kw_only=True)
class CheckpointJob(Job):
    """A job that sends a message on each connection each period, `count` times or until stopped."""

    connections: tuple[int, ...]
    size: Bytes
    period: Nanos
    count: int | None

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        return self.duration or (self.count or 0) * self.period

    def episodes(self, found: Episodes) -> list[Episode]:
        return found.iterations("checkpoint")


@dataclass(frozen=True, kw_only=True)
class ExchangeJob(Job):
    """A job of requests on `connections`, each answered on the matching one of `returns`."""

    connections: tuple[int, ...]
    returns: tuple[int, ...]
    request: Bytes
    response: Bytes
    count: int | None
    period: float | None
    """The time between one pair's requests. None sends each when the last is answered."""
    seed: str
    service: Nanos = Nanos(0)  # noqa: RUF009
    poisson: bool = False
    """True if requests arrive at random, as a Poisson process.

    `period` is then the mean over all pairs together, and `count` is their total.
    """
    idle_requests: int = 0
    """The number of extra requests that each pair makes in the lead-in, on the idle network."""

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        return self.duration or round((self.count or 0) * (self.period or round_trip))

    def episodes(self, found: Episodes) -> list[Episode]:
        return found.requests(self.connections)


class Peer(NamedTuple):
    """A host that a program talks to."""

    bond: Bond
    lane: Lane
    transport: Transport


@dataclass(frozen=True, kw_only=True)
class CommandJob(Job):
    """A user's program. It opens its own sockets, so it has no connections."""

    host: Bond
    arguments: tuple[str, ...]
    directory: str
    timeout: Nanos | None
    """The time that the program may run before it has failed, or None if the lab stops it."""
    peers: tuple[Peer, ...]
    """The hosts that it talks to, or its own host if there is no other."""
    variables: tuple[tuple[str, str], ...] = ()
    """The environment variables that tell it its rank, if it has one."""

    @property
    def dscp(self) -> int:
        """The DSCP that its packets are given."""
        return self.peers[0].transport.dscp

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        return self.duration or min(self.timeout or 0, _BRIEF_PROGRAM_NS)

    def commands(self) -> list["CommandJob"]:
        return [self]


@dataclass(frozen=True, kw_only=True)
class RankedCommandJob(Job):
    """A user's program that runs once on each rank."""

    members: tuple[CommandJob, ...]

    def least_time(self, sending: Callable[[int], int], round_trip: int) -> int:
        return self.members[0].least_time(sending, round_trip)

    def commands(self) -> list[CommandJob]:
        return list(self.members)
