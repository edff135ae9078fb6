"""The interface of a workload kind: what the rest of fabriclab may ask of any workload.

The planner, capacity, results and comparisons call these methods, and never ask which kind they
have. Most kinds subclass `pairs.PairWorkload` or `ranked.ComputingWorkload` instead of this.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, get_args

from pydantic import model_validator

from testbed.collectives.likeness import Seating
from testbed.collectives.messages import Messages
from testbed.collectives.nccl.bounds import IdlePath
from testbed.collectives.registry import Collectives
from testbed.contract import frames
from testbed.contract.connections import Bond
from testbed.contract.jobs import Job, Peer, Step
from testbed.contract.scale import Nanos, Scale
from testbed.scenario.endpoints import Endpoint, Gpu, Pair, Sites, Zone, along_rails
from testbed.scenario.fields import Model, Time
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.workloads.placement import RankRequest
from testbed.scenario.workloads.sending import Sending, with_inheritance
from testbed.support.documents import Json
from testbed.support.units import Amount
from topologies.site import GPU_NETWORK

FEW_PACKETS = 4
"""The packet count below which headers cost a shrunk message noticeably more than a real one."""
FEW_PACKETS_WARNING = "weigh more than in production"
"""The words by which to know a warning that shrinking has left a job too few packets."""
TOO_SMALL = "each message would be less than one byte"
_WRITERS_PER_RANK = 3

Figures = Mapping[str, object]
"""A workload's own entries in the summary, by their keys."""
SortOf = Callable[[Endpoint], Hashable]
"""A function that gives equal values for hosts that edge rules and domains treat alike."""
IdlePathOf = Callable[[Gpu, Gpu], IdlePath]
"""A function that gives the way from one GPU to another."""


class ProgramHosts(NamedTuple):
    """The host on which a user's program runs, and the hosts that it talks to."""

    network: str
    host: Endpoint
    others: list[Endpoint]


class JobPart(NamedTuple):
    """The ranks of a job that are emulated, where those are not all."""

    whole: "Context"
    numbers: Mapping[int, int]
    """The emulated number of each such rank, by its number in the whole job."""


@dataclass(frozen=True)
class Context:
    """The facts of its scenario that a workload is given."""

    name: str
    version: int
    sites: Sites
    mtu: int
    seed: str
    """The seed of its own random numbers, which does not depend on its name."""
    workloads: Mapping[str, "Workload"]
    collectives: Collectives
    gpus: Sequence[Gpu]
    """The GPU of each of its ranks. It is empty for a workload without ranks."""
    hosts: ProgramHosts | None
    """A program's host and the hosts that it names or is named by, or None for other workloads."""
    part: JobPart | None = None
    fold: int | None = None
    """The number of identical layers in one step of a run, in which like calls then go as one.

    With 0 every call is a step of its own. With None the steps are only to be counted.
    """

    @property
    def whole(self) -> "Context":
        """The workload's context in the scenario as it was written."""
        return self.part.whole if self.part else self

    def seating(self, group: Iterable[int]) -> Seating:
        """Say where some of its ranks are."""
        linked = tuple(name for name, site in self.sites.items() if site.scale_up)
        return Seating(tuple(self.gpus[rank] for rank in group), linked, along_rails(self.sites))

    @property
    def path(self) -> KeyPath:
        """The path of the workload's keys in the scenario, for a `Problem`."""
        return "workloads", self.name

    def in_bytes(self, size: Amount) -> float:
        """Turn a size from the scenario, which may be in packets, into bytes."""
        return size.value * (frames.largest_frame(self.mtu) if size.unit == "pkt" else 1)

    def check_message(
        self, scale: Scale, size: float, key: KeyPath, lumped: float = 1
    ) -> list[str]:
        """Refuse a message whose emulated size is nothing, and warn of one of a few packets.

        `lumped` is the number of production's messages that it stands for.
        """
        if size < 1:
            lower = ", or lower scale.shrink." if scale.shrink > 1 else "."
            raise Problem(key, TOO_SMALL, f"Raise it{lower}")
        if scale.shrink > 1 and size < FEW_PACKETS * self.mtu:
            return [
                f"After shrinking, each message of {self.name} is {size / self.mtu:.2g} packets, "
                f"so whole packets and headers {FEW_PACKETS_WARNING}. "
                + scale.advice((size - 1) / lumped / (FEW_PACKETS * self.mtu))
            ]
        return []


