"""Hashed flows fall on paths as balls do into bins, and sprayed packets fill all paths evenly.

`lessons.live` calls `examine` for the lesson `spraying`.
"""

import itertools
import math

from testbed.lessons.arm import CLOSE, NEAR, ROCE_PAYLOAD_BYTES, LessonLink, arms, given
from testbed.lessons.findings import Axis, Check, Curve, Observations, Plot
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.kinds.flow import Flow
from testbed.support.units import Amount

_DEVIATIONS = 3


def _used(flows: int, paths: int) -> tuple[float, float]:
    """Give the mean and the standard deviation of the number of paths that some flow takes."""
    idle, both_idle = (paths * (1 - n / paths) ** flows for n in (1, 2))
    return paths - idle, math.sqrt((paths - 1) * both_idle + idle - idle**2)


def _loads(link: LessonLink) -> list[float]:
    """Give the likely number of flows on each circuit, from the fullest to the emptiest."""
    flows, paths = link.senders, link.dci.circuits
    if given(link.workload, Flow).sprays:
        return [flows / paths] * paths
    chances = (math.comb(flows, k) * (paths - 1) ** (flows - k) for k in range(flows + 1))
    at_most = [each / paths**flows for each in itertools.accumulate(chances)]
    return [sum(each < 1 - (n + 0.5) / paths for each in at_most) for n in range(paths)]


def examine(scenario: Scenario, result: Result) -> Observations:
    """Check the circuits in use and the last flow's time, when hashed and when sprayed."""
    checks, curves = [], []
    for link, readings in arms(scenario, result):
        size_bytes, paths = given(given(link.workload, Flow).size, Amount).value, link.dci.circuits
        sent = result.links.loc[result.links["direction"] == f"{NEAR}>{link.name}", "sent"]
        loads = sorted(sent / math.ceil(size_bytes / ROCE_PAYLOAD_BYTES), reverse=True)
        likely = _loads(link)
        last_s = likely[0] * link.sending_s(size_bytes) + link.fibre_s
        used, took = f"Circuits in use, {link.name}", f"Last flow, {link.name}"
        count, time_s = (sent > 0).sum(), readings.workload["time_s"]
        if given(link.workload, Flow).sprays:
            checks += [Check.near(used, "", count, paths, 0)]
            checks += [Check.near(took, "s", time_s, last_s + link.sites_s / 2, CLOSE)]
        else:
            mean, deviation = _used(link.senders, paths)
            least_s = 2 * link.sending_s(size_bytes)  # two flows are all but sure to collide
            checks += [Check.near(used, "", count, mean, _DEVIATIONS * deviation / mean)]
            checks += [Check(what=took, unit="s", measured=time_s, theory=last_s, low=least_s)]
        places = range(1, paths + 1)
        curves += [Curve.theory(places, likely, link.name), Curve.dots(places, loads, link.name)]
    plot = Plot(
        title="The load on each circuit",
        x=Axis("Circuit", "fullest first"),
        y=Axis("Load", "flows"),
        series=curves,
        caption="Both carry the same bytes in all. The circuit at the left decides the time.",
    )
    return Observations(checks=checks, plots=[plot])
