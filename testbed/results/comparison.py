"""The models of `compare.json`, `cases.json` and `sweep.json`, which docs/studies.md describes.

`batch` fills them in, and `cli` and `report` read them.
"""

from typing import Literal

from testbed.support.documents import Document, Number

COMPARISON, CASES, SWEEP = "compare.json", "cases.json", "sweep.json"
FORMAT = 1

Verdict = Literal["better", "worse", "same", "unclear"]


class MetricChange(Document):
    """One metric under the first arm, A, and under another arm, B, over paired seeds."""

    a: Number | None
    b: Number | None
    change: Number | None
    ci95: tuple[Number, Number] | None
    seeds_needed: int | None
    verdict: Verdict | None
    headline: bool
    pairs: int
    a_failed: int
    b_failed: int
    a_by_seed: list[Number | None]
    b_by_seed: list[Number | None]
    verdict_at_half_shrink: Verdict | None = None


class Candidate(Document):
    """One arm, tested against the first."""

    name: str
    metrics: dict[str, MetricChange]
    findings: list[str]
    requirements: dict[str, bool]


class ComparisonDocument(Document):
    """An A/B test of policies or settings. `metrics` repeats those of the first candidate."""

    format: int
    scenario: str = "scenario"
    """The scenario's name. Comparisons from the first release do not say."""
    a: str
    b: str
    seeds: list[int]
    margin: Number
    metrics: dict[str, MetricChange]
    candidates: list[Candidate]
    ranking: list[str]
    passed: bool
    errors: dict[str, str]
    warnings: list[str]

    @property
    def comparisons(self) -> dict[str, "ComparisonDocument"]:
        """Itself under its scenario's name, as a `CasesDocument` gives its several."""
        return {self.scenario: self}


class ComparedCase(Document):
    """The comparison on one of several scenarios, and its folder within theirs."""

    directory: str
    comparison: ComparisonDocument


class CasesDocument(Document):
    """The same arms, compared on several scenarios."""

    format: int
    cases: dict[str, ComparedCase]
    passed: bool

    @property
    def comparisons(self) -> dict[str, ComparisonDocument]:
        """Each scenario's comparison, by the scenario's name."""
        return {name: case.comparison for name, case in self.cases.items()}


class SweepDocument(Document):
    """What the report of a sweep needs beside its table."""

    format: int
    axes: list[str]
    headlines: list[str]
    warnings: list[str]