class JobBuilder(Protocol):
    """The planner's services with which a workload makes its job."""

    scale: Scale
    start: Nanos
    steps: Sequence[Step]
    """The steps that the workload's `steps_for` returned."""
    idle_path: IdlePathOf
    link_changes: tuple[Nanos, ...]
    """The times at which events change links."""

    def connect(
        self,
        ends: Pair,
        network: str = GPU_NETWORK,
        ranks: tuple[int, int] | None = None,
        tag: str = "",
        for_credits: bool = False,
    ) -> int:
        """Add a connection and give its number. `tag` tells apart those with the same ends."""

    def longest_rtt(self, connection: int) -> Nanos:
        """Give a bound on a connection's round trip."""

    def bond(self, end: Endpoint, network: str) -> Bond:
        """Give the ports of an endpoint's host on a network."""

    def peer(self, host: Endpoint, other: Endpoint, network: str) -> Peer:
        """Say how a program on one host reaches another."""

    def address(self, bond: Bond, port: int) -> str:
        """Give the IP address of one port of a bond."""


@dataclass(frozen=True)
class Demand:
    """The traffic of one round of a workload, in production units, for the capacity plan."""

    endpoints: Sequence[Endpoint]
    """The endpoints that the numbers in `messages` and `steps` refer to."""
    network: str = GPU_NETWORK
    messages: Sequence[Messages] = ()
    """The messages of one round. Their size is zero if the workload takes any rate it can get."""
    steps: Sequence[Step] = ()
    rounds: float | None = None
    """The number of rounds in a run, or None if that depends on how the run goes."""
    rounds_per_s: float | None = None
    """The rate of a steady workload, or None if it sends each round as fast as it can."""
    period_s: float | None = None
    """The time from one round to the next, if it repeats but is not steady."""
    idle_rounds: int = 0
    """The number of extra rounds that the workload sends before time zero."""

    def rounds_in(self, window_s: float) -> float:
        """Give the number of rounds that must fit in a window of this length."""
        return self.rounds_per_s * window_s if self.rounds_per_s else 1


class Measured(Protocol):
    """A run's measurements of one workload. Each method gives a group of the summary's keys."""

    scale: Scale

    @property
    def iteration_s(self) -> float:
        """The mean time of its iterations, or NaN if it failed."""

    @property
    def compute_s(self) -> float:
        """The mean time that its iterations would take if messages took no time."""

    @property
    def idle_s(self) -> float:
        """The part of `compute_s` in which the average rank would wait for others."""

    def exposed_s(self) -> Mapping[str, float]:
        """Divide the time beyond `compute_s` among the kinds of parallelism."""

    def iterations(self) -> Figures:
        """Give the count and the times of its iterations, and the bytes between sites in each."""

    def requests(self) -> Figures:
        """Give the count and the latency of its requests."""

    def probes(self) -> Figures:
        """Give the delays of its requests on the idle network and on the loaded one."""

    def library(self) -> Figures:
        """Name its collective library, and list what NCCL chose."""

    def program(self) -> Figures:
        """Give a program's time, exit status and output, and blank what the lab cannot count."""


class Headline(NamedTuple):
    """The one figure of a workload by which comparisons and sweeps judge it."""

    keys: tuple[str, ...] = ("time_s",)
    """The path to the figure within the workload's summary."""
    lower_is_better: bool | None = True
    """True if a lower figure is better, false if a higher one is, and None if neither is."""


