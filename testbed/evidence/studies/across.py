"""Which parallelism should cross the link between two sites, from 10 to 1000 km.

`evidence.studies.study` runs this study.
"""

import itertools
from collections.abc import Iterator

import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result
from testbed.results.summary import summary_of

_KM = 10, 120, 300, 1000
_CUTS: dict[str, dict[str, object]] = {
    "Data-parallel ring": {"across": "dp"},
    "Hierarchical data parallelism": {"across": "dp", "algorithm": "hierarchical"},
    "Pipeline": {"across": "pp"},
}


def points() -> Iterator[StudyPoint]:
    """Yield the grid of what is cut between the sites, and how far apart they are."""
    for cut, km in itertools.product(_CUTS, _KM):
        changes = {f"workloads.job.{key}": value for key, value in _CUTS[cut].items()}
        changes["dci.wan.distance"] = f"{km}km"
        changes["dci.wan.buffer"] = (
            f"{3 * max(_KM[1] / km, 1):g}bdp"  # bursts do not shrink with it
        )
        yield StudyPoint({"across": cut, "km": km}, changes)


def read(point: StudyPoint, result: Result) -> dict[str, object]:
    """Read a run's step, what each parallelism exposed, and the share spent on credits."""
    summary = summary_of(result)
    job, diagnosis = summary.workloads["job"], summary.diagnosis["job"]
    return {
        "step_s": job.time_s,
        "utilization": job.utilization,
        **{f"exposed_{kind}_s": time_s for kind, time_s in (job.exposed_s or {}).items()},
        "credits_share": diagnosis.parts_s["credits"] / diagnosis.time_s,
        "dci_bytes": job.dci_bytes_per_step,
        "advice": next((each.advice for each in diagnosis.findings), ""),
        "emulated_gpus": summary.emulated_gpus,
        "shrink": summary.shrink,
    }


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    chart = panels(
        table,
        logarithmic(table, "km", "Distance (km)"),
        {"step_s": "Step (s)"},
        charts.name("across"),
    )
    sentences = []
    for km in (_KM[1], _KM[-1]):
        steps = table[table["km"] == km].set_index("across")["step_s"].sort_values()
        each = ", ".join(f"{step_s:.2f} s for {str(cut).lower()}" for cut, step_s in steps.items())
        sentences.append(f"At {km} km a step takes {each}.")
    return " ".join(sentences), [
        Section("The step against distance", [Figure("step", chart)]),
        Section("Every run", [Table("runs", table.drop(columns="run"))]),
    ]
