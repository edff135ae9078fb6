"""Turns one workload's diagnosis into paragraphs, for `cli.display` and `report.run`."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from testbed.results import metrics
from testbed.results.summary import TriedAdvice, WorkloadDiagnosis
from testbed.support.units import roughly


def of_part(part: str) -> str:
    """Name one of the parts of a critical path in words."""
    return "NCCL" if part == "nccl" else part.replace("_", " ")


def explanation(name: str, entry: WorkloadDiagnosis) -> Iterator[tuple[str, str]]:
    """Yield a paragraph for each finding, with the `--set` flags that it suggests, if any."""
    if not entry.findings:
        yield entry.sentence, ""
    for place, finding in enumerate(entry.findings):
        later = f"{name} lost another {finding.share:.0%} to {finding.text}."
        flags = as_flags(finding.set)
        yield (
            (later if place else entry.sentence) + f" {finding.advice}:" * bool(flags),
            flags,
        )


def as_flags(settings: Mapping[str, str], option: str = "--set") -> str:
    """Write keys and values as options that can be pasted into a shell."""
    return " ".join(f"{option} {shlex.quote(f'{key}={value}')}" for key, value in settings.items())


def of_trials(tried: Sequence[TriedAdvice] | None) -> Iterator[tuple[str, str]]:
    """Yield a paragraph on what each suggestion did when it was run, with its `--set` flags."""
    for each in tried or ():
        moves = (
            f"{name} went from {_figure(name, move.before)} to {_figure(name, move.after)}"
            + (f" ({move.change:+.1%})" if move.change is not None else "")
            for name, move in each.metrics.items()
        )
        outcome = (
            each.error or f"It {'helped' if each.helped else 'did NOT help'}: {'; '.join(moves)}."
        )
        yield f"Tried for {each.workload}: {each.advice}. {outcome}", as_flags(each.set)
    if tried:
        yield "Each was tried on this one seed. `fabriclab compare` gives an interval.", ""
    elif tried is not None:
        yield "The diagnosis had no advice to try.", ""


def _figure(name: str, value: float | None) -> str:
    return "not finishing" if value is None else roughly(value, metrics.unit(name) or "s")
