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

TUNED, PER_QUEUE_PAIR = "tuned as HPE's", "tuned, CNPs for each queue pair"
SEEDS = (1, 2, 3)
"""The seeds that HPE's own settings are repeated under."""
ROUND_TRIPS_S = {50: 632e-6, 100: 1131e-6, 200: 2138e-6, 300: 3158e-6, 400: 4145e-6, 500: 5179e-6}
"""The round trip that HPE measured at each distance in km."""
_NICS: dict[str, dict[str, object]] = {
    TUNED: {},
    PER_QUEUE_PAIR: {"dcqcn.cnp_scope": "queue_pair", "dcqcn.cut_interval": "0s"},
    "as shipped": {"dcqcn": {"preset": "nvidia"}},
}
_KM = (50, 200, 500)
_BUFFERS = (0.5, 1, 2.5, 3.5)
_MARKS = (0.25, 0.5, 0.75)
_LINK_BYTES_PER_S, _KM_PER_ROUND_TRIP_S = 12.5e9, 1e5
_CLIENTS, _WINDOW_BDPS, _TRIPS_BETWEEN_STARTS = 4, 1.04, 50
_PACKETS_IN_FLIGHT = 384
"""The shrunk packets in one BDP: six for each queue pair. With fewer, windows are too coarse."""
_SETTLING_TRIPS, _MEASURED_TRIPS = 650, 250
_FULL = 0.95


def point(
    km: int, mark: float = 0.75, buffer: float = 2.5, nic: str = TUNED, seed: int = 1
) -> StudyPoint:
    """Give the point for one distance, with ECN marking that rises from `mark` to twice that.

    `mark` and `buffer` are in BDPs. The defaults are HPE's.
    """
    bdp, trip_s = _bdp(km), ROUND_TRIPS_S[km]
    changes: dict[str, object] = {
        "seed": seed,
        "scale.shrink": max(round(bdp / 4096 / _PACKETS_IN_FLIGHT), 1),
        "warmup": f"{_SETTLING_TRIPS * trip_s:g}s",
        "dci.link.distance": f"{trip_s * _KM_PER_ROUND_TRIP_S:g}km",
        "dci.link.buffer": f"{buffer}bdp",
        "policy.classes.default.dci.ecn.min": f"{mark:g}bdp",
        "policy.classes.default.dci.ecn.max": f"{2 * mark:g}bdp",
        "workloads.client0.duration": f"{(_SETTLING_TRIPS + _MEASURED_TRIPS) * trip_s:g}s",
    }
    for client in range(_CLIENTS):
        own = {
            "start": f"{client * _TRIPS_BETWEEN_STARTS * trip_s:g}s",
            "roce.window": f"{_WINDOW_BDPS * bdp:.0f}B",
            "dcqcn.increase_timer": "7ms" if km == 500 else "5ms",
            **_NICS[nic],
        }
        changes |= {f"workloads.client{client}.{key}": value for key, value in own.items()}
    labels = {"km": km, "mark_bdp": mark, "buffer_bdp": buffer, "nic": nic, "seed": seed}
    return StudyPoint(labels, changes)


def _bdp(km: int) -> float:
    return _LINK_BYTES_PER_S * ROUND_TRIPS_S[km]


def points() -> Iterator[StudyPoint]:
    """Yield the grid of distances, ECN thresholds, buffers, NIC settings and seeds."""
    yield from (point(km, seed=seed) for km, seed in itertools.product(ROUND_TRIPS_S, SEEDS))
    for km in _KM:
        yield from (point(km, mark) for mark in _MARKS if mark != 0.75)
        yield from (point(km, nic=nic) for nic in _NICS if nic != TUNED)
        yield from (point(km, 0.3 * buffer, buffer) for buffer in _BUFFERS if buffer != 2.5)


def read(point: StudyPoint, result: Result) -> dict[str, float]:
    """Read the DCI's utilisation, its peak queue, and its drops during and after the warm-up."""
    km, link = point.labels["km"], result.summary["dci"]["link"]["east>west"]
    (port,) = result.queues.query("direction == 'east>west'")["port"]
    samples = result.queue_samples[result.queue_samples["port"] == port]
    early = samples.loc[samples["time_s"] <= _SETTLING_TRIPS * ROUND_TRIPS_S[km], "drops"]
    return {
        "utilization": link["utilization"],
        "peak_bdp": link["queue_bytes"]["max"] / _bdp(km),
        "early_drops": early.max(),
        "drops": link["drops"] - early.max(),
    }


def _beside_hpe(table: pd.DataFrame) -> pd.DataFrame:
    asked = [(km, 0.75, "Full, peak about 1 BDP, no drops") for km in ROUND_TRIPS_S]
    rows = []
    for km, mark, theirs in (*asked, (200, 0.5, "96% to 98%")):
        own = table[
            (table["km"] == km) & (table["mark_bdp"] == mark) & (table["buffer_bdp"] == 2.5)
        ]
        ours = {
            str(nic): ", ".join(runs["utilization"].map("{:.0%}".format))
            + f"; peak {runs['peak_bdp'].max():.2f}; {runs['early_drops'].sum():g} drops at the "
            + f"start, and {runs['drops'].sum():g} later"
            for nic, runs in own[own["nic"].isin((TUNED, PER_QUEUE_PAIR))].groupby(
                "nic", sort=False
            )
        }
        rows.append({"Case": f"{km} km, {mark:g} to {2 * mark:g} BDP", "HPE": theirs} | ours)
    return pd.DataFrame(rows).fillna("")


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    table = table.assign(used=table["utilization"] * 100)
    table["marking"] = [f"{mark:g} to {2 * mark:g} BDP" for mark in table["mark_bdp"]]
    table["buffer"] = table["buffer_bdp"].map("{:g} BDP".format)
    marks = table[table["buffer_bdp"] == 2.5]
    buffers = table[
        (table["nic"] == TUNED) & ((table["buffer_bdp"] != 2.5) | (table["mark_bdp"] == 0.75))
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
        f"Marking from 30% to 60% of the buffer. The NICs are {TUNED}.",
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
