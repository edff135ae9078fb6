"""The verbs `trace`, which summarises recorded workloads, and `export perfetto`.

`cli.main` registers them, and `interop` does the work.
"""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.cli.options import JsonOption
from testbed.cli.switches import Output
from testbed.support.units import roughly

_MOST_STEPS = 5


def trace(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Of the PyTorch profiler or of Chakra.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Say what recorded traces hold, without packets."""
    from testbed.interop import trace_summary

    found = trace_summary.summarise(files)
    each = found.files if isinstance(found, trace_summary.TraceSet) else [found]
    if as_json:
        console.json(found.to_json())
    for own in () if as_json else each:
        rank = "an unknown rank" if own.rank is None else f"rank {own.rank}"
        times = ", ".join(roughly(time_s, "s") for time_s in own.steps_s[:_MOST_STEPS])
        times += f" and {len(own.steps_s) - _MOST_STEPS} more" * (len(own.steps_s) > _MOST_STEPS)
        console.say(
            f"{own.file}: {own.format}, {rank}{f' of {own.world_size}' * bool(own.world_size)}. "
            + (f"Steps: {times}." if times else "No steps are marked.")
        )
        rows = [
            (kind, total.count, "-" if total.bytes is None else f"{total.bytes:,}")
            for kind, total in own.collectives.items()
        ]
        console.table(1, ("Collective", "Calls", "Input bytes"), rows)
    console.warn(f"{own.file}: {text}" for own in each for text in own.warnings)
    console.warn(found.warnings if each[1:] else ())


def perfetto(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's directory.")], output: Output
) -> None:
    """Write a run's timeline for ui.perfetto.dev."""
    from testbed.interop.perfetto import export_perfetto

    console.say(f"Wrote {export_perfetto(run, out=output)}")
