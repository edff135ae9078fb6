"""All-reduce against distance, under NCCL's defaults and with the settings that are advised.

`evidence.studies.study` runs this study.
"""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result
from testbed.results.summary import summary_of

_KM = 1, 3, 10, 30, 100, 300, 1000
_SIZES = {"256MiB": 32, "16GiB": 512}
"""The shrink at which each size runs."""
_CLUSTERS = {"2 × 8 GPUs": (1, 8), "8 × 1 GPU": (4, 1)}
"""The servers in each site, and the GPUs that the job has in each server."""
_DEFAULTS, _ADVISED = "NCCL's defaults", "As advised"


def points() -> Iterator[StudyPoint]:
    """Yield the grid of clusters, sizes and distances, under NCCL's defaults."""
    for cluster, size, km in itertools.product(_CLUSTERS, _SIZES, _KM):
        servers, gpus = _CLUSTERS[cluster]
        changes: dict[str, object] = {
            "scale.shrink": _SIZES[size],
            "dci.link.distance": f"{km}km",
            "dci.link.rate": f"{400 * gpus}Gbps",
            "workloads.job.size": size,
        }
        for site in ("east", "west"):
            changes |= {f"sites.{site}.servers": servers, f"sites.{site}.gpus": gpus}
        labels = {"cluster": cluster, "size": size, "km": km, "settings": _DEFAULTS, "advice": ""}
        yield StudyPoint(labels, changes)


def later_points(points: Sequence[StudyPoint], results: Sequence[Result]) -> Iterator[StudyPoint]:
    """Give the same points with the variables that each one's diagnosis advises, if any."""
    return map(_as_advised, points, results)


def _as_advised(point: StudyPoint, result: Result) -> StudyPoint:
    findings = summary_of(result).diagnosis["job"].findings
    found = next((each for each in findings if "NCCL_" in (each.advice or "")), None)
    advice = str(found.advice).removeprefix("Set ") if found else ""
    labels = {**point.labels, "settings": _ADVISED, "advice": advice}
    return StudyPoint(labels, {**point.changes, **(found.set if found else {})})


def read(point: StudyPoint, result: Result) -> dict[str, object]:
    """Read a run's time and bus bandwidth, what NCCL chose, and the share spent on credits."""
    summary = summary_of(result)
    job, diagnosis = summary.workloads["job"], summary.diagnosis["job"]
    assert job.nccl
    (choice,) = job.nccl
    return {
        "time_s": job.time_s,
        "busbw_Bps": job.busbw_Bps,
        "chosen": f"{choice.algorithm}/{choice.protocol}/{choice.channels}",
        "credits_share": diagnosis.parts_s["credits"] / diagnosis.time_s,
        "resent": job.retransmits,
    }


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    table = table.assign(bus=table["busbw_Bps"] / 1e9, job=table["cluster"] + ", " + table["size"])
    chart = panels(
        table,
        logarithmic(table, "km", "Distance (km)"),
        {"bus": "Bus bandwidth (GB/s)"},
        charts.name("settings"),
        split="job",
        one_scale=False,
    )
    large = table[table["size"] == list(_SIZES)[-1]]
    nearest = large[large["km"] == _KM[0]].groupby("cluster")["bus"].first()
    kept = (large["bus"] / large["cluster"].map(nearest)).groupby([large["km"], large["settings"]])

    def span(km: int, settings: str) -> str:
        shares = kept.get_group((km, settings))
        return f"{shares.min():.0%} to {shares.max():.0%}"

    finding = (
        f"Of its bandwidth at 1 km, an all-reduce of 16 GiB keeps {span(100, _DEFAULTS)} at 100 km "
        f"under NCCL's defaults, and {span(1000, _DEFAULTS)} at 1000 km. With the advised settings "
        f"it keeps {span(100, _ADVISED)} and {span(1000, _ADVISED)}."
    )
    shown = table[["job", "km", "settings", "advice", "chosen", "time_s", "bus", "credits_share"]]
    return finding, [
        Section("Bandwidth against distance", [Figure("bandwidth", chart)]),
        Section("Every run", [Table("runs", shown.rename(columns={"bus": "bus (GB/s)"}))]),
    ]
