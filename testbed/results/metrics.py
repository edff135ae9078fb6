"""The numbers of a run that studies set side by side, each under a dotted name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from testbed.scenario.model import Scenario
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Dataset, Flow, Probe, Serving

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

    def of(self, summary: dict[str, Any]) -> float | None:
        value: Any = summary
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        return None if value is None else float(value)


def of_scenario(scenario: Scenario) -> Iterator[Metric]:
    for name, workload in scenario.workloads.items():
        path: tuple[str, ...] = ("time_s",)
        if isinstance(workload, Command):  # how long a server was kept is neither good nor bad
            better = NEITHER if workload.serves else LOWER
            yield Metric(f"{name}.time_s", ("workloads", name, *path), better, workload=name)
            continue
        if isinstance(workload, Flow) and not workload.size:
            path = ("goodput_bps",)
        elif isinstance(workload, Dataset | Serving):
            path = ("latency_s", "p99")
        elif isinstance(workload, Probe):
            loads = any(not isinstance(other, Probe) for other in scenario.workloads.values())
            path = ("loaded" if loads else "idle", "round_trip_s", "p99")
        better = HIGHER if path == ("goodput_bps",) else LOWER
        yield Metric(".".join((name, *path)), ("workloads", name, *path), better, workload=name)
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
