"""Choosing how far to slow the clock, for `planner.outline` and `planner.pace`.

With our kernel patch and our qdisc, nothing is dilated unless the scenario asks for it.

Any other kernel's timers and clock reads cost up to a microsecond each, and stock qdiscs drop the
fraction of a nanosecond from each frame's time. A frame must then last much longer. RoCE can be
dilated freely. The kernel's TCP keeps its own time, so it is dilated least.
"""

import dataclasses
import math

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.pace import Abilities
from testbed.contract.ports import HOST_ROLES
from testbed.contract.scale import SLOWEST_RATE, Scale
from testbed.planner import layout
from testbed.planner.port_kinds import port_kinds
from testbed.scenario.model import Scenario
from testbed.scenario.problems import KeyPath, Problem
from testbed.support.units import roughly

# The shortest emulated frame time on a NIC or a DCI:
_ROCE_FRAME_S = 32e-6
_TCP_FRAME_S = 8e-6
_EVENTFUL_TCP_FRAME_S = 64e-6
_FRAME_S_PER_WRITER = 2e-6
_LONGEST_TCP_FRAME_S = 128e-6
_EVENTFUL_FRAME_S = 512e-6  # Open vSwitch's own timers add milliseconds to a reroute
_LEAST_FRAME_S = 4e-6
# And on the fat links that stand for many, where the shaper may release a few frames at a time:
_TRUNK_FRAME_S = 1e-6
_MARGIN = 0.99


class TooDilated(Problem):
    """Something would last longer than the kernel allows, by the factor 1 / `room`."""

    def __init__(self, room: float, path: KeyPath, cause: str, advice: str) -> None:
        super().__init__(path, cause, advice)
        self.room = room


def lowered(scenario: Scenario, scale: Scale, problem: TooDilated) -> Scale:
    """Lower a dilation that the planner chose, to end a problem, or else raise the problem."""
    least = _needed(scenario, _LEAST_FRAME_S)
    if scenario.scale.dilation or scale.dilation <= least:
        raise problem
    dilation = math.floor(scale.dilation * problem.room * _MARGIN)
    return dataclasses.replace(scale, dilation=max(dilation, least))


def is_forced(scenario: Scenario, scale: Scale) -> bool:
    """Tell whether the planner had to dilate, and has chosen the least that it can."""
    return not scenario.scale.dilation and 1 < scale.dilation <= _needed(scenario, _LEAST_FRAME_S)


def _wanted_frame_s(scenario: Scenario) -> float:
    over_tcp = {
        n.partition(".")[0] for n, way in scenario.senders.items() if way.transport == "tcp"
    }
    if not over_tcp:
        return _EVENTFUL_FRAME_S if scenario.events else _ROCE_FRAME_S
    # All hosts write through one processor, and ranks write at the same moments, again and again.
    writers = sum(scenario.workloads[name].writers(scenario.context(name)) for name in over_tcp)
    least_s = _EVENTFUL_TCP_FRAME_S if scenario.events else _TCP_FRAME_S
    return min(max(least_s, writers * _FRAME_S_PER_WRITER), _LONGEST_TCP_FRAME_S)


def edge_frame_s(scenario: Scenario) -> float:
    """Give the time that a shrunk frame lasts on the fastest NIC or DCI, before dilation."""
    edges = (kind for kind in port_kinds(scenario) if kind.role in (*HOST_ROLES, "dci"))
    return _frame_bits(scenario) / max(kind.rate_bps for kind in edges)


def _needed(scenario: Scenario, frame_s: float) -> int:
    """Give the dilation at which a frame lasts this long on a NIC or a DCI."""
    trunk_s = _frame_bits(scenario) / max(kind.rate_bps for kind in port_kinds(scenario))
    return math.ceil(max(frame_s / edge_frame_s(scenario), _TRUNK_FRAME_S / trunk_s))


def _slow_enough(scenario: Scenario) -> int:
    """Give the dilation for coarse timers, or refuse one of the scenario's that is too low."""
    least = _needed(scenario, _LEAST_FRAME_S)
    if scenario.scale.dilation and scenario.scale.dilation < least:
        raise Problem(
            ("scale", "dilation"),
            "frames would pass faster than stock queues, or a kernel without our patch, can follow",
            f"Make it at least {least}, raise scale.shrink, or leave it out.",
        )
    return _needed(scenario, _wanted_frame_s(scenario))


def explanation(scenario: Scenario, scale: Scale) -> list[str]:
    """Say that the planner dilated for want of an exact clock, if it did."""
    if scale.exact_clock or scenario.scale.dilation or scale.dilation == 1:
        return []
    return [
        f"This kernel has no nanosecond clock, so time is dilated {scale.dilation:g} times. "
        "Results are still in production units. `fabriclab doctor` says what each engine lacks."
    ]


def _frame_bits(scenario: Scenario) -> float:
    return (scenario.frame_bytes + FRAMING_BYTES) * 8 * scenario.scale.shrink


def choose(scenario: Scenario, kernel: Abilities) -> Scale:
    """Give the scenario's scale, choosing a dilation if it has none. Refuse one that cannot run."""
    kinds = list(port_kinds(scenario))
    stock = scenario.queues == "stock" or not kernel.module
    coarse = (stock or not kernel.exact_clock) and not layout.too_large(scenario)
    dilation = _slow_enough(scenario) if coarse else None  # what is too large is only checked
    scale = Scale(
        scenario.scale.shrink,
        scenario.scale.dilation or dilation or 1,
        kernel.exact_clock,
        tuple(scenario.stand_in.circuit_factors.items()),
    )
    slowest = min(kinds, key=lambda kind: scale.on(kind.dci).exact_rate(kind.rate_bps))
    if scale.on(slowest.dci).rate(slowest.rate_bps) < SLOWEST_RATE:
        key: KeyPath = (
            ("dci", slowest.dci, "rate") if slowest.dci else ("sites", slowest.site, "nic")
        )
        raise Problem(
            key,
            f"{roughly(slowest.rate_bps, 'bps')} would be under 8 kb/s in the emulation",
            "Raise the rate, or lower scale.shrink and scale.dilation.",
        )
    return scale
