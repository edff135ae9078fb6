"""What importing and exporting have in common, whoever made the switch.

A switch knows its queues by number, and a policy its classes by name.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from testbed.scenario.load import read_policy
from testbed.scenario.policy import DEFAULT_CLASS, MOST_CLASSES, Policy
from testbed.support.errors import InputError

ClassKeys = dict[int, dict[str, Any]]
"""The keys of each queue's class, from the highest queue down, which is how strict ones go."""

_WHEN_ABSENT = {"ecn": "off", "wred": "off", "pfc": False, "alpha": 1, "reserve": "0B"}


def write(
    top: Mapping[str, Any],
    classes: ClassKeys,
    dscps: Mapping[int, Sequence[int]],
    names: Mapping[str, int],
    origin: str,
) -> str:
    """Give a policy in YAML, with the keys in `top` and a class for each queue."""
    name_of, policy = _names(dscps, names), {"version": 1, **top, "classes": {}}
    for number, keys in classes.items():
        dscp = dscps[number][: 1 if name_of[number] == DEFAULT_CLASS else None]
        entry = CommentedMap({"queue": number, "dscp": list(dscp) if dscp[1:] else dscp[0], **keys})
        entry.fa.set_flow_style()
        policy["classes"][name_of[number]] = entry
    try:
        read_policy(policy)
    except InputError as error:
        raise InputError(f"{origin}: it does not make a valid policy. {error}") from None
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.dump(policy, text)
    return text.getvalue()


def ramp(own: tuple[int, int, float] | None) -> dict[str, str] | None:
    """Give the keys of an ECN or WRED ramp, from its two thresholds and its percentage."""
    return own and {"min": f"{own[0]}B", "max": f"{own[1]}B", "probability": f"{own[2]}%"}


def add_dci_blocks(classes: ClassKeys, outside: ClassKeys, port: str) -> list[str]:
    """Give each class a `dci` block of what differs on this port. List what no block can say."""
    notes: list[str] = []
    for number, keys in classes.items():
        other = outside[number]
        block = {key: value for key, value in other.items() if keys.get(key) != value}
        gone = [key for key in keys if key not in other]
        block |= {key: _WHEN_ABSENT[key] for key in gone if key in _WHEN_ABSENT}
        notes += (
            f"Left out: that queue {number} has no {key} on {port}."
            for key in gone
            if key in ("cap", "buffer")
        )
        keys |= {"dci": block} if block else {}
    return notes


def _names(dscps: Mapping[int, Sequence[int]], given: Mapping[str, int]) -> dict[int, str]:
    names = {number: f"queue{number}" for number in dscps}
    if DEFAULT_CLASS not in given:
        names[max(dscps, key=lambda number: len(dscps[number]))] = DEFAULT_CLASS
    for name, number in given.items():
        if number not in dscps:
            used = ", ".join(map(str, dscps))
            raise InputError(
                f"--class {name}={number}: no DSCP leads there. The queues are {used}."
            )
        names[number] = name
    if len(set(given.values())) < len(given) or len(set(names.values())) < len(names):
        raise InputError("--class: each queue takes one name, and each name one queue.")
    return names


def queue_numbers(policy: Policy, now: Mapping[int, int]) -> dict[str, int]:
    """Give each class a queue: its own `queue`, else the one that its DSCP has `now`, else any.

    A strict class that names no queue gets the highest free one.
    """
    numbers = {
        name: entry.queue for name, entry in policy.classes.items() if entry.queue is not None
    }
    rest = sorted(policy.classes, key=lambda name: name != DEFAULT_CLASS)
    for name in (name for name in rest if name not in numbers):
        entry = policy.classes[name]
        free = [number for number in range(MOST_CLASSES) if number not in numbers.values()]
        kept = now[entry.dscp[0]] in free and not entry.strict
        numbers[name] = now[entry.dscp[0]] if kept else free[-1 if entry.strict else 0]
    strict = [numbers[name] for name, entry in policy.classes.items() if entry.strict]
    if strict != sorted(strict, reverse=True):
        raise InputError(
            "Among strict classes the first listed goes first, but on the switch the highest queue "
            "does. List them from the highest queue down, or change their queues."
        )
    return numbers
