"""The verb `nccl`, which prints its table as nccl-tests does. `cli.main` registers it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli import console
from testbed.cli.options import (
    JsonOption,
    OutOption,
    PolicyOption,
    ScenarioArgument,
    SeedOption,
    SetOption,
    parse_overrides,
)
from testbed.collectives.registry import Collectives
from testbed.support.defaults import DEFAULT_PACKETS
from testbed.support.errors import RunError

if TYPE_CHECKING:
    import pandas as pd

    from testbed.interop.nccl_tests.verb import SweepOutcome

_FLOAT_BYTES = 4
_CHOICE = "  {algorithm}/{protocol}/{channels:g}"
_WIDTHS = 12, 13, 9, 7, 7, 10, 7, 7, 7, 7, 10, 7, 7, 9


def nccl(
    scenario: ScenarioArgument,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    seed: SeedOption = None,
    kind: Annotated[
        str | None, typer.Option(metavar="COLLECTIVE", help="Default: the scenario's first.")
    ] = None,
    min_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Default: 1MiB.")] = None,
    max_size: Annotated[str | None, typer.Option(metavar="SIZE", help="Default: 1GiB.")] = None,
    factor: Annotated[
        float | None, typer.Option(metavar="N", help="From one size to the next. Default: 2.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Take the sizes from this nccl-tests log.")
    ] = None,
    calibrate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the scenario, fitted to the log.")
    ] = None,
    packets: Annotated[
        int, typer.Option(metavar="N", help="Shrink each size to about this many.")
    ] = DEFAULT_PACKETS,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sweep a collective's size, and print nccl-tests' table."""
    from testbed.cli import batch
    from testbed.interop.nccl_tests import sweep as size_sweep
    from testbed.interop.nccl_tests import verb
    from testbed.scenario.load import Draft

    prepared = size_sweep.SizeSweep(
        Draft(scenario, parse_overrides(overrides), policy, seed),
        kind=kind,
        min_size=min_size,
        max_size=max_size,
        factor=factor,
        against=against,
        packets=packets,
        out=out,
    )
    if calibrate:
        verb.check_calibration(prepared, calibrate)
    console.warn(early := list(prepared.warnings))
    with console.progress() as progress:
        outcome = verb.execute(prepared, calibrate, progress)
    console.warn(prepared.warnings[len(early) :])
    if as_json:
        batch.as_json(outcome.table, outcome.directory, prepared.warnings, **outcome.extras())
    else:
        console.say("\n".join([*_rows(outcome.table, prepared.collectives), *_ending(outcome)]))
    if errors := list(outcome.table["error"].dropna().unique()):
        raise RunError("\n".join(errors))


def _ending(outcome: "SweepOutcome") -> Iterator[str]:
    if fitted := outcome.calibration:
        if not fitted.figures:
            yield "# No other figures did better than the scenario's own."
        else:
            yield f"# {'Fitted':<19}{'before':>10}{'after':>11}   median error where it bears"
        for each in fitted.figures:
            yield (
                f"# {each.key:<19}{each.before:>10}{each.after:>11}   "
                f"{each.error_before:.1%} to {each.error_after:.1%} "
                f"({each.sizes} size{'s' * (each.sizes > 1)})"
            )
        yield f"# Median error of all sizes: {fitted.error_before:.1%} to {fitted.error_after:.1%}"
        yield f"# Wrote {fitted.file}. The table above is what it gives."
    yield f"# Results: {outcome.directory}"
    if outcome.plot:
        yield f"# Plot: {outcome.plot}"
    yield from (f"# {sentence}" for sentence in outcome.verdict)


def _rows(table: "pd.DataFrame", collectives: Collectives) -> Iterator[str]:
    """Yield the lines to print: a heading for each test, and a row for each size."""
    for _, rows in table.groupby("test"):
        kind, compared = rows["kind"].iloc[0], "measured_time_s" in rows
        known = collectives.algorithm(kind)
        ranks = int(rows["ranks"].fillna(0).max())
        names = ["size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong"]
        units = ["(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", ""]
        yield f"# Collective test starting: {known.nccl_test or kind}_perf"
        yield f"# {ranks} ranks in a collective, emulated by fabriclab"
        yield "#" + "emulated".rjust(69) + ("measured".rjust(43) if compared else "")
        names += ["shrink"] + ["time", "algbw", "busbw", "emulated"] * compared
        yield _line(names, "#") + "  algo/proto/channels" * ("algorithm" in rows)
        yield _line(units + ["(us)", "(GB/s)", "(GB/s)", "/measured"] * compared, "#")
        for _, row in rows.iterrows():
            count = (
                row["size_bytes"] // _FLOAT_BYTES // (ranks or 1 if known.counted_per_rank else 1)
            )
            cells = [row["size_bytes"], count, "float", "sum" if known.reduces else "none"]
            cells += [0 if known.rooted else -1, *_speeds(row, ""), "N/A"]
            cells.append(f"{row['shrink'] or 0:g}")
            if compared:
                cells += [
                    *_speeds(row, "measured_"),
                    f"{row['time_s'] / row['measured_time_s']:.2f}",
                ]
            failed = isinstance(row["error"], str)
            chosen = "" if failed or "algorithm" not in row else _CHOICE.format_map(row)
            yield (
                _line(cells, " ")
                + chosen
                + (" FAILED" if failed else "" if row["trusted"] else " NOT TRUSTED")
            )
        yield f"# Avg bus bandwidth    : {rows['busbw_Bps'].mean() / 1e9:.6g}"
        yield "#"


def _speeds(row: "pd.Series[float]", prefix: str) -> list[str]:
    time_s, algbw, busbw = (row[prefix + key] for key in ("time_s", "algbw_Bps", "busbw_Bps"))
    return [f"{time_s * 1e6:.2f}", f"{algbw / 1e9:.2f}", f"{busbw / 1e9:.2f}"]


def _line(cells: list[object] | list[str], first: str) -> str:
    return first + " ".join(
        str(cell).rjust(width) for cell, width in zip(cells, _WIDTHS, strict=False)
    )
