"""Makes a change request: it stresses the tested change, and writes the page and its files.

`cli.switches` and `api` call it.
"""

import datetime
import importlib.metadata
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from testbed.batch import cache, directory
from testbed.batch.compare import Arm, Comparison
from testbed.batch.gates import Gate
from testbed.diagnosis.explanation import as_flags
from testbed.interop.request import stresses
from testbed.interop.request.commands import TargetSwitch
from testbed.interop.request.stresses import Stress
from testbed.interop.request.tested import TestedChange, changes_in
from testbed.results.comparison import FORMAT
from testbed.results.directory import SCENARIO, plain_name
from testbed.results.request import REQUEST, RequestCase, RequestDocument, TestedCondition
from testbed.results.summary import summary_of
from testbed.scaling.choice import gpus_of
from testbed.scenario.load import dump, dump_policy
from testbed.scenario.model import Scenario
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress, staged
from testbed.support.units import roughly

_TODAY, _PROPOSED, _STRESSED = "today.yaml", "proposed.yaml", "stressed"


class ChangeRequest:
    """The change that a comparison or a search tested, and the switch that it is for.

    The constructor raises every InputError. Nothing starts until `execute`.
    """

    def __init__(
        self, source: Path, switch: TargetSwitch | None, arm: str | None, out: Path | None
    ) -> None:
        directory.refuse_if_taken(out)
        self._out, self._cases = out, changes_in(source, arm)
        changed = [case for case in self._cases if case.keys]
        if not changed:
            raise InputError(f"{source}: both arms are the same, so there is nothing to change.")
        self._switch = switch and switch.change(changed[0])
        self._warnings = list(self._switch.warnings) if self._switch else []
        if self._switch and len({dump_policy(case.proposed.policy) for case in self._cases}) > 1:
            self._warnings.append(
                f"The scenarios have different policies. The commands are for {changed[0].name}'s."
            )

    def execute(self, scheduler: str | None, progress: Progress) -> tuple[RequestDocument, Path]:
        """Make the runs that are missing, and give the request and its directory."""
        cache.check_scheduler(scheduler)
        first = self._cases[0]
        place = directory.claim(self._out, f"{first.name}-request", _STRESSED)
        for script in (self._switch.apply, self._switch.rollback) if self._switch else ():
            directory.write(place / script.file, "".join(f"{line}\n" for line in script.lines))
        cases = []
        for number, tested in enumerate(self._cases, 1):
            prefix = f"{number}-{plain_name(tested.name)}-" * (len(self._cases) > 1)
            cases.append(_Case(tested, place, prefix).examine(scheduler, progress))
        document = RequestDocument(
            format=FORMAT,
            date=datetime.datetime.now().astimezone().date().isoformat(),
            version=importlib.metadata.version("fabriclab"),
            today=first.comparison.a,
            proposed=first.candidate.name,
            seeds=len(first.comparison.seeds),
            margin=first.comparison.margin,
            cases=cases,
            switch=self._switch,
            warnings=self._warnings,
        )
        directory.conclude(place, REQUEST, document, finished=True)
        return document, place


class _Case:
    """One scenario of a request, whose files in the request's directory begin with `prefix`."""

    def __init__(self, tested: TestedChange, place: Path, prefix: str) -> None:
        self._tested, self._place, self._prefix = tested, place, prefix
        self._margin = f"{100 * tested.comparison.margin:.12g}%"
        directory.write(self._file(SCENARIO), dump(tested.today))
        directory.write(self._file(_TODAY), dump_policy(tested.today.policy))
        directory.write(self._file(_PROPOSED), dump_policy(tested.proposed.policy))

    def _file(self, name: str) -> Path:
        return self._place / f"{self._prefix}{name}"

    def examine(self, scheduler: str | None, progress: Progress) -> RequestCase:
        tested = self._tested
        usual = TestedCondition(
            name="As it is",
            how="",
            command=self._command({}, filter(Gate.is_one, tested.candidate.requirements)),
            result=tested.candidate,
            warnings=[
                *map(": ".join, tested.comparison.errors.items()),
                *tested.comparison.warnings,
            ],
        )
        harder = (
            self._under(
                stress, scheduler, staged(progress, f"{tested.name}, {stress.name.lower()}")
            )
            for stress in (stresses.circuit_lost(tested), stresses.more_load(tested))
        )
        return RequestCase(
            name=tested.name,
            about=_about(tested.today),
            changes=tested.keys,
            conditions=[usual, *harder],
            scale=list(self._scale()),
        )

    def _under(self, stress: Stress, scheduler: str | None, progress: Progress) -> TestedCondition:
        own = TestedCondition(
            name=stress.name, how=stress.how, command=None, result=None, warnings=[]
        )
        if not stress.settings:
            return own
        arms = [
            Arm("today", self._file(_TODAY), {}),
            Arm("proposed", self._file(_PROPOSED), dict(self._tested.beyond_the_policy)),
        ]
        try:
            comparison = Comparison(
                self._file(SCENARIO),
                arms,
                overrides=stress.settings,
                seeds=len(self._tested.comparison.seeds),
                margin=self._margin,
                require=(),
                confirm=False,
                out=None,
            )
        except InputError as error:
            own.how = f"It cannot be run: {error}"
            return own
        out = directory.part(self._place / _STRESSED / f"{self._prefix}{stress.folder}")
        document, _ = comparison.execute(scheduler, progress, out)
        own.command, own.result = self._command(stress.settings), document.candidates[0]
        own.warnings = [*map(": ".join, document.errors.items()), *document.warnings]
        if document.errors and not any(entry.pairs for entry in own.result.metrics.values()):
            raise RunError(f"{out}: {own.warnings[0]}")
        return own

    def _command(self, settings: Mapping[str, str], gates: Iterable[str] = ()) -> str:
        scenario, today, proposed = (self._file(n).name for n in (SCENARIO, _TODAY, _PROPOSED))
        proposed = "+".join([proposed, *map("=".join, self._tested.beyond_the_policy.items())])
        seeds = str(len(self._tested.comparison.seeds))
        words = ["compare", scenario, today, proposed, "--seeds", seeds, "--margin", self._margin]
        words += (word for gate in gates for word in ("--require", gate))
        return f"fabriclab {shlex.join(words)} {as_flags(settings)}".strip()

    def _scale(self) -> Iterator[str]:
        summary = summary_of(self._tested.today_run)
        if (scaling := summary.scaling) and not scaling.is_as_written:
            yield f"{summary.emulated_gpus:,} of its {scaling.gpus:,} GPUs were emulated."
        yield from (f"Not kept: {line}" for line in (scaling.not_kept if scaling else ()))
        if summary.shrink > 1:
            yield f"One packet stood for {summary.shrink:g}, so queues were coarser than real ones."


def _about(scenario: Scenario) -> str:
    dcis = (
        f"{name} ({dci.circuits} × {roughly(dci.rate, 'bps')}, {roughly(max(dci.distance), 'm')})"
        for name, dci in scenario.dci.items()
    )
    workloads = (f"{name} ({workload.kind})" for name, workload in scenario.workloads.items())
    joined = f", joined by {', '.join(dcis)}" * bool(scenario.dci)
    where = f"{gpus_of(scenario):,} GPUs in {', '.join(scenario.sites)}{joined}"
    return f"{where}, with {', '.join(workloads)}."
