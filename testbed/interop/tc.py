"""A policy as `tc` commands for one Linux interface: the tree that stock queues use in the lab.

`interop.verbs.export_tc` calls this.
"""

import math
import re
import shlex
from collections.abc import Iterator

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import Port
from testbed.contract.scale import Scale
from testbed.lab.queues import stock
from testbed.linux.qdiscs import Bfifo, Htb, HtbClass, Red
from testbed.linux.tc import ROOT, Element
from testbed.planner import backends, classes
from testbed.planner.port_kinds import PortKind
from testbed.planner.ports import PortPlanner
from testbed.scenario.load import Source, around_policy
from testbed.scenario.policy import DEFAULT_CLASS
from testbed.support.errors import InputError

_TIMER_SLACK_S = 1e-3  # a real machine's timers are far later than the guest's
_FLAGS = {"sites.site.nic": "--rate", "sites.site.buffer": "--buffer", "mtu": "--mtu"}
_OWN_SETTING = re.compile(rf"--set ({'|'.join(_FLAGS)})=.*?: \1")


def script(
    policy: Source, device: str, rate: str, buffer: str, mtu: int, warnings: list[str]
) -> str:
    """Write the shell script that puts the policy on `device`, and add to `warnings`."""
    if not (device.isprintable() and re.fullmatch(r"(?!\.\.?$)[^\s/:]{1,127}", device)):
        raise InputError(f"--dev: {device!r} cannot name an interface. Write one such as eth0.")
    draft = around_policy(policy, {"sites.site.nic": rate, "sites.site.buffer": buffer, "mtu": mtu})
    try:
        scenario, scale = draft.validate(), Scale(1, 1)
    except InputError as error:
        raise InputError(_OWN_SETTING.sub(lambda found: _FLAGS[found[1]], str(error))) from None
    if beyond := backends.beyond_stock(scenario) + scenario.policy.controller_keys:
        raise InputError(f"Stock Linux queues cannot do {', '.join(beyond)}. Remove those keys.")
    kind = PortKind("site", "switch", scenario.sites["site"].nic)
    with draft.blame():
        known = classes.assign(scenario, classes.dscps(scenario), [])
        queues = PortPlanner(scenario, known, scale, kind, set(known.by_name), []).queues()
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
            yield f"avpkt {frame_bytes} burst {max(math.ceil(red.min / frame_bytes), 1)}"
            yield f"probability {red.max_p / 2**32:.9f} bandwidth {8 * port.rate}bit ecn nodrop"
