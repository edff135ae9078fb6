"""A whole scenario, and the checks that span its sections."""

import itertools
import random
from functools import cached_property
from typing import Annotated, Literal, Self

import networkx as nx
from pydantic import Field, model_validator

from testbed.scenario.endpoints import Endpoint, Gpu, Zone, zone_of
from testbed.scenario.events import Event
from testbed.scenario.fields import ANY_CASE, Count, Model, Mtu, Name, Period, Time, Version
from testbed.scenario.network import Dci, Site
from testbed.scenario.policy import Policy
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads import Workload
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Pairwise
from testbed.scenario.workloads.placement import Ranked, place
from testbed.scenario.workloads.sending import Sending
from topologies.site import GPU_NETWORK

ETHERNET_HEADER_BYTES = 14
_MOST_HOSTS = 10_000_000  # even a check lists a job's ranks
Factor = Annotated[float, Field(ge=1, le=1e6)]


class ScaleSettings(Model):
    shrink: Factor = 1
    dilation: Factor | None = None
    batch: Annotated[Count, Field(le=64)] | None = None


class Scenario(Model):
    version: Version = Field(examples=["1"])
    seed: Annotated[int, Field(ge=0)] = 1
    scale: ScaleSettings = ScaleSettings()
    mtu: Mtu = 4200
    warmup: Time = 0.0
    stagger: Time | None = None
    sites: dict[Name, Site] = Field(
        min_length=1, examples=["{east: {fabric: single, servers: 2, nic: 400Gbps}}"]
    )
    dci: dict[Name, Dci] = Field(default_factory=dict)
    policy: Policy
    workloads: dict[Name, Workload] = Field(
        min_length=1, examples=["{copy: {kind: flow, from: east/0, to: east/1, size: 64MB}}"]
    )
    events: list[Event] = Field(default_factory=list)
    detection: Time = 1e-3
    queues: Annotated[Literal["stock", "switch"], ANY_CASE] | None = None
    pause_watchdog: Period | None = None

    @property
    def frame_bytes(self) -> int:
        """The largest frame, which is also the unit `pkt`."""
        return self.mtu + ETHERNET_HEADER_BYTES

    @cached_property
    def ranks(self) -> dict[str, list[Gpu]]:
        """The GPU of each rank, for the workloads that have ranks."""
        jobs = {name: job for name, job in self.workloads.items() if isinstance(job, Ranked)}
        return place(jobs, self.sites, self.seed)

    @property
    def commands(self) -> dict[str, Command]:
        return {name: job for name, job in self.workloads.items() if isinstance(job, Command)}

    @cached_property
    def company(self) -> dict[str, tuple[str, list[Endpoint]]]:
        """By command: its network, its host, and then the hosts that it names or is named by."""
        own = {n: job.ends(self.sites, ("workloads", n)) for n, job in self.commands.items()}
        found = {}
        for name, (network, ends) in own.items():
            callers = (e[0] for on, e in own.values() if on == network and ends[0] in e[1:])
            found[name] = network, list(dict.fromkeys([*ends, *callers]))
        return found

    @cached_property
    def senders(self) -> dict[str, Sending]:
        """The ways of sending that are in use: each workload's, and as `NAME.dci` its DCI block."""
        names = (self.sender(name, *pair) for name in self.workloads for pair in self.zones(name))
        ways: dict[str, Sending | None] = {
            name: job.sending if isinstance(job, Command) else job
            for name, job in self.workloads.items()
        }
        ways |= {f"{name}.dci": workload.dci for name, workload in self.workloads.items()}
        return {name: way for name in names if (way := ways[name])}

    @cached_property
    def policies(self) -> dict[KeyPath, Policy]:
        """In the order in which they apply, each by where it was written."""
        events = sorted(enumerate(self.events), key=lambda entry: entry[1].at)
        found: dict[KeyPath, Policy] = {("policy",): self.policy}
        found.update((("events", i, "policy"), e.policy) for i, e in events if e.policy)
        return found

    @property
    def pins_circuits(self) -> bool:
        """Then packets may take a longer way round than they need."""
        classes = (entry for policy in self.policies.values() for entry in policy.classes.values())
        return any(entry.pin and entry.pin.circuits for entry in classes)

    @property
    def along_rails(self) -> tuple[str, ...]:
        """The sites in which a ring should follow the rails, because servers span the spines."""
        sites = self.sites.items()
        return tuple(name for name, site in sites if site.fabric == "rail" and not site.scale_up)

    def start_s(self, workload: str) -> float:
        if (command := self.commands.get(workload)) and command.serves and not command.mentions():
            return command.start  # a server must not start after its clients
        late_s = random.Random(f"{self.seed}/{workload}/start").random() * (self.stagger or 0)
        return self.workloads[workload].start + late_s

    def sender(self, workload: str, one: Zone, other: Zone) -> str:
        crosses = one.site != other.site and self.workloads[workload].dci
        return f"{workload}.dci" if crosses else workload

    def zones(self, name: str) -> list[tuple[Zone, Zone]]:
        """The pairs of places that a workload may connect."""
        if isinstance(workload := self.workloads[name], Pairwise):
            return [workload.zones(self.sites, ("workloads", name))]
        if isinstance(workload, Command):
            network, (host, *others) = self.company[name]
            far = dict.fromkeys(zone_of(end, network) for end in others or [host])
            return [(zone_of(host, network), zone) for zone in far]
        sites = [gpu.site for gpu in self.ranks[name]]
        zones = [Zone(site, GPU_NETWORK) for site in dict.fromkeys(sites)]
        inside = [(zone, zone) for zone in zones if sites.count(zone.site) > 1]
        return inside + list(itertools.combinations(zones, 2))

    def site_graph(self, network: str) -> "nx.MultiGraph[str]":
        """Sites joined by the DCIs of one network. Each edge's key is its DCI's name."""
        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_nodes_from(self.sites)
        for name, dci in self.dci.items():
            if dci.network == network:
                graph.add_edge(dci.between[0], dci.between[1], key=name)
        return graph

    def has_border(self, site: str) -> bool:
        return any(site in dci.between and dci.network == GPU_NETWORK for dci in self.dci.values())

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        self._check_size()
        self._check_dcis()
        for name in self.workloads:
            for one, other in self.zones(name):
                if not nx.has_path(self.site_graph(one.network), one.site, other.site):
                    side = "" if one.network == GPU_NETWORK else f" and network: {one.network}"
                    raise Problem(
                        ("workloads", name),
                        f"no DCI leads from {one.site} to {other.site}",
                        f"Add one under dci, with between: [{one.site}, {other.site}]{side}.",
                    )
            self._check_until(name)
        return self

    def _check_size(self) -> None:
        hosts = sum(
            site.servers * site.gpus + sum(group.count for group in (site.nodes or {}).values())
            for site in self.sites.values()
        )
        if hosts > _MOST_HOSTS:
            cause = f"there are {hosts:,} GPUs and nodes, and the limit is {_MOST_HOSTS:,}"
            raise Problem(("sites",), cause, "Use fewer, or lump them with gpus_per_rank.")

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
        while isinstance(last := self.workloads[chain[-1]], Pairwise | Command) and last.until:
            path = ("workloads", chain[-1], "until")
            if last.until not in self.workloads:
                cause = f"there is no workload '{last.until}'"
                raise Problem(path, cause, suggest(last.until, self.workloads))
            if last.until in chain:
                cause = f"it would never end: {' waits for '.join([*chain, last.until])}"
                raise Problem(path, cause, f"Give one of them a {last.endings[0]} or a duration.")
            chain.append(last.until)
