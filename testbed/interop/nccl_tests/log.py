"""Reading what nccl-tests printed, so that `interop.nccl_tests.sweep` can compare with it.

Columns differ between versions, and a row may leave one blank. So a row is read by its shape and
not by its header: a size and a count, some words, and then a time, two bandwidths and a check.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from testbed.collectives.registry import Collectives
from testbed.support import textfile
from testbed.support.errors import InputError

_MOST_BYTES = 500_000_000
_TYPES = r"u?int(?:8|32|64)|half|float|double|bfloat16|f8e\dm\d"
_ROUNDING_Bps = 0.01e9
_LONGEST_LINE = 2000  # past this it is some other program's
_NUMBER = r"\d{1,18}(?:\.\d+)?(?:e[+-]?\d\d?)?"
_SPEED = r"\d{1,18}\.\d+"
_CHECK = rf"(?:{_NUMBER}|N/A|nan|inf)"
_SIZE_AND_TYPE = rf"(?<![\w.])(?<!\d[,'])(?P<size>\d{{1,18}}) +\d+ +(?:{_TYPES})\b"
_ROW = re.compile(
    rf"{_SIZE_AND_TYPE} +(?:(?P<operator>[a-z]+) +)?(?:-?\d+ +)?"  # perhaps an operator, and a root
    rf"(?P<time>{_NUMBER}) +(?P<algbw>{_SPEED}) +(?P<busbw>{_SPEED}) +{_CHECK}(?![\d.])",
    re.ASCII | re.IGNORECASE,
)
_LIKE_A_ROW = re.compile(rf"\d +\d[\d,.']* +(?:{_TYPES})\b", re.ASCII | re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_INFO = re.compile(
    r"(?:\[[\d :.-]+\] *)?[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] .*?NCCL (?:INFO|WARN|TRACE).*",
    re.IGNORECASE,
)
_NAME = re.compile(r"\b([a-z_]+?)_perf(?:_mpi)?\b", re.ASCII | re.IGNORECASE)
_RANK = re.compile(r"# +Rank +(\d{1,9}) ", re.IGNORECASE)
_HOST = re.compile(r"# +Rank .* on +(\S+) +device", re.IGNORECASE)
_FAILURE = re.compile(
    r"Test (?:NCCL |CUDA |MPI )?failure.*|Test timeout.*|Out of bounds values.*FAILED",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """One size's out-of-place measurement, which is the first of the two in a row of the log."""

    size: int
    time_s: float
    algbw_Bps: float
    busbw_Bps: float


@dataclass
class Test:
    """One run of an nccl-tests program, as its log shows it."""

    name: str | None = None
    """The program's name without `_perf`, as in `all_reduce`. Older versions do not print it."""
    ranks: int = 0
    hosts: set[str] = field(default_factory=set)
    reduces: bool | None = None
    """True if its rows name an operator, false if they say `none`, and None if they do neither."""
    rows: list[Row] = field(default_factory=list)
    failure: str | None = None
    unread_lines: list[int] = field(default_factory=list)
    """The numbers of the lines that look like rows of results but could not be read."""

    def kind(self, collectives: Collectives) -> str | None:
        """Say which of these collectives the test ran, or give None if the log does not show it."""
        if self.name:
            return collectives.kind_named(self.name)
        fitting = self.fitting_kinds(collectives, self.ranks) if self.rows and self.ranks else []
        return fitting[0] if len(fitting) == 1 else None

    def fitting_kinds(self, collectives: Collectives, ranks: int) -> list[str]:
        """List the collectives that have its rows' operator, and their ratio of bandwidths."""
        best = max(self.rows, key=lambda row: row.algbw_Bps)
        return [
            each.collective
            for each in map(collectives.algorithm, collectives.by_kind)
            if self.reduces in (None, each.reduces)
            and abs(best.busbw_Bps - each.bus_factor(ranks) * best.algbw_Bps)
            < 0.02 * best.busbw_Bps + 2 * _ROUNDING_Bps
        ]


def read(file: Path) -> list[Test]:
    """List every test in the log that has results or failed."""
    tests, held = [Test()], ""
    announced = False
    for number, raw in enumerate(textfile.read(file, _MOST_BYTES).split("\n"), 1):
        # NCCL's own messages may land in the middle of a row, which then goes on in the next line.
        plain = _COLOUR.sub("", raw[:_LONGEST_LINE]).replace("\t", " ")
        line = _INFO.sub("", plain) if "nccl " in plain.lower() else plain
        interrupted = line != plain
        name = None if "concluded" in line.lower() else _NAME.search(line)
        settings = "nthread" in line.lower()
        if name or settings:
            if tests[-1].rows or tests[-1].failure or (settings and not announced):
                tests.append(Test())
            tests[-1].name = name[1].lower() if name else tests[-1].name
            announced = not settings
        test = tests[-1]
        if rank := _RANK.search(line):
            test.ranks = max(test.ranks, int(rank[1]) + 1)
            test.hosts.update(_HOST.findall(line))
        elif failure := _FAILURE.search(line):
            test.failure = test.failure or f"line {number}: {failure[0].strip()}"
        elif row := _ROW.search(line) or (held and _ROW.search(f"{held} {line}")):
            test.rows.append(_row(row, f"{file}:{number}"))
            test.reduces = row["operator"].lower() != "none" if row["operator"] else None
            held = ""
        elif interrupted and (held or _LIKE_A_ROW.search(line)):
            held += line
        elif _LIKE_A_ROW.search(line) or (held and line.strip()):
            test.unread_lines.append(number)
            held = ""

    found = [test for test in tests if test.rows or test.failure]
    if not any(test.rows for test in found):
        if found:
            raise InputError(
                f"{file}: this run of nccl-tests failed before it measured anything "
                f"({found[0].failure}). Use the log of a run that finished."
            )
        if unread := [number for test in tests for number in test.unread_lines]:
            raise InputError(
                f"{file}:{unread[0]}: this row does not go on with a time, algbw, busbw and a "
                "check, as nccl-tests prints them. Use the log as it was written."
            )
        raise InputError(f"{file}: there is no table of nccl-tests in it. Is this the right file?")
    return found


def _row(found: re.Match[str], place: str) -> Row:
    size, time_s = int(found["size"]), float(found["time"]) * 1e-6
    algbw, busbw = (float(found[column]) * 1e9 for column in ("algbw", "busbw"))
    if size and not (time_s and abs(size / time_s - algbw) <= 0.05 * algbw + _ROUNDING_Bps):
        raise InputError(
            f"{place}: {size} B in {found['time']} us is not {found['algbw']} GB/s, so these are "
            "not the usual columns of nccl-tests. Use the log of a run with the default output."
        )
    return Row(size, time_s, algbw, busbw)
