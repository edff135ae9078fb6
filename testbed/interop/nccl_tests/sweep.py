"""Running one collective at many sizes as nccl-tests does, each at a `shrink` of its own.

`cli.nccl` and `api` make a `SizeSweep`, and `interop.nccl_tests.verb` runs it.
"""

import contextlib
import copy
import math
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from testbed import runner
from testbed.contract.scale import Scale
from testbed.interop.nccl_tests import log, possible
from testbed.interop.nccl_tests.measured import Row, SplitGroups
from testbed.planner.outline import Outline
from testbed.planner.ports import TOO_COARSE
from testbed.results import choices
from testbed.results import directory as run_directory
from testbed.results.summary import Summary, summary_of
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.sites import DEFAULT_BUFFER
from testbed.scenario.workloads.base import FEW_PACKETS_WARNING, TOO_SMALL
from testbed.scenario.workloads.nccl import widening
from testbed.scenario.workloads.program import Tuning
from testbed.support import parallel, units
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

TABLE = "nccl.csv"
_MOST_OVER_BUDGET = 20
_USUAL_SIZES = 2**20, 2**30


class Case(NamedTuple):
    """One run: a collective of one size, over all ranks or over several groups of them at once."""

    kind: str
    size: int
    groups: SplitGroups = ()

    @property
    def folder(self) -> str:
        split = f"-in-{len(self.groups)}-groups-{zlib.crc32(str(self.groups).encode()):08x}"
        return f"{self.kind}-{self.size}{split if self.groups else ''}"


class SweepPoint(NamedTuple):
    """One row of the sweep: a size of one of the log's tests, if there is a log."""

    test: int
    case: Case
    measured: Row | None


