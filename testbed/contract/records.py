"""What passes between the host and the lab: the order, progress, and the raw measurements.

All of it lives in a work directory, which is removed once the run's tables are written.
`runner` and the engines are the host's end of it. Quantities are emulated ones.
"""

import pickle
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

from testbed.contract.plan import Plan
from testbed.support import defaults
from testbed.support.plugin_modules import PluginPickler

WORK = "work"
LOGS = defaults.LOGS
PROGRESS = "progress"
"""The file of progress updates. Each line has a stage's name, a tab, and any fraction done."""
ERROR = "error"
COMMANDS = "commands"
"""The folder in the run directory that has a folder of output for each command."""
NO_MODULE = "no-module"
"""The file in which the lab says why our kernel module did not load."""
STUCK = "stuck"
"""The file that the engine leaves before it interrupts a program that holds up the clock."""

PATIENCE_VARIABLE, PATIENCE_S = "FABRICLAB_PATIENCE_S", 120
TERMINAL_VARIABLE = "FABRICLAB_TERMINAL"
"""The variable in the lab's environment that names the device joined to the user's terminal."""

TRAFFIC_STAGE = "Sending traffic"
PROMPT_STAGE = "Opening the prompt"
PROMPT = "mininet> "

SERIES = {
    "queue_samples": (
        "time",
        "port",
        "queue",
        "depth",
        "peak",
        "bytes",
        "drops",
        "marks",
        "paused",
        "trims",
    ),
    "queue_depths": ("port", "queue", "depth", "time"),
    "sender_samples": ("time", "flow", "rate", "window", "acknowledged"),
    "rtts": ("time", "flow", "rtt"),
    "tasks": ("job", "iteration", "step", "rank", "start", "end"),
    "requests": ("flow", "made", "arrived", "answered", "event"),
    "causes": ("cause", "stream", "start", "end", "first", "last"),
    "departures": ("stream", "last", "time", "final", "held", "recovering"),
}
"""The columns of each time series, which is a file of 64-bit integers, row after row.

An event is a row of `causes`: a message, with the bytes of its stream that it spans, or a
computation, with its step and rank in their place, or NCCL's work, with its step and `NcclWork`.
A departure is of a message's `final` packet or of a resent one, and has the running totals of
`lab.nic.roce.ledger`. TCP reports one as each message arrives, dated a round trip earlier.
"""


class NcclWork(IntEnum):
    """What NCCL was doing in one row of `causes`."""

    LAUNCH = 0
    SLICE = 1
    AFTER_CREDIT = 2
    """Sending a slice that had to wait for its slot."""
    NEXT_CHUNK = 3
    """Ending a ring's chunk, in an operation that did not fit into one."""
    TURNS = 4
    """Holding back a message that stands for many slices, for the turns that they would take."""
    REPEATS = 5
    """Taking the measured time of calls inside a server that are not sent again."""
    LATENCIES = 6
    """Taking the latencies of several calls whose messages go as those of one."""


@dataclass(frozen=True)
class Order:
    """The host's instructions to the lab: the plan, and what to run it with."""

    plan: Plan
    controller_python: str
    module: Path | None
    """Our kernel module, or None if stock qdiscs are to be used."""
    computing_is_free: bool = False
    """True if computing takes no time on the lab's clock."""


class QueueCounters(NamedTuple):
    """One queue's counters: running totals, and from `waiting` on, levels.

    Stock queues leave the fields that have defaults at zero.
    """

    packets: int
    bytes: int
    drops: int
    marks: int
    threshold_drops: int = 0
    pool_drops: int = 0
    headroom_drops: int = 0
    wred_drops: int = 0
    trims: int = 0
    paused: int = 0
    pauses: int = 0
    overflows: int = 0
    """The number of packets that arrived through this port and found its PFC headroom full.

    `headroom_peak` is also about what arrives through the port, not what leaves by it.
    """
    waiting: int = 0
    longest_pause: int = 0
    headroom_peak: int = 0

    def since(self, earlier: "QueueCounters") -> "QueueCounters":
        """Subtract an earlier reading from the totals, and keep the levels as they are."""
        totals = self._fields.index("waiting")
        gained = (now - then for now, then in zip(self[:totals], earlier, strict=False))
        return QueueCounters(*gained, *self[totals:])


@dataclass(frozen=True)
class PortCounters:
    """The counters of one port's queues and of its wire."""

    queues: list[QueueCounters]
    delivered: int
    """The number of packets that came off the far end of the wire."""
    lost: int
    on_the_wire: int
    policed: int

    @property
    def in_flight(self) -> int:
        """The number of packets that are in the port's queues or on its wire."""
        return self.on_the_wire + sum(queue.waiting for queue in self.queues)

    def since(self, earlier: "PortCounters") -> "PortCounters":
        """Subtract an earlier reading from the totals, and keep the levels as they are."""
        queues = list(map(QueueCounters.since, self.queues, earlier.queues))
        delivered, lost = self.delivered - earlier.delivered, self.lost - earlier.lost
        return PortCounters(
            queues, delivered, lost, self.on_the_wire, self.policed - earlier.policed
        )


