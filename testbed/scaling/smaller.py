"""Building the scenario that is emulated: fewer servers and rails, under links that are as loaded.

`scaling.choice` calls `SmallerCluster.scenario`.
"""

import re
from collections.abc import Mapping
from functools import cached_property

from testbed.capacity import demand, load, tiers
from testbed.capacity.placing import Placed
from testbed.planner import classes as classification
from testbed.scaling.names import Renamer
from testbed.scaling.trial import Trial
from testbed.scenario.dci import DciSettings
from testbed.scenario.model import Scenario, of_the_network
from testbed.scenario.sites import NodesSettings, SiteSettings
from testbed.scenario.stand_in import StandIn
from testbed.scenario.workloads.base import FEW_PACKETS, Workload
from topologies.tiers import BORDER, links_below

_FEWEST_CIRCUITS = 2
_NO_BOTTLENECK = 1 / 16
"""The load of a tier that only the smaller cluster crosses, as a share of what it would have."""


class SmallerCluster:
    """The cluster of a trial's GPUs."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self._whole, self._subset = trial, trial.whole.scenario, trial.subset

    @cached_property
    def streams(self) -> int:
        """The factor on the queue pairs of a connection between sites, which ECMP then spreads.

        A lumped message has a packet for each. With one circuit, fewer flows on a slower link are
        the better likeness.
        """
        whole = self._whole
        if len(whole.dci) == 1 and all(dci.circuits == 1 for dci in whole.dci.values()):
            return 1
        return min(max(round(self.trial.dci_factor), 1), FEW_PACKETS) if whole.dci else 1

    @cached_property
    def circuits(self) -> dict[str, int]:
        """The emulated circuits of each DCI: so few that each has as many flows as it would."""
        return {name: self._circuits(name, dci) for name, dci in self._whole.dci.items()}

    def _circuits(self, name: str, dci: DciSettings) -> int:
        whole = self._whole
        named = any(re.match(rf"(?i:dci)/{name}/", e.target) for e in whole.events if not e.policy)
        if named or whole.pins_circuits or dci.distance[1:] or len(whole.dci) > 1:
            return dci.circuits
        wanted = max(dci.circuits * self.streams / self.trial.dci_factor, _FEWEST_CIRCUITS)
        counts = (n for n in range(1, dci.circuits) if not dci.circuits % n and n >= wanted - 1e-6)
        return next(counts, dci.circuits)

    @cached_property
    def factors(self) -> dict[str, float]:
        """The factor by which each workload's traffic is less."""
        return {name: self._factor(name, own) for name, own in self._whole.workloads.items()}

    def _factor(self, name: str, workload: Workload) -> float:
        if name in self.trial.kept:
            return len(self._whole.ranks[name]) / len(self.trial.kept[name])
        shares_the_dcis = workload.is_load and self.trial.crosses(name)
        return self.trial.dci_factor if shares_the_dcis else self.trial.fewer_senders(name)

    def _nodes(self, site: str, name: str, nodes: NodesSettings) -> NodesSettings:
        """A group of nodes has as much less capacity as its first workload has less traffic."""
        whole = self._whole
        users = (
            each
            for each, workload in whole.workloads.items()
            if workload.is_load
            and any(zone[::2] == (site, name) for pair in whole.zones(each) for zone in pair)
        )
        factor = next(map(self.factors.__getitem__, users), None)
        count = max(round(nodes.count / (factor or self.trial.gpu_factor)), 1)
        rate_bps = whole.sites[site].nic_bps(name, nodes.network)
        rate_bps *= nodes.count / count / factor if factor else 1
        return nodes.model_copy(update={"count": count, "nic": rate_bps})

    def _site(self, name: str, site: SiteSettings) -> SiteSettings:
        servers, gpus = len(self._subset.servers[name]), len(self._subset.rails[name])
        keys: dict[str, object] = {"servers": servers, "gpus": gpus}
        keys |= site.topology(name).with_servers(servers)
        if gpus == 1:
            keys |= {"scale_up": None, "rail_hop": None}
        if site.nics:  # each GPU keeps its share of a NIC
            nics = len({*map(site.rail_of, self._subset.rails[name])})
            nics = nics if not gpus % nics else 1
            keys |= {"nics": nics, "nic": site.nic * gpus / nics / site.gpus_a_nic}
        if site.host_bus:
            keys["host_bus"] = site.host_bus * gpus / site.gpus
        if site.nodes:
            keys["nodes"] = {key: self._nodes(name, key, own) for key, own in site.nodes.items()}
        if site.border:
            ends = (
                self.circuits[key] for key, dci in self._whole.dci.items() if name in dci.between
            )
            keys["border"] = site.border.model_copy(
                update={"count": min(site.border.count, sum(ends))}
            )
        return site.model_copy(update=keys)

    def _workload(self, name: str, rename: Renamer, sites: Mapping[str, SiteSettings]) -> Workload:
        whole = self._whole
        workload, context = whole.workloads[name], whole.context(name)
        renamed = workload.scaled_down(rename, 1, 1)
        assert renamed
        if name in self.trial.kept:
            return renamed
        width = renamed.width(whole.replacing(sites=sites, workloads={name: renamed}).context(name))
        return (
            workload.scaled_down(rename, workload.width(context) / width, self.factors[name])
            or renamed
        )

    def scenario(self) -> Scenario:
        """Give the scenario of the smaller cluster."""
        whole, trial = self._whole, self.trial
        sites = {name: self._site(name, site) for name, site in whole.sites.items()}
        counts = {
            (name, key): nodes.count
            for name, site in sites.items()
            for key, nodes in (site.nodes or {}).items()
        }
        rename = Renamer(self._subset, counts)
        kept = {name: sorted(ranks) for name, ranks in trial.kept.items()}
        stand_in = StandIn(
            ranks={
                name: [self._subset.gpus[whole.ranks[name][rank]] for rank in ranks]
                for name, ranks in kept.items()
            },
            kept=kept,
            circuit_factors={
                name: trial.dci_factor * self.circuits[name] / dci.circuits
                for name, dci in whole.dci.items()
            },
            streams=self.streams,
            factors=self.factors,
            crossing_factors=self.factors | {name: self._crossing_factor(name) for name in kept},
        )
        found = whole.emulated_as(
            stand_in,
            sites=sites,
            dci={
                name: dci.model_copy(update={"circuits": self.circuits[name]})
                for name, dci in whole.dci.items()
            },
            policy=rename.policy(whole.policy),
            events=list(map(rename.event, whole.events)),
            workloads={name: self._workload(name, rename, sites) for name in whole.workloads},
        )
        return _with_equal_loads(found)

    def _crossing_factor(self, job: str) -> float:
        """Padding is no payload under NCCL. The ideal library has it in the buffer's size."""
        uses = [use for use in self.trial.uses if use.calls.job == job]
        kept = sum(
            use.crossing[1] / (use.like.network if use.operation.nccl else 1) for use in uses
        )
        return sum(use.crossing[0] for use in uses) / kept if kept else 1


