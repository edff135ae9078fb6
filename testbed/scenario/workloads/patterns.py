"""The patterns of traffic between pairs of hosts: transfers, bursts, and requests with responses.

A `PairWorkload` names its pattern in production units. Its job, its demand in the capacity plan
and its count of packets all follow from that, so they cannot disagree.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from testbed.collectives.messages import Messages
from testbed.contract.jobs import CheckpointJob, ExchangeJob, FlowJob, Job
from testbed.contract.scale import Bytes, Nanos, Scale
from testbed.scenario.endpoints import Endpoint, Pair, Selection
from testbed.scenario.workloads.base import Context, Demand, Figures, Headline, JobBuilder, Measured

LATENCY = Headline(("latency_s", "p99"))


class Pairing(NamedTuple):
    """The pairs that a pattern runs on, and for how long."""

    context: Context
    network: str
    sources: Selection
    destinations: Selection
    pairs: Callable[[], Iterable[Pair]]
    """A function that lists the pairs, since a large scenario may have too many to hold."""
    duration_s: float | None
    until: str | None

    @property
    def width(self) -> int:
        """The number of endpoints on the larger side."""
        return max(len(self.sources), len(self.destinations))

    def connect(self, builder: JobBuilder, *, back: bool = False) -> tuple[int, ...]:
        """Open a connection for each pair, from its source or else `back` to it."""
        if back:
            return tuple(
                builder.connect((b, a), self.network, tag="/back") for a, b in self.pairs()
            )
        return tuple(builder.connect(pair, self.network) for pair in self.pairs())

    def duration(self, scale: Scale) -> Nanos | None:
        """Give its duration in emulated time, if it has one."""
        return scale.time(self.duration_s) if self.duration_s else None

    def numbered(self) -> tuple[list[Endpoint], range, range]:
        """List both ends of every pair, with the indices of the sources and the destinations."""
        ends = [end for pair in self.pairs() for end in pair]
        return ends, range(0, len(ends), 2), range(1, len(ends), 2)


class Pattern(ABC):
    """The traffic of each pair of a workload. Its methods back their namesakes in `Workload`."""

    @abstractmethod
    def job(self, pairing: Pairing, builder: JobBuilder) -> Job: ...

    @abstractmethod
    def demand(self, pairing: Pairing) -> Demand: ...

    @property
    @abstractmethod
    def main_bytes(self) -> float | None:
        """The size of the messages that carry its data, or None if they have no end."""

    @abstractmethod
    def message_count(self, pairing: Pairing) -> float | None:
        """Give the number of data messages in a run, or None if it sends all the path can take."""

    @property
    def sends_both_ways(self) -> bool:
        """True if its destinations send data too, so that edge rules may sort that differently."""
        return False

    def figures(self, measured: Measured) -> Figures:
        return {}

    @property
    def headline(self) -> Headline:
        return Headline()


@dataclass(frozen=True)
class Transfers(Pattern):
    """Each source sends one message, or without a size all that it can until it is stopped."""

    size_bytes: float | None

    def job(self, pairing: Pairing, builder: JobBuilder) -> Job:
        return FlowJob(
            name=pairing.context.name,
            start=builder.start,
            duration=pairing.duration(builder.scale),
            until=pairing.until,
            connections=pairing.connect(builder),
            size=at_least_a_byte(builder.scale, self.size_bytes) if self.size_bytes else None,
        )

    def demand(self, pairing: Pairing) -> Demand:
        ends, sources, destinations = pairing.numbered()
        there = Messages(sources, destinations, self.size_bytes or 0)
        return Demand(ends, pairing.network, [there], rounds=1 if self.size_bytes else None)

    @property
    def main_bytes(self) -> float | None:
        return self.size_bytes

    def message_count(self, pairing: Pairing) -> float | None:
        return pairing.width if self.size_bytes else None

    @property
    def headline(self) -> Headline:
        return Headline() if self.size_bytes else Headline(("goodput_bps",), lower_is_better=False)


@dataclass(frozen=True)
class Bursts(Pattern):
    """All sources send one message together in every period, `count` times or until stopped."""

    size_bytes: float
    period_s: float
    count: int | None = None

    def job(self, pairing: Pairing, builder: JobBuilder) -> Job:
        return CheckpointJob(
            name=pairing.context.name,
            start=builder.start,
            duration=pairing.duration(builder.scale),
            until=pairing.until,
            connections=pairing.connect(builder),
            size=at_least_a_byte(builder.scale, self.size_bytes),
            period=max(builder.scale.time(self.period_s), Nanos(1)),
            count=self.count,
        )

    def demand(self, pairing: Pairing) -> Demand:
        ends, sources, destinations = pairing.numbered()
        timed = pairing.duration_s and math.ceil(round(pairing.duration_s / self.period_s, 9))
        there = Messages(sources, destinations, self.size_bytes)
        return Demand(
            ends, pairing.network, [there], rounds=self.count or timed, period_s=self.period_s
        )

    @property
    def main_bytes(self) -> float:
        return self.size_bytes

    def message_count(self, pairing: Pairing) -> float:
        return (self.count or (pairing.duration_s or 0) / self.period_s) * pairing.width

    def figures(self, measured: Measured) -> Figures:
        return measured.iterations()


@dataclass(frozen=True)
class Requests(Pattern):
    """Each source asks its destination once a period, or else as soon as it has the last answer."""

    request_bytes: float
    response_bytes: float
    period_s: float | None = None
    count: int | None = None
    """The number of requests that each pair makes, or None if it goes on until it is stopped."""
    destination_asks: bool = False
    """True if the roles are swapped, so that the responses go from source to destination."""
    idle_requests: int = 0
    """The number of extra requests that each pair makes before time zero, on the idle network."""

    def job(self, pairing: Pairing, builder: JobBuilder) -> Job:
        scale, context = builder.scale, pairing.context
        there, back = pairing.connect(builder), pairing.connect(builder, back=True)
        period = max(scale.time(self.period_s), 1) if self.period_s else None
        lead_in = self.idle_requests * (period or 0) + max(map(builder.longest_rtt, there))
        return ExchangeJob(
            name=context.name,
            start=builder.start,
            duration=pairing.duration(scale),
            until=pairing.until,
            lead_in=Nanos(lead_in if self.idle_requests else 0),
            connections=back if self.destination_asks else there,
            returns=there if self.destination_asks else back,
            request=at_least_a_byte(scale, self.request_bytes),
            response=at_least_a_byte(scale, self.response_bytes),
            count=self.count,
            period=period,
            seed=context.seed,
            idle_requests=self.idle_requests,
        )

    def demand(self, pairing: Pairing) -> Demand:
        ends, sources, destinations = pairing.numbered()
        there, back = (self.request_bytes, self.response_bytes)[
            :: -1 if self.destination_asks else 1
        ]
        period_s, duration_s = self.period_s, pairing.duration_s
        return Demand(
            ends,
            pairing.network,
            [Messages(sources, destinations, there), Messages(destinations, sources, back)],
            rounds=self.count or (period_s and duration_s and round(duration_s / period_s, 9)),
            rounds_per_s=1 / period_s if period_s else None,
            idle_rounds=self.idle_requests,
        )

    @property
    def main_bytes(self) -> float:
        return (
            self.response_bytes
            if self.destination_asks
            else max(self.request_bytes, self.response_bytes)
        )

    @property
    def sends_both_ways(self) -> bool:
        return not self.destination_asks

    def message_count(self, pairing: Pairing) -> float | None:
        if not (self.count or self.period_s):
            return None
        each = self.count or (pairing.duration_s or 0) / (self.period_s or 1)
        return each * pairing.width

    def figures(self, measured: Measured) -> Figures:
        return measured.probes() if self.idle_requests else measured.requests()

    @property
    def headline(self) -> Headline:
        return LATENCY


def at_least_a_byte(scale: Scale, size_bytes: float) -> Bytes:
    """Shrink a message, but never to nothing."""
    return max(scale.size(size_bytes), Bytes(1))
