"""The hosts and parts that a scenario names: which must be emulated, and what they are then called.

`scaling.search` asks what is needed, and `scaling.smaller` renames the rest of the scenario.
"""

import math
import re
from collections.abc import Iterator, Mapping

from testbed.scaling.subset import Subset
from testbed.scenario.endpoints import Gpu, Selection, select
from testbed.scenario.events import Event
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Policy

_OF_A_SERVER = re.compile(r"([\w-]+)/(\d+)(?:/(\d+))?((?:/[\w-]+)?)", re.ASCII)
_SYMMETRIC = re.compile(r"(?i:dci)/.*|[\w-]+(/(?i:plane)\d+)?")


class Asymmetry(Exception):
    """A scenario cannot be made smaller. The message completes the sentence "... because"."""


def needed(scenario: Scenario) -> Iterator[Gpu]:
    """Yield a GPU of each selection that a workload, a policy or an event singles out."""
    if not scenario.ranks:
        raise Asymmetry("it has no job with ranks")
    for name, site in scenario.sites.items():
        if not site.topology(name).is_layered:
            raise Asymmetry(f"the fabric of {name} is a list of links")
    texts = [text for policy in scenario.policies.values() for text in _hosts(policy)]
    for name, workload in scenario.workloads.items():
        if not workload.scaled_down(str, 1, 1):
            raise Asymmetry(f"{name} is a {workload.kind}, which needs all its hosts")
        texts += workload.singled_out(scenario.context(name))
    for event in (event for event in scenario.events if not event.policy):
        if (found := _OF_A_SERVER.fullmatch(event.target)) and not re.match(r"/nic\d", found[4]):
            texts.append("/".join(filter(None, found.groups()[:3])))
        elif not _SYMMETRIC.fullmatch(event.target):
            what = f"{event.verb} {event.target}"
            raise Asymmetry(f"the event '{what}' breaks the symmetry of its fabric")
    for text in dict.fromkeys(texts):
        if not (chosen := select(text, scenario.sites, ("events",), whole_server=True)).group:
            yield next(chosen.each_gpu())


def _hosts(policy: Policy) -> Iterator[str]:
    for rule in policy.edge or ():
        yield from (*(rule.source or ()), *(rule.destination or ()))
    for hosts in (policy.domains or {}).values():
        yield from hosts


class Renamer:
    """A function from an endpoint of the whole cluster to its emulated hosts.

    `node_counts` has the emulated size of each group of nodes, by its site and name.
    """

    def __init__(self, subset: Subset, node_counts: Mapping[tuple[str, str], int]) -> None:
        self._subset, self._node_counts = subset, node_counts

    def __call__(self, text: str, *, whole_server: bool = False) -> str:
        if "/" not in text:
            return text
        chosen = select(text, self._subset.sites, (), whole_server=whole_server)
        if chosen.group:
            return f"{chosen.site}/{chosen.group}/{_span(self._nodes(chosen))}"
        own = self._subset.within(chosen)
        return f"{own.site}/{_span(own.servers)}/{_span(own.gpus)}"

    def _nodes(self, chosen: Selection) -> range:
        whole = (self._subset.sites[chosen.site].nodes or {})[chosen.group].count
        share = self._node_counts[chosen.site, chosen.group] / whole
        return range(
            int(chosen.servers.start * share), math.ceil(chosen.servers.stop * share - 1e-9)
        )

    def policy(self, policy: Policy) -> Policy:
        """Rename the hosts of a policy's edge rules and domains."""

        def hosts(texts: list[str] | None) -> list[str] | None:
            return texts and [self(text, whole_server=True) for text in texts]

        edge = [
            rule.model_copy(
                update={key: hosts(getattr(rule, key)) for key in ("source", "destination")}
            )
            for rule in policy.edge or ()
        ]
        domains = {name: hosts(own) for name, own in (policy.domains or {}).items()}
        return policy.model_copy(update={"edge": edge or None, "domains": domains or None})

    def event(self, event: Event) -> Event:
        """Rename the part that an event acts on, or the hosts of its policy."""
        if event.policy:
            return event.model_copy(update={"policy": self.policy(event.policy)})
        if not (found := _OF_A_SERVER.fullmatch(event.target)):
            return event
        site, server, rail, rest = found.groups()
        name = f"{site}/{self._subset.servers[site].index(int(server))}"
        name += f"/{self._subset.rails[site].index(int(rail))}" if rail else ""
        return event.model_copy(update={event.verb: name + rest})


def _span(numbers: range) -> str:
    return f"{numbers[0]}-{numbers[-1]}"
