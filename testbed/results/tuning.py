"""The model of `tune.json`, which docs/tuning.md describes.

`batch.tuning` fills it in, and `cli`, `report` and `interop.request` read it.
"""

from collections.abc import Mapping
from typing import Literal

from testbed.results.comparison import ComparisonDocument
from testbed.support.documents import Document, Number

TUNING, POLICY = "tune.json", "policy.yaml"

Answer = Literal["better", "meets_requirements", "unconfirmed", "no_gain", "nothing_met"]


class TuningTrial(Document):
    """One setting of the varied keys, and its metrics as means over the search's seeds."""

    number: int
    set: dict[str, str]
    numbers: dict[str, Number]
    """The values of the keys that have ranges, in each key's `unit`."""
    status: Literal["met", "unmet", "failed"]
    unmet: list[str]
    error: str | None
    metrics: dict[str, Number | None]
    runs: list[str]

    @classmethod
    def untried(
        cls, number: int, settings: Mapping[str, str], numbers: Mapping[str, float] | None = None
    ) -> "TuningTrial":
        """Make a trial that has no results yet."""
        return cls(
            number=number,
            set=dict(settings),
            numbers=dict(numbers or {}),
            status="failed",
            unmet=[],
            error=None,
            metrics={},
            runs=[],
        )


class SearchedKey(Document):
    """A varied key: its range or choices, and the winner's result with this key left as it was."""

    values: str
    choices: list[str] | None = None
    unit: str = ""
    logarithmic: bool = False
    undone: TuningTrial | None


class Final(Document):
    """A trial against the starting point, on fresh seeds."""

    trial: int
    directory: str
    comparison: ComparisonDocument


class InvalidPoint(Document):
    """Settings that were drawn but do not go together, and so were not run."""

    set: dict[str, str]
    error: str


class TuningDocument(Document):
    """A search and its answer. `best` is the start if nothing beat it, or null if none will do."""

    format: int
    scenario: str
    objective: str
    direction: str
    require: list[str]
    seeds: list[int]
    answer: Answer
    best: TuningTrial | None
    start: TuningTrial
    keys: dict[str, SearchedKey]
    finals: list[Final]
    trials: list[TuningTrial]
    invalid: list[InvalidPoint]
    invalid_count: int
    warnings: list[str]

    @property
    def winner(self) -> TuningTrial | None:
        """The best trial, unless the answer is to change nothing."""
        return self.best if self.best and self.best.number else None
