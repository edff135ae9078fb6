"""Puts a search's answer into words, for the terminal and for `report.tuning`."""

from collections.abc import Iterator

from testbed.report import changes
from testbed.results.tuning import TuningDocument, TuningTrial

KEY_HEADINGS = ("Key", "Searched", "Winner", "With only this key as it was")


def answer(document: TuningDocument) -> str:
    """Give the answer in a sentence or two."""
    name, count = document.objective, len(document.trials)
    trials = f"{count} trial{'s' * (count != 1)}"
    last = document.finals[-1] if document.finals else None
    if document.answer == "nothing_met":
        if last:
            return f"Nothing met the requirements. {_slipped(document)}"
        return f"Nothing met the requirements in {trials}." + _nearest(document)
    if not last:
        same = all(each.metrics == document.start.metrics for each in document.trials)
        why = "every result was the starting point's" if same else f"none had a better {name}"
        kept = " while meeting the requirements" * bool(document.require and not same)
        return f"Nothing beats what you have: in {trials}, {why}{kept}."
    if not last.comparison.passed:
        return f"Nothing beats what you have. {_slipped(document)}"
    entry, seeds = last.comparison.metrics[name], len(last.comparison.seeds)
    _, before, after, change, interval, verdict = changes.cells(name, entry)
    moved = f"On {seeds} fresh seeds {name} goes from {before} to {after}"
    moved += f" ({change}, 95% interval {interval})" * (change != "-")
    if document.answer == "better":
        met = ", and every requirement holds" * bool(document.require)
        return f"Trial {last.trial} beats what you have. {moved}{met}."
    if document.answer == "meets_requirements":
        return f"Trial {last.trial} meets the requirements, and what you have does not. {moved}."
    if document.answer == "unconfirmed":
        more = f" --confirm-seeds {entry.seeds_needed} might decide it." * bool(entry.seeds_needed)
        return f"No gain is proven: trial {last.trial} may have been lucky. {moved}.{more}"
    return (
        f"Nothing beats what you have. {_slipped(document)} The best that was left is trial "
        f"{last.trial}. {moved}: {verdict}."
    ).replace("  ", " ")


def slips(document: TuningDocument) -> Iterator[str]:
    """Yield a sentence for each finalist that missed a requirement on fresh seeds."""
    for final in (final for final in document.finals if not final.comparison.passed):
        candidate = final.comparison.candidates[0]
        unmet = [text for text, met in candidate.requirements.items() if not met]
        figures = (
            "{0} was {2} ({3}, 95% interval {4})".format(
                *changes.cells(name, candidate.metrics[name])
            )
            for name in dict.fromkeys(
                [document.objective, *changes.named_in(unmet, candidate.metrics)]
            )
        )
        yield f"On fresh seeds trial {final.trial} missed {', '.join(unmet)}: {'; '.join(figures)}."


def _slipped(document: TuningDocument) -> str:
    numbers = [str(final.trial) for final in document.finals if not final.comparison.passed]
    return (
        f"Trial{'s' * bool(numbers[1:])} {' and '.join(numbers)} seemed to, but missed a "
        "requirement on fresh seeds. If only just, loosen it, or raise --confirm-seeds to narrow "
        "the interval of a change."
    ) * bool(numbers)


def _nearest(document: TuningDocument) -> str:
    """Give the span that the trials reached, for each metric that a requirement names."""
    said = []
    for name in changes.named_in(document.require, document.start.metrics):
        if seen := [v for each in document.trials if (v := each.metrics.get(name)) is not None]:
            least, most = (changes.value(name, pick(seen)) for pick in (min, max))
            said.append(f" {name} was between {least} and {most}.")
    return "".join(said)


def keys(document: TuningDocument) -> Iterator[tuple[str, str, str, str]]:
    """Yield a row for each key of the winner, which says what undoing that key alone does."""
    if winner := document.winner:
        for key, searched in document.keys.items():
            effect = (
                _undone(document.objective, winner, searched.undone) if searched.undone else "-"
            )
            yield key, searched.values, winner.set.get(key, "as-is"), effect


def _undone(name: str, winner: TuningTrial, undone: TuningTrial) -> str:
    if not undone.runs:
        return "not valid with the others"
    if undone.error:
        return undone.error
    if undone.metrics == winner.metrics:
        return "no result changes"
    best, value = winner.metrics[name], undone.metrics[name]
    change = f" ({value / best - 1:+.1%})" if best and value is not None else ""
    unmet = f"; fails {', '.join(undone.unmet)}" * bool(undone.unmet)
    return f"{changes.value(name, value)}{change}{unmet}"
