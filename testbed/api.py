"""The Python interface, with functions that mirror the verbs of the `fabriclab` command.

Users call them as `testbed.run` and so on: `testbed/__init__.py` loads this module on first use.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from testbed import runner
from testbed.batch import cases
from testbed.batch.follow_ups import FollowedRun
from testbed.batch.sweep import Sweep
from testbed.capacity import planning as capacity
from testbed.interop import trace_summary
from testbed.interop.nccl_tests import sweep as size_sweep
from testbed.interop.perfetto import export_perfetto
from testbed.interop.request.commands import target
from testbed.interop.request.verb import ChangeRequest
from testbed.interop.verbs import (
    export_sonic,
    export_switch,
    export_tc,
    import_sonic,
    import_switch,
)
from testbed.results.directory import Result
from testbed.scenario import bundled
from testbed.scenario.load import Draft, File, Source
from testbed.support.defaults import (
    DEFAULT_AT_ONCE,
    DEFAULT_MARGIN,
    DEFAULT_PACKETS,
    DEFAULT_SEEDS,
    DEFAULT_TRIALS,
)
from testbed.support.documents import Json
from testbed.support.progress import silent

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Result",
    "change_request",
    "check",
    "compare",
    "draw_report",
    "export_perfetto",
    "export_sonic",
    "export_switch",
    "export_tc",
    "import_sonic",
    "import_switch",
    "nccl",
    "plan_capacity",
    "run",
    "study",
    "sweep",
    "tabulate",
    "trace",
    "tune",
    "validate",
]


def _draft(
    scenario: Source,
    overrides: Mapping[str, object] | None,
    policy: Source | None,
    seed: int | None = None,
) -> Draft:
    return Draft(bundled.scenario(scenario), overrides, bundled.policy(policy), seed)


def run(
    scenario: Source,
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    seed: int | None = None,
    pcap: str | Sequence[str] = (),
    engine: str = "auto",
    controller: str = "os-ken",
    confirm: bool = False,
    try_advice: bool = False,
    out: File | None = None,
) -> Result:
    """Run a scenario, given as a path, a bundled name or a dict, and return its run directory.

    Raises InputError for bad input and RunError if the emulation fails. A workload that does not
    finish is a result, not an exception: see `summary["status"]`.
    """
    draft = _draft(scenario, set, policy, seed)
    captures = [pcap] if isinstance(pcap, str) else pcap
    directory = None if out is None else Path(out)
    result = FollowedRun(
        draft, captures, engine, controller, directory, confirm=confirm, try_advice=try_advice
    ).execute(silent)
    draw_report(result.directory)
    return result


def tabulate(directory: File) -> Result:
    """Finish a run whose tables could not be written, from the raw records that it kept."""
    result = runner.tabulate(Path(directory))
    draw_report(result.directory)
    return result


def draw_report(directory: File, *, figures: str | None = None) -> list[Path]:
    """Redraw the report in a directory. `figures` also saves each as svg or png."""
    from testbed.report.draw import draw  # pandas is slow to import

    return draw(directory, figures)


def check(
    scenario: Source, *, set: Mapping[str, object] | None = None, policy: Source | None = None
) -> list[str]:
    """Validate a scenario without running it. Returns its warnings, or raises InputError."""
    return runner.check(_draft(scenario, set, policy)).warnings


def plan_capacity(
    scenario: Source,
    runs: File | Sequence[File] = (),
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    window: str | None = None,
) -> Json:
    """Work out what a scenario of any size needs and has, and set run directories beside that.

    `window` is the time that one round of every workload must fit in, as in "250ms".
    """
    scenario, policy = bundled.scenario(scenario), bundled.policy(policy)
    return capacity.plan_capacity(scenario, runs, set=set, policy=policy, window=window).to_json()


def trace(*files: File) -> Json:
    """Say what trace files hold: one file's summary, or those of several under `files`."""
    return trace_summary.summarise(list(map(Path, files))).to_json()


def compare(
    scenario: Source | Sequence[Source],
    *arms: File,
    set: Mapping[str, object] | None = None,
    seeds: int = DEFAULT_SEEDS,
    margin: str = DEFAULT_MARGIN,
    require: str | Sequence[str] = (),
    confirm: bool = False,
    scheduler: str | None = None,
    out: File | None = None,
) -> Json:
    """Test each arm against the first. Returns what compare.json holds, and its `directory`.

    For a list of several scenarios it returns what cases.json holds instead.
    """
    several = isinstance(scenario, Sequence) and not isinstance(scenario, str)
    scenarios = cast("Sequence[Source]", scenario if several else [scenario])
    document, directory = cases.prepare(
        [bundled.scenario(each) for each in scenarios],
        arms,
        overrides=set,
        seeds=seeds,
        margin=margin,
        require=[require] if isinstance(require, str) else require,
        confirm=confirm,
        out=None if out is None else Path(out),
    ).execute(scheduler, silent)
    return document.to_json() | {"directory": str(directory)}


