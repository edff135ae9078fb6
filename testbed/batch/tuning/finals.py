"""Sets a search's best trials against its starting point, on seeds that the search never used.

The best of many noisy trials is partly lucky, and so is one that only just meets a requirement.
"""

from collections.abc import Callable, Sequence

from testbed.batch.gates import Gate
from testbed.batch.tuning.goal import Goal
from testbed.results.comparison import ComparisonDocument, MetricChange
from testbed.results.tuning import Answer, Final, TuningTrial

MOST_FINALS = 3


def hold(
    goal: Goal,
    start: TuningTrial,
    trials: Sequence[TuningTrial],
    compare: Callable[[TuningTrial, int], Final],
) -> tuple[Answer, TuningTrial | None, list[Final]]:
    """Give the answer, the trial that it stands on, and the comparisons that were made.

    `compare` takes a trial, and the number of comparisons that came before.
    """
    acceptable = start.status == "met"
    hopefuls = sorted((trial for trial in trials if trial.status == "met"), key=goal.cost)
    hopefuls = [each for each in hopefuls if not acceptable or goal.cost(each) < goal.cost(start)]
    finals: list[Final] = []
    while hopefuls and len(finals) < MOST_FINALS:
        finals.append(final := compare(trial := hopefuls.pop(0), len(finals)))
        if not final.comparison.passed:
            hopefuls = _with_more_room(goal, start, trial, hopefuls, final.comparison)
            continue
        answer = _gain(goal, final.comparison)
        if not acceptable and answer != "better":
            answer = "meets_requirements"
        return answer, start if answer == "no_gain" else trial, finals
    return ("no_gain", start, finals) if acceptable else ("nothing_met", None, finals)


def _gain(goal: Goal, comparison: ComparisonDocument) -> Answer:
    entry = comparison.metrics[goal.objective.name]
    if entry.verdict == ("worse" if goal.objective.better == -goal.sign else "better"):
        return "better"
    promising = goal.sign * (entry.change or 0) > comparison.margin
    return "unconfirmed" if entry.verdict == "unclear" and promising else "no_gain"


def _with_more_room(
    goal: Goal,
    start: TuningTrial,
    failed: TuningTrial,
    others: list[TuningTrial],
    comparison: ComparisonDocument,
) -> list[TuningTrial]:
    """Keep the trials that would still meet the requirements if they slipped as this one did."""
    for gate in goal.gates:
        entry, before = comparison.metrics[gate.metric], start.metrics.get(gate.metric)
        if not gate.holds(entry) and (seen := _worst(gate, entry, before)) is not None:
            slip = seen - (failed.metrics[gate.metric] or 0)
            others = [
                each
                for each in others
                if gate.shortfall([(each.metrics[gate.metric] or 0) + slip], before) is None
            ]
    return others


def _worst(gate: Gate, entry: MetricChange, before: float | None) -> float | None:
    """Give the value by which a comparison judged a requirement, in the metric's own unit."""
    if gate.relative:
        return before * (1 + gate.worst(entry.ci95)) if before and entry.ci95 else None
    values = [value for value in entry.b_by_seed if value is not None]
    return gate.worst(values) if values else None
