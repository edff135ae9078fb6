"""Reading what nccl-tests printed, so that `interop.nccl_tests.sweep` can compare with it.

Columns differ between versions, and a row may leave one blank. So a row is read by its shape and
not by its header: a size and a count, some words, and then a time, two bandwidths and a check.
"""

import re
from pathlib import Path

from testbed.interop.nccl_tests import json_log
from testbed.interop.nccl_tests.measured import RankPlace, ROUNDING_Bps, Row, Test
from testbed.support import textfile
from testbed.support.errors import InputError

_MOST_BYTES = 500_000_000
_TYPES = r"u?int(?:8|32|64)|half|float|double|bfloat16|f8e\dm\d"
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
_PROGRAMS = "all_reduce|all_gather|reduce_scatter|alltoallv?|broadcast|reduce|scatter|gather"
_NAME = re.compile(
    rf"test starting: +(?:\S*/)?(?P<announced>[a-z_]+?)_perf"
    rf"|(?<![\w@-])(?P<invoked>{_PROGRAMS}|sendrecv|hypercube)_perf(?:_mpi)?(?![\w:/-])",
    re.ASCII | re.IGNORECASE,
)
"""A test's own announcement, or a command line. Hosts and folders may end in `_perf` too."""
_SETTINGS = re.compile(r"\bnThread +\d", re.IGNORECASE)
_RANK = re.compile(r"# +Rank +(\d{1,9}) +(?:Group +(\d{1,9}) )?", re.IGNORECASE)
_HOST = re.compile(r"# +Rank .* on +(\S+) +device", re.IGNORECASE)
_FAILURE = re.compile(
    r"Test (?:NCCL |CUDA |MPI )?failure.*|Test timeout.*|Out of bounds values.*FAILED",
    re.IGNORECASE,
)


def read(file: Path) -> list[Test]:
    """List every test that has results or failed, in a printed log or in the JSON of `-J`."""
    text = textfile.read(file, _MOST_BYTES)
    tests = [json_log.parse(text, file)] if json_log.is_json(text) else _parse(text, file)
    found = [test for test in tests if test.rows or test.failure]
    if any(test.rows for test in found):
        return found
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


def _parse(text: str, file: Path) -> list[Test]:
    tests, held = [Test()], ""
    announced = False
    for number, raw in enumerate(text.split("\n"), 1):
        # NCCL's own messages may land in the middle of a row, which then goes on in the next line.
        plain = _COLOUR.sub("", raw[:_LONGEST_LINE]).replace("\t", " ")
        line = _INFO.sub("", plain) if "nccl " in plain.lower() else plain
        interrupted = line != plain
        rank, settings = _RANK.search(line), _SETTINGS.search(line)
        named = None if rank or "test concluded" in line.lower() else _NAME.search(line)
        name = named and (named["announced"] or named["invoked"]).lower()
        if name or settings:
            if tests[-1].rows or tests[-1].failure or (settings and not announced):
                tests.append(Test())
            tests[-1].name = name or tests[-1].name
            announced = not settings
        test = tests[-1]
        if rank:
            host = _HOST.search(line)
            test.devices[int(rank[1])] = RankPlace(int(rank[2] or 0), host[1] if host else None)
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
    return tests


def _row(found: re.Match[str], place: str) -> Row:
    size, time_s = int(found["size"]), float(found["time"]) * 1e-6
    algbw, busbw = (float(found[column]) * 1e9 for column in ("algbw", "busbw"))
    if size and not (time_s and abs(size / time_s - algbw) <= 0.05 * algbw + ROUNDING_Bps):
        raise InputError(
            f"{place}: {size} B in {found['time']} us is not {found['algbw']} GB/s, so these are "
            "not the usual columns of nccl-tests. Use the log of a run with the default output."
        )
    return Row(size, time_s, algbw, busbw)
