"""The models of `compare.json` and `sweep.json`. docs/studies.md describes their keys.

`batch` fills them in, and `cli` and `report` read them.
"""

from typing import Literal

from testbed.support.documents import Document, Number

COMPARISON, SWEEP = "compare.json", "sweep.json"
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


class SweepDocument(Document):
    """What the report of a sweep needs beside its table."""

    format: int
    axes: list[str]
    headlines: list[str]
    warnings: list[str]
