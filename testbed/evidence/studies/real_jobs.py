"""Published training runs, predicted with an efficiency that is fitted to one run on each GPU.

`evidence.studies.study` runs this study. Its page in `experiments/studies` has the sources.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result
from testbed.results.summary import summary_of
from testbed.scenario.workloads.training.models import PRESETS
from testbed.support.documents import Json

_FIRST_GUESS = 0.6


class _Published(NamedTuple):
    name: str
    server: str
    gpus: int
    step_s: float
    keys: Json
    is_fitted: bool = False


def _nemotron(gpus: int, batch: int, step_s: float) -> _Published:
    keys: Json = {"model": "nemotron4_340b", "parallel": {"tp": 8, "pp": 12, "vp": 8}}
    keys |= {"batch": batch, "sequence": 4096, "sharding": "optimizer"}
    return _Published("Nemotron-4 340B", "dgx_h100", gpus, step_s, keys, is_fitted=gpus == 1536)


def _llama(gpus: int, tflops: float, cp: int = 1) -> _Published:
    batch, sequence = 2048 // cp, 8192 * cp
    keys: Json = {"model": "llama3_405b", "parallel": {"tp": 8, "cp": cp, "pp": 16, "vp": 8}}
    keys |= {"batch": batch, "sequence": sequence, "sharding": "optimizer", "gradients": "fp32"}
    step_s = PRESETS["llama3_405b"].operations(sequence) * batch * sequence / (gpus * tflops * 1e12)
    return _Published("Llama 3 405B" + ", long" * (cp > 1), "dgx_h100", gpus, step_s, keys)


def _sc21(name: str, *row: int) -> _Published:
    """Its paper counts the recomputation, so a step costs 8 operations a parameter and token."""
    layers, width, pp, vp, gpus, batch, microbatch, tflops = row
    sequence, vocabulary = 2048, 51200
    model = {"layers": layers, "width": width, "heads": width // 128, "mlp": 4 * width}
    keys: Json = {"model": model | {"gated": False, "vocabulary": vocabulary, "tied": True}}
    keys |= {"parallel": {"tp": 8, "pp": pp, "vp": vp}, "recompute": "full", "sync": "blocking"}
    keys |= {"batch": batch, "microbatch": microbatch, "sequence": sequence}
    keys |= {"sequence_parallel": False, "flash_attention": False}  # both came a year later
    extra = 1 + sequence / (6 * width) + vocabulary / (16 * layers * width)
    step_s = 96 * batch * sequence * layers * width**2 * extra / (gpus * tflops * 1e12)
    return _Published(f"Megatron {name}", "dgx_a100", gpus, step_s, keys, name == "310.1B")


_ROWS = (
    _nemotron(1536, 768, 10.3),
    _nemotron(3072, 1536, 10.3),
    _nemotron(6144, 2304, 8.0),
    _llama(8192, 430),
    _llama(16384, 400),
    _llama(16384, 380, cp=16),
    _sc21("18.4B", 40, 6144, 1, 1, 256, 1024, 8, 135),
    _sc21("39.1B", 48, 8192, 2, 1, 512, 1536, 4, 138),
    _sc21("76.1B", 60, 10240, 4, 3, 1024, 1792, 2, 140),
    _sc21("145.6B", 80, 12288, 8, 2, 1536, 2304, 2, 148),
    _sc21("310.1B", 96, 16384, 16, 2, 1920, 2160, 1, 155),
    _sc21("529.6B", 105, 20480, 35, 3, 2520, 2520, 1, 163),
    _sc21("1008B", 128, 25600, 64, 1, 3072, 3072, 1, 163),
)


def _point(row: _Published, efficiency: float, role: str) -> StudyPoint:
    changes: dict[str, object] = {"sites.dc.server": row.server, "sites.dc.servers": row.gpus // 8}
    keys = row.keys | {"efficiency": f"{efficiency:.2%}"}
    changes |= {f"workloads.job.{key}": value for key, value in keys.items()}
    labels = {"job": row.name, "gpus": row.gpus, "role": role, "efficiency": efficiency}
    return StudyPoint(labels | {"published_s": row.step_s}, changes)


def points() -> Iterator[StudyPoint]:
    """Yield the two runs that the efficiencies are fitted to, at a first guess."""
    return (_point(row, _FIRST_GUESS, "first guess") for row in _ROWS if row.is_fitted)


def later_points(points: Sequence[StudyPoint], results: Sequence[Result]) -> Iterator[StudyPoint]:
    """Yield every run, at the efficiency that gives its GPU's fitted run the published step."""
    efficiencies = {}
    for row, result in zip((row for row in _ROWS if row.is_fitted), results, strict=True):
        job = summary_of(result).workloads["job"]
        left_s = row.step_s - (job.exposed_communication_s or 0)
        efficiencies[row.server] = round(_FIRST_GUESS * (job.compute_s or 0) / left_s, 4)
    for row in reversed(_ROWS):  # the longest runs start first
        yield _point(row, efficiencies[row.server], "fitted" if row.is_fitted else "predicted")


def read(point: StudyPoint, result: Result) -> dict[str, object]:
    """Read a run's step, the same without the network, and what was emulated."""
    summary = summary_of(result)
    job = summary.workloads["job"]
    return {
        "step_s": job.time_s,
        "compute_s": job.compute_s,
        "bubble_s": job.bubble_s,
        **{f"exposed_{kind}_s": time_s for kind, time_s in (job.exposed_s or {}).items()},
        "emulated_gpus": summary.emulated_gpus,
        "shrink": summary.shrink,
        "wall_s": summary.wall_s.total,
    }


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    rows = table[table["role"] != "first guess"].iloc[::-1]
    rows = rows.assign(
        run=rows["job"] + ", " + rows["gpus"].map("{:,} GPUs".format),
        error_share=rows["step_s"] / rows["published_s"] - 1,
        compute_error_share=rows["compute_s"] / rows["published_s"] - 1,
    )
    predicted = rows[rows["role"] == "predicted"]
    errors, without = predicted["error_share"], predicted["compute_error_share"]
    finding = (
        f"The {len(predicted)} predictions are off by {errors.min():+.1%} to {errors.max():+.1%}"
        f". Compute alone would be off by {without.min():+.0%} to {without.max():+.0%}."
    )
    names = {"error_share": "With packets", "compute_error_share": "Compute alone"}
    dots = rows.rename(columns=names).melt("run", list(names.values()), "prediction", "error")
    chart = {
        "data": charts.data(dots),
        "width": charts.WIDTH // 2,
        "mark": {"type": "circle", "size": 70},
        "encoding": {
            "x": charts.number("error", "Predicted against published step", axis={"format": "+%"}),
            "y": charts.name("run", sort=None),
            "color": charts.name("prediction"),
        },
    }
    columns = ["run", "role", "published_s", "step_s", "error_share", "compute_s", "bubble_s"]
    return finding, [
        Section("Errors", [Figure("errors", chart)]),
        Section("Every run", [Table("runs", rows[[*columns, "emulated_gpus"]])]),
    ]
