"""What a search is after: one objective, and requirements. It judges the runs of each trial."""

import math
import statistics
from collections.abc import Mapping, Sequence

from testbed.batch.assessment import Outcome
from testbed.batch.gates import Gate, metric_named
from testbed.results import metrics
from testbed.results.metrics import HIGHER, LOWER
from testbed.results.summary import Summary
from testbed.results.tuning import TuningTrial
from testbed.scenario.model import Scenario
from testbed.support.errors import InputError


class Goal:
    """The objective and the requirements, checked against a scenario's metrics."""

    def __init__(
        self, scenario: Scenario, minimize: str | None, maximize: str | None, require: Sequence[str]
    ) -> None:
        self.metrics = {metric.name: metric for metric in metrics.of_scenario(scenario)}
        if (minimize is None) == (maximize is None):
            example = next(iter(self.metrics))
            raise InputError(f"Give one metric to --minimize or --maximize, such as {example}.")
        self.sign = LOWER if maximize is None else HIGHER
        self.direction = "minimize" if maximize is None else "maximize"
        named = metric_named(minimize or maximize or "", self.metrics, f"--{self.direction}")
        self.objective = self.metrics[named]
        self.gates = [Gate.parse(text, self.metrics) for text in require]

    def cost(self, trial: TuningTrial) -> float:
        """Give a trial's objective, signed so that less is better. A failed trial's is infinite."""
        value = trial.metrics.get(self.objective.name)
        return math.inf if value is None or trial.error else -self.sign * value

    def judge(
        self, trial: TuningTrial, runs: Sequence[Summary | str], start: TuningTrial | None
    ) -> float:
        """Fill in a trial from its runs or their errors, and say how far it is from acceptable.

        That is zero if it meets every requirement. `start` is None for the starting point itself.
        """
        worst_case = len(self.gates) + 1.0
        for run in runs:
            if isinstance(run, str) or not run.trusted:
                why = run if isinstance(run, str) else f"Not trusted: {run.untrusted_because[0]}."
                trial.error = why
                return worst_case
        values = self._values([run for run in runs if isinstance(run, Summary)])
        trial.metrics = {
            name: statistics.fmean(own) if own else None for name, own in values.items()
        }
        before = (start or trial).metrics
        needed = [name for name, m in self.metrics.items() if m.workload and before.get(name)]
        if lacking := [name for name in (self.objective.name, *needed) if not values[name]]:
            workload = self.metrics[lacking[0]].workload
            trial.error = f"{workload} did not finish." if workload else f"It has no {lacking[0]}."
            return worst_case
        missed = {
            gate.text: gate.shortfall(own, before.get(gate.metric)) if own else 1
            for gate in self.gates
            for own in [values[gate.metric]]
        }
        trial.unmet = [text for text, share in missed.items() if share is not None]
        trial.status = "unmet" if trial.unmet else "met"
        return sum(max(share, 1e-9) for share in missed.values() if share is not None)

    def _values(self, runs: Sequence[Summary]) -> Mapping[str, list[float]]:
        """Give each metric's value in every run, or no values if some run lacks it."""
        found = {}
        for name, metric in self.metrics.items():
            present = [run for run in runs if metric.workload in (None, *run.workloads)]
            own = [v for run in present if (v := Outcome.of(metric, run).value) is not None]
            found[name] = own if len(own) == len(runs) else []
        return found
