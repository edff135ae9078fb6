"""DCQCN, PFC, Swift and Ultra Ethernet between two sites: step time, buffer and fairness.

`evidence.studies.study` runs this study.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Figure, Section, Table
from testbed.results.directory import Result
from testbed.results.summary import summary_of
from testbed.support.documents import Json

_KM = 10, 100, 1000
_BUFFERS_BDP = 0.25, 1, 3
_LOSS = 1e-4
_CLOSE_ENOUGH = 1.05
"""A buffer is enough if the step is within this factor of the transport's best."""
_SHARING_MS = {10: 40, 100: 100, 1000: 600}
_ONE_QUEUE: Json = {"dscp": 0}
_IN_A_SITE = {"min": "150kB", "max": "1500kB", "probability": "20%"}


def _transports(buffer_bdp: float) -> dict[str, tuple[Json, Json]]:
    """Give each transport's keys for a workload, and those for its class."""
    ramp = {"min": f"{buffer_bdp / 8}bdp", "max": f"{buffer_bdp / 2}bdp", "probability": "20%"}
    marking: Json = {"ecn": _IN_A_SITE, "pfc": True}
    early = {"min": "25kB", "max": "100kB", "at": "dequeue"}
    return {
        "DCQCN": ({}, marking | {"dci": {"ecn": ramp, "pfc": False}}),
        "DCQCN with PFC": ({}, marking | {"dci": {"ecn": ramp}}),
        "Swift": ({"cc": "swift", "roce": {"recovery": "selective_repeat"}}, {}),
        "UET": ({"transport": "uet"}, {"ecn": early, "trim": True}),
    }


def _point(name: str, test: str, km: int, buffer_bdp: float, loss: float) -> StudyPoint:
    sending, treatment = _transports(buffer_bdp)[name]
    classes = {"default": _ONE_QUEUE | treatment}
    changes: dict[str, object] = {"policy": {"classes": classes}, "dci.wan.distance": f"{km}km"}
    changes |= {"dci.wan.buffer": f"{buffer_bdp}bdp", "dci.wan.loss": f"{loss:%}"}
    if name == "UET":  # it is meant for queues of about one round trip of the site
        changes |= {f"sites.{site}.buffer": "200kB" for site in ("east", "west")}
    if test == "step":
        for workload, (key, value) in itertools.product(("job", "local"), sending.items()):
            changes[f"workloads.{workload}.{key}"] = value
    else:
        flows = {"kind": "flow", "to": "west/0", "duration": f"{_SHARING_MS[km]}ms"} | sending
        ends = {"far": "east/0-1", "near": "west/2-3"}
        changes["workloads"] = {key: flows | {"from": source} for key, source in ends.items()}
        changes["dci.wan.rate"] = "200Gbps"
    labels = {"transport": name, "test": test, "km": km, "buffer_bdp": buffer_bdp, "loss": loss}
    return StudyPoint(labels, changes)


def points() -> Iterator[StudyPoint]:
    """Yield the job at each buffer, and with the deepest the job under loss and the long flows."""
    for km, name in itertools.product(reversed(_KM), _transports(1)):
        yield from (_point(name, "step", km, buffer_bdp, 0) for buffer_bdp in _BUFFERS_BDP)
        for test, loss in (("step", _LOSS), ("sharing", 0), ("sharing", _LOSS)):
            yield _point(name, test, km, _BUFFERS_BDP[-1], loss)


def read(point: StudyPoint, result: Result) -> dict[str, object]:
    """Read the job's step and its queue, or what near and far flows got in their second half."""
    summary = summary_of(result)
    resent = result.flows["retransmits"].sum() / summary.data_packets
    if point.labels["test"] == "step":
        return {
            "step_s": summary.workloads["job"].time_s,
            "local_bps": summary.workloads["local"].goodput_bps,
            "peak_queue_bytes": max(
                each.queue_bytes.max or 0 for each in summary.dci["wan"].values()
            ),
            "headroom_bytes": result.queues["headroom_peak_bytes"].fillna(0).max(),
            "resent_share": resent,
        }
    end_s, rates = _SHARING_MS[point.labels["km"]] / 1e3, {"far": 0.0, "near": 0.0}
    for _, own in result.sender_samples.groupby("flow"):
        half, whole = np.interp([end_s / 2, end_s], own["time_s"], own["acknowledged_bytes"])
        rates[own["workload"].iloc[0]] += 16 * (whole - half) / end_s
    return {"far_bps": rates["far"], "near_bps": rates["near"], "resent_share": resent}


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    table = table.assign(
        link=np.where(table["loss"] > 0, f"{_LOSS:.2%} loss", "No loss"),
        step_ms=1e3 * table["step_s"],
        far_percent=100 * table["far_bps"] / (table["far_bps"] + table["near_bps"]),
    )
    steps, sharing = (table[table["test"] == test] for test in ("step", "sharing"))
    deep, clean = steps[steps["buffer_bdp"] == _BUFFERS_BDP[-1]], steps[steps["loss"] == 0]
    best_s = clean.groupby(["transport", "km"])["step_s"].transform("min")
    enough = clean[clean["step_s"] <= _CLOSE_ENOUGH * best_s].drop_duplicates(["transport", "km"])
    sentences = []
    for link, own in deep[deep["km"] == _KM[-1]].groupby("link", sort=False):
        each = ", ".join(f"{row.step_ms:,.0f} ms under {row.transport}" for row in own.itertuples())
        sentences.append(f"At {_KM[-1]} km with {str(link).lower()}, a step takes {each}.")

    def figure(name: str, rows: pd.DataFrame, column: str, title: str) -> Figure:
        x, colour = logarithmic(rows, "km", "Distance (km)"), charts.name("transport")
        return Figure(name, panels(rows, x, {column: title}, colour, split="link", one_scale=False))

    columns = ["transport", "km", "buffer_bdp", "step_s", "peak_queue_bytes", "headroom_bytes"]
    return " ".join(sentences), [
        Section("The step", [figure("step", deep, "step_ms", "Step (ms)")]),
        Section("The least buffer that is enough", [Table("buffers", enough[columns])]),
        Section("Fairness", [figure("sharing", sharing, "far_percent", "Far flows' share (%)")]),
        Section("Every run", [Table("runs", table.drop(columns=["run", "step_ms", "link"]))]),
    ]
