"""What the scenario's events do to the links.

`planner.outline` makes the `Timeline`, and `planner.transports` sizes timers for its impairments.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from testbed.contract.ports import Change, Condition
from testbed.contract.scale import SLOWEST_RATE, Scale
from testbed.planner.port_kinds import PortKind, kinds_of_link
from testbed.scenario.events import Event
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem
from testbed.support.units import roughly
from topologies import Fabric
from topologies.fabric import Cable
from topologies.site import SCALE_UP

_MOST_FORMS = 16


class _LinkState(NamedTuple):
    up: bool
    rate_bps: float
    loss: float


class Impairment(NamedTuple):
    """The worst that paths can be at some time: whether links are down, and which are slowed."""

    detours: bool = False
    slowest_bps: frozenset[tuple[PortKind, float]] = frozenset()
    policy: int = 0
    """The index of the policy in force."""


class Timeline:
    """The scenario's events as changes to the plan's ports, in order of time.

    Link i of the fabric, in sorted order, is the plan's ports 2i and 2i + 1.
    """

    def __init__(self, scenario: Scenario, scale: Scale, fabric: Fabric) -> None:
        self._scenario, self._scale = scenario, scale
        self._links = fabric.cables
        self._parts: dict[str, set[int]] = defaultdict(set)
        for index, link in enumerate(self._links):
            for name in _parts_of(link):
                self._parts[name].add(index)
        self._faults: list[tuple[Event, set[int]]] = []
        self._policy = 0
        self.changes: list[Change] = []
        self.impairments: list[Impairment] = []
        """The state of the paths after each change."""

        events = sorted(enumerate(scenario.events), key=lambda entry: entry[1].at)
        states, left, impairment = self._states(), dict[str, float](), Impairment()
        for time_s, group in itertools.groupby(events, key=lambda entry: entry[1].at):
            earlier_policy = self._policy
            what = tuple(self._apply(event, ("events", index)) for index, event in group)
            changed = []
            if len(what) > self._policy - earlier_policy:  # not all were changes of policy
                before, states = states, self._states()
                changed = [index for index, state in enumerate(states) if state != before[index]]
                left, impairment = self._capacity_left(states), self._impairment(states)
            conditions = {
                2 * index + end: self._condition(states[index], self._links[index].dci)
                for index in changed
                for end in (0, 1)
            }
            if self._policy > earlier_policy + 1:
                cause = f"two policies start at {roughly(time_s, 's')}"
                raise Problem(("events",), cause, "Remove one, or move it.")
            policy = self._policy if self._policy != earlier_policy else None
            self.changes.append(Change(scale.time(time_s), what, conditions, left, policy))
            self.impairments.append(impairment._replace(policy=self._policy))

    def _apply(self, event: Event, path: KeyPath) -> str:
        if event.policy:
            self._policy += 1
            return f"change to policy {self._policy}"
        name = re.sub(r"\s*(<-?>|-?>)\s*", ">", event.target)
        if name not in self._parts:
            name = self._with_keywords_lowered(name)
        if name not in self._parts:
            raise Problem((*path, event.verb), f"there is no '{name}'", self._hint(name))
        links = self._parts[name]
        if event.restore is None:
            self._check_rate(event, links, (*path, "rate"))
            if event.degrade is not None:  # it replaces an earlier one of the same part
                self._faults = [(e, hit) for e, hit in self._faults if e.fail or hit != links]
            self._faults.append((event, set(links)))
            return f"{event.verb} {name}"
        # Repairing one fault leaves the others. Naming anything else repairs all within it.
        exact = [hit for _, hit in self._faults if hit == links]
        mended = exact or [hit for _, hit in self._faults if hit & links]
        if not mended:
            cause = f"nothing is wrong with '{name}' at {roughly(event.at, 's')}"
            raise Problem((*path, "restore"), cause, "Fail or degrade it earlier.")
        for hit in mended:
            hit -= links
        self._faults = [fault for fault in self._faults if fault[1]]
        return f"restore {name}"

    def _with_keywords_lowered(self, name: str) -> str:
        roles = {"plane", "rail", *(end.role for link in self._links for end in link.ends)} - {""}
        keyword = rf"(?i)^dci/|/(({'|'.join(roles)})\d+|{SCALE_UP})(?=[/>]|$)"
        return re.sub(keyword, lambda found: found[0].lower(), name)

    def _hint(self, name: str) -> str:
        """Suggest names of parts: the last of each form, which also shows how many there are."""
        alike = [part for part in self._parts if (">" in part) == (">" in name)]
        nearby = [part for part in alike if part.split("/")[0] == name.split("/")[0]] or alike
        forms = {re.sub(r"\d+", "", part): part for part in nearby}
        return f"The last of each kind are {', '.join(list(forms.values())[:_MOST_FORMS])}."

    def _check_rate(self, event: Event, links: set[int], path: KeyPath) -> None:
        for link in (self._links[index] for index in links):
            if (rate_bps := _degraded(event, link.rate_bps)) > link.rate_bps:
                cause = f"it is above the link's own {roughly(link.rate_bps, 'bps')}"
                raise Problem(path, cause, "Lower it, or give a percentage.")
            if self._scale.on(link.dci).rate(rate_bps) < SLOWEST_RATE:
                raise Problem(path, "it is too slow to emulate", "Raise it, or use fail.")

    def _states(self) -> list[_LinkState]:
        states = [
            _LinkState(True, link.rate_bps, self._scenario.dci[link.dci].loss if link.dci else 0)
            for link in self._links
        ]
        for event, links in self._faults:
            for index in links:
                state = states[index]
                states[index] = _LinkState(
                    up=state.up and event.fail is None,
                    rate_bps=min(state.rate_bps, _degraded(event, self._links[index].rate_bps)),
                    loss=state.loss + (1 - state.loss) * (event.loss or 0),
                )
        return states

    def _impairment(self, states: list[_LinkState]) -> Impairment:
        slowed = (
            (kind, state.rate_bps)
            for link, state in zip(self._links, states, strict=True)
            if state.rate_bps < link.rate_bps
            for kind in kinds_of_link(self._scenario, link)
        )
        return Impairment(not all(state.up for state in states), frozenset(slowed))

    def _condition(self, state: _LinkState, dci: str | None) -> Condition:
        loss = state.loss if state.up else 1.0
        scale = self._scale.on(dci)
        return Condition(state.up, scale.rate(state.rate_bps), loss, scale.roce_loss(loss))

    def _capacity_left(self, states: list[_LinkState]) -> dict[str, float]:
        whole: Counter[str] = Counter()
        working: Counter[str] = Counter()
        for link, state in zip(self._links, states, strict=True):
            whole[tier := link.tier] += round(link.rate_bps)
            working[tier] += round(state.rate_bps) * state.up
        return {tier: working[tier] / whole[tier] for tier in whole if working[tier] < whole[tier]}


def _parts_of(link: Cable) -> Iterator[str]:
    """Every part whose failure would cut this link."""
    upper = link.ends[1]
    yield from (f"{one.label}>{other.label}" for one, other in (link.ends, link.ends[::-1]))
    if link.dci:
        yield from (f"dci/{link.dci}", f"dci/{link.dci}/{link.circuit}")
    for end in link.ends:
        yield end.site
        if not end.role:
            yield end.label.rpartition("/")[0]  # its server, or its group of nodes
            if upper.role == SCALE_UP:
                continue
            if upper.plane is not None:
                yield f"{end.label}/plane{upper.plane}"
        yield end.label
        if end.plane is not None:
            yield f"{end.site}/plane{end.plane}"
        if end.rail is not None:
            yield from (f"{end.site}/rail{end.rail}", f"{end.site}/plane{end.plane}/rail{end.rail}")


def _degraded(event: Event, rate_bps: float) -> float:
    if not event.rate:
        return rate_bps
    return rate_bps * event.rate.value / 100 if event.rate.unit == "%" else event.rate.value
