"""Running one collective at many sizes as nccl-tests does, each at a `shrink` of its own.

`cli.main` and `api` make a `SizeSweep` and execute it.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from testbed import runner
from testbed.collectives.layout import Layout
from testbed.interop.nccl_tests import log
from testbed.planner.ports import TOO_COARSE
from testbed.results import directory as run_directory
from testbed.results.summary import Summary, summary_of
from testbed.scenario.load import Draft
from testbed.scenario.problems import suggest
from testbed.support import parallel, units
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

TABLE = "nccl.csv"
_MOST_OVER_BUDGET = 20
_USUAL_SIZES = 2**20, 2**30


@dataclass(frozen=True)
class _Point:
    test: int
    kind: str
    size: int
    measured: log.Row | None


class SizeSweep:
    """A checked sweep of sizes, with a run prepared for each.

    The constructor raises any InputError. Nothing starts until `execute`.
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
        self._draft, self._out, self._packets = draft, out, packets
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
            self._points = list(self._from_log(against, chosen, *limits))
        else:
            sizes = _geometric(*limits, factor=2 if factor is None else factor)
            kind = chosen or self._own_kind or "all_reduce"
            self._points = [_Point(0, kind, size, None) for size in sizes]
        cases = dict.fromkeys((point.kind, point.size) for point in self._points)
        self._runs = {case: run for case in cases if (run := self._prepare(*case))}
        if not self._runs:
            raise InputError("No size is large enough to send anything. Use larger ones.")

    def _from_log(
        self, file: Path, chosen: str | None, least: int | None, most: int | None
    ) -> Iterable[_Point]:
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
            kind = chosen or logged or self._own_kind or "all_reduce"
            if not (chosen or logged):
                self.warnings.append(
                    f"{file} does not say which collective it ran. If not {kind}, add --kind."
                )
            ranks = len(self._variant(kind, 2**20, 1).validate().ranks[self._name or "nccl"])
            if test.ranks and test.ranks != ranks:
                self.warnings.append(
                    f"{name} ran on {test.ranks} ranks and the scenario has {ranks}, "
                    "so the two are not like for like."
                )
            for row in test.rows:
                if max(least or 1, 1) <= row.size <= (most or math.inf):
                    found = True
                    yield _Point(number, kind, row.size, row)
        if not found:
            sizes = [row.size for test in tests for row in test.rows]
            names = ", ".join(dict.fromkeys(f"{test.name or 'an unnamed test'}" for test in tests))
            reason = f" It has {names}, from {min(sizes)} to {max(sizes)} B."
            raise InputError(
                f"{file}: none of its rows is of the kind and sizes asked for.{reason}"
            )

    def _variant(self, kind: str, size: int, shrink: int) -> Draft:
        """The scenario with only its first collective, or with one over all its GPUs."""
        keys: dict[str, Any] = {"kind": kind, "size": f"{size}B", "start": None}
        if kind != self._own_kind:
            keys["algorithm"] = None
        return self._draft.reduced_to(self._name or "nccl", keys, shrink)

    def _prepare(self, kind: str, size: int) -> runner.Run | None:
        """Prepare one size's run, or give None if it would send nothing.

        It is shrunk by a power of two to fit the budget of packets, but by less if queues would
        suffer.
        """
        draft = self._variant(kind, size, 1)
        scenario = draft.validate()
        ((name, gpus),) = scenario.ranks.items()
        job: Any = scenario.workloads[name]
        make = self.collectives.algorithm(kind, job.algorithm)
        if not make(Layout(gpus), size // job.channels).total_bytes:
            self.warnings.append(f"A {kind} of {size} B sends nothing, so it was left out.")
            return None
        packets = make(Layout(gpus), size).total_bytes * job.iterations / scenario.mtu
        shrink = 2 ** min(max(math.ceil(math.log2(packets / self._packets)), 0), 19)
        while shrink > 1:
            with contextlib.suppress(InputError):
                warnings = runner.check(self._variant(kind, size, shrink)).warnings
                affordable = packets / shrink < _MOST_OVER_BUDGET * self._packets
                if not (affordable and any(TOO_COARSE in warning for warning in warnings)):
                    break
            shrink //= 2
        return runner.Run(self._variant(kind, size, shrink), (), "auto", "os-ken", None)

    def execute(self, progress: Progress) -> tuple["pd.DataFrame", Path]:
        """Run every size. Give the table, and the directory that holds it and the runs."""
        import pandas as pd

        directory = run_directory.claim(self._out, f"{self._draft.name}-nccl")
        tasks = {
            case: self._task(run, directory / "{}-{}".format(*case))
            for case, run in self._runs.items()
        }
        outcomes = parallel.run_all(tasks, "Running each size", progress)
        (directory / "logs").rmdir()
        rows = []
        for point in self._points:
            if (summary := outcomes.get((point.kind, point.size))) is None:
                continue
            row: dict[str, object] = {
                "test": point.test,
                "kind": point.kind,
                "size_bytes": point.size,
            }
            row |= _figures(summary)
            if point.measured:
                row |= {
                    f"measured_{k}": v for k, v in point.measured._asdict().items() if k != "size"
                }
            rows.append(row)
        self.warnings += _by_size(outcomes)
        table = pd.DataFrame(rows).astype(
            dict.fromkeys(("time_s", "algbw_Bps", "busbw_Bps"), float)
        )
        table.to_csv(directory / TABLE, index=False)
        return table, directory

    @staticmethod
    def _task(run: runner.Run, out: Path) -> Callable[[Progress], Summary | str]:
        def task(progress: Progress) -> Summary | str:
            try:
                return summary_of(run.execute(progress, out))
            except RunError as error:  # one size's failure must not lose the others
                return str(error)

        return task


def _figures(outcome: Summary | str) -> dict[str, object]:
    """A row's columns, from a run's summary or else from its error."""
    keys = "ranks", "time_s", "algbw_Bps", "busbw_Bps"
    if isinstance(outcome, str):
        return {**dict.fromkeys(keys), "shrink": None, "trusted": False, "error": outcome}
    (job,) = outcome.workloads.values()
    own = {key: getattr(job, key) for key in keys}
    return own | {"shrink": outcome.shrink, "trusted": outcome.trusted, "error": outcome.error}


def _by_size(outcomes: dict[tuple[str, int], Summary | str]) -> list[str]:
    """Each kind of warning once, at the smallest size that drew it."""
    first: dict[str, str] = {}
    for (_, size), summary in sorted(outcomes.items(), key=lambda entry: entry[0][1]):
        for warning in () if isinstance(summary, str) else summary.warnings:
            warning = warning.replace("Lower scale.shrink", "Raise --packets")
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
