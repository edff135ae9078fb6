"""Which ranks of a training job work together in each kind of parallelism.

`kinds.training` makes a `Grid`, and `training.iteration` and `training.gradients` take its groups.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from testbed.contract.jobs import HashedOnce
from testbed.scenario.fields import Count, Model
from testbed.scenario.problems import Problem
from testbed.scenario.workloads.base import Context
from testbed.scenario.workloads.program import Groups


class Parallelism(Model):
    """The degrees of tensor, context, expert, pipeline and data parallelism.

    `vp` is the number of virtual stages that each rank of an interleaved pipeline has.
    """

    tp: Count = 1
    cp: Count = 1
    ep: Count = 1
    pp: Count = 1
    dp: Count | None = None
    vp: Count = 1

    @model_validator(mode="after")
    def _virtual_stages_need_a_pipeline(self) -> Self:
        if self.vp > 1 and self.pp == 1:
            raise Problem(("vp",), "there is no pipeline to interleave", "Raise pp, or remove it.")
        return self


class Grid:
    """A job's ranks in Megatron's order: tensor first, then context, expert, data and pipeline.

    With `across: dp`, each site's ranks are in that order, and hold their share of every stage.
    """

    def __init__(self, context: Context, parallel: Parallelism, across: str | None) -> None:
        """Raises a Problem if the ranks do not divide as asked."""
        self._context, self._path = context, (*context.path, "parallel")
        self.tp, self.cp, self.ep = parallel.tp, parallel.cp, parallel.ep
        self.pp, self.vp = parallel.pp, parallel.vp
        self.dp = self._replicas(parallel)
        self._sites = [gpu.site for gpu in context.gpus]
        size = len(self._sites) // self.pp
        self.stages: list[Sequence[int]] = [range(n * size, (n + 1) * size) for n in range(self.pp)]
        """The ranks of each stage of the pipeline."""
        self.stage_in_a_site = size
        """The number of neighbouring ranks that belong to one stage."""
        if across:
            self._cut(across)
        self.groups = functools.cache(self._groups)
        self.pairs = functools.cache(self._pairs)
        self.by_site = functools.cache(self._by_site)

    def _replicas(self, parallel: Parallelism) -> int:
        ranks, replica = len(self._context.gpus), self.tp * self.cp * self.pp
        if parallel.dp and parallel.dp * replica != ranks:
            cause = f"tp × cp × pp × dp is {parallel.dp * replica}, and the job has {ranks} ranks"
            raise Problem(self._path, cause, "Leave dp out, or change the ranks.")
        if ranks % replica:
            cause = f"{ranks} ranks do not divide into replicas of tp × cp × pp = {replica}"
            raise Problem(self._path, cause, "Change one of the two.")
        if ranks // replica % self.ep:
            cause = f"it does not divide dp, which is {ranks // replica}"
            raise Problem((*self._path, "ep"), cause, "Change one of the two.")
        return ranks // replica

    def _cut(self, across: str) -> None:
        if across == "pp" and self.pp == 1 and len({*self._sites}) > 1:
            advice = "Set parallel.pp, or use across: dp."
            raise Problem((*self._context.path, "across"), "there is no pipeline to cut", advice)
        ranks: dict[str, list[int]] = defaultdict(list)
        for rank, site in enumerate(self._sites):
            ranks[site].append(rank)
        unit = self.tp * self.cp * (self.pp if across == "dp" else self.dp)
        for site, own in ranks.items():
            if len(own) % unit:
                what = "replicas" if across == "dp" else "stages"
                cause = f"the {len(own)} ranks in {site} do not make whole {what} of {unit}"
                raise Problem((*self._context.path, "across"), cause, "Change parallel, or ranks.")
        if across == "dp":
            shares = [_blocks(own, len(own) // self.pp) for own in ranks.values()]
            self.stages = [HashedOnce(itertools.chain(*each)) for each in zip(*shares, strict=True)]
            self.stage_in_a_site = min(len(own[0]) for own in shares)
        else:
            self.stages = list(map(HashedOnce, _blocks([*itertools.chain(*ranks.values())], unit)))

    def _groups(self, stage: int, kind: str) -> Groups:
        """Give a stage's groups of a kind: tp, cp, ep, or the holders of `dense` or `experts`."""
        ranks, tp, replica = self.stages[stage], self.tp, self.tp * self.cp
        if kind == "dense":
            return HashedOnce(tuple(ranks[first::tp]) for first in range(tp))
        if kind == "experts":
            blocks = _blocks(ranks, replica)
            holders = ([*itertools.chain(*blocks[first :: self.ep])] for first in range(self.ep))
            return HashedOnce(tuple(own[first::tp]) for own in holders for first in range(tp))
        stride, size = {"tp": (1, tp), "cp": (tp, self.cp), "ep": (replica, self.ep)}[kind]
        blocks = _blocks(ranks, stride * size)
        return HashedOnce(tuple(own[first::stride]) for own in blocks for first in range(stride))

    def _pairs(self, sender: int, receiver: int) -> tuple[tuple[int, int], ...]:
        """Pair each rank of one stage with its like in another."""
        return HashedOnce(zip(self.stages[sender], self.stages[receiver], strict=True))

    def _by_site(self, groups: Groups) -> tuple[Groups, Groups]:
        """Split groups into their parts in each site, and those that join the parts' like ranks."""
        inside: list[Sequence[int]] = []
        between: list[Sequence[int]] = []
        for group in groups:
            parts: dict[str, list[int]] = defaultdict(list)
            for rank in group:
                parts[self._sites[rank]].append(rank)
            if len({*map(len, parts.values())}) > 1:
                cause = "hierarchical needs as many replicas in each site"
                raise Problem((*self._context.path, "algorithm"), cause, "Use another.")
            inside += map(tuple, parts.values())
            between += zip(*parts.values(), strict=True)
        return HashedOnce(inside), HashedOnce(between)


def _blocks(ranks: Sequence[int], size: int) -> list[Sequence[int]]:
    return [ranks[first : first + size] for first in range(0, len(ranks), size)]
