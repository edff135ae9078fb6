"""Chooses the settings to try next, with Optuna's tree-structured Parzen estimator.

Where a requirement binds, the best settings lie right at its edge, which the estimator nears only
roughly. So some trials halve the way from the best acceptable one to a better one that is not.

The same seed and the same results give the same choices. So a search that was killed repeats its
steps, and finds their runs in the cache.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from testbed.batch.compare import UNCHANGED
from testbed.batch.tuning.ranges import Choices, Dimension, Range

RANDOM_TRIALS = 10
_MISSES_BEFORE_RANDOM, _MOST_MISSES = 8, 200


@dataclass
class SearchPoint:
    """One value of each varied key."""

    texts: dict[str, str]
    numbers: dict[str, float]
    """The values of the keys that have ranges, in each range's own unit."""
    invalid: str | None = None
    trial: optuna.Trial | None = None

    @property
    def settings(self) -> dict[str, str]:
        """The keys to set, which leaves out those whose choice is `as-is`."""
        return {key: text for key, text in self.texts.items() if text.lower() != UNCHANGED}


class Search:
    """Proposes points that are valid and new, and learns from their scores."""

    def __init__(
        self,
        axes: Mapping[str, Dimension],
        most: int,
        seed: int,
        fault: Callable[[SearchPoint], str | None],
    ) -> None:
        """Prepare for `most` trials. `fault` says why a point cannot be run, if it cannot."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._axes, self._fault = axes, fault
        self._space = {key: _distribution(axis) for key, axis in axes.items()}
        self._guided = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed % 2**32)
        self._random = optuna.samplers.RandomSampler(seed % 2**32)
        self._study = optuna.create_study(sampler=self._random)
        self._points: dict[tuple[str, ...], SearchPoint] = {}
        self._scored: list[tuple[float, float, SearchPoint]] = []
        values = [_every_value(axis) for axis in axes.values()]
        few = math.prod(len(each) or math.inf for each in values) <= most
        self._grid = itertools.product(*values) if few else None  # then every point is tried

    @property
    def invalid(self) -> list[SearchPoint]:
        return [point for point in self._points.values() if point.invalid]

    def propose(self, count: int) -> list[SearchPoint]:
        """Give this many new points, or fewer if no more can be found."""
        if self._grid:
            every = (self._point(dict(zip(self._axes, each, strict=True))) for each in self._grid)
            return list(itertools.islice((p for p, new in every if new and not p.invalid), count))
        turns = range(len(self._scored), len(self._scored) + count)
        found = ((turn % 2 and self._towards_the_edge()) or self._next() for turn in turns)
        return list(filter(None, itertools.takewhile(bool, found)))

    def tell(self, point: SearchPoint, cost: float, shortfall: float) -> None:
        """Record a point's result. A shortfall above zero means that it missed a requirement."""
        self._scored.append((shortfall, cost, point))
        if point.trial:
            self._record(point.trial, cost, shortfall)

    def _towards_the_edge(self) -> SearchPoint | None:
        ranked = sorted(self._scored, key=lambda each: each[:2])
        if len(ranked) < RANDOM_TRIALS or ranked[0][0]:
            return None
        _, least, best = ranked[0]
        for _, cost, other in ranked:
            between = {
                key: axis.halfway(best.numbers[key], other.numbers[key])
                for key, axis in self._axes.items()
                if isinstance(axis, Range)
            }
            if cost < least and (found := self._point(best.texts | between))[1]:
                if (point := found[0]).invalid:
                    continue
                self._study.enqueue_trial(point.texts | point.numbers)
                point.trial = self._study.ask(self._space)
                return point
        return None

    def _next(self) -> SearchPoint | None:
        for misses in range(_MOST_MISSES):
            guided = len(self._scored) >= RANDOM_TRIALS and misses < _MISSES_BEFORE_RANDOM
            self._study.sampler = self._guided if guided else self._random
            trial = self._study.ask(self._space)
            point, is_new = self._point(trial.params)
            if is_new and not point.invalid:
                point.trial = trial
                return point
            if is_new and guided:  # the estimator should learn to stay away from there
                self._record(trial, math.inf, math.inf)
            else:
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return None

    def _record(self, trial: optuna.Trial, cost: float, shortfall: float) -> None:
        trial.set_constraint("requirements", shortfall)
        self._study.tell(trial, cost)

    def _point(self, values: Mapping[str, object]) -> tuple[SearchPoint, bool]:
        """Give the point that has these values, and whether it is new."""
        point = SearchPoint({}, {})
        for key, axis in self._axes.items():
            if isinstance(axis, Range):
                point.numbers[key] = axis.rounded(float(str(values[key])))
                point.texts[key] = axis.written(point.numbers[key])
            else:
                point.texts[key] = str(values[key])
        known = self._points.setdefault(tuple(point.texts.values()), point)
        if known is point:
            point.invalid = self._fault(point)
        return known, known is point


def _distribution(axis: Dimension) -> BaseDistribution:
    if isinstance(axis, Choices):
        return CategoricalDistribution(axis.values)
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.is_wide)
    return FloatDistribution(axis.low, axis.high, log=axis.is_wide)


def _every_value(axis: Dimension) -> tuple[str, ...] | range:
    """List the values of an axis, or none if they cannot be counted."""
    if isinstance(axis, Choices):
        return axis.values
    return range(int(axis.low), int(axis.high) + 1) if axis.whole else ()
