"""Takes one run from end to end: scenario → planner → contract → lab → records → results.

`cli.main` and `api` call it for single runs and `batch.cache` for many. So do the lessons, the
evidence and the nccl-tests sweep.
"""

import contextlib
import importlib.metadata
import os
import platform
import shlex
import shutil
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from testbed.contract import records
from testbed.contract.pace import Abilities
from testbed.contract.plan import Plan
from testbed.engines import choice
from testbed.engines.base import Engine, NotStarted, is_full, memory_for
from testbed.planner import dilation, pace
from testbed.planner.build import build
from testbed.planner.outline import Outline, outline
from testbed.results import directory as run_directory
from testbed.results import raw
from testbed.results.directory import Result
from testbed.results.summary import (
    BrokenRun,
    RunHeader,
    WallTimes,
)
from testbed.scaling.choice import fit, gpus_of
from testbed.scenario.load import Draft, dump
from testbed.scenario.model import Scenario
from testbed.scenario.problems import suggest
from testbed.support.defaults import CONTROLLERS, ENGINES
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress

RECORDS_KEPT = "The raw records are kept."
_FULL = "The disk is full."
_PACKAGES = ("fabriclab", "mininet", "scapy", "pandas")


def check(draft: Draft) -> Outline:
    """Validate a scenario and give its outline without running it, or raise InputError."""
    scenario = draft.validate()
    with draft.blame():
        return fit(scenario)


def check_engine(name: str) -> None:
    """Raise InputError unless an engine has this name."""
    if name not in ENGINES:
        raise InputError(f"--engine: there is no engine '{name}'. {suggest(name, ENGINES)}")


class NoModule(RunError):
    """Our kernel module cannot be had. The message completes the sentence "... because"."""


def module_for(scenario: Scenario, engine: Engine, progress: Progress) -> Path | None:
    """Give our kernel module, building it if need be, or None for `queues: stock`."""
    try:
        return None if scenario.queues == "stock" else engine.module(progress)
    except RunError as error:
        raise NoModule(f"our kernel module did not build: {error}") from error


def check_module_loaded(work: Path) -> None:
    """Raise NoModule if the lab in this work directory stopped because the module did not load."""
    if (told := work / records.NO_MODULE).exists():
        cause = told.read_text()
        told.unlink()
        raise NoModule(cause)


def stock_instead(planned: Outline, error: NoModule) -> str:
    """Give the warning for a run that does without the module, or raise RunError if it cannot."""
    scenario = planned.scenario
    needs = ["queues: switch"] * (scenario.queues == "switch") + planned.beyond_stock
    if needs := needs + ["nic_backend: kernel"] * (scenario.nic_backend == "kernel"):
        raise RunError(f"{', '.join(needs)} cannot be honoured, because {error}") from error
    return f"Stock queues and the Python NIC were used, because {error}"


