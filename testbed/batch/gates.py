"""Parses and tests `--require`, which says what a candidate must achieve, for `batch.compare`."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from testbed.results import metrics
from testbed.results.comparison import MetricChange
from testbed.scenario.problems import suggest
from testbed.support import units
from testbed.support.errors import InputError

_FORM = re.compile(r"\s*(.+?)\s*(<=|>=)\s*(.+?)\s*")
_READERS: dict[str | None, Callable[[str], float]] = {
    "s": units.time_s,
    "bps": units.rate_bps,
    "B": lambda text: units.size(text).value,
    "%": units.fraction,
    None: lambda text: units.bare(text, "Write a count such as 0 or 100."),
}


def _change(text: str) -> float:
    share = units.bare(text[1:-1], "Write a change such as +2% or -0.5%.") / 100
    return -share if text[0] == "-" else share


@dataclass(frozen=True)
class Gate:
    """One requirement: a bound on a metric's change, as in `<=+2%`, or on its value."""

    text: str
    metric: str
    at_most: bool
    bound: float
    relative: bool

    @classmethod
    def parse(cls, text: str, known: Collection[str]) -> "Gate":
        if not (found := _FORM.fullmatch(text)):
            raise InputError(f"--require {text}: write METRIC<=+2%, METRIC>=-5% or METRIC<=8ms.")
        metric, sign, value = found.groups()
        if len(alike := [name for name in known if name.lower() == metric.lower()]) == 1:
            metric = alike[0]
        if metric not in known:
            raise InputError(f"--require: there is no metric '{metric}'. {suggest(metric, known)}")
        relative = value[0] in "+-" and value.endswith("%")
        if value.endswith("%") and not relative and metrics.unit(metric) != "%":
            raise InputError(f"--require {text}: give a change its sign, as in +2% or -10%.")
        try:
            bound = _change(value) if relative else _READERS[metrics.unit(metric)](value)
        except ValueError as error:
            raise InputError(f"--require {text}: {error}") from None
        return cls(text, metric, sign == "<=", bound, relative)

    def holds(self, entry: MetricChange) -> bool:
        """Say whether a candidate meets the requirement.

        A bound on the change must hold over its whole 95% interval, and one on the value in every
        seed.
        """
        values = entry.ci95 if self.relative else entry.b_by_seed
        compare = operator.le if self.at_most else operator.ge
        if not values or entry.b_failed:
            return False
        return all(value is not None and compare(value, self.bound) for value in values)
