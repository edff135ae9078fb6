"""Communication hides behind compute until a layer's all-reduce outlasts its backward pass.

`lessons.live` calls `examine` for the lesson `overlap`.
"""

import numpy as np

from testbed.lessons.arm import EXACT, LessonLink, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.kinds.training import Training

_LABELS = {"smf": "standard fibre", "hcf": "hollow-core fibre"}


def _overlap(link: LessonLink, distance_m: float) -> float:
    job = given(link.workload, Training)
    layers, layer_s = job.layer_count, given(job.compute_per_layer, float)
    forward_s, backward_s = layer_s / 3, 2 * layer_s / 3
    fibre_s = link.fibre_s * distance_m / link.distance_m
    reduce_s = link.all_reduce_s(link.in_bytes(job.gradients_per_layer), fibre_s)
    # A pipeline of two stages: the slower runs once for every layer, and the other adds one turn.
    faster_s, slower_s = sorted((backward_s, reduce_s))
    return layers * layer_s / (layers * (forward_s + slower_s) + faster_s)


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the share of a training step that is spent computing, for each fibre and distance."""
    checks, dots, curves = [], [], {}
    distances = np.linspace(0, max(dci.distance[0] for dci in scenario.dci.values()), 121)
    for link, readings in arms(scenario, result):
        label, measured = _LABELS[link.dci.fiber], readings.workload["overlap"]
        theory = _overlap(link, link.distance_m)
        checks.append(Check.near(f"Overlap, {label}, {link.at}", "%", measured, theory, EXACT))
        dots.append(Curve.dots([link.distance_m], [measured], label))
        curves[label] = Curve.theory(distances, [_overlap(link, d) for d in distances], label)
    plot = Plot(
        title="The share of a training step that the GPUs spend computing",
        x=Axis("Distance", "m"),
        y=Axis("Overlap", "%"),
        series=[*curves.values(), *dots],
        caption="Overlap is the step's compute time, from the scenario, over its measured time.",
    )
    return Observations(checks=checks, plots=[plot])
