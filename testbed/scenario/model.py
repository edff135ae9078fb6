"""A whole scenario, and the checks that span its sections.

`scenario.load` makes a `Scenario`. The planner, capacity, results and the diagnosis read it.
"""

import functools
import random
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar, TypeVarTuple

import networkx as nx
from pydantic import (
    Field,
    PlainValidator,
    PrivateAttr,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from testbed.contract import frames
from testbed.contract.connections import NicBackend, UserControl
from testbed.scenario import catalogue, controls
from testbed.scenario.catalogue import Catalogue
from testbed.scenario.dci import DciSettings
from testbed.scenario.endpoints import Gpu, Zone
from testbed.scenario.events import Event
from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    Count,
    Model,
    Mtu,
    Name,
    Period,
    Time,
    Version,
)
from testbed.scenario.policy import Policy
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.sites import SiteSettings
from testbed.scenario.stand_in import StandIn
from testbed.scenario.workloads.base import Context, JobPart, ProgramHosts, Workload
from testbed.scenario.workloads.placement import place
from testbed.scenario.workloads.sending import Sending
from topologies.site import GPU_NETWORK
from topologies.tiers import FabricError

_MOST_HOSTS = 10_000_000  # even a check lists a job's ranks
Factor = Annotated[float, Field(ge=1, le=1e6)]


class ScaleSettings(Model):
    """The scale of the emulation: its GPUs, how sizes shrink and time dilates, and the batch."""

    auto: bool | None = None
    gpus: Annotated[Count, Field(ge=2)] | None = None
    given_shrink: Factor | None = Field(None, alias="shrink")
    dilation: Factor | None = None
    batch: Annotated[Count, Field(le=64)] | None = None

    @property
    def shrink(self) -> float:
        """The shrink that is given, or else 1."""
        return self.given_shrink or 1.0

    def with_shrink(self, shrink: float) -> Self:
        """Give these settings with another shrink."""
        return self.model_copy(update={"given_shrink": float(shrink)})


def _site(data: Any, info: ValidationInfo) -> SiteSettings:
    known: Catalogue = info.context or catalogue.load()
    return known.site.model_validate(data)


def _workload(data: Any, info: ValidationInfo) -> Workload:
    known: Catalogue = info.context or catalogue.load()
    return known.workload(data)


_Arguments = TypeVarTuple("_Arguments")
_Answer = TypeVar("_Answer")


def of_the_network(
    function: Callable[["Scenario", *_Arguments], _Answer],
) -> Callable[["Scenario", *_Arguments], _Answer]:
    """Remember what a function of a scenario gives. It must not depend on `policy` or `scale`."""

    @functools.wraps(function)
    def remembering(scenario: "Scenario", *arguments: *_Arguments) -> _Answer:
        known, key = scenario.remembered, (function, *arguments)
        if key not in known:
            known[key] = function(scenario, *arguments)
        answer: _Answer = known[key]
        return answer

    return remembering


