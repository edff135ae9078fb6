"""Prints text, tables and the progress bar for the rest of `cli`.

Markup is off, so users' text is never read as styling.
"""

import contextlib
import json as json_text
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table

from testbed.support.progress import Progress

_PIPE_WIDTH = 200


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
    for warning in warnings:
        say(f"warning: {warning}", "yellow", stderr=True)


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Give a callback that shows progress, as a bar if standard error is a terminal.

    Elsewhere it prints a line for each stage that takes a known, long time.
    """
    console = _console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    bar = ProgressBar(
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
