"""Estimates what running the scenario would cost, and the `shrink` to run it at.

`capacity.planning` calls it.
"""

import contextlib
import math

from testbed.capacity.document import Emulation, RunCost
from testbed.planner import layout
from testbed.planner.connections import MOST_STREAMS
from testbed.planner.outline import Outline, outline
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem

_SUGGESTED_PACKETS = 10**6
_SHRINKS = [2**power for power in range(20)]


def estimate(scenario: Scenario, streams: int) -> Emulation:
    """Give a run's cost at the scenario's shrink and at a suggested one, or why it is too large.

    Raises the Problem that stops a run, unless size is the cause or another shrink cures it.
    """
    if problem := layout.too_large(scenario):
        return Emulation(too_large=_sentence(str(problem)), as_given=None, suggested=None)
    if streams > MOST_STREAMS:
        cause = (
            f"It opens {streams:,} queue pairs and sockets or more, and one machine emulates at "
            f"most {MOST_STREAMS:,}. Use fewer ranks, channels or queue pairs."
        )
        return Emulation(too_large=cause, as_given=None, suggested=None)

    given = None
    try:
        known = given = outline(scenario)
    except Problem as refusal:
        if refusal.path[:1] == ("events",) or not (first := _first_valid(scenario, _SHRINKS)):
            raise
        known = first
    wanted = known.packets * known.scale.shrink / _SUGGESTED_PACKETS
    power = math.ceil(math.log2(max(wanted, 1)))
    best = _first_valid(scenario, _SHRINKS[: power + 1][::-1] + _SHRINKS[power + 1 :]) or known
    return Emulation(
        too_large=None, as_given=_cost(given) if given else None, suggested=_cost(best)
    )


def _first_valid(scenario: Scenario, shrinks: list[int]) -> Outline | None:
    for shrink in shrinks:
        scale = scenario.scale.with_shrink(shrink)
        with contextlib.suppress(Problem):
            return outline(scenario.model_copy(update={"scale": scale}))
    return None


def _cost(planned: Outline) -> RunCost:
    return RunCost(
        shrink=float(planned.scale.shrink),
        packets=planned.packets,
        wall_s=planned.packets / layout.PACKETS_PER_MINUTE[planned.nic_backend] * 60,
        warnings=planned.warnings,
    )


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
