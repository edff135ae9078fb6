"""The harder conditions under which a change is compared again: a circuit lost, and more load."""

from typing import NamedTuple

from testbed.interop.request.tested import TestedChange
from testbed.scenario.load import in_one_line


class Stress(NamedTuple):
    """A condition, and the keys that bring it about."""

    name: str
    folder: str
    how: str
    """A sentence on what was done, or on why nothing could be if there are no `settings`."""
    settings: dict[str, str]


def circuit_lost(tested: TestedChange) -> Stress:
    """Take away the busiest circuit from the start, or half the rate of a DCI's only one."""
    own = Stress("A circuit lost", "circuit-lost", "", {})
    queues = tested.today_run.queues.dropna(subset=["dci", "circuit"])
    loads = queues[queues["bytes"] > 0].groupby(["dci", "circuit"], as_index=False)[["bytes"]].sum()
    if loads.empty:
        return own._replace(how="No traffic crosses a DCI.")
    busiest = loads.sort_values("bytes", kind="stable", ascending=False).iloc[0]
    dci, events = busiest["dci"], tested.today.events
    if _changes(tested, "events", f"dci.{dci}.circuits"):
        return own._replace(how="The change itself alters the events or the circuits.")
    if any(f"{each.target}/".startswith(f"dci/{dci}/") for each in events if not each.policy):
        return own._replace(how=f"The scenario's own events already act on {dci}.")
    if tested.today.dci[dci].circuits > 1:
        event = {"at": 0, "fail": f"dci/{dci}/{int(busiest['circuit'])}"}
        how = f"{event['fail']}, the busiest circuit, is down from the start."
    else:
        event = {"at": 0, "degrade": f"dci/{dci}", "rate": "50%"}
        how = f"{dci} has only one circuit, so it loses half its rate instead."
    earlier = [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in events]
    settings = {"events": in_one_line([event, *earlier])}
    if "fail" in event and not (events or _changes(tested, "detection")):
        settings["detection"] = "0"  # or the first packets' timeouts would decide the result
    return own._replace(how=how, settings=settings)


def more_load(tested: TestedChange) -> Stress:
    """Double what each workload sends, as far as its keys allow."""
    settings = {
        f"workloads.{name}.{key}": str(value)
        for name, workload in tested.today.workloads.items()
        for key, value in workload.twice_the_load().items()
        if not _changes(tested, f"workloads.{name}.{key}")
    }
    said = ", ".join(f"{key.removeprefix('workloads.')} is {settings[key]}" for key in settings)
    how = f"{said}." if settings else "No workload has a size or a rate to double."
    return Stress("Twice the load", "more-load", how, settings)


def _changes(tested: TestedChange, *keys: str) -> bool:
    """Say whether the change sets one of these keys, a block around it, or a key within it."""
    pairs = ((f"{key}.", f"{each.key}.") for key in keys for each in tested.keys)
    return any(one.startswith(other) or other.startswith(one) for one, other in pairs)
