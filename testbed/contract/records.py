"""What passes between the host and the lab: the order, progress, and the raw measurements.

All of it lives in a work directory, which is removed once the run's tables are written.
`runner` and the engines are the host's end of it. Quantities are emulated ones.
"""

import pickle
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from testbed.contract.plan import Plan
from testbed.support import defaults
from testbed.support.plugin_modules import PluginPickler

WORK = "work"
LOGS = defaults.LOGS
PROGRESS = "progress"
"""One line per update: the stage's name, a tab, and the fraction done if it is known."""
ERROR = "error"
COMMANDS = "commands"
"""In the run directory. It has a folder for each command."""
STUCK = "stuck"
"""The engine leaves this before it interrupts a program that holds up the clock."""

PATIENCE_VARIABLE, PATIENCE_S = "FABRICLAB_PATIENCE_S", 120
TERMINAL_VARIABLE = "FABRICLAB_TERMINAL"
"""In the lab's environment: the device that the engine has joined to the user's terminal."""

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
    ),
    "queue_depths": ("port", "queue", "depth", "time"),
    "sender_samples": ("time", "flow", "rate", "window", "acknowledged"),
    "rtts": ("time", "flow", "rtt"),
    "tasks": ("job", "iteration", "step", "rank", "start", "end"),
    "requests": ("flow", "made", "arrived", "answered", "event"),
    "causes": ("cause", "stream", "start", "end", "first", "last"),
    "departures": ("stream", "last", "time", "final", "held", "recovering"),
}
"""Files of 64-bit integers, row after row, with their columns.

An event is a row of `causes`: a message, with the bytes of its stream that it spans, or a
computation, with its step and rank in their place. A departure is of a message's `final` packet or
of a resent one, and has the running totals of `traffic.roce.ledger`. TCP reports one as each
message arrives, dated a round trip earlier.
"""


@dataclass(frozen=True)
class Order:
    plan: Plan
    controller_python: str
    module: Path | None
    """Our qdisc, unless stock ones are to be used."""
    needs_module: str | None
    """Why stock qdiscs will not do if it fails to load."""
    computing_is_free: bool = False
    """It takes no time on the lab's clock."""


class QueueCounters(NamedTuple):
    """Running totals, and from `waiting` on, levels. Stock queues leave the defaults."""

    packets: int
    bytes: int
    drops: int
    marks: int
    threshold_drops: int = 0
    pool_drops: int = 0
    headroom_drops: int = 0
    wred_drops: int = 0
    paused: int = 0
    pauses: int = 0
    overflows: int = 0
    """Of this port's headroom, by what arrives through it. So is `headroom_peak`."""
    waiting: int = 0
    longest_pause: int = 0
    headroom_peak: int = 0

    def since(self, earlier: "QueueCounters") -> "QueueCounters":
        totals = self._fields.index("waiting")
        gained = (now - then for now, then in zip(self[:totals], earlier, strict=False))
        return QueueCounters(*gained, *self[totals:])


@dataclass(frozen=True)
class PortCounters:
    queues: list[QueueCounters]
    delivered: int
    """Packets that came off the far end of the wire."""
    lost: int
    on_the_wire: int
    policed: int

    @property
    def in_flight(self) -> int:
        return self.on_the_wire + sum(queue.waiting for queue in self.queues)

    def since(self, earlier: "PortCounters") -> "PortCounters":
        queues = list(map(QueueCounters.since, self.queues, earlier.queues))
        delivered, lost = self.delivered - earlier.delivered, self.lost - earlier.lost
        return PortCounters(
            queues, delivered, lost, self.on_the_wire, self.policed - earlier.policed
        )


@dataclass(frozen=True)
class FlowRecord:
    end: int
    delivered_bytes: int
    completed: bool
    data_packets: int
    retransmits: int
    timeouts: int
    naks: int
    cnps: int


@dataclass(frozen=True)
class JobRecord:
    end: int
    iterations: list[tuple[int, int]]
    last_events: list[int]
    """What ended each iteration, or a flow of a given size."""
    failure: tuple[int | None, str] | None
    """The connection that failed first, if one did, and why."""
    unreachable: list[int]
    """The connections that had no route when it ended."""
    isolated: bool
    """Whether that was the doing of the policy's domains."""
    exit_status: int | None = None
    """Of a program that ended by itself. A signal counts as in a shell."""


class Route(NamedTuple):
    queue: int
    shares: dict[int, float]
    """Of a stream's data, by port, roughly in the order crossed."""


class RuleCounts(NamedTuple):
    """What the controller read from the switches."""

    packets: Counter[tuple[str, int, str, int]]
    """By switch, and `controllers.edge.Counter`, like `bytes`."""
    bytes: Counter[tuple[str, int, str, int]]
    blocked: Counter[str]
    """By switch."""

    def since(self, earlier: "RuleCounts") -> "RuleCounts":
        return RuleCounts(
            self.packets - earlier.packets,
            self.bytes - earlier.bytes,
            self.blocked - earlier.blocked,
        )


class Tally(NamedTuple):
    """What one job had delivered by a time."""

    time: int
    delivered_bytes: int


@dataclass
class ChangeRecord:
    """What followed one of the plan's changes. What never happened is None."""

    happened: bool = False
    rerouted: int | None = None
    recovered: int | None = None
    before: dict[str, Tally] = field(default_factory=dict)
    after: dict[str, Tally] = field(default_factory=dict)
    """When each job had recovered, or if it did not, when the routes had settled."""


@dataclass
class Records:
    end: int
    """When the last job ended."""
    jobs: dict[str, JobRecord]
    flows: dict[int, FlowRecord]
    warm: dict[str, Tally]
    """Taken at the end of the warm-up, if there are changes."""
    changes: list[ChangeRecord]
    routes: list[dict[int, Route]]
    """By stream: at the start, and once each change has been routed round."""
    at_warmup: list[PortCounters] | None
    """Like the next two, counted from time zero. None if the run ended first."""
    at_end: list[PortCounters]
    drained: list[PortCounters]
    """After the packets that were in flight at the end had arrived."""
    still: bool
    """Whether nothing was moving by then."""
    rules: RuleCounts
    backend: str
    sample_interval: int
    """The longest mean time between samples."""
    versions: dict[str, str]
    warnings: list[str] = field(default_factory=list)
    distortions: list[str] = field(default_factory=list)
    """Ways in which the emulator itself affected the packets."""


@dataclass(frozen=True)
class Seat:
    """Where the user of a prompt sits."""

    at_a_terminal: bool
    term: str
    size: tuple[int, int]
    """Rows and columns."""
    mtu: int
    """The largest that every link carries."""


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