class Scenario(Model):
    """Sites, the links between them, a QoS policy, workloads and events, in production units."""

    version: Version = Field(examples=["2"])
    plugins: Annotated[list[str], ONE_OR_MANY] | None = None
    seed: Annotated[int, Field(ge=0)] = 1
    scale: ScaleSettings = ScaleSettings()
    mtu: Mtu = 4200
    warmup: Time = 0.0
    stagger: Time | None = None
    sites: dict[Name, Annotated[SiteSettings, PlainValidator(_site), SerializeAsAny()]] = Field(
        min_length=1, examples=["{east: {fabric: single, servers: 2, nic: 400Gbps}}"]
    )
    dci: dict[Name, DciSettings] = Field(default_factory=dict)
    policy: Policy
    workloads: dict[Name, Annotated[Workload, PlainValidator(_workload), SerializeAsAny()]] = Field(
        min_length=1, examples=["{copy: {kind: flow, from: east/0, to: east/1, size: 64MB}}"]
    )
    events: list[Event] = Field(default_factory=list)
    detection: Time = 1e-3
    queues: Annotated[Literal["stock", "switch"], ANY_CASE] | None = None
    nic_backend: Annotated[NicBackend, ANY_CASE] | None = None
    pause_watchdog: Period | None = None

    _catalogue: Catalogue = PrivateAttr()
    _whole: "Scenario | None" = PrivateAttr(None)
    _stand_in: StandIn = PrivateAttr(StandIn())

    @property
    def as_written(self) -> "Scenario":
        """The user's scenario, of which this may be the part that is emulated."""
        return self._whole or self

    @property
    def stand_in(self) -> StandIn:
        """How it stands for the user's scenario."""
        return self._stand_in

    @property
    def is_auto(self) -> bool:
        """True if the planner may scale it down by itself, as from version 2 it does by default."""
        scale = self.scale
        return bool(self.version > 1 or scale.gpus) if scale.auto is None else scale.auto

    @property
    def chooses_shrink(self) -> bool:
        """True if the planner chooses its shrink."""
        return self.is_auto and not self.scale.given_shrink

    @cached_property
    def remembered(self) -> dict[Hashable, Any]:
        """What `of_the_network` keeps. A `model_copy` shares it, and `replacing` starts afresh."""
        return {}

    @cached_property
    def frame_bytes(self) -> int:
        """The size of the largest frame, which is also the unit `pkt`."""
        return frames.largest_frame(self.mtu)

    @property
    def is_self_contained(self) -> bool:
        """True if its text settles its result, since it runs no code and reads no files."""
        files = any(workload.reads_files for workload in self.workloads.values())
        return not (self.plugins or self.programs or files)

    @cached_property
    def ranks(self) -> dict[str, list[Gpu]]:
        """The GPU of each rank, for the workloads that have ranks."""
        if self._stand_in.ranks:
            return dict(self._stand_in.ranks)
        asked = ((name, workload.rank_request()) for name, workload in self.workloads.items())
        return place({name: request for name, request in asked if request}, self.sites, self.seeds)

    @cached_property
    def seeds(self) -> dict[str, str]:
        """The seed of each workload's own random numbers.

        It follows the workload's place among those of its kind. So renaming a workload changes
        nothing, and adding one moves no other's draws unless it goes ahead of others of its kind.
        """
        seen: Counter[str] = Counter()
        seeds = {}
        for name, workload in self.workloads.items():
            seeds[name] = f"{self.seed}/{workload.kind}/{seen[workload.kind]}"
            seen[workload.kind] += 1
        return seeds

    @cached_property
    def controls(self) -> dict[str, UserControl]:
        """The congestion control of each sender that uses a plug-in's."""
        known = self._catalogue.controls
        return {
            name: controls.configure(
                known[sender.cc], sender.cc_settings or {}, ("workloads", *name.split("."))
            )
            for name, sender in self.senders.items()
            if sender.cc in known
        }

    @cached_property
    def programs(self) -> dict[str, ProgramHosts]:
        """The hosts of each workload that runs a program: its own, and those it talks to.

        It talks to the hosts that it names, and to those whose programs name its host.
        """
        asked = (
            (
                name,
                workload.program_hosts(self.sites, self.ranks.get(name, ()), ("workloads", name)),
            )
            for name, workload in self.workloads.items()
        )
        own, found = {name: hosts for name, hosts in asked if hosts}, {}
        for name, (network, host, others) in own.items():
            callers = (e.host for e in own.values() if e.network == network and host in e.others)
            _, *company = dict.fromkeys([host, *others, *callers])
            found[name] = ProgramHosts(network, host, company)
        return found

    @cached_property
    def senders(self) -> dict[str, Sending]:
        """The sending settings in use: a workload's by name, and its `dci` block as `NAME.dci`."""
        names = (self.sender(name, *pair) for name in self.workloads for pair in self.zones(name))
        blocks: dict[str, Sending | None] = {n: w.sending for n, w in self.workloads.items()}
        blocks |= {f"{name}.dci": each.dci_sending for name, each in self.workloads.items()}
        return {name: block for name in names if (block := blocks[name])}

    @cached_property
    def policies(self) -> dict[KeyPath, Policy]:
        """The run's policies in the order in which they apply, each by where it was written."""
        events = sorted(enumerate(self.events), key=lambda entry: entry[1].at)
        found: dict[KeyPath, Policy] = {("policy",): self.policy}
        found.update((("events", i, "policy"), e.policy) for i, e in events if e.policy)
        return found

    @property
    @of_the_network
    def pins_circuits(self) -> bool:
        """True if any class is pinned to DCI circuits, so that packets may take a longer route."""
        classes = (entry for policy in self.policies.values() for entry in policy.classes.values())
        return any(entry.pin and entry.pin.circuits for entry in classes)

    @of_the_network
    def context(self, workload: str) -> Context:
        """Give what a workload's methods need to know of this scenario."""
        part = None
        if kept := self._stand_in.kept.get(workload):
            numbers = {rank: number for number, rank in enumerate(kept)}
            part = JobPart(self.as_written.context(workload), numbers)
        return Context(
            name=workload,
            version=self.version,
            sites=self.sites,
            mtu=self.mtu,
            seed=self.seeds[workload],
            workloads=self.workloads,
            collectives=self._catalogue.collectives,
            gpus=self.ranks.get(workload, ()),
            hosts=self.programs.get(workload),
            part=part,
            fold=self._stand_in.folds.get(
                workload, None if self.workloads[workload].has_layers else 0
            ),
        )

    def replacing(self, **keys: Any) -> "Scenario":
        """Make a copy with other values for these keys, which are taken as valid."""
        own = {key: value for key, value in self if key in type(self).model_fields}
        copy = self.model_construct(**own | keys)
        copy._catalogue, copy._whole, copy._stand_in = self._catalogue, self._whole, self._stand_in
        return copy

    def emulated_as(self, stand_in: StandIn, **keys: Any) -> "Scenario":
        """Make the scenario that is emulated in the place of this one, with these other keys."""
        copy = self.replacing(**keys)
        copy._whole, copy._stand_in = self.as_written, stand_in
        return copy

    def start_s(self, workload: str) -> float:
        """Give the time at which a workload starts, with its random share of `stagger`."""
        own, stagger_s = self.workloads[workload], self.stagger or 0
        late_s = random.Random(f"{self.seeds[workload]}/start").random() * stagger_s
        return own.start + late_s * own.may_be_staggered

    def sender(self, workload: str, one: Zone, other: Zone) -> str:
        """Give the key of `senders` that says how a workload sends between two zones."""
        crosses = one.site != other.site and self.workloads[workload].dci_sending
        return f"{workload}.dci" if crosses else workload

    @of_the_network
    def zones(self, workload: str) -> list[tuple[Zone, Zone]]:
        """List the pairs of zones that a workload may connect."""
        return self.workloads[workload].zones(self.context(workload))

    @of_the_network
    def site_graph(self, network: str) -> "nx.MultiGraph[str]":
        """Build the graph of sites and one network's DCIs. Each edge's key is its DCI's name."""
        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_nodes_from(self.sites)
        for name, dci in self.dci.items():
            if dci.network == network:
                graph.add_edge(dci.between[0], dci.between[1], key=name)
        return graph

    @of_the_network
    def has_border(self, site: str) -> bool:
        """Tell whether a DCI of the GPU network ends at this site."""
        return bool(self.site_graph(GPU_NETWORK)[site])

    @of_the_network
    def _reachable(self, network: str, site: str) -> set[str]:
        return nx.node_connected_component(self.site_graph(network), site)

    @model_validator(mode="after")
    def _references_hold(self, info: ValidationInfo) -> Self:
        self._catalogue = info.context or catalogue.load()
        self._check_size()
        self._check_fabrics()
        self._check_dcis()
        for name in self.workloads:
            for one, other in self.zones(name):
                if other.site not in self._reachable(one.network, one.site):
                    side = "" if one.network == GPU_NETWORK else f" and network: {one.network}"
                    raise Problem(
                        ("workloads", name),
                        f"no DCI leads from {one.site} to {other.site}",
                        f"Add one under dci, with between: [{one.site}, {other.site}]{side}.",
                    )
            self._check_until(name)
        self.controls  # noqa: B018  reading them checks their settings
        return self

    def _check_size(self) -> None:
        hosts = sum(
            site.servers * site.gpus + sum(group.count for group in (site.nodes or {}).values())
            for site in self.sites.values()
        )
        if hosts > _MOST_HOSTS:
            cause = f"there are {hosts:,} GPUs and nodes, and the limit is {_MOST_HOSTS:,}"
            raise Problem(("sites",), cause, "Use fewer, or lump them with gpus_per_rank.")

    def _check_fabrics(self) -> None:
        for name, site in self.sites.items():
            try:
                site.topology(name).hops(with_border=False)
            except FabricError as error:
                raise Problem(("sites", name, error.key), error.cause, error.advice) from None

    def _check_dcis(self) -> None:
        for name, dci in self.dci.items():
            path = ("dci", name, "between")
            for site in dci.between:
                if site not in self.sites:
                    raise Problem(path, f"there is no site '{site}'", suggest(site, self.sites))
                networks = (GPU_NETWORK, *(self.sites[site].networks or ()))
                if dci.network not in networks:
                    cause = f"{site} has no network '{dci.network}'"
                    raise Problem(("dci", name, "network"), cause, suggest(dci.network, networks))
            if dci.between[0] == dci.between[1]:
                raise Problem(path, "both ends are the same site", "Name two different sites.")
            if dci.mtu and dci.mtu > self.mtu:
                cause = f"it would have no effect, because hosts have an MTU of {self.mtu}"
                raise Problem(("dci", name, "mtu"), cause, "Lower it, or raise the scenario's mtu.")
        for name, settings in self.sites.items():
            if settings.border and not self.has_border(name):
                cause = "it has no effect, because no DCI ends here"
                raise Problem(("sites", name, "border"), cause, "Remove it, or add a DCI.")

    def _check_until(self, name: str) -> None:
        chain = [name]
        while awaited := (last := self.workloads[chain[-1]]).awaited:
            path = ("workloads", chain[-1], "until")
            if awaited not in self.workloads:
                cause = f"there is no workload '{awaited}'"
                raise Problem(path, cause, suggest(awaited, self.workloads))
            if awaited in chain:
                cause = f"it would never end: {' waits for '.join([*chain, awaited])}"
                raise Problem(path, cause, f"Give one of them a {last.endings[0]} or a duration.")
            chain.append(awaited)
