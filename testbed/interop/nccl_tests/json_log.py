"""Reading the JSON that nccl-tests writes with `-J`, for `interop.nccl_tests.log`.

The file also holds the run's whole environment, which is never read.
"""

import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError

from testbed.interop.nccl_tests.measured import RankPlace, Row, Test
from testbed.support import textfile
from testbed.support.errors import InputError

_ADVICE = "Use the file as nccl-tests wrote it, from a run that finished."
_MOST_GPUS_IN_A_PROCESS = 1024


class _Times(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    time: NonNegativeFloat | None = None
    """In microseconds. It is missing if the run reported the CPU's time instead."""
    alg_bw: NonNegativeFloat
    bus_bw: NonNegativeFloat


class _Result(BaseModel):
    size: int = Field(ge=0, lt=10**18)
    redop: str = ""
    out_of_place: _Times | None = None
    in_place: _Times | None = None


class _Process(BaseModel):
    rank: int = Field(ge=0)
    group: int = 0
    hostname: str | None = None


class _Config(BaseModel):
    nthreads: int = Field(1, ge=1, le=_MOST_GPUS_IN_A_PROCESS)
    ngpus: int = Field(1, ge=1, le=_MOST_GPUS_IN_A_PROCESS)
    devices: list[_Process] = []
    """The first GPU of each process."""


class _Check(BaseModel):
    okay: bool = True


class _Report(BaseModel):
    args: list[str] = []
    config: _Config = _Config()
    results: list[_Result] = []
    out_of_bounds: _Check = _Check()
    errors: list[str] = []


def is_json(text: str) -> bool:
    """Tell this JSON from a printed log, whose lines a job runner may have wrapped in JSON."""
    return text.lstrip().startswith("{") and bool(re.search(r'"(args|results)"\s*:\s*\[', text))


def parse(text: str, file: Path) -> Test:
    """Give the one test that the file holds."""
    try:
        report = _Report.model_validate(textfile.parse_json(text, file, _ADVICE))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{file}: {place}: {first['msg']}. {_ADVICE}") from None
    program = re.search(r"(\w+?)_perf[^/\\]*$", report.args[0]) if report.args else None
    test, config = Test(program[1].lower() if program else None), report.config
    for first_gpu in config.devices:
        ranks = range(first_gpu.rank, first_gpu.rank + config.nthreads * config.ngpus)
        test.devices |= dict.fromkeys(ranks, RankPlace(first_gpu.group, first_gpu.hostname))
    for result in report.results:
        if times := result.out_of_place or result.in_place:
            test.rows.append(_row(result.size, times, file))
            test.reduces = result.redop.strip().lower() != "none" if result.redop else None
    failures = [*filter(str.strip, report.errors)]
    failures += [] if report.out_of_bounds.okay else ["some values were out of bounds"]
    test.failure = failures[0].strip() if failures else None
    return test


def _row(size: int, times: _Times, file: Path) -> Row:
    if size and not (times.time or times.alg_bw):
        raise InputError(f"{file}: the result for {size} B has no time. {_ADVICE}")
    time_s = times.time * 1e-6 if times.time else size / (times.alg_bw * 1e9 or 1)
    return Row(size, time_s, times.alg_bw * 1e9, times.bus_bw * 1e9)
