"""Turning SONiC's tables into a policy file. `interop.verbs.import_sonic` calls this."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.interop import policy_text
from testbed.interop.sonic import port_settings
from testbed.interop.sonic.config_db import ConfigDb
from testbed.interop.sonic.port_settings import QueueSettings, SonicPort
from testbed.support.units import exactly

_UNMODELLED = {
    "PFC_WD": ". Our watchdog reports storms, and never drops to end one",
    "ACL_RULE": ", and any re-marking that it does",
    "POLICER": "",
    "TC_TO_DSCP_MAP": "",
    "TC_TO_DOT1P_MAP": "",
    "DSCP_TO_FC_MAP": "",
    "MPLS_TC_TO_TC_MAP": "",
    "SWITCH_TRIMMING": "",
    "BUFFER_PORT_INGRESS_PROFILE_LIST": ", which limits a whole port",
    "BUFFER_PORT_EGRESS_PROFILE_LIST": ", which limits a whole port",
    "DEFAULT_LOSSLESS_BUFFER_PARAMETER": ", from which the switch works out its own profiles",
    "LOSSLESS_TRAFFIC_PATTERN": ", from which the switch works out its own headroom",
}
"""The tables that bear on QoS and that a policy cannot express, with what to add to their note."""


def convert(
    files: Sequence[Path],
    port: str | None,
    names: Mapping[str, int],
    dci_port: str | None,
    dci_files: Sequence[Path],
) -> tuple[str, list[str]]:
    """Give a port's settings as a policy in YAML, and notes on what was assumed or left out."""
    config = ConfigDb.read(files)
    inside, alike = port_settings.choose(config, port)
    how = "" if port else ", the commonest"
    notes = [f"The settings are those of {inside.name}{how}. Ports that have them: {len(alike)}."]
    if others := [name for name in config.ports("PORT_QOS_MAP") if name not in (*alike, dci_port)]:
        notes.append(f"Left out: the other settings of {', '.join(others)}.")
    if chips := config.other_chips():
        notes.append(f"Left out: the ports of the chassis's other ASICs, {', '.join(chips)}.")
    notes += inside.notes + list(_left_out(config, inside))
    queues = dict(inside.settings.queues)

    policy: dict[str, Any] = {}
    pool = inside.settings.pool
    policy |= {"shared_buffer": exactly(pool, "B")} if pool else {}
    # Among strict queues the highest goes first, and among strict classes the first listed.
    classes = {number: _keys(queues[number]) for number in sorted(queues, reverse=True)}
    if dci_port or dci_files:
        outside, _ = port_settings.choose(
            ConfigDb.read(dci_files) if dci_files else config, dci_port
        )
        notes += [f"The DCI settings are those of {outside.name}.", *outside.notes]
        notes += _add_dci_blocks(classes, inside, outside)
        if pool and outside.settings.pool not in (None, pool):
            own = dict.fromkeys(("leaf", "spine", "switch"), policy["shared_buffer"])
            policy["shared_buffer"] = own | {"border": exactly(outside.settings.pool or 0, "B")}
    dscps = {number: queue.dscp for number, queue in queues.items()}
    text = policy_text.write(policy, classes, dscps, names, config.origin)
    return text, list(dict.fromkeys(notes))


def _left_out(config: ConfigDb, port: SonicPort) -> Iterator[str]:
    yield from (
        f"Left out: {name}{why}." for name, why in _UNMODELLED.items() if config.table(name)
    )
    if port.classifies_by_dscp and config.table("DOT1P_TO_TC_MAP"):
        yield "Left out: DOT1P_TO_TC_MAP."
    pauses = config.table("MAP_PFC_PRIORITY_TO_QUEUE").values()
    if any(str(priority) != str(queue) for each in pauses for priority, queue in each.items()):
        yield "Left out: MAP_PFC_PRIORITY_TO_QUEUE. A pause stops the queue of its own traffic."


def _keys(queue: QueueSettings) -> dict[str, Any]:
    cable = None if queue.cable_m is None else f"{queue.cable_m:g}m"
    keys = {
        "strict": queue.weight is None,
        "weight": queue.weight,
        "cap": queue.cap and exactly(8 * queue.cap, "bps"),
        "ecn": policy_text.ramp(queue.ecn),
        "wred": policy_text.ramp(queue.wred),
        "pfc": queue.pfc,
        "headroom": cable if queue.headroom is None else f"{queue.headroom}B",
        "alpha": queue.alpha != 1 and (int(queue.alpha) or f"1/{1 / queue.alpha:g}"),
        "reserve": queue.reserve and f"{queue.reserve}B",
        "buffer": queue.ceiling and f"{queue.ceiling}B",
    }
    return {key: value for key, value in keys.items() if value}


def _add_dci_blocks(
    classes: dict[int, dict[str, Any]], inside: SonicPort, outside: SonicPort
) -> list[str]:
    notes = []
    maps = ({n: queue.dscp for n, queue in port.settings.queues} for port in (inside, outside))
    if next(maps) != next(maps):
        notes.append(f"Left out: the DSCP map of {outside.name}. A policy has one for all ports.")
    there = {number: _keys(outside.queue(number)) for number in classes}
    return notes + policy_text.add_dci_blocks(classes, there, outside.name)
