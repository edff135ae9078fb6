"""Formats a comparison's numbers, for the terminal, the pages, Markdown and JUnit."""

import re
from collections.abc import Iterable, Mapping

from testbed.results import metrics
from testbed.results.comparison import Candidate, ComparisonDocument, MetricChange
from testbed.support.units import roughly

HEADINGS = ("Metric", "A", "B", "Change", "95% interval", "B is")
"""The headings of the columns that `cells` gives."""
_VERDICTS = {"better": "better", "worse": "worse", "unclear": "unclear", "same": "the same"}
_MOST_NAMED = 3


def value(name: str, number: float | None) -> str:
    """Format a value of the named metric in its unit, or as "-" if it is unknown."""
    unit = metrics.unit(name)
    return roughly(number, unit) if unit else "-" if number is None else f"{number:,.0f}"


def verdict(entry: MetricChange) -> str:
    """Give a metric's verdict in words, with what might settle one that is unclear."""
    if entry.verdict != "unclear":
        return entry.verdict or "-"
    if entry.verdict_at_half_shrink not in (None, "unclear") and not entry.seeds_needed:
        return f"unclear ({entry.verdict_at_half_shrink} at half the shrink)"
    return "unclear" + (f" (try {entry.seeds_needed} seeds)" if entry.seeds_needed else "")


def change(name: str, entry: MetricChange) -> tuple[str, str]:
    """Format a metric's change from A to B, and its 95% interval.

    From or to zero a percentage says nothing, so the difference is given.
    """
    a, b = entry.a, entry.b
    if a is None or b is None or (entry.change is None and a):
        return "-", "-"
    if not (a and b):
        return "+" * (b > a) + value(name, b - a), "-"
    return f"{entry.change:+.1%}", _interval(entry)


def worth_showing(candidate: Candidate) -> dict[str, MetricChange]:
    """Pick the headline metrics, and then any others that are not zero throughout."""
    ranked = sorted(candidate.metrics.items(), key=lambda item: not item[1].headline)
    return {name: e for name, e in ranked if e.headline or e.a or e.b}


def decisive(candidate: Candidate) -> dict[str, MetricChange]:
    """Pick the headline metrics, goodputs under contention, and any that a requirement names."""
    required = named_in(candidate.requirements, candidate.metrics)
    required += (name for name in candidate.metrics if name.endswith(f".{metrics.CONTENDED}"))
    return {name: e for name, e in candidate.metrics.items() if e.headline or name in required}


def named_in(gates: Iterable[str], known: Iterable[str]) -> list[str]:
    """List those of the known metrics that these requirements are about."""
    named = {re.sub(r"[<>][^<>]*$", "", gate).strip().lower() for gate in gates}
    return [name for name in known if name.lower() in named]


def verdicts(cases: Mapping[str, Candidate]) -> str:
    """Say for which headline metrics a candidate is worse, better and so on, over its scenarios."""
    said = []
    for found, words in _VERDICTS.items():
        names = [
            name + f" in {case}" * (len(cases) > 1) + _in_brackets(name, entry)
            for case, candidate in cases.items()
            for name, entry in candidate.metrics.items()
            if entry.headline and entry.verdict == found
        ]
        said += [f"{words} for {some(names)}"] if names else []
    return "; ".join(said) or "without a verdict"


def some(names: list[str]) -> str:
    """Name the first few of a list, and count the rest."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _in_brackets(name: str, entry: MetricChange) -> str:
    moved, interval = change(name, entry)
    said = f" ({moved}" + f", 95% interval {interval}" * (interval != "-") + ")"
    return said * (moved != "-" and entry.verdict != "same")


def method(document: ComparisonDocument) -> str:
    """Say over how many seeds a comparison was made, and with what margin."""
    return f"Paired seeds: {len(document.seeds)}; 'same' means within {document.margin:.1%}."


def one_line(words: str) -> str:
    """Put a user's text on one line, without any character that cannot be printed."""
    return "".join(each if each.isprintable() else "?" for each in " ".join(words.split()))


def cells(name: str, entry: MetricChange) -> tuple[str, ...]:
    """Give a metric's row of the table: its name, A, B, change, interval and verdict."""
    return name, value(name, entry.a), value(name, entry.b), *change(name, entry), verdict(entry)


def _interval(entry: MetricChange) -> str:
    if not entry.ci95 or 0 in entry.a_by_seed + entry.b_by_seed:
        return "-"
    return "{:+.1%} to {:+.1%}".format(*entry.ci95)
