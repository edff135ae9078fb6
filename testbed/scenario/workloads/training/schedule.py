"""The order of a pipeline's passes: one-forward-one-backward, plain or interleaved as Megatron's.

`training.iteration` follows it, and `training.memory` counts the passes that are under way.
"""

from typing import NamedTuple


class Pass(NamedTuple):
    """One microbatch going one way through one virtual stage."""

    forward: bool
    microbatch: int
    chunk: int
    """The number of the virtual stage. It is on the stage `chunk % pp`."""

    def next(self, way: int = 1) -> "Pass":
        """Give the pass that takes this one's output, or with -1 the one that feeds it."""
        return self._replace(chunk=self.chunk + (way if self.forward else -way))


def warm_up(stage: int, pp: int, vp: int, microbatches: int) -> int:
    """Give the number of forward passes that a stage makes before it begins to alternate."""
    ahead = pp - 1 - stage
    return min(ahead if vp == 1 else 2 * ahead + (vp - 1) * pp, microbatches * vp)


def of_stage(stage: int, pp: int, vp: int, microbatches: int) -> list[Pass]:
    """List a stage's passes. Microbatches go through each virtual stage in groups of `pp`."""

    def nth(number: int, *, forward: bool) -> Pass:
        group, within = divmod(number, pp * vp)
        turn, member = divmod(within, pp)
        return Pass(forward, group * pp + member, (turn if forward else vp - 1 - turn) * pp + stage)

    total, ahead = microbatches * vp, warm_up(stage, pp, vp, microbatches)
    passes = [nth(number, forward=True) for number in range(ahead)]
    for number in range(total):
        if number + ahead < total:
            passes.append(nth(number + ahead, forward=True))
        passes.append(nth(number, forward=False))
    return passes
