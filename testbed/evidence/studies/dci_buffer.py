"""The buffer and the ECN thresholds that a DCI needs, beside HPE's long-distance RoCE tests.

`evidence.studies.study` runs this study, and `evidence.claims.hardware` reruns some of its points.
"""

import itertools
from collections.abc import Iterator

import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result

TUNED, STEADY = "tuned as HPE's", "tuned, no byte counter"
SEEDS = (1, 2, 3)
"""The seeds that a point is repeated under.

NICs that reach DCQCN's hyper increase may settle under one seed, and oscillate under the next.
"""
_NICS: dict[str, dict[str, object]] = {
    TUNED: {},
    STEADY: {"workloads.w.dcqcn.byte_counter": "1000GB"},
    "as shipped": {"workloads.w.dcqcn": {"preset": "nvidia"}},
}
_KM = (10, 50, 200, 500)
_BUFFERS = (0.5, 1, 2.5, 3.5)
_MARKS = (0.25, 0.5, 0.75)
_BDP_BYTES_PER_KM, _ROUND_TRIP_S_PER_KM = 125e3, 1e-5
_PACKETS_IN_FLIGHT = 384
"""The shrunk packets in one BDP: six for each queue pair. With fewer, windows are too coarse."""
_SETTLING_TRIPS, _MEASURED_TRIPS = 650, 250
_FULL = 0.95


def point(
    km: float, mark: float = 0.75, buffer: float = 2.5, nic: str = TUNED, seed: int = 1
) -> StudyPoint:
    """Give the point for one distance, with ECN marking that rises from `mark` to twice that.

    `mark` and `buffer` are in BDPs. The defaults are HPE's.
    """
    bdp, trip_s = km * _BDP_BYTES_PER_KM, km * _ROUND_TRIP_S_PER_KM
    changes = {
        "seed": seed,
        "scale.shrink": max(round(bdp / 4096 / _PACKETS_IN_FLIGHT), 1),
        "warmup": f"{_SETTLING_TRIPS * trip_s:g}s",
        "dci.link.distance": f"{km}km",
        "dci.link.buffer": f"{buffer}bdp",
        "policy.classes.default.dci.ecn.min": f"{mark:g}bdp",
        "policy.classes.default.dci.ecn.max": f"{2 * mark:g}bdp",
        "workloads.w.duration": f"{(_SETTLING_TRIPS + _MEASURED_TRIPS) * trip_s:g}s",
        "workloads.w.roce.window": f"{bdp:.0f}B",
    }
    labels = {"km": km, "mark_bdp": mark, "buffer_bdp": buffer, "nic": nic, "seed": seed}
    return StudyPoint(labels, changes | _NICS[nic])


def points() -> Iterator[StudyPoint]:
    """Yield the grid of distances, ECN thresholds, buffers, NIC settings and seeds."""
    for km in _KM:
        yield from (point(km, mark, seed=seed) for mark, seed in itertools.product(_MARKS, SEEDS))
        yield from (point(km, mark, nic=STEADY) for mark in _MARKS)
        yield from (point(km, nic="as shipped", seed=seed) for seed in SEEDS)
        yield from (point(km, 0.3 * b, b, STEADY) for b in _BUFFERS if b != 2.5)


def read(point: StudyPoint, result: Result) -> dict[str, float]:
    """Read the DCI's utilisation, its peak queue, and its drops during and after the warm-up."""
    km, link = point.labels["km"], result.summary["dci"]["link"]["east>west"]
    (port,) = result.queues.query("direction == 'east>west'")["port"]
    samples = result.queue_samples[result.queue_samples["port"] == port]
    early = samples.loc[samples["time_s"] <= _SETTLING_TRIPS * km * _ROUND_TRIP_S_PER_KM, "drops"]
    return {
        "utilization": link["utilization"],
        "peak_bdp": link["queue_bytes"]["max"] / (km * _BDP_BYTES_PER_KM),
        "early_drops": early.max(),
        "drops": link["drops"] - early.max(),
    }


def _beside_hpe(table: pd.DataFrame) -> pd.DataFrame:
    asked = [(km, 0.75, "Full, peak about 1 BDP, no drops") for km in _KM[1:]]
    rows = []
    for km, mark, theirs in (*asked, (200, 0.5, "96% to 98%")):
        own = table[
            (table["km"] == km) & (table["mark_bdp"] == mark) & (table["buffer_bdp"] == 2.5)
        ]
        ours = {
            str(nic): ", ".join(runs["utilization"].map("{:.0%}".format))
            + f"; peak {runs['peak_bdp'].max():.2f}, {runs['drops'].sum():g} later drops"
            for nic, runs in own[own["nic"].isin((TUNED, STEADY))].groupby("nic", sort=False)
        }
        rows.append({"Case": f"{km} km, {mark:g} to {2 * mark:g} BDP", "HPE": theirs} | ours)
    return pd.DataFrame(rows)


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    table = table.assign(used=table["utilization"] * 100)
    table["marking"] = [f"{mark:g} to {2 * mark:g} BDP" for mark in table["mark_bdp"]]
    table["buffer"] = table["buffer_bdp"].map("{:g} BDP".format)
    marks = table[table["buffer_bdp"] == 2.5]
    buffers = table[
        (table["nic"] == STEADY) & ((table["buffer_bdp"] != 2.5) | (table["mark_bdp"] == 0.75))
    ]
    buffers = buffers.sort_values("buffer_bdp")
    distance = logarithmic(table, "km", "Distance (km)")
    used, peak = {"used": "Utilisation (%)"}, {"peak_bdp": "Peak queue (BDP)"}
    caption = (
        "With 2.5 BDP of buffer, after 650 round trips, for three settings of the NICs. Each dot "
        "is a seed, and the line is their mean."
    )
    by_marks = []
    for name, y in (("utilisation", used), ("peak", peak)):
        mean = marks.groupby(["km", "nic", "marking"])[next(iter(y))].transform("mean")
        rows, colour = marks.assign(mean=mean), charts.name("marking")
        chart = panels(rows, distance, y, colour, split="nic", lines="mean")
        by_marks.append(Figure(name, chart, caption))
    by_buffer = Figure(
        "buffer",
        panels(
            buffers,
            distance,
            peak | {"early_drops": "Drops at the start"},
            charts.name("buffer"),
        ),
        f"Marking from 30% to 60% of the buffer. The NICs are {STEADY}. One seed. A run "
        "whose queue stays empty is still recovering from the cuts at its start.",
    )

    def reach(nic: str) -> str:
        rows = marks[(marks["nic"] == nic) & (marks["mark_bdp"] == 0.75)]
        least = rows.groupby("km")["utilization"].min().cummin()
        full = least.index[least >= _FULL]
        return f"up to {full.max():g} km" if len(full) else "at no distance"

    dropped = buffers.groupby("buffer_bdp")[["early_drops", "drops"]].sum().sum(axis=1)
    enough = dropped.index[dropped == 0]
    return (
        f"Under every seed, HPE's settings keep the link over {_FULL:.0%} full {reach(TUNED)}, and "
        f"NICs as shipped {reach('as shipped')}. The least buffer that never dropped is "
        + (f"{enough.min():g} BDP." if len(enough) else f"over {max(_BUFFERS):g} BDP.")
    ), [
        Section("Beside HPE's measurements", [Table("hpe", _beside_hpe(table))]),
        Section("Which thresholds", by_marks),
        Section("How much buffer", [by_buffer]),
    ]
