"""One run from end to end: scenario → plan → lab → records → results."""

import contextlib
import importlib.metadata
import os
import platform
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from testbed import records
from testbed.defaults import CONTROLLERS, ENGINES
from testbed.engines import module, uml
from testbed.engines.kernel import Kernel
from testbed.errors import InputError, RunError
from testbed.plan.build import build
from testbed.plan.model import Plan
from testbed.plan.outline import Outline, outline
from testbed.progress import Progress
from testbed.results import directory as run_directory
from testbed.results.directory import Result
from testbed.scenario.load import Draft, dump
from testbed.scenario.problems import suggest

_RESERVED_ENGINES = ("qemu", "native")
_PACKAGES = ("fabriclab", "mininet", "scapy", "pandas")


def check(draft: Draft) -> Outline:
    scenario = draft.validate()
    with draft.blame():
        return outline(scenario)


class Run:
    """Making one raises every InputError. Nothing starts until `execute`."""

    def __init__(
        self, draft: Draft, pcap: Sequence[str], engine: str, controller: str, out: Path | None
    ) -> None:
        started = time.monotonic()
        self.outline = check(draft)
        if engine in _RESERVED_ENGINES:
            raise InputError(f"--engine: this version has no {engine} engine yet. Use uml.")
        if engine not in ENGINES:
            raise InputError(f"--engine: there is no engine '{engine}'. {suggest(engine, ENGINES)}")
        if controller not in CONTROLLERS:
            raise InputError(f"--controller: '{controller}'? {suggest(controller, CONTROLLERS)}")
        if out:
            run_directory.refuse_if_taken(out)
        with draft.blame():
            self._plan: Plan = build(self.outline, pcap)
        self._name, self._controller, self._out = draft.name, controller, out
        self._marks: dict[str, float] = {}
        self._late_warnings: list[str] = []
        self._planning_s = time.monotonic() - started

    def execute(self, progress: Progress, out: Path | None = None) -> Result:
        """`out` replaces the directory that was named at first."""
        self._started = time.monotonic() - self._planning_s
        python, kernel = self._controller_python(), uml.prepare(progress)
        order = records.Order(
            self._plan, python, self._module(kernel, progress), self._needs_module
        )
        directory = run_directory.claim(out or self._out, self._name)
        work, summary = directory / records.WORK, self._head()
        summary["versions"]["kernel_source"] = kernel.source

        def timed(stage: str, fraction: float | None) -> None:
            if stage == records.TRAFFIC_STAGE:
                self._marks.setdefault("traffic", time.monotonic())
            elif "traffic" in self._marks:
                self._marks.setdefault("results", time.monotonic())
            progress(stage, fraction)

        try:
            (directory / run_directory.SCENARIO).write_text(dump(self.outline.scenario))
            work.mkdir()
            records.save(work, order)
            nodes = len(self._plan.fabric.nodes(sort=False))
            memory = uml.memory_for(nodes, self._plan.most_bytes_in_flight)
            uml.run(kernel, directory, memory, timed)
            timed("Writing the results", None)
            self._write_results(directory, summary)
        except BaseException as error:
            stopped = not isinstance(error, Exception)
            cause = "The run was interrupted." if stopped else str(error)
            summary |= {"status": "interrupted" if stopped else "error", "error": cause}
            with contextlib.suppress(OSError):
                run_directory.write(directory, summary | {"trusted": False}, {})
            if isinstance(error, RunError | OSError):
                raise RunError(f"{cause}\nThe logs are in {directory / records.LOGS}.") from error
            raise
        finally:
            shutil.rmtree(work, ignore_errors=True)
        return Result(directory)

    @property
    def _needs_module(self) -> str | None:
        forced = ["queues: switch"] if self.outline.scenario.queues == "switch" else []
        return ", ".join(forced + self.outline.beyond_stock) or None

    def _module(self, kernel: Kernel, progress: Progress) -> Path | None:
        if self.outline.scenario.queues == "stock":
            return None
        try:
            return module.get(kernel, progress)
        except RunError as error:
            if self._needs_module:
                raise RunError(f"{self._needs_module} needs the switch qdisc. {error}") from error
            self._late_warnings.append(
                f"Stock queues were used, because ours did not build: {error}"
            )
            return None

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

    def _head(self) -> dict[str, Any]:
        """What is known before any packet is sent. A run is untrusted until it proves itself."""
        versions = {package: importlib.metadata.version(package) for package in _PACKAGES}
        return {
            "format": run_directory.FORMAT,
            "status": "error",
            "engine": "uml",
            "trusted": False,
            "warnings": self.outline.warnings,
            "seed": self._plan.seed,
            "shrink": self._plan.scale.shrink,
            "dilation": self._plan.scale.dilation,
            "batch": self._plan.batch,
            "versions": versions | {"python": platform.python_version()},
        }

    def _write_results(self, directory: Path, summary: dict[str, Any]) -> None:
        from testbed.diagnosis.summary import Diagnosis  # pandas is slow to import
        from testbed.results.summary import summarise
        from testbed.results.tables import Tabulator

        work = directory / records.WORK
        if (work / records.ERROR).exists():
            raise RunError((work / records.ERROR).read_text() or "The disk is full.")
        try:
            measured = records.load(work, records.Records)
        except (OSError, EOFError):
            raise RunError(uml.diagnose(directory)) from None
        measured.warnings += self._late_warnings
        tabulator = Tabulator(self.outline, self._plan, measured, work)
        tables = tabulator.tables()
        summary["versions"] |= measured.versions
        summary |= summarise(self.outline, self._plan, measured, tables)
        diagnosis = Diagnosis(self.outline.scenario, self._plan, measured, tabulator.series)
        try:
            summary["diagnosis"] = diagnosis.summarise()
        except Exception as error:  # the measurements are worth keeping without it
            summary["diagnosis"] = {}
            summary["warnings"].append(f"The diagnosis failed, which is a bug: {error!r}.")
        tables |= diagnosis.tables()
        summary["wall_s"] = {
            "setup": round(self._marks["traffic"] - self._started, 3),
            "traffic": round(self._marks["results"] - self._marks["traffic"], 3),
            "total": round(time.monotonic() - self._started, 3),
        }
        run_directory.write(directory, summary, tables)