def _with_equal_loads(smaller: Scenario) -> Scenario:
    """Set each tier that has a rate of its own so that its busiest link needs as long as it would.

    A non-blocking tier stays non-blocking.
    """
    whole, sites = smaller.as_written, dict(smaller.sites)
    for name, site in whole.sites.items():
        own = site.topology(name).tiers()
        for level, (lower, upper) in enumerate(zip(own, [*own[1:], None], strict=True), 2):
            is_set = lower.oversubscription if upper else site.border and site.border.uplink
            tier = f"{name}/{links_below(upper.role if upper else BORDER, level)}"
            if not (is_set and (now_s := _times_s(smaller).get(tier))):
                continue
            slower = (_times_s(whole).get(tier) or now_s * _NO_BOTTLENECK) / now_s
            if upper:
                keys = {lower.oversubscription_key: is_set * slower}
                sites[name] = sites[name].model_copy(update=keys)
            elif border := sites[name].border:
                border = border.model_copy(update={"uplink": is_set / slower})
                sites[name] = sites[name].model_copy(update={"border": border})
    return smaller.replacing(sites=sites)


@of_the_network
def _times_s(scenario: Scenario) -> dict[str, float]:
    """Give the time for which each tier's busiest link carries the jobs of one iteration."""
    classes = classification.assign(scenario, classification.dscps(scenario), [])
    known, found = tiers.of(scenario), dict[str, float]()
    rounds = ((name, demand.of(scenario, name)) for name in scenario.workloads)
    placed = (Placed(scenario, classes, known, name, own) for name, own in rounds if own)
    for (tier, _), each in load.of(placed).items():
        found[tier] = max(found.get(tier, 0), load.finite(each.least_time_s) or 0)
    return found
