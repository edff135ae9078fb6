"""Prints text, tables and the progress bar for the rest of `cli`.

Markup is off, so users' text is never read as styling.
"""

import contextlib
import json as json_text
import time
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table

from testbed.support.progress import Progress, time_to_go

_PIPE_WIDTH = 200
_FIRST_LINE_S, _LONGEST_SILENCE_S = 5, 60


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    """Print text, leaving it to the terminal to wrap long lines."""
    _console(stderr=stderr).print(text, style=style, soft_wrap=True)


def json(document: object) -> None:
    """Print a document as JSON on standard output."""
    print(json_text.dumps(document, indent=2, allow_nan=False), flush=True)


def results(directory: object) -> None:
    """Print where the results and their report are."""
    say(f"Results: {directory} (open report.html there)")


def warn(warnings: Iterable[str]) -> None:
    """Print each warning on standard error."""
    if text := "\n".join(f"warning: {warning}" for warning in warnings):
        say(text, "yellow", stderr=True)


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Give a callback that shows progress, as a bar if standard error is a terminal.

    Elsewhere it prints a line when a stage of known length starts, and then less and less often.
    """
    console = _console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    bar = ProgressBar(
        *columns,
        TimeElapsedColumn(),
        TextColumn("{task.fields[to_go]}"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    current, started, next_line_s = "", 0.0, 0.0

    def update(stage: str, fraction: float | None) -> None:
        nonlocal current, started, next_line_s
        if stage != current:
            current, started, next_line_s = stage, time.monotonic(), _FIRST_LINE_S
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(stage, total=None if fraction is None else 1, to_go="")
            if bar.disable and fraction is not None:
                console.print(f"{stage}...")
        elapsed_s = time.monotonic() - started
        to_go = time_to_go(elapsed_s, fraction)
        bar.update(bar.task_ids[0], completed=fraction or 0, to_go=to_go)
        if bar.disable and to_go and elapsed_s >= next_line_s:
            next_line_s = elapsed_s + min(elapsed_s, _LONGEST_SILENCE_S)
            console.print(f"{stage}: {fraction:.0%}, {to_go}")

    with contextlib.nullcontext() if bar.disable else bar:
        yield update


def table(text_columns: int, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with its first `text_columns` aligned left and the rest right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        is_text = index < text_columns
        grid.add_column(
            heading, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        grid.add_row(*map(str, row))
    console = _console()
    console.print(grid)
    console.print()
