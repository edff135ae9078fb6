"""Runs a search from its starting point to its answer, for `cli.studies` and `api`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from testbed import runner
from testbed.batch import cache, directory
from testbed.batch.compare import UNCHANGED, Arm, Comparison
from testbed.batch.tuning import finals, proposal, ranges
from testbed.batch.tuning.goal import Goal
from testbed.batch.tuning.search import RANDOM_TRIALS, Search, SearchPoint
from testbed.planner.build import build
from testbed.results.comparison import FORMAT
from testbed.results.directory import SCENARIO, Result
from testbed.results.summary import summary_of
from testbed.results.tuning import (
    POLICY,
    TUNING,
    Final,
    InvalidPoint,
    SearchedKey,
    TuningDocument,
    TuningTrial,
)
from testbed.scenario.document import fold_dotted
from testbed.scenario.load import Draft, Source, dump, dump_policy, in_turn, repeated
from testbed.scenario.model import Scenario
from testbed.support import scratch
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress, staged

_FINALS = "confirm"
_MOST_LISTED = 20


@dataclass(frozen=True)
class Effort:
    """How many runs a search may make, and what it counts as no change."""

    trials: int
    seeds: int
    confirm_seeds: int
    at_once: int
    margin: str

    def __post_init__(self) -> None:
        least = {"trials": 1, "seeds": 1, "confirm_seeds": 2, "at_once": 1}
        for name in (name for name in least if getattr(self, name) < least[name]):
            raise InputError(f"--{name.replace('_', '-')}: it must be {least[name]} or more.")
        if self.trials * self.seeds > directory.MOST_RUNS:
            raise InputError(f"--trials: a search has at most {directory.MOST_RUNS} runs.")


class Tuner:
    """A search over a scenario's settings. Nothing starts until `propose` or `execute`."""

    def __init__(
        self,
        source: Source,
        vary: Mapping[str, str | Sequence[object]],
        *,
        minimize: str | None,
        maximize: str | None,
        require: Sequence[str],
        overrides: Mapping[str, object] | None,
        policy: Source | None,
        effort: Effort,
        out: Path | None,
    ) -> None:
        directory.refuse_if_taken(out)
        self._source, self._overrides, self._effort, self._out = source, overrides, effort, out
        self._policy = Path(policy) if isinstance(policy, str) else policy
        self._start = self._checked({})
        self._goal = Goal(self._start, minimize, maximize, require)
        self._seeds = range(self._start.seed, self._start.seed + effort.seeds)
        self._name = self._comparison({}, 0).name  # which also checks the finals' options
        self._axes: dict[str, ranges.Dimension] = {}
        self._warnings: list[str] = []
        if vary:
            self._prepare(vary)

    def _prepare(self, vary: Mapping[str, str | Sequence[object]]) -> None:
        if twice := repeated(vary):
            raise InputError(f"--vary: {twice} is given twice. Give it one range or one list.")
        self._axes = {fold_dotted(key): ranges.parse(key, each) for key, each in vary.items()}
        if "seed" in self._axes:
            raise InputError("--vary seed: the best seed is only luck. Use --seeds to average.")
        if self._policy is not None and "policy" in self._axes:
            raise InputError("--policy would override every value of --vary policy. Remove one.")
        self._search = Search(self._axes, self._effort.trials, self._start.seed, self._fault)
        count = min(max(RANDOM_TRIALS, self._effort.at_once), self._effort.trials)
        self._points = self._search.propose(count)
        if not self._points:
            raise InputError(
                f"No setting that was drawn is valid.\n{self._search.invalid[0].invalid}"
            )

    def _draft(self, settings: Mapping[str, str], seed: int | None = None) -> Draft:
        changes = in_turn(self._overrides, settings)
        return Draft(self._source, changes, self._policy, seed, varied=settings)

    def _checked(self, settings: Mapping[str, str]) -> Scenario:
        outline = runner.check(draft := self._draft(settings))
        with draft.blame():
            build(outline)
        return outline.scenario.as_written

    def _fault(self, point: SearchPoint) -> str | None:
        try:
            self._checked(point.settings)
        except InputError as error:
            return str(error)
        return None

    def propose(self, scheduler: str | None, progress: Progress) -> dict[str, str]:
        """If no ranges were given, take them from the starting point's diagnosis, and give them."""
        if self._axes:
            return {}
        cache.check_scheduler(scheduler)
        scenario = self._draft({}, self._seeds[0]).validate().replacing()
        with scratch.directory() as folder:
            if errors := cache.run_all({"run": scenario}, folder, scheduler, progress):
                raise RunError(f"The starting point could not be run: {errors['run']}")
            vary = proposal.propose(scenario, Result(folder / "run"), self._goal.objective.workload)
        if not vary:
            raise InputError(
                "The diagnosis points to no setting of the policy or the senders. "
                "Read it with `fabriclab run`, and say what to search with --vary."
            )
        self._prepare(vary)
        return vary

    def execute(self, scheduler: str | None, progress: Progress) -> tuple[TuningDocument, Path]:
        """Make the runs that are missing, and give the answer and its directory."""
        cache.check_scheduler(scheduler)
        self.propose(scheduler, progress)
        self._place, self._scheduler = directory.claim(self._out, f"{self._name}-tune"), scheduler
        start = TuningTrial.untried(0, {})
        self._run({"start": start}, None, staged(progress, "The starting point"), vital=True)
        trials = self._trials(start, progress)

        def compare(trial: TuningTrial, earlier: int) -> Final:
            return self._final(trial, earlier, staged(progress, "On fresh seeds"))

        answer, best, held = finals.hold(self._goal, start, trials, compare)
        winner = None if best is start else best
        undone = self._undo_each(winner, start, progress) if winner else {}
        if winner:
            self._write(winner)
        self._warn(start, trials)
        document = TuningDocument(
            format=FORMAT,
            scenario=self._name,
            objective=self._goal.objective.name,
            direction=self._goal.direction,
            require=[gate.text for gate in self._goal.gates],
            seeds=list(self._seeds),
            answer=answer,
            best=best,
            start=start,
            keys={key: _searched(axis, undone.get(key)) for key, axis in self._axes.items()},
            finals=held,
            trials=trials,
            invalid=[
                InvalidPoint(set=point.settings, error=point.invalid or "")
                for point in self._search.invalid[:_MOST_LISTED]
            ],
            invalid_count=len(self._search.invalid),
            warnings=list(
                dict.fromkeys(self._warnings + (held[-1].comparison.warnings if held else []))
            ),
        )
        directory.conclude(self._place, TUNING, document, finished=True)
        return document, self._place

    def _trials(self, start: TuningTrial, progress: Progress) -> list[TuningTrial]:
        trials, points, most = list[TuningTrial](), self._points, self._effort.trials

        def within_a_round(stage: str, fraction: float | None) -> None:
            progress("Searching", (len(trials) + len(points) * (fraction or 0)) / most)

        while points:
            new = [
                TuningTrial.untried(number, point.settings, point.numbers)
                for number, point in enumerate(points, len(trials) + 1)
            ]
            named = {f"trial{trial.number}": trial for trial in new}
            shortfalls = self._run(named, start, within_a_round)
            for point, trial, shortfall in zip(points, new, shortfalls, strict=True):
                self._search.tell(point, self._goal.cost(trial), shortfall)
            trials += new
            points = self._search.propose(min(self._effort.at_once, most - len(trials)))
        return trials

    def _run(
        self,
        trials: Mapping[str, TuningTrial],
        start: TuningTrial | None,
        progress: Progress,
        *,
        vital: bool = False,
    ) -> list[float]:
        """Run and judge the trials, and give each one's shortfall. `vital` ones may not break."""
        runs = self._place / directory.RUNS
        scenarios = {
            f"{name}-seed{seed}": self._draft(trial.set, seed).validate().replacing()
            for name, trial in trials.items()
            for seed in self._seeds
        }
        errors = cache.run_all(scenarios, runs, self._scheduler, progress)
        if errors and vital:
            raise RunError(f"The starting point could not be run: {min(errors.values())}")
        shortfalls = []
        for name, trial in trials.items():
            names = [f"{name}-seed{seed}" for seed in self._seeds]
            trial.runs = [f"{directory.RUNS}/{each}" for each in names if each not in errors]
            own = [errors.get(each) or summary_of(Result(runs / each)) for each in names]
            shortfalls.append(self._goal.judge(trial, own, start))
        return shortfalls

    def _comparison(self, settings: Mapping[str, str], earlier: int) -> Comparison:
        goal, count = self._goal, self._effort.confirm_seeds
        arms = Arm(UNCHANGED, self._policy, {}), Arm("tuned", self._policy, dict(settings))
        comparison = Comparison(
            self._source,
            arms,
            overrides=in_turn(self._overrides, {"seed": self._seeds.stop + earlier * count}),
            seeds=count,
            margin=self._effort.margin,
            require=[gate.text for gate in goal.gates],
            confirm=False,
            out=None,
        )
        comparison.must_finish = True
        comparison.metrics = [
            m._replace(better=m.better or goal.sign) if m.name == goal.objective.name else m
            for m in comparison.metrics
        ]
        return comparison

    def _final(self, trial: TuningTrial, earlier: int, progress: Progress) -> Final:
        folder = f"{_FINALS}/trial{trial.number}"
        out = directory.part(self._place / folder)
        document, _ = self._comparison(trial.set, earlier).execute(self._scheduler, progress, out)
        if document.errors:
            raise RunError("\n".join(f"{folder}/{n}: {e}" for n, e in document.errors.items()))
        return Final(trial=trial.number, directory=folder, comparison=document)

    def _undo_each(
        self, winner: TuningTrial, start: TuningTrial, progress: Progress
    ) -> dict[str, TuningTrial]:
        """Run the winner with each key in turn left as it was at the start."""
        undone, valid = {}, dict[str, TuningTrial]()
        for number, key in enumerate(winner.set, 1):
            others = {other: value for other, value in winner.set.items() if other != key}
            if ranges.varies(self._axes[key]):
                undone[key] = trial = TuningTrial.untried(winner.number, others)
                trial.error = self._fault(SearchPoint(others, {}))
                valid |= {} if trial.error else {f"without{number}": trial}
        self._run(valid, start, staged(progress, "Undoing each key"))
        return undone

    def _write(self, winner: TuningTrial) -> None:
        scenario = self._draft(winner.set).validate()
        directory.write(self._place / POLICY, dump_policy(scenario.policy))
        directory.write(self._place / SCENARIO, dump(scenario))
        if beyond := [key for key in winner.set if key.partition(".")[0] != "policy"]:
            self._warnings.append(
                f"No policy holds {', '.join(beyond)}, so the whole winner is only in {SCENARIO}."
            )

    def _warn(self, start: TuningTrial, trials: Sequence[TuningTrial]) -> None:
        if start.error:
            self._warnings.append(f"At the starting point: {start.error}")
        if failed := [trial for trial in trials if trial.error]:
            self._warnings.append(
                f"{len(failed)} of {len(trials)} trials gave no result. "
                f"Trial {failed[0].number}: {failed[0].error}"
            )
        tried = {each for trial in trials for each in trial.set.items()}
        for point in self._search.invalid:
            for key, value in point.settings.items():
                if key not in point.numbers and (key, value) not in tried:
                    tried.add((key, value))
                    self._warnings.append(f"{key}={value} was never valid. {point.invalid}")


def _searched(axis: ranges.Dimension, undone: TuningTrial | None) -> SearchedKey:
    if isinstance(axis, ranges.Choices):
        return SearchedKey(values=axis.text, choices=list(axis.values), undone=undone)
    unit = "" if axis.base == "%" else axis.base or axis.suffix  # a fraction has no unit
    return SearchedKey(values=axis.text, unit=unit, logarithmic=axis.is_wide, undone=undone)
