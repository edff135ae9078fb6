"""How distance affects the overlap of a training step's compute and communication.

It follows Papavasileiou et al. (arXiv 2605.19169). `evidence.studies.study` runs this study.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import pandas as pd

from testbed.evidence.studies.panels import logarithmic, panels
from testbed.evidence.studies.study import StudyPoint
from testbed.report import charts
from testbed.report.page import Block, Figure, Section, Table
from testbed.results.directory import Result

_MODELS = {"13B": (40, 13e9, 2e6), "175B": (96, 175e9, 3.2e6)}  # layers, parameters, tokens
_FLOPS = {"A100": 312e12, "H100": 989e12}
_SPEED = {"SMF": 2e8, "HCF": 3e8}
_GPUS, _KM = (256, 2048, 8192), (0.3, 10, 30, 100, 300, 1000)
_SMALL, _FULL, _SMALL_BYTES = "1 MB a layer (fitted)", "full gradients", 1e6
_PACKETS_PER_LAYER = 600
"""The packets in a layer's full gradients, so that a frame's three hops add 1% to an all-reduce."""
_KEYS = ["messages", "model", "gpu", "gpus", "fibre", "km", "gbps"]


def _point(part: str, *values: Any) -> StudyPoint:
    messages, model, gpu, gpus, fibre, km, gbps = values
    layers, parameters, _ = _MODELS[model]
    changes: dict[str, object] = {
        "workloads.job.model": f"gpt3_{model.lower()}",
        "workloads.job.gpu": gpu.lower(),
        "dci.link.fiber": fibre.lower(),
        "dci.link.distance": f"{km}km",
        "dci.link.rate": f"{gbps}Gbps",
        "scale.shrink": round(2 * parameters / layers / 4096 / _PACKETS_PER_LAYER),
    }
    for site in ("east", "west"):
        changes |= {f"sites.{site}.gpus_per_rank": gpus // 2, f"sites.{site}.nic": f"{gbps}Gbps"}
    if messages == _SMALL:
        changes |= {"workloads.job.gradients_per_layer": f"{_SMALL_BYTES}B", "scale.shrink": 8}
    return StudyPoint({"part": part, **dict(zip(_KEYS, values, strict=True))}, changes)


def points() -> Iterator[StudyPoint]:
    """Yield the paper's grid of models, GPUs and routes, and then the cases that it leaves out."""
    for job in itertools.product(_MODELS, _FLOPS, _GPUS):
        for fibre, km in itertools.product(_SPEED, _KM if job[2] == _GPUS[-1] else _KM[1::2]):
            yield _point("paper", _SMALL, *job, fibre, km, 800)
        if job[2] == _GPUS[-1]:
            yield from (_point("paper", _SMALL, *job, "SMF", km, 1600) for km in _KM[1::2])
        if job[1] == "H100":
            routes = ("SMF", 0.3, 800), ("SMF", 1000, 800), ("HCF", 1000, 800), ("SMF", 0.3, 1600)
            yield from (_point("paper", _FULL, *job, *route) for route in routes)
    yield from _left_out()


def _left_out() -> Iterator[StudyPoint]:
    """Yield a job that hides nearly all its full gradients, adding one hindrance at a time."""
    base = _point("", _FULL, "13B", "H100", 256, "SMF", 100, 800)
    storage = {
        "sites.east.nodes": {"storage": {}},
        "sites.west.nodes": {"storage": {}},
        "dci.link.buffer": "1bdp",
        "workloads.copy": {"kind": "flow", "from": "east/storage", "to": "west/storage"}
        | {"until": "job", "class": "storage", "transport": "tcp", "cc": "reno"},
        "workloads.job.class": "collective",
    }
    faster_nics = {"sites.east.nic": "1600Gbps", "sites.west.nic": "1600Gbps"}
    cases: dict[str, dict[str, dict[str, Any]]] = {
        "Nothing": {"as in the paper": {}},
        "Buffer, behind NICs twice as fast": {
            size: faster_nics | {"dci.link.buffer": size} for size in ("2bdp", "1bdp", "0.25bdp")
        },
        "Loss": {p: {"dci.link.loss": p} for p in ("1e-6", "1e-5", "1e-4")},
        "Storage traffic": {name: storage | {"policy": name} for name in ("weighted", "fifo")},
        "Bucket": {size: {"workloads.job.bucket": size} for size in ("2.6GB", "100MB", "25MB")},
    }
    for part, variants in cases.items():
        for case, changes in variants.items():
            labels = {**base.labels, "part": part, "case": case}
            yield StudyPoint(labels, {**base.changes, "scale.shrink": 128, **changes})


