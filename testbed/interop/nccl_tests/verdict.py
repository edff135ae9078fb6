"""Judging a sweep against the log that it followed, in words and as a plot of both curves.

`interop.nccl_tests.verb` calls it with the table of `interop.nccl_tests.sweep`.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from testbed.report import charts
from testbed.report.page import Block, Figure, Page, Section, Table
from testbed.support.units import roughly

FIGURE = "nccl"
_LARGE_BYTES = 0.999 * 2**26  # nccl-tests rounds 64 MiB down to a multiple of the ranks
_LARGE_ERROR, _SMALL_FACTOR = 0.25, 2
_OUTLYING = 1.5
"""How many times longer than a larger size a row must have taken to be a hiccup of the cluster."""


def usable(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows that ran and are no outliers, with each one's emulated over measured time."""
    ordered = table.sort_values("size_bytes", ascending=False)
    quickest_above = ordered.groupby("test")["measured_time_s"].cummin().reindex(table.index)
    kept = table["time_s"].notna() & (table["measured_time_s"] <= _OUTLYING * quickest_above)
    return table[kept].assign(ratio=table["time_s"] / table["measured_time_s"])


def median_error(rows: pd.DataFrame) -> float:
    """Give the median of the relative errors in time of `usable` rows."""
    return float((rows["ratio"] - 1).abs().median())


def _misses(rows: pd.DataFrame) -> pd.DataFrame:
    close = (rows["ratio"] - 1).abs() <= _LARGE_ERROR
    near = rows["ratio"].between(1 / _SMALL_FACTOR, _SMALL_FACTOR)
    return rows[~close.where(rows["size_bytes"] >= _LARGE_BYTES, near)]


def sentences(table: pd.DataFrame, mismatches: Sequence[str] = ()) -> Iterator[str]:
    """Yield a sentence for each test of the log, and last the verdict on them all."""
    rows = usable(table)
    for _, own in rows.groupby("test"):
        large = own["size_bytes"] >= _LARGE_BYTES
        spans = " and ".join(
            f"{part['ratio'].min():.2f} to {part['ratio'].max():.2f} {where}"
            for part, where in ((own[large], "from 64 MiB up"), (own[~large], "below 64 MiB"))
            if len(part)
        )
        yield f"{own['kind'].iloc[0]}: emulated over measured time is {spans}."
    if outliers := list(table[table["time_s"].notna()].drop(rows.index)["size_bytes"]):
        sizes = ", ".join(f"{size} B" for size in outliers)
        yield f"Left out as outliers, since larger sizes were much quicker in the log: {sizes}."
    large = rows["size_bytes"] >= _LARGE_BYTES
    limits = {"25% from 64 MiB up": large.any(), "a factor of 2 below 64 MiB": not large.all()}
    bounds = " and ".join(limit for limit, was_run in limits.items() if was_run)
    if mismatches:
        yield f"Verdict: the scenario does not describe this log's run: {mismatches[0]}."
    elif rows.empty:
        yield "Verdict: no size ran, so there is nothing to compare."
    elif (missed := _misses(rows)).empty:
        yield (
            f"Verdict: the emulation matches this log, within {bounds}, at the {len(rows)} "
            f"size{'s' * (len(rows) > 1)} that ran. "
            f"The median error is {median_error(rows):.0%}."
        )
    else:
        ratio = missed["ratio"]
        worst = missed.iloc[int(ratio.where(ratio > 1, 1 / ratio).argmax())].to_dict()
        yield (
            f"Verdict: the emulation does not match this log. {len(missed)} of {len(rows)} sizes "
            f"are not within {bounds}. The worst is {worst['kind']} at "
            f"{roughly(worst['size_bytes'], 'B')}, where it is too "
            f"{'slow' if worst['ratio'] > 1 else 'hopeful'}: {worst['ratio']:.2f} times the "
            f"measured time. The median error is {median_error(rows):.0%}."
        )


def page(name: str, table: pd.DataFrame, said: Sequence[str], warnings: Sequence[str]) -> Page:
    """Draw each test's time and bus bandwidth against size, as emulated and as measured."""
    panels = []
    for _, own in table.groupby("test"):
        curves = pd.concat(
            pd.DataFrame(
                {
                    "size": own["size_bytes"],
                    "time": own[f"{prefix}time_s"] * 1e6,
                    "bus": own[f"{prefix}busbw_Bps"] / 1e9,
                    "source": source,
                }
            )
            for prefix, source in (("", "Emulated"), ("measured_", "Measured"))
        ).dropna()
        size = charts.number("size", "Size (B)", scale={"type": "log"}, axis={"format": "~s"})
        for y in (
            charts.number("time", "Time (µs)", scale={"type": "log"}),
            charts.number("bus", "Bus bandwidth (GB/s)"),
        ):
            panels.append(
                {
                    "title": own["kind"].iloc[0],
                    "data": charts.data(curves),
                    "width": charts.WIDTH // 2 - 50,
                    "height": 190,
                    "mark": {"type": "line", "point": True},
                    "encoding": {"x": size, "y": y, "color": charts.name("source")},
                }
            )
    *each, verdict = said
    blocks: list[Block] = [
        *each,
        Figure(FIGURE, {"concat": panels, "columns": 2}),
        Table("sizes", table),
    ]
    return Page(f"fabriclab nccl: {name}", verdict, [Section("Against the log", blocks)], warnings)
