"""Deciding how to run a scenario: as written, or with fewer GPUs, fewer layers and last a shrink.

`runner` calls `fit`. The choice depends on the scenario alone, and never on the machine.
"""

import contextlib
import dataclasses
import math
from collections.abc import Mapping

from testbed.planner import layout
from testbed.planner.outline import Outline, outline
from testbed.scaling import cost, notes, search
from testbed.scaling.names import Asymmetry
from testbed.scaling.smaller import SmallerCluster
from testbed.scaling.subset import Subset
from testbed.scaling.trial import Trial, Whole
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem

_MOST_GPUS_AS_WRITTEN, _MOST_EVENTS_AS_WRITTEN = 1024, 3_000_000
_FEW_GPUS = 32
"""The number of GPUs up to which all are emulated, however much they send."""
_PACKETS, _EVENTS = 750_000, 150_000
"""What a run that is scaled down should stay within."""
_ABOUT_THE_SAME, _MANY_STEPS = 1.25, 10_000
_MOST_SHRINK = 2**19


def fit(scenario: Scenario) -> Outline:
    """Give the outline of what is to be emulated. Raises a Problem if the scenario cannot run."""
    written, gpus = outline(scenario), gpus_of(scenario)
    layered = [name for name, workload in scenario.workloads.items() if workload.has_layers]
    if not (layered or scenario.is_auto or scenario.scale.gpus):
        return written
    too_large, cluster, warnings = layout.too_large(scenario), None, []
    costly = scenario.chooses_shrink and (
        gpus > _MOST_GPUS_AS_WRITTEN
        or written.packets > layout.MANY_PACKETS
        or cost.events(written) > _MOST_EVENTS_AS_WRITTEN
    )
    if scenario.scale.gpus:
        cluster = _within_the_limit(scenario) if scenario.scale.gpus < gpus else None
    elif scenario.is_auto and (too_large or (costly and gpus > _FEW_GPUS)):
        try:
            cluster = _smaller(search.best(scenario))
        except Asymmetry as why:
            warnings.append(f"It is not scaled down to fewer GPUs, because {why}.")
    if not cluster and (too_large or not (layered or costly)):
        return dataclasses.replace(written, warnings=written.warnings + warnings)

    emulated = cluster.scenario() if cluster else scenario.emulated_as(scenario.stand_in)
    folds = {n: scenario.workloads[n].identical_layers(scenario.context(n)) for n in layered}
    planned = _with(emulated, folds, scenario.scale.shrink)
    planned = _shrunk(planned) if scenario.chooses_shrink and (costly or cluster) else planned
    planned = _with_finer_layers(planned)
    return _described(planned, cluster, warnings)


def gpus_of(scenario: Scenario) -> int:
    """Count the GPUs that a scenario has hosts for."""
    return sum(site.servers * site.gpus for site in scenario.sites.values())


def _smaller(trial: Trial) -> SmallerCluster:
    if trial.gpu_factor == 1:
        raise Asymmetry("no fewer GPUs can stand for every step of its jobs")
    return SmallerCluster(trial)


def _within_the_limit(scenario: Scenario) -> SmallerCluster:
    try:
        cluster = _smaller(search.best(scenario))
    except Asymmetry as why:
        cause = f"it cannot be scaled down, because {why}"
        raise Problem(("scale", "gpus"), cause, "Remove the key.") from None
    if (fewest := len(cluster.trial.subset)) > (scenario.scale.gpus or 0):
        cause = f"it takes {fewest} GPUs for every stage and every kind of group to have its ranks"
        raise Problem(("scale", "gpus"), cause, f"Make it {fewest} or more.")
    return cluster


def _with(scenario: Scenario, folds: Mapping[str, int], shrink: float) -> Outline:
    stand_in = dataclasses.replace(scenario.stand_in, folds=folds)
    return outline(scenario.emulated_as(stand_in, scale=scenario.scale.with_shrink(shrink)))


def _shrunk(planned: Outline) -> Outline:
    """Choose the shrink that fits the budget, or half of it if that is less coarse."""
    scenario, found = planned.scenario, list[Outline]()
    wanted = max(planned.packets / _PACKETS, cost.events(planned) / _MOST_EVENTS_AS_WRITTEN, 1)
    shrink = min(2 ** math.ceil(math.log2(wanted)), _MOST_SHRINK)
    while shrink > 1 and len(found) < 2 and not (found and not _complaints(found[-1])):
        with contextlib.suppress(Problem):  # a buffer or a message has shrunk to nothing
            found.append(_with(scenario, scenario.stand_in.folds, shrink))
        shrink //= 2
    found += [planned] * (shrink == 1 and len(found) < 2)
    return min(found, key=_complaints)


def _complaints(planned: Outline) -> int:
    return sum(notes.LOWER_SHRINK in warning for warning in planned.warnings)


def _with_finer_layers(planned: Outline) -> Outline:
    """Halve the layers in a step, down to every call by itself, for as long as that is cheap."""
    most_events = max(_EVENTS, _ABOUT_THE_SAME * cost.events(planned))
    most_packets = max(_PACKETS, _ABOUT_THE_SAME * planned.packets)
    while any((folds := planned.scenario.stand_in.folds).values()):
        finer = {name: math.ceil(fold / 2) * (fold > 1) for name, fold in folds.items()}
        if sum(map(len, planned.steps.values())) > _MANY_STEPS:
            break
        try:
            trying = _with(planned.scenario, finer, planned.scale.shrink)
        except Problem:
            break
        if cost.events(trying) > most_events or trying.packets > most_packets:
            break
        if _complaints(trying) > _complaints(planned):
            break
        planned = trying
    return planned


def _described(planned: Outline, cluster: SmallerCluster | None, warnings: list[str]) -> Outline:
    scenario = planned.scenario
    whole, folds = scenario.as_written, scenario.stand_in.folds
    summary = notes.summary(whole, cluster, folds, planned.scale.shrink)
    step_bytes = dict[str, float]()
    if cluster or any(folds.values()):
        trial = cluster.trial if cluster else Trial(Whole(whole), Subset.whole(whole.sites, (), ()))
        for use in trial.uses:
            sent = use.whole_bytes * use.like.whole.total
            step_bytes[use.calls.job] = step_bytes.get(use.calls.job, 0) + sent
    stand_in = dataclasses.replace(
        scenario.stand_in, step_bytes=step_bytes, summary=summary if summary.kept else None
    )
    own = notes.of_a_chosen_shrink(planned.warnings) if whole.chooses_shrink else planned.warnings
    return dataclasses.replace(
        planned, scenario=scenario.emulated_as(stand_in), warnings=own + warnings
    )
