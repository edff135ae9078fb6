"""Weighs what a workload would gain by going first against what the others on its port would lose.

`diagnosis.summary` works it out for each finding, and `diagnosis.advice` heeds it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from testbed.diagnosis.causes import Finding
from testbed.diagnosis.history import History

_BEARABLE = 0.05
"""The share of its time that any workload may be asked to give up."""
_CLEARLY = 2


class Stakes(NamedTuple):
    """The other workload whose loss matters most."""

    loser: str
    loss_s: float
    outweighs: bool
    """True if that loss, or another's, matters more than the gain."""


def weigh(
    history: History, name: str, finding: Finding, lengths: Mapping[str, int]
) -> Stakes | None:
    """Give what is at stake, or None if the port has no other workload to lose anything.

    `lengths` has the time of each workload's slowest iteration, flow or request. GPUs sit idle
    while a job with ranks waits, so such a job comes before any other. Between equals, the gain
    must clearly be the larger share of its workload's time.
    """
    costs = dict(finding.bystanders)
    if finding.rival is not None:  # a job that was starved sent little, but will take all it lost
        rival = history.streams[finding.rival][0].workload
        costs[rival] = max(costs.get(rival, 0), finding.time)
    losses = {
        other: cost / max(lengths[other], 1) for other, cost in costs.items() if other in lengths
    }
    if not losses:
        return None
    gain, has_ranks = finding.time / max(lengths[name], 1), bool(history.jobs[name].places)

    def outweighs(other: str) -> bool:
        theirs = bool(history.jobs[other].places)
        return losses[other] > _BEARABLE and (theirs, losses[other]) > (has_ranks, gain / _CLEARLY)

    loser = max(losses, key=lambda other: (outweighs(other), costs[other]))
    return Stakes(loser, history.plan.scale.to_seconds(costs[loser]), outweighs(loser))