def closed_form(labels: Any) -> tuple[float, float]:
    """Give a step's compute time and its whole time in seconds, by formula.

    All-reduces queue behind each other, and each is two crossings of half the message.
    """
    layers, parameters, tokens = _MODELS[labels["model"]]
    compute_s = 6 * parameters * tokens / labels["gpus"] / _FLOPS[labels["gpu"]]
    size = _SMALL_BYTES if labels["messages"] == _SMALL else 2 * parameters / layers
    fibre_s = labels["km"] * 1e3 / _SPEED[labels["fibre"]]
    reduce_s = size * 8 / (labels["gbps"] * 1e9) * 4178 / 4096 + 2 * fibre_s
    backward_s = 2 * compute_s / 3 / layers
    tail_s = max(layers * backward_s + reduce_s, backward_s + layers * reduce_s)
    return compute_s, compute_s / 3 + tail_s


def read(point: StudyPoint, result: Result) -> dict[str, float]:
    """Read a run's overlap, step time and retransmissions, beside the closed form's figures."""
    job, (compute_s, step_s) = result.summary["workloads"]["job"], closed_form(point.labels)
    measured = {"overlap": job["overlap"], "step_s": job["time_s"], "resent": job["retransmits"]}
    return measured | {"formula_overlap": compute_s / step_s, "formula_step_s": step_s}


def _findings(paper: pd.DataFrame, messages: str) -> list[str]:
    rows = paper[paper["messages"] == messages]

    def paired(key: str, one: object, other: object) -> pd.DataFrame:
        wide = rows.pivot_table("overlap", [k for k in _KEYS if k != key], key)
        return wide.reindex(columns=[one, other]).dropna().set_axis(["one", "other"], axis=1)

    def lead(key: str, one: object, other: object) -> "pd.Series[float]":
        return (both := paired(key, one, other))["one"] - both["other"]

    near, hollow = rows.query("km <= 10 and gbps == 800")["overlap"], lead("fibre", "HCF", "SMF")
    best_km = hollow.groupby("km").max().idxmax()
    ahead = pd.concat([lead("model", "175B", "13B"), lead("gpu", "A100", "H100")])
    doubled = paired("gbps", 1600, 800)
    return [
        f"{near.min():.3f} to {near.max():.3f} up to 10 km",
        f"{hollow.min():+.3f} to {hollow.max():+.3f}, most at {best_km:g} km",
        f"In {(ahead > 0).sum()} of {len(ahead)} pairs",
        f"Up to {(doubled['one'] / doubled['other']).max() - 1:.2%}",
    ]


def report(table: pd.DataFrame) -> tuple[str, list[Section]]:
    """Give the study's finding in words, and the sections of its page."""
    table = table.assign(step_ms=table["step_s"] * 1e3, formula_ms=table["formula_step_s"] * 1e3)
    table["job"] = table["model"] + " on " + table["gpu"]
    table["route"] = table["fibre"] + ", " + table["gpus"].astype(str) + " GPUs"
    paper, beyond = table[table["part"] == "paper"], table[table["part"] != "paper"]
    small, full = (
        paper.query("messages == @_SMALL and gbps == 800"),
        paper.query("messages == @_FULL"),
    )
    full = full.assign(
        route=full["fibre"]
        + full["km"].map(", {:g} km".format)
        + full["gbps"].map(", {} Gb/s".format)
    )
    distance, gpus = logarithmic(small, "km", "Distance (km)"), logarithmic(full, "gpus", "GPUs")
    overlap = {"overlap": "Overlap"}, "formula_overlap"
    step = {"step_ms": "Step time (ms)"}, "formula_ms"
    figures: list[Block] = [
        Figure(
            f"{name}-{next(iter(ys)).partition('_')[0]}",
            panels(
                rows,
                x,
                ys,
                charts.name("route"),
                split="job",
                lines=theory,
                one_scale="overlap" in ys,
            ),
            f"{caption}. Dots are measured, and dashed lines are the closed form.",
        )
        for name, rows, x, caption in (
            ("small", small, distance, _SMALL),
            ("full", full, gpus, _FULL.capitalize()),
        )
        for ys, theory in (overlap, step)
    ]
    claims = [
        "1. Overlap is about 1 below 10 km",
        "2. HCF gains up to 0.25, most at 10 to 100 km",
        "3. 175B beats 13B, and A100 beats H100",
        "4. Twice the bandwidth gains at most 0.66%",
    ]
    checked = pd.DataFrame(
        {"The paper": claims} | {m: _findings(paper, m) for m in (_SMALL, _FULL)}
    )
    added = beyond[["part", "case", "overlap", "step_s", "resent"]].rename(
        columns={"part": "added"}
    )
    error = (paper["step_s"] / paper["formula_step_s"] - 1).abs().max()
    worst = beyond.sort_values("overlap").iloc[0]
    finding = (
        f"On a clean link, all {len(paper)} step times are within {error:.2%} of the closed form. "
        f"What it leaves out takes overlap from {beyond['overlap'].iloc[0]:.2f} to as low as "
        f"{worst['overlap']:.2f} ({str(worst['part']).lower()}, in the case '{worst['case']}')."
    )
    caption = "13B on 256 H100s, with full gradients, over 100 km."
    return finding, [
        Section("Against the closed form", figures),
        Section("The paper's findings", [Table("findings", checked)]),
        Section("What the paper leaves out", [Table("left-out", added, caption)]),
    ]
