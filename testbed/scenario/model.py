"""A whole scenario, and the checks that span its sections."""

import itertools
from typing import Annotated, Self

import networkx as nx
from pydantic import Field, model_validator

from testbed.scenario.fields import Count, Model, Name, Time, Version
from testbed.scenario.network import Dci, Site
from testbed.scenario.policy import Policy
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads import Flow, Workload

ETHERNET_HEADER_BYTES = 14
Factor = Annotated[float, Field(ge=1, le=1e6)]


class ScaleSettings(Model):
    shrink: Factor = 1
    dilation: Factor | None = None
    batch: Annotated[Count, Field(le=64)] | None = None


class Scenario(Model):
    reserved = ("events", "queues")

    version: Version = Field(examples=["1"])
    seed: Annotated[int, Field(ge=0)] = 1
    scale: ScaleSettings = ScaleSettings()
    mtu: Annotated[int, Field(ge=576, le=9216)] = 4200
    warmup: Time = 0.0
    sites: dict[Name, Site] = Field(
        min_length=1, examples=["{east: {fabric: single, servers: 2, nic: 400Gbps}}"]
    )
    dci: dict[Name, Dci] = Field(default_factory=dict)
    policy: Policy
    workloads: dict[Name, Workload] = Field(
        min_length=1, examples=["{copy: {kind: flow, from: east/0, to: east/1, size: 64MB}}"]
    )

    @property
    def frame_bytes(self) -> int:
        """The largest frame, which is also the unit `pkt`."""
        return self.mtu + ETHERNET_HEADER_BYTES

    def site_graph(self) -> "nx.MultiGraph[str]":
        """Sites joined by DCIs. Each edge's key is its DCI's name."""
        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_nodes_from(self.sites)
        for name, dci in self.dci.items():
            graph.add_edge(dci.between[0], dci.between[1], key=name)
        return graph

    def sites_of(self, workload: str) -> list[str]:
        selections = self.workloads[workload].selections(self.sites, ("workloads", workload))
        return list(dict.fromkeys(selection.site for selection in selections))

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        self._check_dcis()
        graph = self.site_graph()
        for name in self.workloads:
            for one, other in itertools.pairwise(self.sites_of(name)):
                if not nx.has_path(graph, one, other):
                    raise Problem(
                        ("workloads", name),
                        f"no DCI leads from {one} to {other}",
                        f"Add one under dci, with between: [{one}, {other}].",
                    )
            self._check_until(name)
        return self

    def _check_dcis(self) -> None:
        for name, dci in self.dci.items():
            path = ("dci", name, "between")
            for site in dci.between:
                if site not in self.sites:
                    raise Problem(path, f"there is no site '{site}'", suggest(site, self.sites))
            if dci.between[0] == dci.between[1]:
                raise Problem(path, "both ends are the same site", "Name two different sites.")
        joined = {site for dci in self.dci.values() for site in dci.between}
        for name, settings in self.sites.items():
            if settings.border and name not in joined:
                cause = "it has no effect, because no DCI ends here"
                raise Problem(("sites", name, "border"), cause, "Remove it, or add a DCI.")

    def _check_until(self, name: str) -> None:
        chain = [name]
        while isinstance(flow := self.workloads[chain[-1]], Flow) and flow.until:
            path = ("workloads", chain[-1], "until")
            if flow.until not in self.workloads:
                cause = f"there is no workload '{flow.until}'"
                raise Problem(path, cause, suggest(flow.until, self.workloads))
            if flow.until in chain:
                cause = f"it would never end: {' waits for '.join([*chain, flow.until])}"
                raise Problem(path, cause, "Give one of them a size or a duration.")
            chain.append(flow.until)
