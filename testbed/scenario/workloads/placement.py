"""Which GPU each rank of each job is on. `Scenario.ranks` calls this."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from testbed.scenario.endpoints import Gpu, Sites, select
from testbed.scenario.problems import KeyPath, Problem


class RankRequest(NamedTuple):
    """The GPUs that a job asks for: by name, or as a number of those that are free `within`."""

    ranks: list[str] | int
    within: list[str] | None
    placement: str | None


def place(
    jobs: Mapping[str, RankRequest], sites: Sites, seeds: Mapping[str, str]
) -> dict[str, list[Gpu]]:
    """Give the GPU of each rank of each job.

    Jobs that name their GPUs get them. Those that give a number take what is still free.
    """
    placed: dict[str, list[Gpu]] = {}
    for name, job in sorted(jobs.items(), key=lambda entry: isinstance(entry[1].ranks, int)):
        path = ("workloads", name, "ranks")
        if isinstance(job.ranks, int):
            pool = _listed(job.within or ["all"], sites, ("workloads", name, "within"))
            taken = {gpu for gpus in placed.values() for gpu in gpus}
            free, count = [gpu for gpu in pool if gpu not in taken], job.ranks
            if count > len(pool):
                cause = f"there are {count} ranks for {len(pool)} GPUs"
                raise Problem(path, cause, "Use fewer ranks, or more servers.")
            if count > len(free):
                cause = f"there are {count} ranks, and other jobs leave {len(free)} GPUs free"
                raise Problem(path, cause, "Use fewer ranks, or list the GPUs to share them.")
        else:
            free = _listed(job.ranks, sites, path)
            count = len(free)
        if count < 2:
            raise Problem(path, "a job needs two ranks or more", "Name more GPUs.")
        placed[name] = _ordered(free, job.placement, sites, f"{seeds[name]}/ranks")[:count]
    return placed


def _listed(names: list[str], sites: Sites, path: KeyPath) -> list[Gpu]:
    if [name.lower() for name in names] == ["all"] and names[0] not in sites:
        names = list(sites)
    named_by: dict[Gpu, str] = {}
    for index, name in enumerate(names):
        selection = select(name, sites, (*path, index), whole_server=True)
        if selection.group:
            raise Problem((*path, index), f"'{name}' has no GPUs", "Name servers or GPUs.")
        for gpu in selection.each_gpu():
            if gpu in named_by:
                cause = f"'{named_by[gpu]}' and '{name}' share a GPU"
                raise Problem((*path, index), cause, "List each GPU once.")
            named_by[gpu] = name
    return list(named_by)


def _ordered(gpus: list[Gpu], placement: str | None, sites: Sites, seed: str) -> list[Gpu]:
    if placement in (None, "listed"):
        return gpus
    order = {name: index for index, name in enumerate(sites)}
    packed = sorted(gpus, key=lambda gpu: (order[gpu.site], gpu.server, gpu.gpu))
    if placement == "random":
        random.Random(seed).shuffle(packed)
    if placement == "scattered":
        return _in_turn(_in_turn(packed, lambda gpu: gpu[:2]), lambda gpu: gpu.site)
    return packed


def _in_turn(gpus: list[Gpu], key: Callable[[Gpu], Hashable]) -> list[Gpu]:
    groups = defaultdict(list)
    for gpu in gpus:
        groups[key(gpu)].append(gpu)
    return [gpu for turn in itertools.zip_longest(*groups.values()) for gpu in turn if gpu]
