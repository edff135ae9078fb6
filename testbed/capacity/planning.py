"""Works out the capacity document of a scenario. `cli.capacity` and `api` call it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from testbed.capacity import buffers, demand, emulation, library, load, tiers
from testbed.capacity import runs as measured
from testbed.capacity.document import (
    FORMAT,
    Bottleneck,
    CapacityDocument,
    WorkloadNeeds,
)
from testbed.capacity.placing import Placed
from testbed.planner import classes as classification
from testbed.planner import pins, user_code
from testbed.results import choices
from testbed.scenario.load import Draft, File, Source
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Policy
from testbed.support import units
from testbed.support.errors import InputError


def plan_capacity(
    scenario: Source,
    runs: File | Sequence[File] = (),
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    window: str | None = None,
) -> CapacityDocument:
    """Work out what a scenario of any size needs and has, and set run directories beside that.

    `window` is the time that one round of every workload must fit in, as in "250ms".
    """
    window_s, draft = _window_s(window), Draft(scenario, set, policy)
    checked = draft.validate()
    warnings: list[str] = []
    with draft.blame():
        classes = classification.assign(checked, classification.dscps(checked), warnings)
        pins.check(checked, classes, warnings)
        buffers.check(checked, classes)
        known = tiers.of(checked)
        placed, rounds = {}, {}
        for name in checked.workloads:
            if own := demand.of(checked, name):
                placed[name], rounds[name] = Placed(checked, classes, known, name, own), own
            else:
                kind = checked.workloads[name].kind
                warnings.append(f"{name} is a {kind}, so its traffic is left out.")
        cost = emulation.estimate(checked, sum(each.streams for each in placed.values()))
        if checked.is_auto:
            cost.auto = True
        later = list(_under_later_policies(checked, known, rounds))

    loads = load.of(placed.values())
    slowest = max(loads, key=lambda key: loads[key].least_time_s, default=None)
    least_s = loads[slowest].least_time_s if slowest else 0
    alone_s = {name: _least_time_s(checked, each) for name, each in placed.items()}
    by_nccl_s = (alone_s[name] for name, each in placed.items() if choices.of(each.demand.steps))
    links_s, least_s = least_s, max([least_s, *by_nccl_s])
    window_s = window_s or load.finite(least_s) or 1.0
    if slowest and least_s == float("inf"):
        warnings.append("Steady traffic fills {} {}, so nothing else fits.".format(*slowest))
    for others in later:  # they may lift a cap or a pin
        own_s = {name: _least_time_s(each.scenario, each) for name, each in others.items()}
        times_s = [each.least_time_s for each in load.of(others.values()).values()]
        times_s += (own_s[name] for name in others if choices.of(others[name].demand.steps))
        least_s = min(least_s, max(times_s, default=0))
        alone_s = {name: min(alone_s[name], own_s[name]) for name in alone_s}
    workloads = {name: _workload(each, window_s, alone_s[name]) for name, each in placed.items()}
    directories = [runs] if isinstance(runs, str | os.PathLike) else runs
    bottleneck = Bottleneck(tier=slowest[0], direction=slowest[1]) if slowest and links_s else None
    return CapacityDocument(
        format=FORMAT,
        gpus=sum(s.servers * s.gpus * s.gpus_per_rank for s in checked.sites.values()),
        window_s=window_s,
        least_time_s=load.finite(least_s),
        bottleneck=bottleneck,
        workloads=workloads,
        tiers={
            name: tier.describe(
                {
                    d: loads[name, d].describe(window_s)
                    for d in tier.directions
                    if (name, d) in loads
                }
            )
            for name, tier in known.items()
        },
        ports=list(buffers.suggest(checked)),
        emulation=cost,
        runs=[
            measured.compare(Path(d), checked, list(known), placed, workloads) for d in directories
        ],
        warnings=list(dict.fromkeys([*warnings, *_caveats(checked, placed, window_s)])),
    )


def _under_later_policies(
    scenario: Scenario, known: Mapping[str, tiers.LinkTier], rounds: Mapping[str, demand.Round]
) -> Iterator[dict[str, Placed]]:
    """Place the workloads again under each later policy that sorts, caps or pins them otherwise."""

    def bearing(policy: Policy) -> str:
        classes = ((c.dscp, c.cap, c.on_dci().cap, c.pin) for c in policy.classes.values())
        return repr([policy.edge, *classes])

    distinct = {bearing(policy): policy for policy in scenario.policies.values()}
    del distinct[bearing(scenario.policy)]
    dscps = classification.dscps(scenario)
    for policy in distinct.values():
        under = scenario.model_copy(update={"policy": policy})
        classes = classification.assign(under, dscps, [])
        pins.check(under, classes, [])
        yield {name: Placed(under, classes, known, name, own) for name, own in rounds.items()}


def _window_s(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        window_s = units.time_s(text)
    except ValueError as error:
        raise InputError(f"--window: {error}") from None
    if window_s < 1e-9:
        raise InputError(f"--window: nothing fits in '{text}'. Write a time such as 250ms.")
    return window_s


def _least_time_s(scenario: Scenario, placed: Placed) -> float:
    """Give the least time of one round of a workload that has the network to itself."""
    links_s = max((each.least_time_s for each in load.of([placed]).values()), default=0)
    return library.least_time_s(
        scenario, placed.name, placed.demand.steps, links_s, placed.sent_bytes
    )


def _workload(placed: Placed, window_s: float, least_s: float) -> WorkloadNeeds:
    size = placed.sent_bytes or None
    scenario, name = placed.scenario, placed.name
    own = scenario.workloads[name].planned_figures(scenario.context(name))
    crossing = {"dci_bytes_per_step": placed.crossing_bytes} if placed.demand.steps else {}
    needs = WorkloadNeeds(
        nccl=choices.of(placed.demand.steps) or None,
        round_payload_bytes=size,
        rounds=placed.demand.rounds,
        needed_payload_bps=size and size * placed.demand.rounds_in(window_s) * 8 / window_s,
        least_time_s=load.finite(least_s),
    )
    return needs.model_copy(update={**own, **crossing})


def _caveats(scenario: Scenario, placed: Mapping[str, Placed], window_s: float) -> Iterator[str]:
    for name, each in placed.items():
        yield from each.warnings
        if not each.sent_bytes:
            yield f"{name} has no size: it takes what rate it can get, and is left out of the load."
        if (period_s := each.demand.period_s) and each.demand.rounds != 1 and period_s < window_s:
            yield f"{name} is counted once, though its period is shorter than the window."
    if scenario.plugins:
        yield user_code.about_plugins(scenario)
    if scenario.events:
        later = " Least times allow for the later ones." * (len(scenario.policies) > 1)
        yield (
            "Events are left out: the plan is for the whole network, under the first policy."
            + later
        )
