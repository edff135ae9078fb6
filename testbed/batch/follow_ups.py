"""The runs that a finished run is set beside: its jobs in one site, itself larger, and its advice.

`cli.main` and `api` make a `FollowedRun`. Each further run goes in a folder of the first one's.
"""

from collections.abc import Sequence
from pathlib import Path

from testbed import runner
from testbed.batch import advice_trials
from testbed.planner.outline import Outline
from testbed.results import directory as run_directory
from testbed.results import metrics
from testbed.results.directory import Result
from testbed.results.summary import Confirmation, MetricMove, summary_of
from testbed.scaling.choice import gpus_of
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.support.documents import Json
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress, staged

CONFIRMATION, ONE_SITE = "confirm", "one-site"
_OF_A_NETWORK = ("dci", "events", "detection", "stagger")


class FollowedRun:
    """One run, and the runs that it is set beside. The constructor raises any InputError."""

    def __init__(
        self,
        draft: Draft,
        pcap: Sequence[str],
        engine: str,
        controller: str,
        out: Path | None,
        *,
        confirm: bool,
        try_advice: bool,
    ) -> None:
        self._first = runner.Run(draft, pcap, engine, controller, out)
        self.outline, self._how = self._first.outline, (engine, controller)
        self._again, self._try_advice = None, try_advice
        if confirm:
            self._again = runner.Run(_larger(draft, self.outline), (), engine, controller, None)

    def execute(self, progress: Progress) -> Result:
        """Make the runs, and give the first one with what the others add to its summary."""
        result = _beside_one_site(self._first.execute(progress), self.outline, *self._how, progress)
        written = self.outline.scenario.as_written
        if self._again:
            result = _confirm(result, written, self._again, progress)
        if self._try_advice:
            result = advice_trials.try_out(result, written, *self._how, progress)
        return result


def _larger(draft: Draft, planned: Outline) -> Draft:
    """Give the scenario with twice the GPUs or more, or else with half the shrink.

    Raises InputError if it already runs as it was written.
    """
    gpus, shrink = gpus_of(planned.scenario), planned.scale.shrink
    most, same = gpus_of(planned.scenario.as_written), {"scale.shrink": shrink}
    for factor in (2, 4) if gpus < most else ():
        more = draft.changed(same | {"scale.gpus": min(factor * gpus, most)})
        if gpus_of(runner.check(more).scenario) >= 2 * gpus:
            return more
    if shrink == 1 and gpus == most:
        raise InputError("--confirm runs a scaled-down scenario larger, and this one is full size.")
    if shrink < 2:
        return draft.changed({"scale.shrink": 1, "scale.gpus": most})
    return draft.changed({"scale.shrink": shrink / 2, "scale.gpus": max(gpus, 2)})


def _confirm(first: Result, scenario: Scenario, again: runner.Run, progress: Progress) -> Result:
    """Make the larger run, and add to the first one's summary how far each headline moved."""
    summary = summary_of(first)
    other = summary_of(
        again.execute(staged(progress, "Confirming"), first.directory / CONFIRMATION)
    )
    moves = {}
    for metric in (metric for metric in metrics.of_scenario(scenario) if metric.workload):
        one, two = summary.number_at(metric.path), other.number_at(metric.path)
        change = two / one - 1 if one and two is not None else None
        moves[metric.name] = MetricMove(first=one, confirmed=two, change=change)
    summary.confirmation = Confirmation(
        emulated_gpus=other.emulated_gpus or 0,
        shrink=other.shrink,
        data_packets=other.data_packets,
        trusted=other.trusted,
        metrics=moves,
    )
    run_directory.write(first.directory, summary, {})
    return Result(first.directory)


def _beside_one_site(
    first: Result, planned: Outline, engine: str, controller: str, progress: Progress
) -> Result:
    """Run each job that asks for it alone in one site, and add its loss to the summary."""
    summary, whole = summary_of(first), planned.scenario.as_written
    wanted = {
        name: keys
        for name, workload in whole.workloads.items()
        if summary.workloads[name].completed and (keys := workload.in_one_site(whole.context(name)))
    }
    for name, keys in wanted.items():
        own, out = summary.workloads[name], Path(first.directory, ONE_SITE, name)
        try:
            run = runner.Run(Draft(_in_one_site(planned, name, keys)), (), engine, controller, out)
            other = summary_of(run.execute(staged(progress, "In one site")))
        except (InputError, RunError) as error:
            summary.warnings.append(f"{name} could not be run in one site: {error}")
            continue
        if other.trusted and own.time_s and (time_s := other.workloads[name].time_s):
            own.one_site_time_s, own.loss_to_one_site = time_s, 1 - time_s / own.time_s
        else:
            summary.warnings.append(f"The run of {name} in one site gave no time: see {out}.")
    if wanted:
        run_directory.write(first.directory, summary, {})
    return Result(first.directory)


def _in_one_site(planned: Outline, name: str, keys: Json) -> Json:
    """Give the scenario of a job alone, in a site like its first one with servers for all of it."""
    whole, stand_in = planned.scenario.as_written, planned.scenario.stand_in
    written = whole.model_dump(mode="json", by_alias=True, exclude_none=True)
    gpus, job = whole.ranks[name], written["workloads"][name]
    home, servers = gpus[0].site, len({gpu[:2] for gpu in gpus})
    site = written["sites"][home] | {"border": None, "nodes": None, "servers": servers}
    site |= whole.sites[home].topology(home).with_servers(servers)
    job |= keys | {"ranks": len(gpus), "within": None, "placement": None, "dci": None}
    classes = written["policy"]["classes"]
    classes = {key: own | {"dci": None, "pin": None} for key, own in classes.items()}
    scale = written["scale"] | {"shrink": planned.scale.shrink}
    if stand_in.kept:
        scale["gpus"] = len(stand_in.kept[name])
    policy = written["policy"] | {"classes": classes, "edge": None, "domains": None}
    changed = {"sites": {home: site}, "workloads": {name: job}, "policy": policy, "scale": scale}
    return written | dict.fromkeys(_OF_A_NETWORK) | changed
