"""Formats a comparison's numbers, for `cli.batch`, `report.comparison` and `report.sweep`."""

from testbed.results import metrics
from testbed.results.comparison import Candidate, MetricChange
from testbed.support.units import roughly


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


def cells(name: str, entry: MetricChange) -> tuple[str, ...]:
    """Give a metric's row of the table: its name, A, B, change, interval and verdict."""
    return name, value(name, entry.a), value(name, entry.b), *change(name, entry), verdict(entry)


def _interval(entry: MetricChange) -> str:
    if not entry.ci95 or 0 in entry.a_by_seed + entry.b_by_seed:
        return "-"
    return "{:+.1%} to {:+.1%}".format(*entry.ci95)
