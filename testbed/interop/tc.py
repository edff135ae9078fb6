"""A policy as `tc` commands for one Linux interface: the tree that stock queues use in the lab.

`interop.verbs.export_tc` calls this.
"""

import math
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import Port, Queue
from testbed.contract.scale import Scale
from testbed.interop import links
from testbed.lab.queues import stock
from testbed.lab.queues.marking import red_for
from testbed.linux.qdiscs import Bfifo, Htb, HtbClass, Red
from testbed.linux.tc import ROOT, Element
from testbed.planner import backends, classes
from testbed.planner.port_kinds import blocks_of
from testbed.planner.ports import PortPlanner
from testbed.scenario.load import Draft, Source, around_policy
from testbed.scenario.model import ScaleSettings
from testbed.scenario.policy import DEFAULT_CLASS
from testbed.support.errors import InputError

_TIMER_SLACK_S = 1e-3  # a real machine's timers are far later than the guest's
_RED_FASTEST = 2**32 - 1
"""The most bytes/s that tc takes for RED's `bandwidth`, which only ages an idle queue's average."""
_LARGEST_THRESHOLD = 2**30 - 1  # the kernel keeps it in 32 bits, with room for the averaging
_STEP_MAX_P = 8  # the least that tc takes for a step, where the probability makes no difference
_FLAGS = {"nic": "--rate", "rate": "--rate", "buffer": "--buffer", "mtu": "--mtu"}
_OWN_SETTING = re.compile(
    rf"--set (?P<key>(?:[^\s=]+\.)?(?P<last>{'|'.join(_FLAGS)}))=.*?: (?P=key)"
)


class ExportedLink(NamedTuple):
    """What the user said of the interface's link. Each of these overrides the scenario's."""

    rate: str | None
    buffer: str | None
    mtu: int | None


def _on_link(
    policy: Source, draft: Draft | None, dci: str | None, link: ExportedLink
) -> tuple[Draft, str | None]:
    """Give a scenario that has this link, and the name of the DCI that it is, if it is one."""
    if draft:
        found = links.ScenarioLinks.of(draft.validate(), dci)
        dci, site = found.dci.dci if found.dci else None, found.inside.site
    elif link.rate is None:
        raise InputError("--rate: it is missing. Give the link's rate, or add --scenario.")
    else:
        draft, site = around_policy(policy, {"sites.site.buffer": "16MB", "mtu": 1500}), "site"
    at = f"dci.{dci}" if dci else f"sites.{site}"
    keys = f"{at}.{'rate' if dci else 'nic'}", f"{at}.buffer", "mtu"
    given = {key: value for key, value in zip(keys, link, strict=True) if value is not None}
    return draft.changed(given), dci