class SizeSweep:
    """A checked sweep of sizes, with a shrink chosen for each.

    The constructor raises any InputError. Nothing starts until `run`.
    """

    def __init__(
        self,
        draft: Draft,
        *,
        kind: str | None,
        min_size: str | None,
        max_size: str | None,
        factor: float | None,
        against: Path | None,
        packets: int,
        out: Path | None,
    ) -> None:
        self.warnings: list[str] = []
        self.mismatches: list[str] = []
        """The ways in which the log says that it ran on other hardware."""
        self._draft, self._packets = draft, packets
        self.name, self.out, self.log = draft.name, out, against
        if out:
            run_directory.refuse_if_taken(out)
        if packets < 1:
            raise InputError("--packets: it must be 1 or more.")
        self.collectives = draft.catalogue.collectives
        kind_named = self.collectives.kind_named
        if kind and not kind_named(kind):
            hint = suggest(kind, self.collectives.by_kind)
            raise InputError(f"--kind: there is no collective '{kind}'. {hint}")
        kinds = {name: kind_named(given) for name, given in draft.workload_kinds().items()}
        self._name = next((name for name, known in kinds.items() if known), None)
        self._own_kind = kinds[self._name] if self._name else None
        left_out = [name for name in kinds if name != self._name] + ["events"] * draft.has_events
        if left_out:
            self.warnings.append(f"The sweep leaves out the scenario's {', '.join(left_out)}.")

        chosen = kind_named(kind) if kind else None
        limits = _size("--min-size", min_size), _size("--max-size", max_size)
        if against:
            if factor is not None:
                raise InputError("--factor: with --against, the log gives the sizes. Remove it.")
            self.points = list(self._from_log(against, chosen, *limits))
        else:
            sizes = _geometric(*limits, factor=2 if factor is None else factor)
            kind = chosen or self._own_kind or "all_reduce"
            self.points = [SweepPoint(0, Case(kind, size), None) for size in sizes]
        cases = dict.fromkeys(point.case for point in self.points)
        self._runs = {case: shrink for case in cases if (shrink := self._shrink(case))}
        if not self._runs:
            raise InputError("No size is large enough to send anything. Use larger ones.")
        self.points = [point for point in self.points if point.case in self._runs]
        first = self.scenario_of(next(iter(self._runs)))
        ((name, job),) = first.workloads.items()
        self.sites = list(first.sites)
        steps = job.steps_for(first.context(name), Scale(1, 1), [])
        self.under_nccl = bool(choices.of(steps))

    def scenario_of(self, case: Case) -> Scenario:
        """Give the scenario of one size, unshrunk."""
        return self._variant(case, 1).validate()

    def written_with(self, overrides: Mapping[str, object]) -> str:
        """Give the user's scenario as YAML, with overrides."""
        return self._draft.changed(overrides).as_written()

    def changed(self, overrides: Mapping[str, object]) -> "SizeSweep":
        """Make a copy with overrides, which keeps each size's shrink and adds no warning here."""
        other = copy.copy(self)
        other._draft, other.warnings = self._draft.changed(overrides), []
        return other

    def _from_log(
        self, file: Path, chosen: str | None, least: int | None, most: int | None
    ) -> Iterable[SweepPoint]:
        found, tests = False, log.read(file)
        for number, test in enumerate(tests):
            logged = test.kind(self.collectives)
            name = f"{test.name}_perf" if test.name else f"test {number + 1}"
            if test.failure:
                self.warnings.append(f"In {file}, {name} failed ({test.failure}).")
            if test.unread_lines:
                lines = ", ".join(map(str, test.unread_lines))
                self.warnings.append(f"In {file}, broken rows were left out: line {lines}.")
            if not test.rows or (chosen and test.name and logged != chosen):
                continue
            if test.name and not logged:
                self.warnings.append(f"{name} was left out: fabriclab has no such collective.")
                continue
            gpus = self.scenario_of(Case("all_reduce", 2**20)).ranks[self._name or "nccl"]
            fitting = test.fitting_kinds(self.collectives, test.ranks or len(gpus))
            likely = (each for each in (self._own_kind, "all_reduce", *fitting) if each in fitting)
            kind = chosen or logged or next(likely, None) or self._own_kind or "all_reduce"
            if not (chosen or logged or fitting == [kind]):
                self.warnings.append(
                    f"{file} does not say which collective it ran. If not {kind}, add --kind."
                )
            for mismatch in possible.mismatches(
                test, gpus, is_of_kind=bool(test.name) or kind in fitting
            ):
                self.mismatches.append(f"{name} {mismatch}")
                self.warnings.append(f"{name} {mismatch}, so the two are not like for like.")
            groups = tuple(g for g in test.groups if g[1:]) if test.all_ranks == len(gpus) else ()
            if test.groups:
                how = "as they do here" if groups else "and only one is emulated"
                self.warnings.append(
                    f"{name} ran in {len(test.groups)} groups of {test.ranks} ranks at once, {how}."
                )
            for row in test.rows:
                if max(least or 1, 1) <= row.size <= (most or math.inf):
                    found = True
                    yield SweepPoint(number, Case(kind, row.size, groups), row)
        if not found:
            sizes = [row.size for test in tests for row in test.rows]
            names = ", ".join(dict.fromkeys(f"{test.name or 'an unnamed test'}" for test in tests))
            reason = f" It has {names}, from {min(sizes)} to {max(sizes)} B."
            raise InputError(
                f"{file}: none of its rows is of the kind and sizes asked for.{reason}"
            )

    def _variant(self, case: Case, shrink: int) -> Draft:
        """The scenario with only its first collective, or with one over all its GPUs."""
        keys: dict[str, Any] = {"kind": case.kind, "size": f"{case.size}B", "start": None}
        if case.kind != self._own_kind:
            keys["algorithm"] = None
        draft = self._draft.reduced_to(name := self._name or "nccl", keys, shrink)
        if not case.groups:
            return draft
        own = {"kind", "size", *Tuning.model_fields}
        step = draft.validate().workloads[name].model_dump(mode="json", include=own)
        as_graph = dict.fromkeys(own) | {"kind": "graph"}
        graph = draft.reduced_to(name, as_graph, shrink)
        return graph.changed(
            {f"workloads.{name}.steps": {case.kind: step | {"groups": case.groups}}}
        )

    def _shrunk(self, case: Case, shrink: int) -> Draft:
        """Give one size's scenario at a shrink.

        Lumped slices let an all-to-all have more under way than NCCL does. The sites' buffers grow
        by the same factor, or the shrink alone would make them overflow.
        """
        draft = self._variant(case, shrink)
        if not self.collectives.algorithm(case.kind).point_to_point:
            return draft
        scenario = draft.validate()
        ((name, job),) = scenario.workloads.items()
        context = scenario.context(name)
        chosen = choices.of(job.steps_for(context, Scale(1, 1), []))
        factor = max((widening(context, shrink, c.slice_bytes, c.slots) for c in chosen), default=1)
        deeper = {
            key: factor * context.in_bytes(site.buffer or DEFAULT_BUFFER)
            for key, site in scenario.sites.items()
            if factor > 1 and not site.shared_buffer
        }
        return draft.changed({f"sites.{key}.buffer": f"{deeper[key]:.0f}B" for key in deeper})

    def _shrink(self, case: Case) -> int | None:
        """Choose one size's shrink, or give None if it would send nothing.

        It is the power of two that fits the budget of packets, or less if queues or messages would
        suffer.
        """
        draft = self._variant(case, 1)
        scenario = draft.validate()
        ((name, job),) = scenario.workloads.items()
        context, whole = scenario.context(name), Scale(1, 1)
        with draft.blame():
            try:
                steps = job.steps_for(context, whole, [])
            except Problem as problem:
                if TOO_SMALL not in str(problem):
                    raise
                self.warnings.append(
                    f"A {case.kind} of {case.size} B sends nothing, so it was left out."
                )
                return None
        packets = job.emulated_bytes(context, whole, steps, 0) / scenario.mtu
        shrink = 1 << min(max(math.ceil(math.log2(packets / self._packets)), 0), 19)
        while shrink > 1:
            with contextlib.suppress(InputError):
                planned = runner.check(self._shrunk(case, shrink))
                affordable = packets / shrink < _MOST_OVER_BUDGET * self._packets
                if not (affordable and _is_coarse(planned)):
                    return shrink
            shrink //= 2
        runner.check(draft)
        return 1

    def run(self, directory: Path, progress: Progress) -> "pd.DataFrame":
        """Run every size in a folder of its own under `directory`, and give the table."""
        import pandas as pd

        tasks = {
            case: self._task(self._shrunk(case, shrink), directory / case.folder)
            for case, shrink in self._runs.items()
        }
        outcomes = parallel.run_all(tasks, "Running each size", progress)
        rows = []
        for point in self.points:
            if (summary := outcomes.get(point.case)) is None:
                continue
            row: dict[str, object] = {
                "test": point.test,
                "kind": point.case.kind,
                "size_bytes": point.case.size,
            }
            row |= _figures(summary)
            if (groups := point.case.groups) and isinstance(time_s := row["time_s"], float):
                ranks, algbw = len(groups[0]), point.case.size / time_s
                busbw = algbw * self.collectives.algorithm(point.case.kind).bus_factor(ranks)
                row |= {"ranks": ranks, "algbw_Bps": algbw, "busbw_Bps": busbw}
            if point.measured:
                row |= {
                    f"measured_{k}": v for k, v in point.measured._asdict().items() if k != "size"
                }
            rows.append(row)
        self.warnings += _by_size(outcomes)
        return pd.DataFrame(rows).astype(dict.fromkeys(("time_s", "algbw_Bps", "busbw_Bps"), float))

    @staticmethod
    def _task(draft: Draft, out: Path) -> Callable[[Progress], Summary | str]:
        def task(progress: Progress) -> Summary | str:
            try:
                return summary_of(
                    runner.Run(draft, (), "auto", "os-ken", None).execute(progress, out)
                )
            except RunError as error:  # one size's failure must not lose the others
                return str(error)

        return task


