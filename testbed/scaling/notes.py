"""Saying in a few lines what a scaled-down run kept of its scenario, and what it could not.

`scaling.choice` calls `summary`, and the CLI and the report print it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from testbed.planner.outline import RAISE_SHRINK
from testbed.scaling.smaller import SmallerCluster
from testbed.scenario.model import Scenario
from testbed.scenario.scaling_summary import ScalingSummary

LOWER_SHRINK = "Lower scale.shrink"
_NOTABLE = 0.02
_FIGURE = re.compile(r"\d[\d.e-]*")
_PARTICULARS = re.compile(rf"on \S+ \S+ ports|{_FIGURE.pattern}")
_SHORTEN = (
    "A larger shrink would leave too few packets in its buffers or messages. To make it shorter, "
    "send less, such as with a smaller batch."
)


def of_a_chosen_shrink(warnings: Sequence[str]) -> list[str]:
    """Keep the strictest of the warnings of each kind, and never advise both ways."""
    alike = defaultdict[str, list[str]](list)
    for warning in warnings:
        kind = _PARTICULARS.sub("", warning) if LOWER_SHRINK in warning else warning
        alike[kind].append(warning)
    return [
        (min(own, key=_advised_shrink) if own[1:] else own[0]).replace(RAISE_SHRINK, _SHORTEN)
        for own in alike.values()
    ]


def _advised_shrink(warning: str) -> float:
    return float(_FIGURE.findall(warning)[-1])


def summary(
    whole: Scenario, cluster: SmallerCluster | None, folds: Mapping[str, int], shrink: float
) -> ScalingSummary:
    """Describe a choice. `cluster` is None if all GPUs are emulated."""
    sites, folded = whole.sites, {name: fold for name, fold in folds.items() if fold}
    subset = cluster.trial.subset if cluster else None
    kept = [*_kept(whole, cluster)] if cluster else []
    kept += (
        f"{name} takes {f'up to {fold} layers' if fold > 1 else 'a layer'} in one step, whose like "
        "calls go as one. Calls inside a server are measured a few times, and then repeated."
        for name, fold in folded.items()
    )
    if whole.chooses_shrink and shrink > 1:
        kept.append(f"A packet stands for {shrink:g}, which keeps each buffer's ratio to its BDP.")
    return ScalingSummary(
        gpus=sum(site.servers * site.gpus for site in sites.values()),
        servers=subset.servers if subset else {},
        rails=subset.rails if subset else {},
        dci_factor=cluster.trial.dci_factor if cluster else 1,
        layers_a_step=folded,
        kept=kept,
        not_kept=[*_not_kept(whole, cluster)] if cluster else [],
    )


def _kept(whole: Scenario, cluster: SmallerCluster) -> Iterator[str]:
    trial, subset = cluster.trial, cluster.trial.subset
    shapes: dict[str, list[str]] = {}
    for name, site in whole.sites.items():
        servers, rails = len(subset.servers[name]), len(subset.rails[name])
        shape = f"{servers} of {site.servers:,} servers with {rails} of {site.gpus} GPUs"
        shapes.setdefault(shape, []).append(name)
    places = "; ".join(
        f"{shape} in {', '.join(names[:-1]) + ' and ' if names[1:] else ''}{names[-1]}"
        for shape, names in shapes.items()
    )
    yield f"It emulates {len(subset)} of {len(subset) * trial.gpu_factor:,.0f} GPUs: {places}."
    yield "Each NIC, NVLink and connection has its full load, as in the whole cluster."
    for name, dci in whole.dci.items():
        circuits = cluster.circuits[name]
        some = f", on {circuits} of its {dci.circuits} circuits" * (circuits < dci.circuits)
        if abs(trial.dci_factor - 1) < _NOTABLE:
            yield f"The DCI {name} has all its traffic, at its own rate."
        else:
            yield (
                f"The DCI {name} has 1/{trial.dci_factor:.3g} of its traffic, rate and buffer"
                f"{some}, so its load and its buffer over BDP are kept."
            )


def _not_kept(whole: Scenario, cluster: SmallerCluster) -> Iterator[str]:
    trial = cluster.trial
    likes = [use.like for use in trial.uses if use.like.part.servers < use.like.whole.servers]
    if likes:
        like = max(likes, key=lambda each: (bool(each.whole.crossing), each.whole.servers))
        yield (
            f"A group of {like.whole.servers:,} servers has {like.part.servers}, so its ring is "
            "shorter and its tree shallower."
        )
    for name, dci in whole.dci.items():
        fewer = trial.dci_factor * cluster.circuits[name] / dci.circuits / cluster.streams
        if fewer > 1.5 and dci.circuits > 1:
            yield f"Each circuit of {name} has {fewer:.3g} times fewer flows, so ECMP is less even."
        elif fewer > 1.5:
            yield f"{name} has {fewer:.3g} times fewer flows, each with its own share of the rate."
        elif cluster.circuits[name] < dci.circuits:
            yield f"With fewer circuits, the busiest of {name} is a little nearer to the mean."
    if trial.dci_error > _NOTABLE:
        yield f"{trial.dci_error:.0%} of the bytes between sites belong to the wrong calls."
    for name, factor in trial.unlike_rivals.items():
        if abs(factor - 1) > _NOTABLE:
            yield f"{name} has its share of the bytes, in {factor:.3g} times its share of flows."
    for name in whole.ranks:
        if getattr(whole.workloads[name], "jitter", 0):
            yield f"The jitter of {name} is drawn for fewer ranks, whose slowest is quicker."
