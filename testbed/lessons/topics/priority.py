"""In a shared queue an all-reduce waits behind a checkpoint. With priority it goes first.

`lessons.live` calls `examine` for the lesson `priority`.
"""

from testbed.lessons.arm import EXACT, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.transports import RoceKeys
from testbed.scenario.workloads.kinds.collective import Collective
from testbed.scenario.workloads.kinds.flow import Flow
from testbed.support.units import roughly


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the all-reduce's time before and during the checkpoint, and the checkpoint's own."""
    checks, series = [], []
    for link, _ in arms(scenario, result):
        job, storm_name = given(link.workload, Collective), f"{link.name}-checkpoint"
        storm = given(scenario.workloads[storm_name], Flow)
        writers, size = storm.width(scenario.context(storm_name)), link.in_bytes(job.size)
        label = "strict priority" if job.traffic_class else "shared queue"

        alone_s = link.all_reduce_s(size, link.fibre_s)
        # What the writers' windows hold beyond the path's round trip stands in the queue.
        windows = writers * link.in_bytes(given(storm.roce, RoceKeys).window)
        queue_s = link.sending_s(windows + size) - link.round_trip_s
        during_s = alone_s if job.traffic_class else alone_s + queue_s
        left_over = 1 - link.sending_s(size) / during_s
        storm_s = link.sending_s(writers * link.in_bytes(storm.size)) / left_over + link.fibre_s

        took_s = result.summary["workloads"][storm_name]["time_s"]
        steps = result.iterations[result.iterations["workload"] == link.name]
        starts, times = steps["start_s"], steps["time_s"]
        before = times[starts + times <= storm.start].mean()
        during = times[(starts >= storm.start) & (starts + times <= storm.start + took_s)].mean()
        checks += [
            Check.near(f"All-reduce before the storm, {label}", "s", before, alone_s, EXACT),
            Check.near(f"All-reduce during the storm, {label}", "s", during, during_s, EXACT),
            Check.near(f"Checkpoint, {label}", "s", took_s, storm_s, EXACT),
        ]
        end_s = storm.start + storm_s
        series += [
            Curve.theory(
                [0, storm.start, storm.start, end_s, end_s, end_s + storm.start],
                [alone_s, alone_s, during_s, during_s, alone_s, alone_s],
                label,
            ),
            Curve.dots(starts + times / 2, times, label),
        ]
    plot = Plot(
        title="Each all-reduce, before, during and after the checkpoint",
        x=Axis("Time", "s"),
        y=Axis("Time for one all-reduce", "s"),
        series=series,
        caption=f"A dot is at the middle of its all-reduce. "
        f"The checkpoint starts at {roughly(storm.start, 's')}.",
    )
    return Observations(checks=checks, plots=[plot])
