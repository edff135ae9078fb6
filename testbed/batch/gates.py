"""Parses and tests `--require`, which says what a candidate must achieve, for `batch`."""

import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from testbed.results import metrics
from testbed.results.comparison import MetricChange
from testbed.scenario.problems import suggest
from testbed.support import units
from testbed.support.errors import InputError

_FORM = re.compile(r"\s*(.+?)\s*([<>]=?)\s*([^<>=][^<>]*?)\s*")  # a DCI's metrics have a > too
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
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


def metric_named(given: str, known: Collection[str], option: str) -> str:
    """Find the metric that an option names, in any letter case, or raise InputError."""
    if len(alike := [name for name in known if name.lower() == given.lower()]) == 1:
        return alike[0]
    if given not in known:
        raise InputError(f"{option}: there is no metric '{given}'. {suggest(given, known)}")
    return given


@dataclass(frozen=True)
class Gate:
    """One requirement: a bound on a metric's change, as in `<=+2%`, or on its value."""

    text: str
    metric: str
    sign: str
    bound: float
    relative: bool

    @classmethod
    def parse(cls, text: str, known: Collection[str]) -> "Gate":
        if not (found := _FORM.fullmatch(text)):
            raise InputError(f"--require {text}: write METRIC<=+2%, METRIC>=-5% or METRIC<=8ms.")
        metric, sign, value = metric_named(found[1], known, "--require"), found[2], found[3]
        relative = value[0] in "+-" and value.endswith("%")
        if value.endswith("%") and not relative and metrics.unit(metric) != "%":
            raise InputError(
                f"--require {text}: give a change its sign. To keep 85%, write >=-15%."
            )
        try:
            bound = _change(value) if relative else _READERS[metrics.unit(metric)](value)
        except ValueError as error:
            raise InputError(f"--require {text}: {error}") from None
        return cls(text, metric, sign, bound, relative)

    @staticmethod
    def is_one(text: str) -> bool:
        """Tell a requirement that a user wrote from one that is always implied."""
        return bool(_FORM.fullmatch(text))

    def holds(self, entry: MetricChange) -> bool:
        """Say whether a candidate meets the requirement.

        A bound on the change must hold over its whole 95% interval, and one on the value in every
        seed.
        """
        values = entry.ci95 if self.relative else entry.b_by_seed
        if not values or entry.b_failed:
            return False
        return all(v is not None and _SIGNS[self.sign](v, self.bound) for v in values)

    def shortfall(self, values: Sequence[float], baseline: float | None) -> float | None:
        """Give the share, up to 1, by which the worst value misses the bound, or None if all pass.

        A bound on the change is taken from `baseline`, and cannot be met without one.
        """
        if self.relative and baseline is None:
            return 1
        bound = (baseline or 0) * (1 + self.bound) if self.relative else self.bound
        worst = self.worst(values)
        if _SIGNS[self.sign](worst, bound):
            return None
        return abs(worst - bound) / (abs(worst) + abs(bound) or 1)

    def worst(self, values: Sequence[float]) -> float:
        """Pick the value that is nearest to failing, or fails by most."""
        return max(values) if self.sign[0] == "<" else min(values)
