"""The numbers of a run that studies set side by side, each under a dotted name."""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.scenario.model import Scenario

LOWER, HIGHER, NEITHER = -1, 1, 0


class Metric(NamedTuple):
    name: str
    path: tuple[str, ...]
    """In the summary."""
    better: int
    workload: str | None = None
    """Set on the one headline metric of each workload."""
    floor: float = 0
    """Added before taking a ratio, to one that may be zero."""


def of_scenario(scenario: Scenario) -> Iterator[Metric]:
    for name, workload in scenario.workloads.items():
        keys, lower = workload.headline(scenario.context(name))
        better = NEITHER if lower is None else LOWER if lower else HIGHER
        yield Metric(".".join((name, *keys)), ("workloads", name, *keys), better, workload=name)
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


def unit(name: str) -> str | None:
    """As `scenario.units` names it. A count has none."""
    for mark, found in (("_bps", "bps"), ("_bytes", "B"), ("_s", "s"), ("utilization", "%")):
        if any(part.endswith(mark) for part in name.split(".")[1:][-2:]):
            return found
    return None
