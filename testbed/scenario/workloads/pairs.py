"""The base of workloads between pairs of endpoints, such as flows, checkpoints and probes.

A kind adds its keys and names its `pattern`. The rest of `Workload` is provided here.
"""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from testbed.contract.jobs import Job, Step
from testbed.contract.scale import Scale
from testbed.scenario.endpoints import Pair, Selection, Zone, network_of, select, sender_label
from testbed.scenario.fields import Name, NetworkName, Period
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import (
    Context,
    Demand,
    Figures,
    Headline,
    JobBuilder,
    Measured,
    SortOf,
    Traffic,
)
from testbed.scenario.workloads.patterns import Pairing, Pattern
from testbed.support.units import Amount
from topologies.site import GPU_NETWORK


class PairWorkload(Traffic):
    """A workload that pairs the endpoints of `from` with those of `to`."""

    endings: ClassVar[tuple[str, ...]] = ("count", "duration", "until")
    measures_latency: ClassVar[bool] = False
    """True if its messages are so short that shrinking distorts their latency, not their size."""

    source: str = Field(alias="from", examples=["east/0"])
    destination: str = Field(alias="to", examples=["west/0"])
    network: NetworkName | None = None
    duration: Period | None = None
    until: Name | None = None

    @field_validator("source", "destination", mode="before")
    @classmethod
    def _one_endpoint(cls, text: object) -> object:
        if isinstance(text, list):
            raise ValueError("this takes one endpoint. For several, write east/0-3/* or east/*.")
        return text

    @model_validator(mode="after")
    def _one_way_to_end(self) -> Self:
        given = [key for key in self.endings if getattr(self, key, None) is not None]
        if len(given) != 1:
            cause = f"it has {' and '.join(given)}" if given else "nothing says when it ends"
            *others, last = (key for key in self.endings if hasattr(self, key))
            advice = f"Give one of {', '.join(others)} and {last}."
            raise Problem(tuple(given[1:2]), cause, advice)
        return self

    @abstractmethod
    def pattern(self, context: Context) -> Pattern:
        """Say what each pair sends."""

    def match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """Pair the endpoints. By default that is by index, with the fewer dealt round in turn."""
        pairs = zip(itertools.cycle(sources), itertools.cycle(destinations))
        return itertools.islice(pairs, max(len(sources), len(destinations)))

    def pairing(self, context: Context) -> Pairing:
        """Find its endpoints and its network. A wildcard does not pair a host with itself."""
        path, sites = context.path, context.sites
        sources = select(self.source, sites, (*path, "from"))
        destinations = select(self.destination, sites, (*path, "to"))
        network = network_of([("from", sources), ("to", destinations)], self.network, sites, path)

        def pairs() -> Iterator[Pair]:
            matched = self.match(sources, destinations)
            return (
                (a, b) for a, b in matched if sender_label(a, network) != sender_label(b, network)
            )

        return Pairing(context, network, sources, destinations, pairs, self.duration, self.until)

    @property
    def awaited(self) -> str | None:
        return self.until

    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        _, network, one, other, pairs, *_ = self.pairing(context)
        if not any(pairs()):
            what = "node" if one.group else "GPU" if network == GPU_NETWORK else "server"
            cause = f"a {what} would send to itself"
            raise Problem((*context.path, "to"), cause, "Name another endpoint.")
        return [(Zone(one.site, network, one.group), Zone(other.site, network, other.group))]

    def sample_pairs(self, context: Context, sort_of: SortOf) -> Iterable[Pair]:
        pairs = self._candidates(self.pairing(context), sort_of)
        distinct = list({(sort_of(a), sort_of(b)): (a, b) for a, b in pairs}.values())
        return distinct + [(b, a) for a, b in distinct if self.pattern(context).sends_both_ways]

    def _candidates(self, pairing: Pairing, sort_of: SortOf) -> Iterable[Pair]:
        return pairing.pairs()

    def width(self, context: Context) -> int:
        return self.pairing(context).width

    def flows_in_step(self, context: Context) -> int:
        return self.width(context)

    def writers(self, context: Context) -> int:
        return self.width(context)

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        if not self.measures_latency:
            size, key = self.pattern(context).main_bytes, (*context.path, "size")
            return context.check_message(scale, scale.size(size), key) if size else []
        if scale.shrink == 1:
            return []
        return [
            f"After shrinking, a packet of {context.name} can wait behind one that lasts "
            f"{scale.shrink:g} times too long, so short latencies read high. {scale.advice(0)}"
        ]

    def emulated_bytes(
        self, context: Context, scale: Scale, steps: Sequence[Step], slowest_bps: float
    ) -> float:
        """Estimate the bytes that it sends in a run, counting each message as at least a packet."""
        pattern = self.pattern(context)
        if (messages := pattern.message_count(self.pairing(context))) is None:
            return scale.size(slowest_bps / 8 * (self.duration or 0))
        return messages * max(scale.size(pattern.main_bytes or 0), context.mtu)

    def job(self, context: Context, builder: JobBuilder) -> Job:
        return self.pattern(context).job(self.pairing(context), builder)

    def demand(self, context: Context) -> Demand:
        return self.pattern(context).demand(self.pairing(context))

    def singled_out(self, context: Context) -> list[str]:
        return [self.source, self.destination]

    def scaled_down(self, rename: Callable[[str], str], fewer: float, lighter: float) -> Self:
        keys: dict[str, object] = {
            "source": rename(self.source),
            "destination": rename(self.destination),
        }
        if self.is_load and isinstance(size := getattr(self, "size", None), Amount):
            keys["size"] = Amount(size.value * fewer / lighter, size.unit)
        return self.model_copy(update=keys)

    def figures(self, context: Context, measured: Measured) -> Figures:
        return self.pattern(context).figures(measured)

    def headline(self, context: Context) -> Headline:
        return self.pattern(context).headline
