"""Fitting the `timing` figures of a scenario's servers to a log, for `interop.nccl_tests.verb`.

A run of every size for each guess would take hours. So the search uses `plan`'s least times to
tell how each size responds to a figure, and scales the times that were really emulated by that.
The errors that are reported come from running the packets again.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import least_squares

from testbed.capacity import library
from testbed.capacity.planning import plan_capacity
from testbed.collectives.nccl.hardware import Timing
from testbed.contract.scale import Scale
from testbed.scenario.model import Scenario
from testbed.scenario.servers import SERVERS, TimingKeys
from testbed.scenario.workloads.nccl import communicator

KEYS = list(TimingKeys.model_fields)
_FIRST_GUESS = SERVERS["dgx_h100"].timing
"""Where the search starts for a figure that the scenario has as zero or as unlimited."""
_WIDEST = 8
"""The factor by which a figure may move, either way."""
_NOTICEABLE = 0.03
"""The change in a size's time, as a figure doubles or halves, from which the figure counts."""
_NOISE, _LOYALTY = 0.05, 0.03
"""The error beyond which a row counts for less, and the error that a figure's move by e costs."""
_SHARPNESS = 6  # of the corner where the links take over from NCCL as the limit

_Times = NDArray[np.float64]


class FittedFigure(NamedTuple):
    """One key of `timing`, before and after the fit, in seconds or bit/s."""

    key: str
    before: float
    after: float
    rows: list[int]
    """The labels of the table's rows that it bears on."""


class Response:
    """How the least time of each size responds to the figures."""

    def __init__(self, scenarios: Sequence[Scenario]) -> None:
        """Take a scenario of one collective for each size."""
        self._scenarios = scenarios
        self._links_s = np.array(list(map(_links_s, scenarios)))
        ((name, gpus),) = scenarios[0].ranks.items()
        self.given = communicator(scenarios[0].context(name), range(len(gpus))).timing

    def __call__(self, timing: Timing) -> _Times:
        own_s = np.array([_nccl_s(scenario, timing) for scenario in self._scenarios])
        return np.asarray((own_s**_SHARPNESS + self._links_s**_SHARPNESS) ** (1 / _SHARPNESS))


def _links_s(scenario: Scenario) -> float:
    tiers = plan_capacity(scenario.model_dump(mode="json", by_alias=True, exclude_none=True)).tiers
    return max(way.least_time_s or 0 for tier in tiers.values() for way in tier.traffic.values())


def _nccl_s(scenario: Scenario, timing: Timing) -> float:
    keys = TimingKeys.model_construct(None, **dict(zip(KEYS, timing, strict=True)))
    sites = {
        name: site.model_copy(update={"timing": keys}) for name, site in scenario.sites.items()
    }
    tried = scenario.replacing(sites=sites)
    ((name, workload),) = tried.workloads.items()
    return library.least_time_s(
        tried, name, workload.steps_for(tried.context(name), Scale(1, 1), []), 0
    )


def fit(
    response: Response, rows: pd.DataFrame, ran_with: Mapping[str, float]
) -> list[FittedFigure]:
    """Fit the figures that bear on these rows, which ran with some already replaced."""
    given = dict(zip(KEYS, response.given, strict=True))
    guesses = zip(given.items(), _FIRST_GUESS, strict=True)
    start = {key: own if 0 < own < math.inf else guess for (key, own), guess in guesses}

    def times(figures: Mapping[str, float]) -> _Times:
        return response(Timing._make({**given, **figures}.values()))

    usual, bearing = times(start), {}
    for key, value in start.items():
        moved = [abs(times(start | {key: value * factor}) / usual - 1) for factor in (0.5, 2)]
        if labels := list(rows.index[np.maximum(*moved) > _NOTICEABLE]):
            bearing[key] = labels
    if not bearing:
        return []
    needed = times(ran_with) / rows["ratio"].to_numpy()

    def figures(logs: _Times) -> dict[str, float]:
        return {key: start[key] * math.exp(x) for key, x in zip(bearing, logs, strict=True)}

    def errors(logs: _Times) -> _Times:
        return np.concatenate([np.log(times(figures(logs)) / needed), _LOYALTY * logs])

    limits = -math.log(_WIDEST), math.log(_WIDEST)
    best = least_squares(
        errors, np.zeros(len(bearing)), bounds=limits, loss="soft_l1", f_scale=_NOISE, ftol=1e-3
    )
    found = figures(best.x)
    return [
        FittedFigure(key, given[key], float(f"{found[key]:.3g}"), bearing[key]) for key in found
    ]
