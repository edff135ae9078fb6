"""Runs a finished run again with each of its diagnosis's best suggestions, for `--try-advice`."""

import functools
import itertools
from collections.abc import Sequence

from testbed import runner
from testbed.batch.assessment import Outcome
from testbed.results import directory as run_directory
from testbed.results import metrics
from testbed.results.directory import Result
from testbed.results.metrics import Metric
from testbed.results.summary import AdviceEffect, DiagnosedCause, Summary, TriedAdvice, summary_of
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.support import parallel, units
from testbed.support.defaults import DEFAULT_MARGIN
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress

FOLDER = "advice"
_MOST_TRIED = 4


def try_out(
    first: Result, scenario: Scenario, engine: str, controller: str, progress: Progress
) -> Result:
    """Try the suggestions on the run's own seed, and add what each did to its summary."""
    summary = summary_of(first)
    headlines = [metric for metric in metrics.of_scenario(scenario) if metric.workload]

    def attempt(folder: str, finding: DiagnosedCause, heed: Progress) -> Summary | str:
        try:
            draft = Draft(first.directory / run_directory.SCENARIO, finding.set)
            run = runner.Run(draft, (), engine, controller, first.directory / folder)
            other = summary_of(run.execute(heed))
        except (InputError, RunError) as error:
            return str(error)
        return other if other.trusted else f"Its run is not trusted: {other.untrusted_because[0]}."

    chosen = {f"{FOLDER}/{n}": each for n, each in enumerate(best_suggestions(summary), 1)}
    tasks = {key: functools.partial(attempt, key, finding) for key, (_, finding) in chosen.items()}
    outcomes = parallel.run_all(tasks, "Trying the advice", progress) if tasks else {}
    summary.tried_advice = []
    for folder, (name, finding) in chosen.items():
        other, own = outcomes[folder], next(each for each in headlines if each.workload == name)
        effects = {} if isinstance(other, str) else _effects(headlines, summary, other)
        gain = own.better * (effects[own.name].change or 0) if effects else 0
        summary.tried_advice.append(
            TriedAdvice(
                workload=name,
                advice=finding.advice or "",
                set=finding.set,
                directory=folder,
                error=other if isinstance(other, str) else None,
                helped=gain > units.fraction(DEFAULT_MARGIN),
                metrics=effects,
            )
        )
    run_directory.write(first.directory, summary, {})
    return Result(first.directory)


def best_suggestions(summary: Summary) -> list[tuple[str, DiagnosedCause]]:
    """Pick distinct suggestions, with their workloads. Each one's first goes before any second."""
    advised = (
        [(name, finding) for finding in entry.findings if finding.set]
        for name, entry in summary.diagnosis.items()
    )
    distinct: dict[object, tuple[str, DiagnosedCause]] = {}
    for each in filter(None, itertools.chain(*itertools.zip_longest(*advised))):
        distinct.setdefault(frozenset(each[1].set.items()), each)
    return list(distinct.values())[:_MOST_TRIED]


def _effects(headlines: Sequence[Metric], one: Summary, other: Summary) -> dict[str, AdviceEffect]:
    effects = {}
    for metric in headlines:
        before, after = (Outcome.of(metric, each).value for each in (one, other))
        change = after / before - 1 if before and after is not None else None
        effects[metric.name] = AdviceEffect(before=before, after=after, change=change)
    return effects
