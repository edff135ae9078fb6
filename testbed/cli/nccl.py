"""Lays out the table of `fabriclab nccl` as nccl-tests prints its own, for `cli.main`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from testbed.collectives.registry import Collectives

if TYPE_CHECKING:
    import pandas as pd

_FLOAT_BYTES = 4
_WIDTHS = 12, 13, 9, 7, 7, 10, 7, 7, 7, 7, 10, 7, 7, 9


def lines(table: "pd.DataFrame", collectives: Collectives) -> Iterator[str]:
    """Yield the lines to print: a heading for each test, and a row for each size."""
    for _, rows in table.groupby("test"):
        kind, compared = rows["kind"].iloc[0], "measured_time_s" in rows
        known = collectives.algorithm(kind)
        ranks = int(rows["ranks"].fillna(0).max())
        names = ["size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong"]
        units = ["(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", ""]
        yield f"# Collective test starting: {known.nccl_test or kind}_perf"
        yield f"# {ranks} ranks, emulated by fabriclab"
        yield "#" + "emulated".rjust(69) + ("measured".rjust(43) if compared else "")
        yield _line([*names, "shrink"] + ["time", "algbw", "busbw", "emulated"] * compared, "#")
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
            yield _line(cells, " ") + (
                " FAILED" if failed else "" if row["trusted"] else " NOT TRUSTED"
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
