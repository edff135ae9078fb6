"""Runs A/B tests: each arm against the first, over paired seeds. The rest of `batch` calls it."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from testbed import runner
from testbed.batch import cache, directory, untouched
from testbed.batch.assessment import Outcome, assess
from testbed.batch.gates import Gate
from testbed.planner.build import build
from testbed.report import junit, markdown
from testbed.results import metrics
from testbed.results.comparison import (
    COMPARISON,
    FORMAT,
    Candidate,
    ComparisonDocument,
    MetricChange,
)
from testbed.results.directory import Result
from testbed.results.metrics import Metric
from testbed.results.summary import Summary, summary_of
from testbed.scaling.choice import gpus_of
from testbed.scenario import bundled
from testbed.scenario.load import Draft, File, Source, in_turn, repeated
from testbed.scenario.model import Scenario
from testbed.support import units
from testbed.support.errors import InputError
from testbed.support.progress import Progress

UNCHANGED = "as-is"

_NEXT_PART = re.compile(r"\+(?=[A-Za-z][\w.-]*=)")
_SETTING = re.compile(r"([A-Za-z][\w.-]*)=(.*)", re.DOTALL)


class _Finished(NamedTuple):
    result: Result
    summary: Summary


Runs = list[_Finished | None]
"""One arm's runs, by seed, with None where there is no run that can be trusted."""


@dataclass(frozen=True)
class Arm:
    """One side of a comparison: `POLICY`, `KEY=VALUE`, or several of these joined by `+`."""

    name: str
    policy: Source | None
    settings: dict[str, object]

    @classmethod
    def parse(cls, given: File) -> "Arm":
        text = str(given)
        if os.path.isfile(text):  # noqa: PTH113  (it takes any text, however long)
            return cls(text, text, {})
        parts = _NEXT_PART.split(text)
        policy = None if _SETTING.fullmatch(parts[0]) else parts.pop(0)
        settings = [(found[1], found[2]) for found in map(_SETTING.fullmatch, parts) if found]
        if twice := repeated(key for key, _ in settings):
            raise InputError(f"The arm {text}: {twice} is given twice. Remove one.")
        return cls(text, None if str(policy).lower() == UNCHANGED else policy, dict(settings))


def run_name(prefix: str, arm: int, seed: int) -> str:
    """Name the folder of one of a comparison's runs."""
    return f"{prefix}arm{arm}-seed{seed}"


def write_for_ci(place: Path, cases: Mapping[str, ComparisonDocument]) -> None:
    """Write the comparisons of these scenarios as Markdown and as JUnit."""
    directory.write(place / markdown.FILE, markdown.text(cases))
    directory.write(place / junit.FILE, junit.text(cases))


