"""The numbers of a run that comparisons and sweeps set side by side, each under a dotted name.

`batch` takes a scenario's metrics from here, and `report` their units.
"""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.scenario.model import Scenario

LOWER, HIGHER, NEITHER = -1, 1, 0
CONTENDED = "contended_goodput_bps"


class Metric(NamedTuple):
    """One number of a run's summary, and whether lower or higher is better."""

    name: str
    path: tuple[str, ...]
    """The keys that lead to the number in the summary."""
    better: int
    workload: str | None = None
    """The workload's name if this is its one headline metric, and otherwise None."""
    floor: float = 0
    """The amount added to every value before ratios are taken, if any of them is zero."""


def of_scenario(scenario: Scenario) -> Iterator[Metric]:
    """Yield the metrics of each workload, and of each direction of each DCI."""
    for name, workload in scenario.workloads.items():
        keys, lower = workload.headline(scenario.context(name))
        better = NEITHER if lower is None else LOWER if lower else HIGHER
        yield Metric(".".join((name, *keys)), ("workloads", name, *keys), better, workload=name)
        if has_a_head_start(scenario, name):
            yield Metric(f"{name}.{CONTENDED}", ("workloads", name, CONTENDED), HIGHER)
        if not workload.runs_program:
            yield Metric(f"{name}.retransmits", ("workloads", name, "retransmits"), LOWER, floor=1)
    for name, dci in scenario.dci.items():
        for ends in (dci.between, dci.between[::-1]):
            for key, better, floor in (
                ("utilization", NEITHER, 0),
                ("drops", LOWER, 1),
                ("marks", NEITHER, 1),
                ("queue_bytes.p99", LOWER, scenario.frame_bytes * scenario.scale.shrink),
            ):
                path = ("dci", name, ">".join(ends), *key.split("."))
                yield Metric(".".join(path), path, better, floor=floor)


def has_a_head_start(scenario: Scenario, name: str) -> bool:
    """Say whether a workload sends `until` another that starts later than it does."""
    own = scenario.workloads[name]
    awaited = scenario.workloads.get(own.awaited or "")
    return bool(awaited and awaited.start > own.start and not own.runs_program)


def unit(name: str) -> str | None:
    """Give a metric's unit as `support.units` names it, or None for a count."""
    for mark, found in (("_bps", "bps"), ("_bytes", "B"), ("_s", "s"), ("utilization", "%")):
        if any(part.endswith(mark) for part in name.split(".")[1:][-2:]):
            return found
    return None
