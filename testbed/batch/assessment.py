"""Judges one metric of a comparison, from its value under both arms in each seed.

`batch.compare` calls this for every metric. The statistics themselves are in `batch.verdict`.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from testbed.batch.verdict import judge
from testbed.results.comparison import MetricChange, Verdict
from testbed.results.metrics import Metric
from testbed.results.summary import Summary


class Outcome(NamedTuple):
    """A metric's value in one run."""

    value: float | None
    failed: bool = False
    """True if the metric is the headline of a workload that did not finish."""

    @classmethod
    def of(cls, metric: Metric, summary: Summary) -> "Outcome":
        """Read a metric from a run's summary."""
        if metric.workload and not summary.workloads[metric.workload].completed:
            return cls(None, failed=True)
        return cls(summary.number_at(metric.path))


def assess(
    metric: Metric, pairs: Sequence[tuple[Outcome, Outcome]], margin: float, comparisons: int
) -> MetricChange:
    """Give a metric's entry in compare.json. `comparisons` verdicts must be right together."""
    a, b = ([pair[side].value for pair in pairs] for side in (0, 1))
    entry = MetricChange(
        a=_known_mean(a),
        b=_known_mean(b),
        change=None,
        ci95=None,
        seeds_needed=None,
        verdict="unclear",
        headline=bool(metric.workload),
        pairs=len(pairs),
        a_failed=sum(one.failed for one, _ in pairs),
        b_failed=sum(other.failed for _, other in pairs),
        a_by_seed=a,
        b_by_seed=b,
    )
    both = [(x, y) for x, y in zip(a, b, strict=True) if x is not None and y is not None]
    positive = all(x > 0 and y > 0 for x, y in both)
    if both:
        mean = statistics.geometric_mean if positive else statistics.fmean
        entry.a, entry.b = before, after = [mean(side) for side in zip(*both, strict=True)]
        entry.change = after / before - 1 if before else None if after else 0.0
    floor = 0 if positive else metric.floor
    if both and (positive or floor):
        judged = judge([(y + floor) / (x + floor) for x, y in both], margin, comparisons)
        entry.ci95, entry.seeds_needed = judged.ci95, judged.seeds_needed
        if direction := {"higher": 1, "lower": -1}.get(judged.verdict):
            entry.verdict = "better" if direction == metric.better else "worse"
        elif judged.verdict == "same":
            entry.verdict = "same"
    # Finishing at all counts for more than any time.
    alone: set[Verdict] = {
        "better" if x.failed else "worse" for x, y in pairs if x.failed != y.failed
    }
    if alone:
        entry.verdict, entry.seeds_needed = alone.pop() if len(alone) == 1 else "unclear", None
    if not metric.better:
        entry.verdict = entry.seeds_needed = None
    return entry


def _known_mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
