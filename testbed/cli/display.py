"""What the command prints. Markup is off, so users' text is never read as styling."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

import testbed.progress
from testbed.plan.outline import Outline
from testbed.results.directory import Result
from testbed.scenario.policy import Treatment
from testbed.scenario.units import roughly

_MOST_QUEUES = 12
_PIPE_WIDTH = 200


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(text, style=style, soft_wrap=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", "yellow", stderr=True)


@contextlib.contextmanager
def progress() -> Iterator[testbed.progress.Progress]:
    """A bar on a terminal. Elsewhere, a line for each stage that takes a known, long time."""
    console = _console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    current = ""

    def update(stage: str, fraction: float | None) -> None:
        nonlocal current
        if stage != current:
            current = stage
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(stage, total=None if fraction is None else 1)
            if bar.disable and fraction is not None:
                console.print(f"{stage}...")
        bar.update(bar.task_ids[0], completed=fraction or 0)

    with contextlib.nullcontext() if bar.disable else bar:
        yield update


def _table(text_columns: int, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        is_text = index < text_columns
        table.add_column(
            heading, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*map(str, row))
    console = _console()
    console.print(table)
    console.print()


def _ecn(treatment: Treatment) -> str:
    ecn = treatment.ecn
    return f"{ecn.min} to {ecn.max}, {roughly(ecn.probability, '%')}" if ecn else "off"


def classes(outline: Outline) -> None:
    """Where each workload's packets go, and what may happen to them there."""
    rows = []
    for name, workload in outline.scenario.workloads.items():
        class_name = outline.classes.class_of[name]
        treatment = outline.classes.by_name[class_name]
        inside, between = _ecn(treatment), _ecn(treatment.on_dci())
        ecn = inside if inside == between else f"{inside}; DCI {between}"
        if not workload.ecn and ecn != "off":
            ecn = "not ECN-capable"
        sender = f"{workload.transport}/{workload.cc}"
        rows.append((name, sender, outline.classes.dscp_of[name], class_name, ecn, "off"))
    _table(6, ("Workload", "Sender", "DSCP", "Class", "ECN", "PFC"), rows)
    warn(outline.warnings)


def result(run: Result) -> None:
    summary = run.summary
    _table(
        1,
        ("Workload", "Time", "Slowest", "Goodput", "Retransmits", "Timeouts", "CNPs"),
        (
            (
                name,
                roughly(workload["time_s"], "s") if workload["completed"] else "FAILED",
                roughly(workload.get("slowest_iteration_s"), "s"),
                roughly(workload["goodput_bps"], "bps"),
                *(workload[count] for count in ("retransmits", "timeouts", "cnps")),
            )
            for name, workload in summary["workloads"].items()
        ),
    )
    _queues(run)
    trust = "Trusted" if summary["trusted"] else "NOT TRUSTED"
    say(
        f"{trust}. {summary['data_packets']:,} data packets in {summary['wall_s']['total']:.1f} s "
        + "(seed {seed}, shrink {shrink:g}, dilation {dilation:g}).".format_map(summary),
        "green" if summary["trusted"] else "bold red",
    )
    say(f"Results: {run.directory}")


def _queues(run: Result) -> None:
    """The DCIs' queues that were used, and any others that dropped or marked."""
    queues = run.queues
    on_dci = queues["dci"].notna() & (queues["packets"] > 0)
    shown = queues[on_dci | (queues["drops"] + queues["marks"] > 0)]
    shown = shown.sort_values(["drops", "marks", "bytes"], ascending=False).head(_MOST_QUEUES)
    if shown.empty:
        return
    _table(
        2,
        ("Queue", "Class", "Load", "Median", "Peak", "Drops", "Marks"),
        (
            (
                f"{row['dci']}/{row['circuit']} {row['direction']}"
                if row["role"] == "dci"
                else row["port"],
                row["class"],
                roughly(round(row["utilization"], 3), "%"),
                roughly(row["depth_p50_bytes"], "B"),
                roughly(row["depth_max_bytes"], "B"),
                row["drops"],
                row["marks"],
            )
            for _, row in shown.iterrows()
        ),
    )