class Comparison:
    """An A/B test of two arms or more, with the scenario of each run checked.

    The constructor raises every InputError. Nothing starts until `execute`.
    """

    def __init__(
        self,
        source: Source,
        arms: Sequence[File | Arm],
        *,
        overrides: Mapping[str, object] | None,
        seeds: int,
        margin: str,
        require: Sequence[str],
        confirm: bool,
        out: Path | None,
    ) -> None:
        if len(arms) < 2:
            raise InputError("compare needs two arms or more: policies, or KEY=VALUE settings.")
        if seeds < 1:
            raise InputError("--seeds: it must be 1 or more.")
        if seeds * len(arms) * (1 + confirm) > directory.MOST_RUNS:
            raise InputError(
                f"--seeds: a comparison has at most {directory.MOST_RUNS} runs. Use fewer."
            )
        try:
            self._margin = units.fraction(margin)
        except ValueError as error:
            raise InputError(f"--margin: {error}") from None
        if self._margin >= 1:
            raise InputError("--margin: it must be less than 100%.")
        directory.refuse_if_taken(out)
        self._source, self._overrides, self._out = source, dict(overrides or {}), out
        self._arms = [arm if isinstance(arm, Arm) else Arm.parse(arm) for arm in arms]
        for arm in self._arms:
            named = isinstance(arm.policy, str) and arm.policy not in bundled.POLICIES
            if named and not os.path.isfile(str(arm.policy)):  # noqa: PTH113
                raise InputError(
                    f"The arm {arm.name}: there is no file {arm.policy}. An arm is a policy file, "
                    f"KEY=VALUE, several of those joined by +, or {UNCHANGED}."
                )
        self.warnings: list[str] = []

        draft = self._draft(self._arms[0], {})
        first, self.name = runner.check(draft), draft.name
        self._seeds = range(first.scenario.seed, first.scenario.seed + seeds)
        # Left alone, jobs would start in the same phase of each other's round trips every time.
        longest_s = max(trip.propagation_s for trips in first.trips.values() for trip in trips)
        stagger_s = longest_s if first.scenario.stagger is None else first.scenario.stagger
        self._stagger = units.exactly(float(f"{stagger_s:.4g}"), "s")
        if confirm and first.scenario.scale.shrink < 2:
            raise InputError("--confirm repeats at half the shrink, and this scenario has none.")
        self._rounds = ("", "confirm-") if confirm else ("",)
        self._scenarios = {
            (prefix, index, seed): self._resolve(arm, seed, halved=bool(prefix))
            for prefix in self._rounds
            for index, arm in enumerate(self._arms)
            for seed in self._seeds
        }
        own = [set(metrics.of_scenario(self._scenario(index))) for index in range(len(arms))]
        shared = set.intersection(*({metric.name for metric in each} for each in own))
        self.metrics = [m for m in metrics.of_scenario(first.scenario) if m.name in shared]
        if not any(metric.workload for metric in self.metrics):
            raise InputError("The arms have no workload in common, so there is nothing to compare.")
        self.gates = [Gate.parse(text, [m.name for m in self.metrics]) for text in require]
        self.must_finish = bool(require)
        """True if a candidate fails where a workload finishes less often under it."""

    def _draft(self, arm: Arm, more: Mapping[str, object], seed: int | None = None) -> Draft:
        return Draft(self._source, in_turn(self._overrides, arm.settings, more), arm.policy, seed)

    def _resolve(self, arm: Arm, seed: int, *, halved: bool) -> Scenario:
        more: dict[str, object] = {"stagger": self._stagger}
        if halved:
            usual = runner.check(self._draft(arm, {})).scenario
            more["scale.shrink"] = max(usual.scale.shrink / 2, 1)
            more |= {"scale.gpus": gpus_of(usual)} if usual.stand_in.kept else {}
        draft = self._draft(arm, more, seed)
        outline = runner.check(draft)
        if seed == self._seeds[0]:
            with draft.blame():
                build(outline)
        return outline.scenario.as_written

    def _scenario(self, arm: int) -> Scenario:
        return self._scenarios["", arm, self._seeds[0]]

    def execute(
        self, scheduler: str | None, progress: Progress, out: Path | None = None
    ) -> tuple[ComparisonDocument, Path]:
        """Make the runs that are missing, and give the comparison and its directory.

        `out` replaces the directory that was given to the constructor.
        """
        cache.check_scheduler(scheduler)
        place = directory.claim(out or self._out, f"{self.name}-compare")
        names = {key: run_name(*key) for key in self._scenarios}
        scenarios = {names[key]: scenario for key, scenario in self._scenarios.items()}
        errors = cache.run_all(scenarios, place / directory.RUNS, scheduler, progress)
        runs = {
            (prefix, arm): [self._open(place, names[prefix, arm, s], errors) for s in self._seeds]
            for prefix in self._rounds
            for arm in range(len(self._arms))
        }
        candidates = [self._candidate(arm, runs) for arm in range(1, len(self._arms))]
        ranked = sorted(candidates, key=self._score, reverse=True)
        document = ComparisonDocument(
            format=FORMAT,
            scenario=self.name,
            a=self._arms[0].name,
            b=self._arms[1].name,
            seeds=list(self._seeds),
            margin=self._margin,
            metrics=candidates[0].metrics,
            candidates=candidates,
            ranking=[candidate.name for candidate in ranked],
            passed=not errors and all(all(c.requirements.values()) for c in candidates),
            errors=errors,
            warnings=list(dict.fromkeys(self.warnings)),
        )
        write_for_ci(place, document.comparisons)
        directory.conclude(place, COMPARISON, document, finished=not errors)
        return document, place

    def _open(self, place: Path, name: str, errors: Mapping[str, str]) -> _Finished | None:
        if name in errors:
            return None
        run = Result(place / directory.RUNS / name)
        if (summary := summary_of(run)).trusted:
            # What a run warns of after the fact names its own figures, so one seed's is enough.
            self.warnings += summary.warnings * name.endswith(f"-seed{self._seeds[0]}")
            return _Finished(run, summary)
        why = summary.untrusted_because[0]
        self.warnings.append(f"The run {name} and its pair were left out: {why}.")
        return None

    def _candidate(self, arm: int, runs: Mapping[tuple[str, int], Runs]) -> Candidate:
        name = self._arms[arm].name
        entries, *again = (
            {m.name: self._entry(m, runs[prefix, 0], runs[prefix, arm]) for m in self.metrics}
            for prefix in self._rounds
        )
        for metric, entry in entries.items():
            for verdict in (other[metric].verdict for other in again):
                entry.verdict_at_half_shrink = verdict
                if entry.verdict not in (verdict, "unclear"):
                    entry.verdict, entry.seeds_needed = "unclear", None
        self._note_untouched(arm, [*filter(None, runs["", 0] + runs["", arm])], entries)
        self._note_timeouts(name, runs["", 0], runs["", arm])
        findings = [
            f"{metric.workload} did not finish in {failed} of {entry.pairs} seeds under {who}."
            for metric in self.metrics
            if metric.workload and (entry := entries[metric.name])
            for failed, who in ((entry.a_failed, self._arms[0].name), (entry.b_failed, name))
            if failed
        ]
        met = {gate.text: gate.holds(entries[gate.metric]) for gate in self.gates}
        if self.must_finish and any(entry.b_failed > entry.a_failed for entry in entries.values()):
            met["every workload finishes as often as before"] = False
        return Candidate(name=name, metrics=entries, findings=findings, requirements=met)

    def _note_untouched(
        self, arm: int, runs: list[_Finished], entries: Mapping[str, MetricChange]
    ) -> None:
        import pandas as pd

        name = self._arms[arm].name
        changed = list(untouched.differences(self._scenario(0), self._scenario(arm)))
        if not changed:
            self.warnings.append(f"{name} is the same as {self._arms[0].name}.")
        elif runs:
            tables = (
                pd.concat(run.result.queues for run in runs),
                pd.concat(run.result.rules for run in runs),
            )
            found = list(untouched.find(changed, *tables))
            if moved := list(untouched.moved_senders(runs[0].summary, runs[-1].summary, name)):
                found += moved
            elif not found and all(e.a_by_seed == e.b_by_seed for e in entries.values()):
                keys = ", ".join(".".join(path) for path in changed)
                found = [f"No traffic met {keys}: every result of {name} is unchanged."]
            self.warnings += found

    def _note_timeouts(self, arm: str, *sides: Runs) -> None:
        import pandas as pd

        flows = [[run.result.flows for run in side if run] for side in sides]
        if all(flows):
            self.warnings += untouched.other_timeouts(pd.concat(flows[0]), pd.concat(flows[1]), arm)

    def _entry(self, metric: Metric, runs_a: Runs, runs_b: Runs) -> MetricChange:
        pairs = [
            (Outcome.of(metric, a.summary), Outcome.of(metric, b.summary))
            for a, b in zip(runs_a, runs_b, strict=True)
            if a and b
        ]
        headlines = sum(bool(each.workload) for each in self.metrics) * (len(self._arms) - 1)
        return assess(metric, pairs, self._margin, headlines)

    def _score(self, candidate: Candidate) -> tuple[int, float]:
        """Fewest failures first, then the mean gain over the headline metrics."""
        own = [(m, candidate.metrics[m.name]) for m in self.metrics if m.workload]
        gains = [m.better * math.log(e.b / e.a) for m, e in own if e.a and e.b]
        return -sum(entry.b_failed for _, entry in own), sum(gains)