class Run:
    """One run of a scenario, checked and planned.

    The constructor raises every InputError. Nothing starts until `execute`.
    """

    def __init__(
        self, draft: Draft, pcap: Sequence[str], engine: str, controller: str, out: Path | None
    ) -> None:
        started = time.monotonic()
        self.outline = check(draft)
        check_engine(engine)
        if controller not in CONTROLLERS:
            raise InputError(f"--controller: '{controller}'? {suggest(controller, CONTROLLERS)}")
        if out:
            run_directory.refuse_if_taken(out)
        with draft.blame():
            self._plan: Plan = build(self.outline, pcap)
        self._name, self._controller, self._out = draft.name, controller, out
        self._draft, self._pcap, self._engine = draft, pcap, engine
        self._directory: Path | None = None
        self._marks: dict[str, float] = {}
        self._late_warnings: list[str] = []
        self._planning_s = time.monotonic() - started

    def execute(self, progress: Progress, out: Path | None = None) -> Result:
        """Run the scenario on the first engine that starts, and write its results.

        `out` replaces the directory that was given to the constructor.
        """
        self._started, self._out = time.monotonic() - self._planning_s, out or self._out
        python, written = self._controller_python(), (self.outline, self._plan)

        def attempt(engine: Engine) -> Result:
            kernel = Abilities(engine.has_exact_clock)
            try:
                module = module_for(written[0].scenario, engine, progress)
                self.outline, self._plan = self._fitted(written, engine, kernel)
                return self._execute(engine, kernel, module, python, progress)
            except NoModule as error:
                self._late_warnings.append(stock_instead(written[0], error))
            kernel = kernel._replace(module=False)
            self.outline, self._plan = self._fitted(written, engine, kernel)
            return self._execute(engine, kernel, None, python, progress)

        try:
            return choice.first_that_starts(self._engine, attempt, progress, self._late_warnings)
        except RunError as error:
            if not self._directory:
                raise
            raise RunError(f"{error}\nThe logs are in {self._directory / records.LOGS}.") from error

    def _fitted(
        self, written: tuple[Outline, Plan], engine: Engine, kernel: Abilities
    ) -> tuple[Outline, Plan]:
        """Plan again for an engine that lacks something that the first plan counted on."""
        if kernel == Abilities():
            return written
        with self._draft.blame():
            fitted = outline(written[0].scenario, kernel)
            if not engine.pace:
                return fitted, build(fitted, self._pcap)
            scenario, warnings = pace.slowed(fitted, engine.pace)
            slowed = outline(scenario, kernel)
            slowed.warnings.extend(warnings + dilation.explanation(fitted.scenario, slowed.scale))
            return slowed, pace.with_timer_slack(build(slowed, self._pcap))

    def _execute(
        self,
        engine: Engine,
        kernel: Abilities,
        module: Path | None,
        python: str,
        progress: Progress,
    ) -> Result:
        order = records.Order(self._plan, python, module, computing_is_free=not engine.pace)
        directory = self._directory = self._directory or run_directory.claim(self._out, self._name)
        work, header = directory / records.WORK, self._header(engine)

        def timed(stage: str, fraction: float | None) -> None:
            if stage == records.TRAFFIC_STAGE:
                self._marks.setdefault("traffic", time.monotonic())
            elif "traffic" in self._marks:
                self._marks.setdefault("results", time.monotonic())
            progress(stage, fraction)

        try:
            (directory / run_directory.SCENARIO).write_text(dump(self._as_run()), "utf-8")
            work.mkdir()
            records.save(work, order)
            nodes = len(self._plan.fabric.nodes(sort=False))
            memory = memory_for(
                nodes,
                self._plan.most_bytes_in_flight,
                self._plan.deepest_port,
                sum(job.memory_bytes for job in self._plan.jobs),
            )
            engine.run(directory, memory, timed)
            timed("Writing the results", None)
            measured = _collect(engine, directory)
            note = raw.RunNote(
                header=header, host_warnings=self._late_warnings, wall_s=self._wall(), kernel=kernel
            )
            note.save(work)
        except BaseException as error:
            cause = _cause(error, directory) or str(error)
            shutil.rmtree(work, ignore_errors=True)
            _note_failure(directory, header, error, cause)
            if isinstance(error, NotStarted | NoModule) or not isinstance(
                error, RunError | OSError
            ):
                raise
            raise RunError(cause) from error
        return _finish(directory, note, self.outline.scenario, self._plan, measured)

    def _as_run(self) -> Scenario:
        """Give the user's scenario, with any dilation that an engine had to add."""
        emulated = self.outline.scenario
        scale = emulated.as_written.scale.model_copy(update={"dilation": emulated.scale.dilation})
        return emulated.as_written.replacing(scale=scale)

    def _controller_python(self) -> str:
        if self._controller == "os-ken":
            return sys.executable
        python = Path(os.environ.get("FABRICLAB_RYU_PYTHON") or Path(sys.prefix, "ryu/bin/python"))
        if not python.exists():
            raise RunError(
                f"Ryu is not installed: there is no {python}. Run scripts/setup, or set "
                "FABRICLAB_RYU_PYTHON to a Python 3.11 that has Ryu 4.34."
            )
        return str(python.absolute())

    def _header(self, engine: Engine) -> RunHeader:
        """A run is untrusted until it proves itself."""
        versions = {package: importlib.metadata.version(package) for package in _PACKAGES}
        scaling = self.outline.scenario.stand_in.summary
        header = RunHeader(
            emulated_gpus=gpus_of(self.outline.scenario),
            format=run_directory.FORMAT,
            status="error",
            engine=engine.name,
            trusted=False,
            warnings=self.outline.warnings,
            seed=self._plan.seed,
            shrink=self._plan.scale.shrink,
            dilation=self._plan.scale.dilation,
            batch=self._plan.batch if self._plan.nic_backend == "python" else 1,
            versions=versions
            | {"python": platform.python_version(), "kernel_source": engine.kernel},
        )
        return header.model_copy(update={"scaling": scaling}) if scaling else header

    def _wall(self) -> WallTimes:
        return WallTimes(
            setup=round(self._marks["traffic"] - self._started, 3),
            traffic=round(self._marks["results"] - self._marks["traffic"], 3),
            total=time.monotonic() - self._started,
        )


