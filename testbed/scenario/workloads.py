"""The `workloads` section."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, SerializeAsAny, model_validator

from testbed.scenario.endpoints import Gpu, Selection, select
from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    POSITIVE,
    Count,
    Dscp,
    Model,
    Name,
    Period,
    Size,
    Time,
)
from testbed.scenario.network import Site
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.transports import Dcqcn, Roce

CONGESTION_CONTROLS = {"roce": ("dcqcn", "none"), "tcp": ("cubic", "reno", "dctcp", "bbr")}
"""By transport; the first of each is its default."""

Sites = Mapping[str, Site]


class Traffic(Model):
    """The keys that every kind of workload has."""

    kind: str
    traffic_class: Name | None = Field(None, alias="class")
    dscp: Dscp | None = None
    start: Time = 0.0
    transport: Annotated[Literal["roce", "tcp"], ANY_CASE] = "roce"
    cc: Annotated[str, ANY_CASE] = ""
    ecn: bool = False
    roce: Roce | None = None
    dcqcn: Dcqcn | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_transport(cls, data: dict[str, Any]) -> dict[str, Any]:
        transport = str(data.get("transport", "roce")).lower()
        cc = str(data.get("cc", CONGESTION_CONTROLS.get(transport, [""])[0])).lower()
        blocks = {name: {} for name in (transport, cc) if name in ("roce", "dcqcn")}  # type: ignore[var-annotated]
        return {"cc": cc, "ecn": cc in ("dcqcn", "dctcp"), **blocks, **data}

    @model_validator(mode="after")
    def _settings_fit_the_transport(self) -> Self:
        if self.cc not in CONGESTION_CONTROLS[self.transport]:
            owner = [name for name, known in CONGESTION_CONTROLS.items() if self.cc in known]
            raise Problem(
                ("cc",),
                f"{self.transport} has no congestion control '{self.cc}'",
                f"Add transport: {owner[0]}."
                if owner
                else suggest(self.cc, CONGESTION_CONTROLS[self.transport]),
            )
        for block, in_use in (("roce", self.transport), ("dcqcn", self.cc)):
            if getattr(self, block) and in_use != block:
                raise Problem((block,), f"it has no effect with {in_use}", "Remove the block.")
        if self.cc == "dctcp" and not self.ecn:
            raise Problem(("ecn",), "without ECN, DCTCP falls back to Reno", "Use cc: reno.")
        return self


class Flow(Traffic):
    kind: Literal["flow"]
    source: str = Field(alias="from", examples=["east/0"])
    destination: str = Field(alias="to", examples=["west/0"])
    size: Annotated[Size, POSITIVE] | None = None
    duration: Period | None = None
    until: Name | None = None

    @model_validator(mode="after")
    def _one_way_to_end(self) -> Self:
        given = [key for key in ("size", "duration", "until") if getattr(self, key) is not None]
        if len(given) != 1:
            cause = f"it has {' and '.join(given)}" if given else "nothing says when it ends"
            raise Problem(tuple(given[1:2]), cause, "Give one of size, duration and until.")
        return self

    def selections(self, sites: Sites, path: KeyPath = ()) -> list[Selection]:
        sources = select(self.source, sites, (*path, "from"))
        destinations = select(self.destination, sites, (*path, "to"))
        counts = len(sources), len(destinations)
        if min(counts) > 1 and counts[0] != counts[1]:
            raise Problem(
                (*path, "to"),
                "wildcards pair by index, but there are {} senders and {} receivers".format(
                    *counts
                ),
                "Name one endpoint on either side, or the same number on both.",
            )
        if sources == destinations:
            raise Problem((*path, "to"), "a GPU would send to itself", "Name another endpoint.")
        return [sources, destinations]

    def pairs(self, sites: Sites) -> Iterator[tuple[Gpu, Gpu]]:
        """Every sender with its receiver. A wildcard does not pair a GPU with itself."""
        sources, destinations = self.selections(sites)
        pairs = (
            zip(sources, destinations, strict=True)
            if len(sources) == len(destinations)
            else itertools.product(sources, destinations)
        )
        return ((source, destination) for source, destination in pairs if source != destination)


class Collective(Traffic):
    kind: Literal["all_reduce"]
    ranks: Annotated[list[str], ONE_OR_MANY] = Field(default_factory=lambda: ["all"])
    size: Annotated[Size, POSITIVE] = Field(examples=["64MB"])
    algorithm: Annotated[Literal["ring"], ANY_CASE] = "ring"
    iterations: Count = 1

    def selections(self, sites: Sites, path: KeyPath = ()) -> list[Selection]:
        path = (*path, "ranks")
        names = list(sites) if [name.lower() for name in self.ranks] == ["all"] else self.ranks
        chosen = [
            select(name, sites, (*path, index), whole_server=True)
            for index, name in enumerate(names)
        ]
        for (first, one), (second, other) in itertools.combinations(enumerate(chosen), 2):
            if one.overlaps(other):
                cause = f"'{names[first]}' and '{names[second]}' share a GPU"
                raise Problem((*path, second), cause, "List each GPU once.")
        if sum(map(len, chosen)) < 2:
            raise Problem(path, "a collective needs two ranks or more", "Name more GPUs.")
        return chosen

    def gpus(self, sites: Sites) -> list[Gpu]:
        return [gpu for selection in self.selections(sites) for gpu in selection]


_KINDS: dict[str, type[Flow | Collective]] = {"flow": Flow, "all_reduce": Collective}


def _by_kind(data: Any) -> Flow | Collective:
    if not isinstance(data, dict):
        raise Problem((), "a workload needs keys", "Start with kind: flow or kind: all_reduce.")
    if "kind" not in data:
        raise Problem((), "'kind' is missing", suggest("", _KINDS))
    kind = str(data["kind"]).lower()
    if kind not in _KINDS:
        raise Problem(("kind",), f"there is no kind '{data['kind']}'", suggest(kind, _KINDS))
    return _KINDS[kind].model_validate({**data, "kind": kind})


Workload = Annotated[Flow | Collective, PlainValidator(_by_kind), SerializeAsAny()]
