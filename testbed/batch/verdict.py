"""Judges paired measurements by their log-ratios, with Student's t, for `batch.assessment`."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_CONFIDENCE = 0.95
_MOST_SEEDS = 10_000


class Judgement(NamedTuple):
    """The mean change over paired seeds, its 95% interval, and the verdict on it."""

    change: float
    ci95: tuple[float, float] | None
    verdict: str
    """Which way the metric moved: `higher`, `lower`, `same` or `unclear`."""
    seeds_needed: int | None = None


def judge(ratios: Sequence[float], margin: float, comparisons: int) -> Judgement:
    """Judge whether the ratios of B to A, one for each seed, show a change.

    The verdict uses an interval that is wider by Bonferroni's rule, so that all of that many
    `comparisons` hold together with 95% confidence. It is `same` if that lies within ± `margin`.
    """
    logs = [math.log(ratio) for ratio in ratios]
    mean, count = statistics.fmean(logs), len(logs)
    if count < 2:
        return Judgement(math.expm1(mean), None, "unclear", 2)
    spread = statistics.stdev(logs)
    half = _half_width(spread, count, 1)
    ci95 = math.expm1(mean - half), math.expm1(mean + half)

    def verdict(seeds: int) -> str:
        half = _half_width(spread, seeds, comparisons)
        if math.log1p(-margin) <= mean - half and mean + half <= math.log1p(margin):
            return "same"
        return "higher" if mean > half else "lower" if mean < -half else "unclear"

    if (found := verdict(count)) != "unclear":
        return Judgement(math.expm1(mean), ci95, found)
    needed = count
    while needed < _MOST_SEEDS and verdict(needed) == "unclear":
        needed = math.ceil(needed * 1.1)
    return Judgement(math.expm1(mean), ci95, found, needed)


def _half_width(spread: float, count: int, comparisons: int) -> float:
    from scipy.special import stdtrit  # slow to import

    tail = (1 - _CONFIDENCE) / 2 / comparisons
    return float(stdtrit(count - 1, 1 - tail)) * spread / math.sqrt(count)