def tabulate(directory: Path) -> Result:
    """Finish a run from the raw records that it kept. Its plan is made again from its scenario."""
    note, draft = raw.read_note(directory), Draft(directory / run_directory.SCENARIO)
    scenario = draft.validate()
    with draft.blame():
        planned = outline(fit(scenario).scenario, note.kernel)
        plan = build(planned)
    return _finish(directory, note, planned.scenario, plan, raw.read_records(directory, plan))


def _collect(engine: Engine, directory: Path) -> records.Records:
    check_module_loaded(work := directory / records.WORK)
    if (work / records.ERROR).exists():
        raise RunError(engine.known_cause(directory) or (work / records.ERROR).read_text() or _FULL)
    try:
        return records.load(work, records.Records)
    except (OSError, EOFError):
        raise RunError(engine.diagnose(directory)) from None


def _finish(
    directory: Path, note: raw.RunNote, scenario: Scenario, plan: Plan, measured: records.Records
) -> Result:
    """The raw records are removed only once the summary, which comes last, is written."""
    try:
        _write_results(directory, note, scenario, plan, measured)
    except BaseException as error:
        cause = _cause(error, directory) or f"The tables could not be written: {error!r}."
        again = shlex.join(["fabriclab", "tabulate", str(directory)])
        cause += f"\n{RECORDS_KEPT} Once the cause is removed, finish the run with: {again}"
        _note_failure(directory, note.header, error, cause)
        if not isinstance(error, Exception):
            raise
        with contextlib.suppress(OSError):
            (directory / records.LOGS / "tabulating.log").write_text(
                traceback.format_exc(), "utf-8"
            )
        raise RunError(cause) from error
    shutil.rmtree(directory / records.WORK, ignore_errors=True)
    return Result(directory)


def _write_results(
    directory: Path, note: raw.RunNote, scenario: Scenario, plan: Plan, measured: records.Records
) -> None:
    started = time.monotonic() - note.wall_s.total
    from testbed.diagnosis.summary import Diagnosis  # pandas is slow to import
    from testbed.results.summarising import summarise
    from testbed.results.tables import Tabulator

    measured.warnings += note.host_warnings
    tabulator = Tabulator(scenario, plan, measured, directory / records.WORK)
    tables = tabulator.tables()
    tasks = tabulator.series("tasks")
    summary = summarise(note.header, scenario, plan, measured, tables, tasks, note.wall_s)
    diagnosis = Diagnosis(scenario, plan, measured, tabulator.series)
    try:
        summary.diagnosis = diagnosis.summarise()
    except Exception as error:  # the measurements are worth having without it
        summary.warnings.append(f"The diagnosis failed, which is a bug: {error!r}.")
    tables |= diagnosis.tables()
    summary.wall_s.total = round(time.monotonic() - started, 3)
    run_directory.write(directory, summary, tables)


def _cause(error: BaseException, directory: Path) -> str | None:
    """Why a run broke off, if the error itself would not say."""
    if not isinstance(error, Exception):
        return "The run was interrupted."
    return _FULL if is_full(directory) else None


def _note_failure(directory: Path, header: RunHeader, error: BaseException, cause: str) -> None:
    status = "error" if isinstance(error, Exception) else "interrupted"
    with contextlib.suppress(OSError):
        for table in directory.glob("*.parquet"):
            table.unlink()
        broken = BrokenRun.model_validate(header.to_json() | {"status": status, "error": cause})
        run_directory.write(directory, broken, {})
