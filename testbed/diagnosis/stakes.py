"""Weighs what a workload would gain by going first against what the others on its port would lose.

`diagnosis.summary` works it out for each finding, and `diagnosis.advice` heeds it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from testbed.diagnosis.causes import Finding
from testbed.diagnosis.history import History

_BEARABLE = 0.05
"""The share of its time that any workload may be asked to give up."""


class Stakes(NamedTuple):
    """The other workload that would lose the largest share of its time."""

    loser: str
    loss_s: float
    outweighs: bool
    """True if that loss, or another's, matters more than the gain."""


def weigh(
    history: History, name: str, finding: Finding, lengths: Mapping[str, int]
) -> Stakes | None:
    """Give what is at stake, or None if the port has no other workload to lose anything.

    `lengths` has the time of each workload's slowest iteration, flow or request. GPUs sit idle
    while a job with ranks waits, so such a job comes before any other. Between equals, the larger
    share of its own time decides.
    """
    losses = {
        other: time / max(lengths[other], 1)
        for other, time in finding.bystanders.items()
        if other in lengths
    }
    if not losses:
        return None
    gain, has_ranks = finding.time / max(lengths[name], 1), bool(history.jobs[name].places)

    def outweighs(other: str) -> bool:
        theirs = bool(history.jobs[other].places)
        return losses[other] > _BEARABLE and (theirs, losses[other]) > (has_ranks, gain)

    loser = max(losses, key=lambda other: (outweighs(other), losses[other]))
    return Stakes(loser, history.plan.scale.to_seconds(finding.bystanders[loser]), outweighs(loser))
