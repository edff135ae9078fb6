"""Workloads between pairs of endpoints: flows, checkpoints, dataset reads, serving and probes."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from testbed.scenario.endpoints import Endpoint, Selection, Sites, Zone, network_of, select
from testbed.scenario.fields import Count, Message, Name, NetworkName, Period, Time
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.workloads.sending import Traffic
from testbed.support.units import Amount
from topologies.site import GPU_NETWORK

Pair = tuple[Endpoint, Endpoint]


class Pairwise(Traffic):
    endings: ClassVar[tuple[str, str, str]] = ("count", "duration", "until")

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
        given = [key for key in self.endings if getattr(self, key) is not None]
        if len(given) != 1:
            cause = f"it has {' and '.join(given)}" if given else "nothing says when it ends"
            raise Problem(
                tuple(given[1:2]), cause, "Give one of {}, {} and {}.".format(*self.endings)
            )
        return self

    def zones(self, sites: Sites, path: KeyPath = ()) -> tuple[Zone, Zone]:
        """Where the two ends are. Raises a Problem if they cannot be paired."""
        ends = self._ends(sites, path)
        network = network_of([("from", ends[0]), ("to", ends[1])], self.network, sites, path)
        self._check_counts(len(ends[0]), len(ends[1]), (*path, "to"))
        if not any(self._apart(pair, network) for pair in self._match(*ends)):
            what = "node" if ends[0].group else "GPU" if network == GPU_NETWORK else "server"
            raise Problem((*path, "to"), f"a {what} would send to itself", "Name another endpoint.")
        return Zone(ends[0].site, network, ends[0].group), Zone(
            ends[1].site, network, ends[1].group
        )

    def pairs(self, sites: Sites) -> Iterator[Pair]:
        """Each `from` with its `to`. A wildcard does not pair a host with itself."""
        network = self.zones(sites)[0].network
        return (pair for pair in self._match(*self._ends(sites)) if self._apart(pair, network))

    def width(self, sites: Sites) -> int:
        """The number of endpoints on the larger side."""
        return max(map(len, self._ends(sites)))

    def _ends(self, sites: Sites, path: KeyPath = ()) -> tuple[Selection, Selection]:
        return (
            select(self.source, sites, (*path, "from")),
            select(self.destination, sites, (*path, "to")),
        )

    @staticmethod
    def _apart(pair: Pair, network: str) -> bool:
        """On a side network, the GPUs of a server share one host."""
        one, other = pair
        shared = network != GPU_NETWORK and isinstance(one[1], int)
        return one[:2] != other[:2] if shared else one != other

    def _check_counts(self, sources: int, destinations: int, path: KeyPath) -> None:
        """Any numbers can be paired, unless a kind says otherwise."""

    def _match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """By index. The fewer are dealt to the more in turn."""
        pairs = zip(itertools.cycle(sources), itertools.cycle(destinations))
        return itertools.islice(pairs, max(len(sources), len(destinations)))


class Flow(Pairwise):
    endings = ("size", "duration", "until")

    kind: Literal["flow"]
    size: Message | None = None

    def _check_counts(self, sources: int, destinations: int, path: KeyPath) -> None:
        if min(sources, destinations) > 1 and sources != destinations:
            raise Problem(
                path,
                f"wildcards pair by index, but there are {sources} senders and {destinations} "
                "receivers",
                "Name one endpoint on either side, or the same number on both.",
            )


class Checkpoint(Pairwise):
    kind: Literal["checkpoint"]
    size: Message = Field(examples=["64MB"])
    period: Period = Field(examples=["10ms"])
    count: Count | None = None

    def _match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """Each writer saves once, however many nodes could take it."""
        return zip(sources, itertools.cycle(destinations))


class Dataset(Pairwise):
    kind: Literal["dataset"]
    size: Message = Field(examples=["64MB"])
    period: Period | None = None
    count: Count | None = None

    def _match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        return zip(itertools.cycle(sources), destinations)


class Serving(Pairwise):
    kind: Literal["serving"]
    requests_per_second: Annotated[float, Field(ge=1e-3, le=1e9)] = Field(examples=["10000"])
    request: Message = Amount(1e3, "B")
    response: Message = Field(examples=["100kB"])
    service: Time = 0.0
    count: Count | None = None

    def _match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        return itertools.product(sources, destinations)


class Probe(Pairwise):
    kind: Literal["probe"]
    size: Message = Amount(64, "B")
    period: Period = 20e-6
    count: Count | None = None