def sweep(
    scenario: Source,
    vary: Mapping[str, Sequence[object]],
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    seeds: int = 1,
    scheduler: str | None = None,
    out: File | None = None,
) -> "pd.DataFrame":
    """Run a grid of settings. The table's `attrs` hold its `warnings` and its `directory`."""
    place = None if out is None else Path(out)
    scenario, policy = bundled.scenario(scenario), bundled.policy(policy)
    prepared = Sweep(scenario, vary, overrides=set, policy=policy, seeds=seeds, out=place)
    table, directory = prepared.execute(scheduler, silent)
    table.attrs = {"warnings": prepared.warnings, "directory": str(directory)}
    return table


def tune(
    scenario: Source,
    vary: Mapping[str, str | Sequence[object]] | None = None,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    require: str | Sequence[str] = (),
    trials: int = DEFAULT_TRIALS,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    seeds: int = 1,
    confirm_seeds: int = DEFAULT_SEEDS,
    margin: str = DEFAULT_MARGIN,
    at_once: int = DEFAULT_AT_ONCE,
    scheduler: str | None = None,
    out: File | None = None,
) -> Json:
    """Search for the best settings. Returns what tune.json holds, and its `directory`.

    `vary` maps each key to a range such as "1MB..8MB", or to a list of choices.
    """
    from testbed.batch.tuning.tuner import Effort, Tuner  # Optuna is slow to import

    document, directory = Tuner(
        bundled.scenario(scenario),
        vary or {},
        minimize=minimize,
        maximize=maximize,
        require=[require] if isinstance(require, str) else require,
        overrides=set,
        policy=bundled.policy(policy),
        effort=Effort(trials, seeds, confirm_seeds, at_once, margin),
        out=None if out is None else Path(out),
    ).execute(scheduler, silent)
    return document.to_json() | {"directory": str(directory)}


def change_request(
    directory: File,
    vendor: str | None = None,
    *files: File,
    port: str | Sequence[str] = (),
    dci_port: str | Sequence[str] = (),
    buffer: str | None = None,
    dci: str | None = None,
    arm: str | None = None,
    scheduler: str | None = None,
    out: File | None = None,
) -> Json:
    """Write the change request for what a compare or a tune has tested.

    Returns what request.json holds, and its `directory`.
    """
    switch = target(vendor, files, port, dci_port, buffer, dci)
    prepared = ChangeRequest(Path(directory), switch, arm, None if out is None else Path(out))
    document, place = prepared.execute(scheduler, silent)
    return document.to_json() | {"directory": str(place)}


def nccl(
    scenario: Source,
    *,
    set: Mapping[str, object] | None = None,
    policy: Source | None = None,
    seed: int | None = None,
    kind: str | None = None,
    min_size: str | None = None,
    max_size: str | None = None,
    factor: float | None = None,
    against: File | None = None,
    calibrate: File | None = None,
    packets: int = DEFAULT_PACKETS,
    out: File | None = None,
) -> "pd.DataFrame":
    """Sweep a collective's size. The table's `attrs` hold its `warnings` and its `directory`.

    With `against` they also hold the `verdict`, and with `calibrate` the `calibration`.
    """
    from testbed.interop.nccl_tests import verb  # pandas is slow to import

    prepared = size_sweep.SizeSweep(
        _draft(scenario, set, policy, seed),
        kind=kind,
        min_size=min_size,
        max_size=max_size,
        factor=factor,
        against=None if against is None else Path(against),
        packets=packets,
        out=None if out is None else Path(out),
    )
    if file := None if calibrate is None else Path(calibrate):
        verb.check_calibration(prepared, file)
    outcome = verb.execute(prepared, file, silent)
    about = {"warnings": prepared.warnings, "directory": str(outcome.directory)}
    outcome.table.attrs = dict((about | outcome.extras()).items())
    return outcome.table


def validate(*names: str, engine: str = "auto", out: File | None = None) -> "pd.DataFrame":
    """Rerun known laws and hardware results. The table's `attrs` hold its `directory`."""
    from testbed.evidence.claims import suite  # pandas is slow to import

    table, directory = suite.validate(names, engine, None if out is None else Path(out), silent)
    table.attrs = {"directory": str(directory)}
    return table


def study(name: str, *, scheduler: str | None = None, out: File | None = None) -> "pd.DataFrame":
    """Rerun a bundled study. The table's `attrs` hold its `warnings` and its `directory`."""
    from testbed.evidence.studies.study import conduct  # pandas is slow to import

    table, page, directory = conduct(name, scheduler, None if out is None else Path(out), silent)
    table.attrs = {"warnings": list(page.warnings), "directory": str(directory)}
    return table