class Workload(Model, ABC):
    """A workload's keys, and what follows from them. `kind` must be a `Literal` of its name."""

    runs_program: ClassVar[bool] = False
    """True if it runs a user's program, whose sockets and traffic are not known ahead."""
    reads_files: ClassVar[bool] = False
    """True if its result depends on files, whose contents a saved scenario does not hold."""
    is_load: ClassVar[bool] = True
    """True if it loads the network. One that only measures leaves the network counted as idle."""
    counts_gpus: ClassVar[bool] = False
    """True if a site's `gpus_per_rank` changes its times."""
    path_keys: ClassVar[Mapping[str, str | None]] = {}
    """The keys that hold file paths, each with its default. The loader makes them absolute."""
    endings: ClassVar[tuple[str, ...]] = ()
    """The keys that can say when it ends, of which the first needs no other workload."""

    kind: str
    start: Time = 0.0

    @classmethod
    def kind_names(cls, collectives: Collectives) -> Iterable[str]:
        """List the values of `kind` that this class stands for."""
        return get_args(cls.model_fields["kind"].annotation)

    @classmethod
    def is_path(cls, text: str) -> bool:
        """Tell whether a value of one of its `path_keys` is a path, and not a preset's name."""
        return True

    @property
    @abstractmethod
    def sending(self) -> Sending:
        """The workload's class, transport and congestion control."""

    @property
    def dci_sending(self) -> Sending | None:
        """The sending settings of its connections between sites, or None if they use `sending`."""
        return None

    @property
    def has_layers(self) -> bool:
        """True if a run may take several of its identical layers in one step."""
        return False

    @property
    def awaited(self) -> str | None:
        """The workload whose end stops this one."""
        return None

    @property
    def may_be_staggered(self) -> bool:
        """True if the scenario's `stagger` may delay its start."""
        return True

    @property
    def timed_end_s(self) -> float | None:
        """The time at which it ends, if it measures only from the warm-up to then, or else None."""
        return None

    def rank_request(self) -> RankRequest | None:
        """Say which GPUs it wants, if it has ranks."""
        return None

    def program_hosts(
        self, sites: Sites, gpus: Sequence[Gpu], path: KeyPath
    ) -> ProgramHosts | None:
        """Say where its program runs and which hosts that names. `gpus` are those of its ranks."""
        return None

    @abstractmethod
    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        """List the pairs of zones that it may connect. Raises a Problem if its ends are wrong."""

    @abstractmethod
    def sample_pairs(self, context: Context, sort_of: SortOf) -> Iterable[Pair]:
        """Give at least one sender and receiver for each sort of connection that it may open."""

    def width(self, context: Context) -> int:
        """Give the number of hosts that may send at once."""
        return 1

    def flows_in_step(self, context: Context) -> int:
        """Give the number of its connections that share a bottleneck for all their time."""
        return 1

    def writers(self, context: Context) -> int:
        """Estimate the load of its TCP writes, as a number of steady senders.

        Where system calls take time, the planner dilates it further for more of them.
        """
        return _WRITERS_PER_RANK * self.width(context)

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        """Raise a Problem if it cannot run at this scale, and otherwise give its warnings."""
        return ()

    def steps_for(self, context: Context, scale: Scale, warnings: list[str]) -> list[Step]:
        """List the steps of one iteration, if it has ranks."""
        return []

    def omissions(self, context: Context, steps: Sequence[Step], path: IdlePathOf) -> Iterable[str]:
        """Warn of what its library leaves out that matters, and of the keys that it ignores."""
        return ()

    @abstractmethod
    def emulated_bytes(
        self, context: Context, scale: Scale, steps: Sequence[Step], slowest_bps: float
    ) -> float:
        """Estimate what it sends in a run, on the low side, without listing its transfers."""

    @abstractmethod
    def job(self, context: Context, builder: JobBuilder) -> Job:
        """Open its connections, and say what the lab is to send on them."""

    @abstractmethod
    def demand(self, context: Context) -> Demand | None:
        """Describe one round of its traffic, or give None if that is not known ahead."""

    def identical_layers(self, context: Context) -> int:
        """Give the most layers that one of its steps can stand for, if it `has_layers`."""
        return 0

    def periods(self, context: Context) -> Sequence[int]:
        """List the numbers of neighbouring ranks after which its ranks' roles repeat."""
        return ()

    def singled_out(self, context: Context) -> list[str]:
        """Name the endpoints of which at least one host each must be emulated."""
        return []

    def scaled_down(
        self, rename: Callable[[str], str], fewer: float, lighter: float
    ) -> Self | None:
        """Give its keys for a smaller cluster, or None if it can run only in the whole.

        `rename` gives an endpoint's name there, where it has `fewer` times fewer senders. Its
        traffic is to be `lighter` times less.
        """
        return None

    def twice_the_load(self) -> Mapping[str, object]:
        """Give the dotted keys and values that double its load, or none if no keys can."""
        size = getattr(self, "size", None)
        return {"size": size.doubled} if self.is_load and isinstance(size, Amount) else {}

    def in_one_site(self, context: Context) -> Json | None:
        """Give the keys to change for a run in one site, if it is to be set beside one."""
        return None

    def planned_figures(self, context: Context) -> Figures:
        """Give its own entries in the capacity document."""
        return {}

    def figures(self, context: Context, measured: Measured) -> Figures:
        """Give its own entries in the summary, beside those that every workload has."""
        return {}

    def headline(self, context: Context) -> Headline:
        """Name the figure by which it is judged."""
        return Headline()


class Traffic(Sending, Workload):
    """A workload whose messages the lab's own NICs send."""

    dci: Sending | None = None
    """The sending settings of connections between sites, if they differ from the others'."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_and_inheritance(cls, data: Any) -> Any:
        return with_inheritance(data)

    @property
    def sending(self) -> Sending:
        return self

    @property
    def dci_sending(self) -> Sending | None:
        return self.dci


def two_of_each_sort(ends: Iterable[Endpoint], sort_of: SortOf) -> list[Endpoint]:
    """Pick up to two hosts of each sort, since hosts of one sort may talk to each other."""
    by_sort: dict[Hashable, list[Endpoint]] = {}
    for end in ends:
        by_sort.setdefault(sort_of(end), []).append(end)
    return [end for alike in by_sort.values() for end in alike[:2]]
