"""The capacity document as plain data. docs/planning.md describes its keys."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.capacity import buffers, demand, emulation, load, tiers
from testbed.capacity import runs as measured
from testbed.capacity.routing import Routed
from testbed.planner import classes as classification
from testbed.planner import pins
from testbed.scenario.load import Draft, File, Source
from testbed.scenario.model import Scenario
from testbed.support import units
from testbed.support.errors import InputError

FORMAT = 1


def plan_capacity(
    scenario: Source,
    runs: File | Sequence[File] = (),
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    window: str | None = None,
) -> dict[str, Any]:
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
        routed = {
            name: Routed(checked, classes, known, name, demand.of(checked, name))
            for name in checked.workloads
            if name not in checked.commands
        }
        warnings += (
            f"{name} is a command, so its traffic is left out." for name in checked.commands
        )
        cost = emulation.estimate(checked, sum(each.streams for each in routed.values()))

    loads = load.of(routed.values())
    slowest = max(loads, key=lambda key: loads[key].least_time_s, default=None)
    least_s = loads[slowest].least_time_s if slowest else 0
    window_s = window_s or load.finite(least_s) or 1.0
    if slowest and least_s == float("inf"):
        warnings.append("Steady traffic fills {} {}, so nothing else fits.".format(*slowest))
    workloads = {name: _workload(each, window_s) for name, each in routed.items()}
    directories = [runs] if isinstance(runs, str | os.PathLike) else runs
    return {
        "format": FORMAT,
        "gpus": sum(s.servers * s.gpus * s.gpus_per_rank for s in checked.sites.values()),
        "window_s": window_s,
        "least_time_s": load.finite(least_s),
        "bottleneck": {"tier": slowest[0], "direction": slowest[1]}
        if slowest and least_s
        else None,
        "workloads": workloads,
        "tiers": {
            name: tier.describe()
            | {
                "traffic": {
                    d: loads[name, d].describe(window_s)
                    for d in tier.directions
                    if (name, d) in loads
                }
            }
            for name, tier in known.items()
        },
        "ports": list(buffers.suggest(checked)),
        "emulation": cost,
        "runs": [measured.compare(Path(each), checked, routed, workloads) for each in directories],
        "warnings": list(dict.fromkeys([*warnings, *_caveats(checked, routed, window_s)])),
    }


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


def _workload(routed: Routed, window_s: float) -> dict[str, Any]:
    size = routed.sent_bytes or None
    least_s = max((each.least_time_s for each in load.of([routed]).values()), default=0)
    return {
        "round_payload_bytes": size,
        "rounds": routed.demand.rounds,
        "needed_payload_bps": size and size * routed.demand.rounds_in(window_s) * 8 / window_s,
        "least_time_s": load.finite(least_s),
    }


def _caveats(scenario: Scenario, routed: Mapping[str, Routed], window_s: float) -> Iterator[str]:
    for name, each in routed.items():
        yield from each.warnings
        if not each.sent_bytes:
            yield f"{name} has no size: it takes what rate it can get, and is left out of the load."
        period_s = getattr(scenario.workloads[name], "period", None)
        repeats = period_s and not each.demand.rounds_per_s and each.demand.rounds != 1
        if repeats and period_s and period_s < window_s:
            yield f"{name} is counted once, though its period is shorter than the window."
    if scenario.events:
        yield "Events are left out: the plan is for the whole network, under the first policy."
