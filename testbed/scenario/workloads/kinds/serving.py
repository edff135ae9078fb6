"""`kind: serving`: inference requests that arrive at random, from any client to any server.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field

from testbed.collectives.messages import Messages
from testbed.contract.jobs import ExchangeJob, Job
from testbed.scenario.endpoints import Pair, Selection, sender_label
from testbed.scenario.fields import Count, Message, Time
from testbed.scenario.workloads.base import (
    Context,
    Demand,
    Figures,
    Headline,
    JobBuilder,
    Measured,
    SortOf,
    two_of_each_sort,
)
from testbed.scenario.workloads.pairs import PairWorkload
from testbed.scenario.workloads.patterns import (
    LATENCY,
    Pairing,
    Pattern,
    at_least_a_byte,
)
from testbed.support.units import Amount


class Serving(PairWorkload):
    """Requests with Poisson arrivals, each on a pair that is picked at random."""

    measures_latency = True

    kind: Literal["serving"]
    requests_per_second: Annotated[float, Field(ge=1e-3, le=1e9)] = Field(examples=["10000"])
    request: Message = Amount(1e3, "B")
    response: Message = Field(examples=["100kB"])
    service: Time = 0.0
    count: Count | None = None

    def pattern(self, context: Context) -> Pattern:
        return _RandomRequests(
            self, context.in_bytes(self.request), context.in_bytes(self.response)
        )

    def match(self, sources: Selection, destinations: Selection) -> Iterable[Pair]:
        """Pair every client with every server."""
        return itertools.product(sources, destinations)

    def twice_the_load(self) -> Mapping[str, object]:
        keys = {"requests_per_second": 2 * self.requests_per_second}
        return keys | ({"count": 2 * self.count} if self.count else {})

    def scaled_down(self, rename: Callable[[str], str], fewer: float, lighter: float) -> Self:
        keys = {"requests_per_second": self.requests_per_second / lighter}
        keys |= {"count": math.ceil(self.count / lighter)} if self.count else {}
        return super().scaled_down(rename, fewer, lighter).model_copy(update=keys)

    def _candidates(self, pairing: Pairing, sort_of: SortOf) -> Iterator[Pair]:
        ends = (two_of_each_sort(each, sort_of) for each in (pairing.sources, pairing.destinations))
        return ((client, server) for client, server in itertools.product(*ends) if client != server)


@dataclass(frozen=True)
class _RandomRequests(Pattern):
    keys: Serving
    request_bytes: float
    response_bytes: float

    def job(self, pairing: Pairing, builder: JobBuilder) -> Job:
        scale, context = builder.scale, pairing.context
        return ExchangeJob(
            name=context.name,
            start=builder.start,
            duration=pairing.duration(scale),
            until=pairing.until,
            connections=pairing.connect(builder),
            returns=pairing.connect(builder, back=True),
            request=at_least_a_byte(scale, self.request_bytes),
            response=at_least_a_byte(scale, self.response_bytes),
            count=self.keys.count,
            period=scale.dilation * 1e9 / self.keys.requests_per_second,
            seed=context.seed,
            service=scale.time(self.keys.service),
            poisson=True,
        )

    def demand(self, pairing: Pairing) -> Demand:
        """Describe a round as one request, spread evenly over all the pairs that it might be on."""
        clients, servers = list(pairing.sources), list(pairing.destinations)
        asking, answering = range(len(clients)), range(len(clients), len(clients) + len(servers))
        hosts = Counter(sender_label(server, pairing.network) for server in servers)
        to_itself = sum(hosts[sender_label(client, pairing.network)] for client in clients)
        share = 1 / (len(clients) * len(servers) - to_itself)
        return Demand(
            clients + servers,
            pairing.network,
            [
                Messages(asking, answering, self.request_bytes, share, to_all=True),
                Messages(answering, asking, self.response_bytes, share, to_all=True),
            ],
            rounds=self.message_count(pairing) or None,
            rounds_per_s=self.keys.requests_per_second,
        )

    @property
    def main_bytes(self) -> float:
        return self.response_bytes

    @property
    def sends_both_ways(self) -> bool:
        return True

    def message_count(self, pairing: Pairing) -> float:
        return self.keys.count or (pairing.duration_s or 0) * self.keys.requests_per_second

    def figures(self, measured: Measured) -> Figures:
        return measured.requests()

    @property
    def headline(self) -> Headline:
        return LATENCY
