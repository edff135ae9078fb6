"""Reads what was tested from the directory of a comparison or a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from testbed.batch import untouched
from testbed.batch.compare import run_name
from testbed.batch.directory import RUNS
from testbed.results.comparison import (
    CASES,
    COMPARISON,
    FORMAT,
    Candidate,
    CasesDocument,
    ComparisonDocument,
)
from testbed.results.directory import SCENARIO, SUMMARY, Result, read
from testbed.results.request import ChangedKey
from testbed.results.tuning import TUNING, TuningDocument
from testbed.scenario.load import Draft, in_one_line
from testbed.scenario.model import Scenario
from testbed.scenario.problems import suggest
from testbed.support.documents import damage
from testbed.support.errors import InputError


@dataclass
class TestedChange:
    """One scenario's comparison, with one seed's runs under the first arm and under the change."""

    name: str
    comparison: ComparisonDocument
    candidate: Candidate
    today_run: Result
    proposed_run: Result

    @cached_property
    def today(self) -> Scenario:
        return self._scenario(self.today_run)

    @cached_property
    def proposed(self) -> Scenario:
        return self._scenario(self.proposed_run)

    def _scenario(self, run: Result) -> Scenario:
        return Draft(run.directory / SCENARIO, seed=self.comparison.seeds[0]).validate()

    @cached_property
    def keys(self) -> list[ChangedKey]:
        """Every key that the change gives another value."""
        return [
            ChangedKey(key=".".join(path), today=_text(before), proposed=_text(after))
            for path, (before, after) in untouched.differences(self.today, self.proposed).items()
        ]

    @property
    def beyond_the_policy(self) -> dict[str, str]:
        """The changes that no policy holds, as `--set` takes them."""
        return {each.key: each.proposed or "null" for each in self.keys if not each.in_policy}


def _text(value: object) -> str | None:
    return None if value is None else in_one_line(value)


def changes_in(place: Path, arm: str | None) -> list[TestedChange]:
    """Give the change on each scenario of a directory. `arm` chooses among several candidates."""
    try:
        cases = _comparisons(place)
    except ValueError as error:
        raise InputError(f"{place}: its files are damaged: {damage(error)}.") from error
    names = [each.name for each in next(iter(cases.values()))[1].candidates]
    if arm is not None and arm not in names:
        raise InputError(f"--arm: there is no candidate '{arm}'. {suggest(arm, names)}")
    firsts = {each.ranking[0] for _, each in cases.values()}
    if arm is None and len(firsts) > 1:
        raise InputError(f"No arm is best everywhere. Add --arm, with one of {', '.join(names)}.")
    number = names.index(firsts.pop() if arm is None else arm)
    return [_tested(name, *case, number) for name, case in cases.items()]


def _comparisons(place: Path) -> Mapping[str, tuple[Path, ComparisonDocument]]:
    if (file := place / COMPARISON).exists():
        one = ComparisonDocument.model_validate(read(file, "a comparison", FORMAT))
        return {one.scenario: (place, one)}
    if (file := place / CASES).exists():
        cases = CasesDocument.model_validate(read(file, "a comparison", FORMAT)).cases
        return {name: (place / each.directory, each.comparison) for name, each in cases.items()}
    if (file := place / TUNING).exists():
        search = TuningDocument.model_validate(read(file, "a search", FORMAT))
        if not search.winner:
            raise InputError(f"{place}: the search found no winner, so there is nothing to change.")
        final = search.finals[-1]
        return {search.scenario: (place / final.directory, final.comparison)}
    raise InputError(
        f"{place}: it is not the directory of a finished compare or tune, as it has no "
        f"{COMPARISON}, {CASES} or {TUNING}."
    )


def _tested(name: str, place: Path, comparison: ComparisonDocument, number: int) -> TestedChange:
    for seed in comparison.seeds:
        runs = [place / RUNS / run_name("", arm, seed) for arm in (0, number + 1)]
        if all((run / SUMMARY).exists() for run in runs):
            return TestedChange(name, comparison, comparison.candidates[number], *map(Result, runs))
    raise InputError(f"{place / RUNS}: no seed has the runs of both arms. Compare them again.")
