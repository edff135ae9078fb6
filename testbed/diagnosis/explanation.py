"""Turns one workload's diagnosis into paragraphs, for `cli.display` and `report.run`."""

import shlex
from collections.abc import Iterator

from testbed.results.summary import WorkloadDiagnosis


def of_part(part: str) -> str:
    """Name one of the parts of a critical path in words."""
    return "NCCL" if part == "nccl" else part.replace("_", " ")


def explanation(name: str, entry: WorkloadDiagnosis) -> Iterator[tuple[str, str]]:
    """Yield a paragraph for each finding, with the `--set` flags that it suggests, if any."""
    if not entry.findings:
        yield entry.sentence, ""
    for place, finding in enumerate(entry.findings):
        later = f"{name} lost another {finding.share:.0%} to {finding.text}."
        pairs = (shlex.quote(f"{key}={value}") for key, value in finding.set.items())
        flags = " ".join(f"--set {pair}" for pair in pairs)
        yield (
            (later if place else entry.sentence) + f" {finding.advice}:" * bool(flags),
            flags,
        )
