"""The error of emulating a quarter of a job's GPUs, on jobs that are bound by the network.

`evidence.studies.study` runs this study.
"""

from collections.abc import Iterator

import pandas as pd

from testbed.evidence.studies.study import StudyPoint
from testbed.report.page import Section, Table
from testbed.results.directory import Result
from testbed.results.summary import summary_of
from testbed.support.documents import Json

_PIPELINE: Json = {"parallel": {"tp": 8, "pp": 2}, "across": "pp", "batch": 64, "microbatch": 2}
_RING: Json = {"parallel": {"tp": 4, "pp": 2}, "across": "dp", "sharding": "optimizer"}
_CHECKPOINT = {"kind": "checkpoint", "from": "east/*", "to": "west/*", "size": "250MB"}
_JOBS: dict[str, tuple[int, Json, Json]] = {
    "Pipeline across": (64, _PIPELINE, {}),
    "Sharded optimizer across": (128, _RING, {}),
    "All-reduce across, without TP": (64, {"across": "dp"}, {}),
    "Experts across": (
        64,
        {"model": "qwen3_235b", "layers": 2, "parallel": {"tp": 2, "ep": 32}},
        {},
    ),
    "Experts in each site": (
        128,
        {"model": "mixtral_8x7b", "layers": 2, "parallel": {"tp": 4, "ep": 8}, "across": "dp"},
        {},
    ),
    "Hierarchical FSDP across": (
        256,
        {"parallel": {"tp": 8}, "across": "dp", "sharding": "full", "algorithm": "hierarchical"},
        {},
    ),
    "Pipeline beside a checkpoint": (
        64,
        _PIPELINE,
        # The checkpoint's deep queue makes a run warn of its bursts at any larger shrink.
        {"workloads.save": _CHECKPOINT | {"period": "1s", "count": 1}, "scale.shrink": 8},
    ),
    "Pipeline that loses a circuit": (
        64,
        _PIPELINE,
        {"dci.wan.circuits": 2, "dci.wan.rate": "200Gbps"}
        | {"events": [{"at": "30ms", "fail": "dci/wan/0"}]},
    ),
}
"""Each job's GPUs, its own keys, and its other changes to the scenario."""


def points() -> Iterator[StudyPoint]:
    """Yield each job with all its GPUs, and with a quarter."""
    for share in (1, 4):
        for name, (gpus, keys, others) in _JOBS.items():
            changes: dict[str, object] = {"scale.gpus": gpus // share, **others}
            changes |= {f"sites.{site}.servers": gpus // 16 for site in ("east", "west")}
            changes |= {f"workloads.job.{key}": value for key, value in keys.items()}
            yield StudyPoint({"job": name, "gpus": gpus, "part": f"1/{share}"}, changes)


def read(point: StudyPoint, result: Result) -> dict[str, object]:
    """Read a run's step, the share of it that is exposed, and its bytes between the sites."""
    summary = summary_of(result)
    job = summary.workloads["job"]
    return {
        "step_s": job.time_s,
        "exposed_share": 1 - (job.overlap or 0),
        "dci_bytes": sum(each.bytes for each in summary.dci["wan"].values()),
        "emulated_gpus": summary.emulated_gpus,
        "shrink": summary.shrink,
        "wall_s": summary.wall_s.total,
    }


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    whole, quarter = (table[table["part"] == part].set_index("job") for part in ("1/1", "1/4"))
    rows = whole[["gpus", "exposed_share", "step_s"]].assign(
        quarter_s=quarter["step_s"],
        error_share=quarter["step_s"] / whole["step_s"] - 1,
        dci_bytes_error_share=quarter["dci_bytes"] / whole["dci_bytes"] - 1,
    )
    errors = rows["error_share"]
    finding = (
        f"On {len(rows)} jobs that are bound by the network, the step at a quarter of the GPUs "
        f"differs from the full run's by {errors.min():+.1%} to {errors.max():+.1%}."
    )
    return finding, [Section("Every job", [Table("jobs", rows.reset_index())])]
