"""Turning a policy into SONiC's tables, or into a patch of the user's own tables.

`interop.verbs.export_sonic` calls this.
"""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.interop import policy_text
from testbed.interop.sonic import effects as sonic_effects
from testbed.interop.sonic import port_settings, updater
from testbed.interop.sonic.config_db import Cell, Changes, ConfigDb, json_patch
from testbed.interop.sonic.port_settings import (
    LARGEST_ALPHA,
    LEAST_CIR,
    QueueSettings,
    Ramp,
    SonicPort,
    side_of,
)
from testbed.scenario.policy import DEFAULT_CLASS, MOST_CLASSES, Ecn, Policy, Treatment
from testbed.support.errors import InputError
from testbed.support.units import Amount

_OWN = "fabriclab"
_HEAVIEST = 100
_BUFFER_FIELDS = ("alpha", "reserve", "ceiling")

Wanted = dict[int, QueueSettings]
"""The settings that a policy asks of one port's queues, by queue number."""


def tables(
    policy: Policy, ports: Sequence[str], dci_ports: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """Give fresh QoS tables that put the policy on these ports, and notes on what was left out."""
    for port in (*ports, *dci_ports):
        if not re.fullmatch(r"[A-Za-z][\w./:-]*", port, re.ASCII):
            raise InputError(f"'{port}' is not the name of a port. Write one such as Ethernet0.")
    same = {str(number): str(number) for number in range(MOST_CLASSES)}
    maps = dict.fromkeys(("dscp_to_tc_map", "tc_to_queue_map", "tc_to_pg_map"), _OWN)
    base: dict[str, Any] = {
        "DSCP_TO_TC_MAP": {_OWN: dict.fromkeys(map(str, range(64)), "0")},
        "TC_TO_QUEUE_MAP": {_OWN: same},
        "TC_TO_PRIORITY_GROUP_MAP": {_OWN: dict(same)},
        "PORT_QOS_MAP": {port: dict(maps) for port in (*ports, *dci_ports)},
    }
    if pool := _pool_bytes(policy):
        base["BUFFER_POOL"] = {
            f"{side}_pool": {"type": side, "mode": "dynamic", "size": str(pool)}
            for side in ("ingress", "egress")
        }
    config = ConfigDb(base, "the policy")
    return config.tables, _apply(config, policy, ports, dci_ports)


def patch(
    policy: Policy, files: Sequence[Path], ports: Sequence[str], dci_ports: Sequence[str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, list[str]], list[str]]:
    """Give the JSON Patch that puts the policy on the configuration in `files`.

    It is followed by its rollback, its effects with the ports that get each, and notes.
    """
    old = ConfigDb.read(files)
    for name in (*ports, *dci_ports):
        port_settings.choose(old, name)
    ports = ports or [port for port in port_settings.choose(old, None)[1] if port not in dci_ports]
    if not all(SonicPort(old, name).classifies_by_dscp for name in (*ports, *dci_ports)):
        raise InputError(
            f"{old.origin}: a patch needs the ports' DSCP_TO_TC_MAP, since a policy classifies by "
            "DSCP. Name the QoS file that has one too."
        )
    new = ConfigDb(copy.deepcopy(old.tables), old.origin)
    notes = _apply(new, policy, ports, dci_ports)
    if left := [name for name in old.ports("PORT_QOS_MAP") if name not in (*ports, *dci_ports)]:
        notes.append(
            f"The lab applies a policy to every port, but this patch leaves out {', '.join(left)}."
        )
    if len({SonicPort(old, name).settings for name in ports}) > 1:
        notes.append(
            "These ports are not set alike today, and each gets the whole policy. To keep what "
            "differs, import, change and export each kind of port by itself."
        )
    effects = sonic_effects.effects(old, new)
    if any(effect.startswith("DSCP") for effect in effects):
        notes.append("Some DSCPs change queue. Senders that should keep theirs must change DSCP.")
    notes += updater.notes_on_old_releases(old.tables, new.tables)
    there, back = json_patch(old.tables, new.tables), json_patch(new.tables, old.tables)
    return list(there), list(back), effects, notes


def _apply(
    config: ConfigDb, policy: Policy, ports: Sequence[str], dci_ports: Sequence[str]
) -> list[str]:
    """Edit `config`, read it back, and list a note for whatever did not take."""
    first = SonicPort(config, (*ports, *dci_ports)[0]).settings.queues
    numbers = policy_text.queue_numbers(policy, {d: n for n, queue in first for d in queue.dscp})
    wanted = dict.fromkeys(ports, _wanted(policy, numbers, on_dci=False))
    wanted |= dict.fromkeys(dci_ports, _wanted(policy, numbers, on_dci=True) if dci_ports else {})
    pool, first_port = _pool_bytes(policy), SonicPort(config, next(iter(wanted)))
    _set_maps(config, wanted)
    _set_queues(config, wanted, pooled=bool(pool))

    notes = [f"Left out: {key}, which is no QoS table's job." for key in policy.controller_keys]
    if pool and pool != first_port.settings.pool:
        notes.append(updater.pool_note(first_port.pool_name or "the ingress pool", pool))
    if not dci_ports and any(entry.dci for entry in policy.classes.values()):
        notes.append("Left out: the dci blocks. Name the ports that they are for with --dci-port.")
    for name, entry in policy.classes.items():
        notes += (
            f"Left out: the {role} block of '{name}'." for role in entry.blocks if role != "dci"
        )
        if any(treatment.trim for treatment in entry.treatments):
            notes.append(f"Left out: the trim of '{name}'.")
        if entry.pfc and entry.pfc.xoff:
            notes.append(f"Left out: the xoff of '{name}'. SONiC pauses at the dynamic threshold.")
        notes += (
            f"Left out: the {key} of '{name}', as the policy has no shared_buffer."
            for key in ("buffer", "alpha", "reserve")
            if getattr(entry, key) and not pool
        )
        for block in filter(None, (entry, entry.dci if dci_ports else None)):
            if isinstance(block.ecn, Ecn) and block.ecn.at == "dequeue":
                notes.append(f"Left out: where '{name}' marks, which is up to the chip.")
    name_of = {number: name for name, number in numbers.items()}
    for port, queues in wanted.items():
        size, listed = SonicPort(config, port).settings
        got = dict(listed)
        notes += (
            f"Class '{name_of[number]}' can never reach its threshold: the pool is smaller."
            for number, queue in queues.items()
            if (ramp := queue.ecn or queue.wred) and size and ramp.min >= size
        )
        notes += (
            f"Not carried over exactly: the {sonic_effects.KEYS.get(field, field)} of "
            f"'{name_of[number]}', which becomes {sonic_effects.shown(field, taken)}."
            for number, queue in queues.items()
            for field, value in _comparable(queue, bool(pool)).items()
            if value != (taken := getattr(got.get(number), field, None))
        )
    return list(dict.fromkeys(notes))


def _comparable(queue: QueueSettings, pooled: bool) -> dict[str, Any]:
    """The fields that the policy has a say in."""
    silent = (
        *(() if pooled else _BUFFER_FIELDS),
        *(f for f in ("headroom", "cable_m") if getattr(queue, f) is None),
    )
    return {field: value for field, value in queue._asdict().items() if field not in silent}


def _wanted(policy: Policy, numbers: Mapping[str, int], *, on_dci: bool) -> Wanted:
    treatments = {n: entry.on_dci() if on_dci else entry for n, entry in policy.classes.items()}
    weights = [each.weight or 1 for each in treatments.values() if not each.strict]
    fit = all(weight == int(weight) <= _HEAVIEST for weight in weights)
    scale = 1 if fit else _HEAVIEST / max(weights)
    if DEFAULT_CLASS not in numbers and any(policy.class_of(d) == DEFAULT_CLASS for d in range(64)):
        raise InputError("The policy leaves some DSCPs without a class. Add a class named default.")
    wanted = {}
    for name, treatment in treatments.items():
        dscp = tuple(dscp for dscp in range(64) if policy.class_of(dscp) == name)
        weight = None if treatment.strict else max(round((treatment.weight or 1) * scale), 1)
        wanted[numbers[name]] = _settings(name, treatment, _pool_bytes(policy))._replace(
            dscp=dscp, weight=weight
        )
    return wanted


def _settings(name: str, treatment: Treatment, pool: int | None) -> QueueSettings:
    def plain(amount: Amount, key: str) -> int:
        if key == "buffer" and amount.unit == "%" and pool:
            return round(pool * amount.value / 100)
        if amount.unit not in ("B", "bps"):
            raise InputError(
                f"The {key} of class '{name}' is {amount}, which depends on the link. "
                "Add --scenario to say which link, or give it outright."
            )
        return round(amount.value)

    def ramp(block: Ecn | None, key: str) -> Ramp | None:
        if not block:
            return None
        return Ramp(plain(block.min, key), plain(block.max, key), round(block.probability * 100, 9))

    headroom, buffer = treatment.headroom if treatment.pfc else None, pool and treatment.buffer
    return QueueSettings(
        cap=plain(treatment.cap, "cap") // 8 if treatment.cap else None,
        ecn=ramp(treatment.ecn, "ecn"),
        wred=ramp(treatment.wred, "wred"),
        pfc=bool(treatment.pfc),
        headroom=plain(headroom, "headroom") if headroom and headroom.unit != "m" else None,
        cable_m=headroom.value if headroom and headroom.unit == "m" else None,
        alpha=treatment.alpha or 1,
        reserve=plain(treatment.reserve, "reserve") if treatment.reserve else 0,
        ceiling=plain(buffer, "buffer") if buffer else None,
    )


def _pool_bytes(policy: Policy) -> int | None:
    sizes = (size for _, size in policy.shared_buffer or () if size and size.unit == "B")
    return next((round(size.value) for size in sizes), None)


def _set_maps(config: ConfigDb, wanted: Mapping[str, Wanted]) -> None:
    dscps: dict[Cell, Changes] = {}
    pauses: dict[Cell, Changes] = {}
    for name, queues in wanted.items():
        port = SonicPort(config, name)
        now = {dscp: number for number, queue in port.settings.queues for dscp in queue.dscp}
        moved = {d: number for number, q in queues.items() for d in q.dscp if now[d] != number}
        if moved:
            dscps[name, None] = {str(d): str(port.traffic_class(n)) for d, n in moved.items()}
        lossless = port.lossless - {port.group(n) for n, q in queues.items() if not q.pfc}
        lossless |= {port.group(n) for n, q in queues.items() if q.pfc}
        if lossless != port.lossless:
            pauses[name, None] = {"pfc_enable": ",".join(map(str, sorted(lossless))) or None}
    config.change_referred("PORT_QOS_MAP", "dscp_to_tc_map", "DSCP_TO_TC_MAP", dscps)
    config.change("PORT_QOS_MAP", pauses)


def _set_queues(config: ConfigDb, wanted: Mapping[str, Wanted], *, pooled: bool) -> None:
    edits: dict[str, dict[Cell, Changes]] = defaultdict(dict)
    pools = config.table("BUFFER_POOL")
    egress_pool = next((name for name, pool in pools.items() if side_of(pool) == "egress"), "")
    any_ingress = next((name for name, pool in pools.items() if side_of(pool) != "egress"), "")
    for name, queues in wanted.items():
        port = SonicPort(config, name)
        for number, new in queues.items():
            old, cell = port.queue(number), (name, number)
            differs = {
                f for f, value in _comparable(new, pooled).items() if getattr(old, f) != value
            }
            if differs & {"weight", "cap"}:
                now = config.follow(config.entry("QUEUE", cell), "scheduler", "SCHEDULER")
                edits["scheduler"][cell] = _scheduler(new, differs, now)
            if differs & {"ecn", "wred"}:
                edits["wred_profile" if new.ecn or new.wred else "plain"][cell] = _wred(new)
            if "cable_m" in differs and old.headroom is None:
                lengths = config.tables.setdefault("CABLE_LENGTH", {})
                lengths.setdefault(next(iter(lengths), _OWN), {})[name] = f"{new.cable_m:.0f}m"
            ingress_pool = port.pool_name or any_ingress
            if differs & {"headroom", *_BUFFER_FIELDS} and ingress_pool:
                table, index = (
                    ("BUFFER_PG", port.group(number)) if new.pfc else ("BUFFER_QUEUE", number)
                )
                profile = config.follow(
                    config.entry(table, (name, index)), "profile", "BUFFER_PROFILE"
                )
                pool = ingress_pool if new.pfc else egress_pool or ingress_pool
                own_pool = profile.get("pool") or config.reference("BUFFER_POOL", pool)
                merged = old._replace(**_comparable(new, pooled))
                shares = "xoff" in pools[ingress_pool]
                fields = _buffer_profile(merged, differs, profile, shares_headroom=shares)
                edits[table][name, index] = {"pool": own_pool, **fields}
    config.change_referred("QUEUE", "scheduler", "SCHEDULER", edits["scheduler"])
    config.change_referred("QUEUE", "wred_profile", "WRED_PROFILE", edits["wred_profile"])
    config.change("QUEUE", {cell: {"wred_profile": None} for cell in edits["plain"]})
    for table in ("BUFFER_PG", "BUFFER_QUEUE"):
        config.change_referred(table, "profile", "BUFFER_PROFILE", edits[table])


def _scheduler(queue: QueueSettings, differs: set[str], now: Mapping[str, Any]) -> Changes:
    fields: dict[str, str | None] = {}
    if "weight" in differs or not now:
        weighted = "DWRR" if str(now.get("type", "STRICT")).upper() == "STRICT" else now["type"]
        fields["type"] = "STRICT" if queue.weight is None else weighted
        fields["weight"] = None if queue.weight is None else f"{queue.weight:g}"
    if "cap" not in differs:
        return fields
    has_floor = str(now.get("cir", 0)) not in ("0", str(LEAST_CIR))
    fields |= {} if has_floor else {"cir": str(LEAST_CIR) if queue.cap else None}
    return fields | ({"pir": str(queue.cap), "meter_type": "bytes"} if queue.cap else {"pir": None})


def _wred(queue: QueueSettings) -> Changes:
    if not (ramp := queue.ecn or queue.wred):
        return {}
    return {
        "ecn": "ecn_all" if queue.ecn else "ecn_none",
        "wred_green_enable": "true",
        "green_min_threshold": str(ramp.min),
        "green_max_threshold": str(ramp.max),
        "green_drop_probability": str(math.ceil(ramp.percent)),
    }


def _buffer_profile(
    queue: QueueSettings, differs: set[str], now: Mapping[str, Any], *, shares_headroom: bool
) -> Changes:
    """Give the fields that follow from what differs, or all of them for a new profile.

    `size` includes the headroom, unless that comes from a pool of its own.
    """
    static = queue.ceiling is not None and queue.alpha == LARGEST_ALPHA
    includes = (
        float(now.get("size", 0)) >= float(now["xoff"]) if "xoff" in now else not shares_headroom
    )
    exponent = round(math.log2(queue.alpha))
    exponent = min(max(exponent, updater.LEAST_DYNAMIC_TH), updater.MOST_DYNAMIC_TH)
    threshold = {"alpha", "ceiling", *["reserve"] * static}
    dynamic = "dynamic" if queue.pfc and queue.headroom is None else None
    fields = {
        "size": (
            {"reserve", *["headroom"] * includes},
            queue.reserve + includes * (queue.headroom or 0),
        ),
        "xoff": ({"headroom"}, queue.headroom),
        "headroom_type": ({"headroom"}, dynamic),
        "static_th": (threshold, (queue.ceiling or 0) - queue.reserve if static else None),
        "dynamic_th": (threshold, None if static else exponent),
    }
    return {
        field: None if value is None else str(value)
        for field, (causes, value) in fields.items()
        if causes & differs or not now
    }
