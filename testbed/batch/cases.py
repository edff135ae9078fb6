"""Compares the same arms on one scenario or on several, for `cli.studies` and `api`."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed.batch import cache, directory
from testbed.batch.compare import Comparison, write_for_ci
from testbed.batch.gates import Gate
from testbed.results.comparison import CASES, FORMAT, CasesDocument, ComparedCase
from testbed.results.directory import plain_name
from testbed.scenario import bundled
from testbed.scenario.load import File, Source, is_a_scenario
from testbed.support.errors import InputError
from testbed.support.progress import Progress, staged

_HOLDER = "cases"


def split(first: Source, rest: Sequence[str]) -> tuple[list[Source], list[str]]:
    """Tell the further scenarios from the arms that follow them on a command line."""
    scenarios, arms = [first], list(rest)
    while arms and is_a_scenario(
        found := bundled.scenario(arms[0]) if arms[0] in bundled.EXPERIMENTS else arms[0]
    ):
        scenarios.append(found)
        arms.pop(0)
    return scenarios, arms


def prepare(
    sources: Sequence[Source],
    arms: Sequence[File],
    *,
    overrides: Mapping[str, object] | None,
    seeds: int,
    margin: str,
    require: Sequence[str],
    confirm: bool,
    out: Path | None,
) -> "Comparison | Cases":
    """Check the comparison on one scenario or on several, and raise every InputError."""
    on = functools.partial(
        Comparison, arms=arms, overrides=overrides, seeds=seeds, margin=margin, confirm=confirm
    )
    if not sources:
        raise InputError("compare needs a scenario.")
    if len(sources) == 1:
        return on(sources[0], require=require, out=out)
    directory.refuse_if_taken(out)
    cases = {}
    for name, source in zip(_names(sources), sources, strict=True):
        try:
            cases[name] = on(source, require=(), out=None)
        except InputError as error:
            raise InputError(f"On {name}: {error}") from None
    return Cases(cases, require, out)


class Cases:
    """A comparison on each of several scenarios. Each is judged as if it were the only one.

    A requirement applies to every scenario that has its metric.
    """

    def __init__(
        self, cases: Mapping[str, Comparison], require: Sequence[str], out: Path | None
    ) -> None:
        self._cases, self._out = cases, out
        known = dict.fromkeys(m.name for each in cases.values() for m in each.metrics)
        gates = [Gate.parse(text, known) for text in require]
        for each in cases.values():
            each.gates = [gate for gate in gates if gate.metric in {m.name for m in each.metrics}]
            each.must_finish = bool(gates)
            if gates and not each.gates:
                each.warnings.append(
                    "No requirement is about its metrics, so it only has to finish."
                )

    def execute(self, scheduler: str | None, progress: Progress) -> tuple[CasesDocument, Path]:
        """Make the runs that are missing, and give the comparisons and their directory."""
        cache.check_scheduler(scheduler)
        place, cases = directory.claim(self._out, "cases-compare", _HOLDER), {}
        for number, (name, each) in enumerate(self._cases.items(), 1):
            folder = f"{_HOLDER}/{number}-{plain_name(each.name)}"
            own, _ = each.execute(scheduler, staged(progress, name), directory.part(place / folder))
            cases[name] = ComparedCase(directory=folder, comparison=own)
        comparisons = [case.comparison for case in cases.values()]
        document = CasesDocument(
            format=FORMAT, cases=cases, passed=all(each.passed for each in comparisons)
        )
        write_for_ci(place, document.comparisons)
        finished = not any(each.errors for each in comparisons)
        directory.conclude(place, CASES, document, finished=finished)
        return document, place


def _names(sources: Sequence[Source]) -> list[str]:
    """Name each scenario by its file, with its place in the list where names repeat."""
    stems = ["scenario" if isinstance(each, Mapping) else Path(each).stem for each in sources]
    counts = Counter(stems)
    return [f"{stem} ({n})" if counts[stem] > 1 else stem for n, stem in enumerate(stems, 1)]