def script(
    policy: Source,
    within: Source | None,
    dci: str | None,
    device: str,
    link: ExportedLink,
    warnings: list[str],
) -> str:
    """Write the shell script that puts the policy on `device`, and add to `warnings`.

    With a scenario `within`, the device stands for the port of its DCI, if it has one.
    """
    if not (device.isprintable() and re.fullmatch(r"(?!\.\.?$)[^\s/:]{1,127}", device)):
        raise InputError(f"--dev: {device!r} cannot name an interface. Write one such as eth0.")
    try:
        draft, dci = _on_link(policy, links.draft_of(policy, within, dci), dci, link)
        scenario, scale = draft.validate(), Scale(1, 1)
    except InputError as error:
        raise InputError(
            _OWN_SETTING.sub(lambda found: _FLAGS[found["last"]], str(error))
        ) from None
    scenario, found = (
        scenario.replacing(events=[], queues=None, scale=ScaleSettings()),
        links.ScenarioLinks.of(scenario, dci),
    )
    if beyond := backends.beyond_stock(scenario) + scenario.policy.controller_keys:
        raise InputError(f"Stock Linux queues cannot do {', '.join(beyond)}. Remove those keys.")
    kind = found.dci or found.inside
    if found.dci:
        warnings.append(f"The commands are for {kind}, with the classes' dci blocks.")
    elif any(entry.dci for entry in scenario.policy.classes.values()):
        warnings.append("Left out: the dci blocks. Add --scenario to export a DCI's port.")
    given = {key for entry in scenario.policy.classes.values() for key in entry.blocks} - {"dci"}
    warnings += (
        f"Left out: the {role} blocks, which are for other ports."
        for role in sorted(given - {*blocks_of(scenario, kind)})
    )
    with draft.blame():
        known = classes.assign(scenario, classes.dscps(scenario), [])
        queues = PortPlanner(scenario, known, scale, kind, set(known.by_name), []).queues()
    for queue in queues:
        _check_red(queue)
    mtu = scenario.mtu
    warnings += (
        f"Class '{queue.name}' can never reach its ECN threshold: its share of --buffer is smaller."
        for queue in queues
        if queue.marking and queue.limit and queue.marking.min >= queue.limit
    )
    port = Port("", "", kind.role, scale.rate(kind.rate_bps), queues, FRAMING_BYTES, mtu)
    names = list(known.by_name)
    default = names.index(DEFAULT_CLASS) if DEFAULT_CLASS in names else len(names) - 1
    on = f"dev {shlex.quote(device)}"

    lines = ["#!/bin/sh", "# To undo it: tc qdisc del dev DEVICE root", "set -e"]
    for element in stock.port_elements(port, 0, default, scenario.frame_bytes):
        what = "class add" if element.is_class else "qdisc add"
        lines.append(f"tc {what} {on} {' '.join(_words(element, port, scenario.frame_bytes))}")
    for index, entry in enumerate(known.by_name.values()):
        lines += (
            f"tc filter add {on} parent 1: protocol ip prio 1 u32 "
            f"match ip dsfield {dscp << 2:#04x} 0xfc flowid {_name(stock.class_id(index))}"
            for dscp in entry.dscp
        )
    return "\n".join(lines) + "\n"


def _check_red(queue: Queue) -> None:
    """Refuse a ramp that tc or the kernel would."""
    if not (ramp := queue.marking) or not queue.limit:
        return
    if (red := red_for(ramp, queue.limit)).max > _LARGEST_THRESHOLD:
        cause = "RED takes thresholds of at most 1 GiB. Lower them"
    elif max(red.max_p, _STEP_MAX_P) <= 2 * (red.max - red.min):
        least = f"{100 * 6 * (red.max - red.min) / 2**32:.3g}%"
        cause = f"tc cannot express so gentle a ramp. Make its probability at least {least}"
    else:
        return
    raise InputError(f"The ecn of class '{queue.name}' cannot be exported: {cause}.")


def _name(handle: int) -> str:
    return f"{handle >> 16:x}:{handle & 0xFFFF:x}"


def _words(element: Element, port: Port, frame_bytes: int) -> Iterator[str]:
    yield "root" if element.parent == ROOT else f"parent {_name(element.parent)}"
    yield (
        f"classid {_name(element.handle)}"
        if element.is_class
        else f"handle {element.handle >> 16:x}:"
    )
    match element.options:
        case Htb(default_class=default):
            yield f"htb default {default:x}"
        case HtbClass() as shaped:
            ceiling = min(shaped.ceiling, port.rate)
            burst = max(round(ceiling * _TIMER_SLACK_S), frame_bytes)
            yield f"htb rate {8 * shaped.rate}bit ceil {8 * ceiling}bit"
            yield f"burst {burst if shaped.rate > 1 else 1} cburst {burst}"
            yield f"overhead {shaped.overhead} quantum {shaped.quantum} prio {shaped.priority}"
        case Bfifo(limit=limit):
            yield f"bfifo limit {limit}"
        case Red() as red:  # this burst gives the least averaging that tc can ask for
            yield f"red limit {red.limit} min {max(red.min, 1)} max {max(red.max, red.min + 2)}"
            packet = frame_bytes if red.min > 16 * frame_bytes else max(red.min, 1)
            yield f"avpkt {packet} burst {max(math.ceil(red.min / packet), 1)}"
            yield f"probability {max(red.max_p, _STEP_MAX_P) / 2**32:.12f}"
            yield f"bandwidth {8 * min(port.rate, _RED_FASTEST)}bit ecn nodrop"