@dataclass(frozen=True)
class FlowRecord:
    """The totals of one connection at the end of a run."""

    end: int
    delivered_bytes: int
    completed: bool
    data_packets: int
    retransmits: int
    timeouts: int
    naks: int
    cnps: int
    trims: int = 0


@dataclass(frozen=True)
class JobRecord:
    """The outcome of one job: when it and its iterations ended, and any failure."""

    end: int
    iterations: list[tuple[int, int]]
    last_events: list[int]
    """The row of `causes` that ended each iteration, or that ended a flow of a given size."""
    failure: tuple[int | None, str] | None
    """The connection that failed first, if one did, and why."""
    unreachable: list[int]
    """The connections that had no route when the job ended."""
    isolated: bool
    """True if the policy's domains were blocking one of its connections when the job ended."""
    exit_status: int | None = None
    """The exit status of a program that ended by itself. A signal adds 128, as in a shell."""


class Route(NamedTuple):
    """The queue that a stream's data is in, and the ports that it crosses."""

    queue: int
    shares: dict[int, float]
    """The share of the stream's data on each port, by port index, roughly in the order crossed."""


class RuleCounts(NamedTuple):
    """The counters of the OpenFlow rules, as the controller read them from the switches."""

    packets: Counter[tuple[str, int, str, int]]
    """The packets that matched, by switch and the fields of `controllers.edge.RuleCounter`.

    `bytes` has the same keys.
    """
    bytes: Counter[tuple[str, int, str, int]]
    blocked: Counter[str]
    """The number of packets that each switch blocked."""

    def since(self, earlier: "RuleCounts") -> "RuleCounts":
        """Subtract an earlier reading from these counts."""
        return RuleCounts(
            self.packets - earlier.packets,
            self.bytes - earlier.bytes,
            self.blocked - earlier.blocked,
        )


class Tally(NamedTuple):
    """The bytes that one job had delivered by a given time."""

    time: int
    delivered_bytes: int


@dataclass
class ChangeRecord:
    """The aftermath of one of the plan's changes. The time of what never happened is None."""

    happened: bool = False
    rerouted: int | None = None
    recovered: int | None = None
    before: dict[str, Tally] = field(default_factory=dict)
    after: dict[str, Tally] = field(default_factory=dict)
    """Each job's tally when it had recovered, or if it did not, when the routes had settled."""


@dataclass
class Records:
    """Everything that the lab measured in one run, apart from the time series in `SERIES`."""

    end: int
    """The time at which the last job ended."""
    jobs: dict[str, JobRecord]
    flows: dict[int, FlowRecord]
    warm: dict[str, Tally]
    """Each job's tally at the end of the warm-up. It is taken only if the plan has changes."""
    changes: list[ChangeRecord]
    routes: list[dict[int, Route]]
    """The route of each stream, by its number: at the start, and after each change's reroute."""
    at_warmup: list[PortCounters] | None
    """Each port's counters at the end of the warm-up, or None if the run ended first.

    These, `at_end` and `drained` all count from time zero.
    """
    at_end: list[PortCounters]
    drained: list[PortCounters]
    """Each port's counters after the packets that were in flight at the end had arrived."""
    still: bool
    """True if no packet was moving any more when `drained` was read."""
    rules: RuleCounts
    backend: str
    nic_backend: str
    sample_interval: int
    """The longest mean time between samples."""
    versions: dict[str, str]
    warnings: list[str] = field(default_factory=list)
    distortions: list[str] = field(default_factory=list)
    """The ways in which the emulator itself affected the packets."""


@dataclass(frozen=True)
class Seat:
    """The user's terminal, and what else the lab needs to know to open an interactive prompt."""

    at_a_terminal: bool
    term: str
    size: tuple[int, int]
    """The terminal's rows and columns."""
    mtu: int
    """The largest MTU that every link carries."""


_Parcel = TypeVar("_Parcel", Order, Records, Seat)


def save(work: Path, parcel: Order | Records | Seat) -> None:
    """Leave an order, records or a seat in the work directory, for the other end."""
    with (work / type(parcel).__name__).open("wb") as file:
        PluginPickler(file).dump(parcel)


def load(work: Path, kind: type[_Parcel]) -> _Parcel:
    """Read what the other end left. Records may have been stored, so they can hold no code."""
    with (work / kind.__name__).open("rb") as file:
        parcel: _Parcel = (_OnlyRecords if kind is Records else pickle.Unpickler)(file).load()
    return parcel


class _OnlyRecords(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if (module, name) == ("collections", "Counter"):
            return Counter
        own = globals().get(name)
        if (
            module == __name__
            and isinstance(own, type)
            and own.__module__ == module
            and name[0] != "_"
        ):
            return own
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a run's records")
