"""Finds the settings that two arms differ in but that no traffic met, for `batch.compare`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from testbed.results.summary import Summary
from testbed.scenario.model import Scenario
from testbed.scenario.policy import SETTINGS, Setting
from testbed.scenario.sites import ROLE_BLOCKS
from testbed.support.units import roughly

if TYPE_CHECKING:
    import pandas as pd

_OTHER_TIMEOUT = 1.1
_RULES: dict[tuple[str, ...], tuple[str, str]] = {
    ("policy", "edge"): ("edge", "no packet matched a rule"),
    ("policy", "domains"): ("blocked", "no packet was blocked"),
}


def differences(a: Scenario, b: Scenario) -> dict[tuple[str, ...], tuple[object, object]]:
    """Give the path of each key in which two scenarios differ, with its value in each or None.

    A path goes down to a value that both have, or to the first key that one lacks.
    """

    def walk(one: Any, other: Any, path: tuple[str, ...]) -> Iterator[Any]:
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            for key in {**one, **other}:
                yield from walk(one.get(key), other.get(key), (*path, key))
        elif one != other:
            yield path, (one, other)

    first, second = (
        each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in (a, b)
    )
    return dict(walk(first, second, ()))


def other_timeouts(a: "pd.DataFrame", b: "pd.DataFrame", arm: str) -> Iterator[str]:
    """Warn of workloads that waited out timeouts of another length, given both arms' `flows`."""
    one, other = (rows.groupby("workload")[["timeouts", "timeout_s"]].max() for rows in (a, b))
    for name in one.index.intersection(other.index):
        counts, (before, after) = zip(one.loc[name], other.loc[name], strict=True)
        if any(counts) and abs(math.log(after / before)) > math.log(_OTHER_TIMEOUT):
            yield (
                f"{name} waited out timeouts, of {roughly(before, 's')} in the first arm and "
                f"{roughly(after, 's')} under {arm}. Unless you set them, they follow the policy, "
                "as a real NIC's do not. To leave that out, set one timeout that suits both."
            )


def moved_senders(a: Summary, b: Summary, arm: str) -> Iterator[str]:
    """Yield a warning for each workload whose DSCP differs between two runs.

    A workload follows its class to a new DSCP, and real hosts do not.
    """
    for name, before in a.workloads.items():
        if (after := b.workloads.get(name, before)).dscp != before.dscp:
            yield (
                f"Under {arm}, {name} sends with DSCP {after.dscp} and not {before.dscp}, so "
                "the verdict holds only if the real senders change too. To test the switches "
                f"alone, add --set workloads.{name}.dscp=NUMBER."
            )


def find(
    changed: Sequence[tuple[str, ...]], queues: "pd.DataFrame", rules: "pd.DataFrame"
) -> Iterator[str]:
    """Yield a warning for each changed setting that no traffic met.

    `queues` and `rules` are the tables of every run of both arms.
    """
    for path in changed:
        kind, meaning = _RULES.get(path[:2], (None, ""))
        if kind and not (rules["kind"] == kind).any():
            yield f"No traffic met {'.'.join(path)}: {meaning}."
        if path[:2] != ("policy", "classes") or len(path) < 4:
            continue
        own, keys = queues[queues["class"] == path[2]], path[3:]
        if keys[0] == "dci":
            own, keys = own[own["role"] == "dci"], keys[1:]
        elif keys[0] in ROLE_BLOCKS:
            keys = keys[1:]
        setting = SETTINGS.get(keys[0] if keys else "", Setting())
        counters, meaning = list(setting.shown_by), setting.if_unmet
        if not own["packets"].any():
            yield f"No traffic met {'.'.join(path)}: that class carried nothing there."
        elif counters and not own[counters].any(axis=None):
            yield f"No traffic met {'.'.join(path)}: {meaning}."