def _is_coarse(planned: Outline) -> bool:
    flaws = [TOO_COARSE] + [FEW_PACKETS_WARNING] * any(map(choices.of, planned.steps.values()))
    return any(flaw in warning for warning in planned.warnings for flaw in flaws)


def _figures(outcome: Summary | str) -> dict[str, object]:
    """A row's columns, from a run's summary or else from its error."""
    keys = "ranks", "time_s", "algbw_Bps", "busbw_Bps"
    if isinstance(outcome, str):
        return {**dict.fromkeys(keys), "shrink": None, "trusted": False, "error": outcome}
    (job,) = outcome.workloads.values()
    own = {key: getattr(job, key) for key in keys}
    for choice in job.nccl or ():
        own |= {key: getattr(choice, key) for key in ("algorithm", "protocol", "channels")}
    return own | {"shrink": outcome.shrink, "trusted": outcome.trusted, "error": outcome.error}


def _by_size(outcomes: dict[Case, Summary | str]) -> list[str]:
    """Each kind of warning once, at the smallest size that drew it."""
    first: dict[str, str] = {}
    for (_, size, _), summary in sorted(outcomes.items(), key=lambda entry: entry[0].size):
        for warning in () if isinstance(summary, str) else summary.warnings:
            warning = re.sub(r"Lower scale.shrink to \d+( or less)?", "Raise --packets", warning)
            first.setdefault(re.sub(r"[\d.]+ ?\w*", "", warning), f"First at {size} B: {warning}")
    return list(first.values())


def _size(option: str, text: str | None) -> int | None:
    """Read a size option. nccl-tests' own 8, 128M and 1G are understood, and binary as there."""
    if text is None:
        return None
    try:
        written = re.sub(r"(?i)(\d)\s*([kmg])$", r"\1\2iB", str(text).strip())
        return round(units.size(written + "B" * written.isdigit()).value)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None


def _geometric(least: int | None, most: int | None, factor: float) -> list[int]:
    usual_least, usual_most = _USUAL_SIZES
    least = min(usual_least, most or usual_least) if least is None else least
    most = max(usual_most, least) if most is None else most
    if not 0 < least <= most:
        raise InputError("--min-size: it must be above zero, and no more than --max-size.")
    if not 1.01 <= factor < math.inf:
        raise InputError("--factor: it must be 1.01 or more.")
    count = int(math.log(most / least, factor) + 1e-9) + 1
    return list(dict.fromkeys(round(least * factor**step) for step in range(count)))
