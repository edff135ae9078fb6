"""Slowing a scenario to what one processor can hold, where computing takes time.

`runner` calls this for an engine that reports a `Pace`.
"""

import dataclasses
import math

from testbed.contract.pace import Pace
from testbed.contract.plan import Plan
from testbed.planner import dilation
from testbed.planner.outline import Outline
from testbed.scenario.model import Scenario

_BATCH = 2
"""The most packets that a NIC hands over at once on such an engine.

All NICs wake at one tick, and the last must not wait longer than its spare frames last.
"""


def slowed(written: Outline, pace: Pace) -> tuple[Scenario, list[str]]:
    """Give the scenario with a dilation and a batch that suit this pace, and any warnings.

    A dilation or a batch that the user gave stands.
    """
    scenario = written.scenario
    frame_s = max(pace.least_frame_s, _senders(scenario) * pace.packet_s * _BATCH)
    needed = max(math.ceil(frame_s / dilation.edge_frame_s(scenario)), written.scale.dilation)
    asked, warnings = scenario.scale, []
    if asked.dilation and asked.dilation < needed:
        warnings.append(f"This engine may fall behind below scale.dilation={needed:g}.")
    keys = {"dilation": asked.dilation or needed}
    if written.nic_backend == "python":
        keys["batch"] = asked.batch or min(_BATCH, written.batch)
    return scenario.model_copy(update={"scale": asked.model_copy(update=keys)}), warnings


def with_timer_slack(plan: Plan) -> Plan:
    """Give a copy of the plan in which a shaper's timer may be a frame late at no cost."""
    return dataclasses.replace(plan, slack=plan.shortest_frame_time)


def _senders(scenario: Scenario) -> int:
    """How many ports may send at once."""
    wanted = sum(job.width(scenario.context(name)) for name, job in scenario.workloads.items())
    planes = max(site.planes + bool(site.scale_up) for site in scenario.sites.values())
    ports = sum(site.topology(name).host_ports for name, site in scenario.sites.items())
    return min(wanted * planes, ports)
