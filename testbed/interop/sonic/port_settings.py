"""Resolving SONiC's tables into one port's QoS settings, in the terms that a policy has.

`importing`, `exporting` and `effects`, in `interop.sonic`, all read ports through `SonicPort`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from testbed.interop.sonic.config_db import ConfigDb, name_in
from testbed.interop.sonic.files import BY_PORT, GLOBAL, QOS_TABLES
from testbed.scenario.problems import suggest
from testbed.support import units
from testbed.support.errors import InputError

USUAL_CABLE_M = 300.0
LARGEST_ALPHA = 1024.0
LEAST_CIR = 1
"""SONiC's model wants a guaranteed rate beside every limit. This one, in bytes/s, is as none."""
_COLOURS = "none all green yellow red green_yellow green_red yellow_red"
_ECN_MODES = [f"ecn_{colours}" for colours in _COLOURS.split()]
_UNDERSTOOD = {
    "PORT_QOS_MAP": r"(dscp|dot1p)_to_tc_map|tc_to_(queue|pg)_map|pfc_enable|pfc_to_queue_map",
    "QUEUE": r"scheduler|wred_profile",
    "SCHEDULER": r"type|weight|pir|cir|meter_type",
    "WRED_PROFILE": r"ecn|(wred_)?(green|yellow|red)_.*",
    "BUFFER_POOL": r"size|type|mode",
    "BUFFER_PROFILE": r"pool|size|xoff|(dynamic|static)_th|headroom_type",
}
"""The fields of each table that are carried over, or that a policy has no need of."""


class Ramp(NamedTuple):
    """An ECN or WRED profile: its thresholds in bytes, and its probability at the upper one."""

    min: int
    max: int
    percent: float


class QueueSettings(NamedTuple):
    """One queue's scheduling, marking and buffer. Sizes are in bytes, and the cap in bytes/s."""

    dscp: tuple[int, ...] = ()
    weight: float | None = 1
    """The queue's weight in the round robin, or None if it has strict priority."""
    cap: int | None = None
    ecn: Ramp | None = None
    wred: Ramp | None = None
    pfc: bool = False
    headroom: int | None = None
    cable_m: float | None = None
    """The cable length that the PFC headroom is sized for, if `headroom` is not given."""
    alpha: float = 1
    reserve: int = 0
    ceiling: int | None = None


class PortSettings(NamedTuple):
    """The size of a port's buffer pool and its queues' settings. Ports set alike compare equal."""

    pool: int | None
    queues: tuple[tuple[int, QueueSettings], ...]
    """The number and settings of each queue that some DSCP maps to, in order of number."""


class SonicPort:
    """One port of a configuration, with its QoS maps and profiles resolved into `settings`."""

    def __init__(self, config: ConfigDb, name: str) -> None:
        self._config, self.name = config, name
        self._qos = config.entry("PORT_QOS_MAP", (name, None))
        self.notes: list[str] = []
        """Notes for the user on what a policy cannot express, and what had to be assumed."""
        self.pool_name = self._pool()
        self._leave_out("PORT_QOS_MAP", self._qos, "the port")
        by_dscp = self._map("dscp_to_tc_map", "DSCP_TO_TC_MAP")
        self.classifies_by_dscp = bool(by_dscp)
        self.traffic_classes = by_dscp or self._without_a_dscp_map()
        if (highest := max(self.traffic_classes)) > 63:
            raise InputError(f"{config.origin}: DSCP_TO_TC_MAP has {highest}. A DSCP is 0 to 63.")
        self._queue_of = self._map("tc_to_queue_map", "TC_TO_QUEUE_MAP")
        self._group_of = self._map("tc_to_pg_map", "TC_TO_PRIORITY_GROUP_MAP")
        listed = str(self._qos.get("pfc_enable", "")).split(",")
        self.lossless = {self._number(each, "pfc_enable") for each in listed if each.strip()}

        dscps = defaultdict(list)
        for dscp in range(64):
            own = self.traffic_classes.get(dscp, 0)
            dscps[self._queue_of.get(own, own)].append(dscp)
        size = config.table("BUFFER_POOL").get(self.pool_name, {}).get("size")
        self._pool_bytes = self._number(size, "a pool's size") if size else None
        queues = tuple(
            (number, self.queue(number, tuple(dscps[number]))) for number in sorted(dscps)
        )
        self.settings = PortSettings(self._pool_bytes, queues)

    def traffic_class(self, queue: int) -> int:
        """Give the first traffic class that maps to this queue, or else the queue's own number."""
        return next((own for own, target in self._queue_of.items() if target == queue), queue)

    def group(self, queue: int) -> int:
        """Give the priority group, which is what PFC pauses, of this queue's traffic."""
        return self._group_of.get(self.traffic_class(queue), queue)

    def queue(self, number: int, dscp: tuple[int, ...] = ()) -> QueueSettings:
        """Read one queue's settings from its scheduler, WRED profile and buffer profile."""
        config = self._config
        entry, lossless = (
            config.entry("QUEUE", (self.name, number)),
            self.group(number) in self.lossless,
        )
        self._leave_out("QUEUE", entry, f"queue {number}")
        found = self._scheduling(number, self._follow(entry, "scheduler", "SCHEDULER"))
        found |= self._marking(
            number, self._follow(entry, "wred_profile", "WRED_PROFILE"), lossless
        )
        return QueueSettings(dscp, pfc=lossless, **found, **self._buffer(number, lossless))

    def _without_a_dscp_map(self) -> dict[int, int]:
        """Give the traffic class of each DSCP for a port that does not look at DSCPs."""
        config = self._config
        if name_in(self._qos.get("dscp_to_tc_map")) or not any(map(config.table, QOS_TABLES)):
            raise InputError(
                f"{config.origin}: there is no DSCP_TO_TC_MAP, and a policy classifies by DSCP. "
                "Name the QoS file that has one too."
            )
        if by_priority := self._map("dot1p_to_tc_map", "DOT1P_TO_TC_MAP"):
            self.notes.append(
                "The port classifies by 802.1p priority, and a policy by DSCP. "
                "Priority p became DSCPs 8p to 8p + 7."
            )
            return {dscp: by_priority.get(dscp // 8, 0) for dscp in range(64)}
        self.notes.append(
            "There is no DSCP_TO_TC_MAP for the port, so all traffic is in traffic class 0. "
            "If the switch has one, name the QoS file that holds it too."
        )
        return {0: 0}

    def _leave_out(self, table: str, entry: dict[str, Any], whose: str) -> None:
        """Note each field of an entry that is set, and that a policy cannot express."""
        self.notes += (
            f"Left out: the {field} of {whose}, which is {name_in(value)}."
            for field, value in entry.items()
            if name_in(value) not in ("", "0") and not re.fullmatch(_UNDERSTOOD[table], field)
        )

    def _follow(self, entry: dict[str, Any], field: str, table: str) -> dict[str, Any]:
        found = self._config.follow(entry, field, table)
        self._leave_out(table, found, name_in(entry.get(field)))
        return found

    def _scheduling(self, number: int, scheduler: dict[str, Any]) -> dict[str, Any]:
        if not scheduler:
            self.notes.append(f"Queue {number} has no scheduler, so it got weight 1.")
        strict = self._choice(scheduler, "type", ("dwrr", "wrr", "strict")) == "strict"
        found = {
            "weight": None if strict else self._number(scheduler.get("weight", 1), "a weight") or 1
        }
        peak, floor = (self._number(scheduler.get(key, 0), key) for key in ("pir", "cir"))
        if floor > LEAST_CIR:
            self.notes.append(f"Left out: the guaranteed rate (cir) of queue {number}.")
        if peak and self._choice(scheduler, "meter_type", ("bytes", "packets")) == "packets":
            self.notes.append(f"Left out: the limit of queue {number}, which counts packets.")
            return found
        return found | {"cap": peak or None}

    def _marking(self, number: int, profile: dict[str, Any], lossless: bool) -> dict[str, Any]:
        """Read the green ECN or WRED ramp. Traffic is green unless a policer says otherwise."""
        marks = any(word in self._choice(profile, "ecn", _ECN_MODES) for word in ("all", "green"))
        drops = self._choice(profile, "wred_green_enable", ("false", "true")) == "true"
        if not (marks or drops):
            return {}
        fields = ("green_min_threshold", "green_max_threshold")
        low, high = (self._number(profile.get(field), field) for field in fields)
        if low > high:
            raise InputError(
                f"{self._config.origin}: for {self.name}, queue {number} has a green_min_threshold "
                f"of {low}, above its green_max_threshold of {high}."
            )
        ramp = Ramp(
            low, high, self._number(profile.get("green_drop_probability", 100), "a probability")
        )
        if marks and drops and not lossless:
            self.notes.append(f"Left out: early drops in queue {number}, which also marks.")
        return {"ecn" if marks else "wred": ramp}

    def _buffer(self, number: int, lossless: bool) -> dict[str, Any]:
        table, index = ("BUFFER_PG", self.group(number)) if lossless else ("BUFFER_QUEUE", number)
        entry = self._config.entry(table, (self.name, index))
        profile = self._follow(entry, "profile", "BUFFER_PROFILE")
        size, found = self._number(profile.get("size", 0), "a profile's size"), {}
        if lossless and "xoff" in profile:
            found["headroom"] = self._number(profile["xoff"], "xoff")
            size -= (
                found["headroom"] if size >= found["headroom"] else 0
            )  # it includes the headroom
        elif lossless:
            found["cable_m"] = self._cable_m()
        if not self._pool_bytes:
            return found
        if "dynamic_th" in profile:
            alpha = 2.0 ** max(
                min(self._number(profile["dynamic_th"], "dynamic_th", signed=True), 10), -10
            )
            return found | {"reserve": size, "alpha": alpha}
        if "static_th" in profile:
            ceiling = size + self._number(profile["static_th"], "static_th")
            return found | {"reserve": size, "alpha": LARGEST_ALPHA, "ceiling": ceiling}
        return found

    def _cable_m(self) -> Any:
        lengths = (each.get(self.name) for each in self._config.table("CABLE_LENGTH").values())
        length = next(filter(None, lengths), None)
        try:
            metres = units.distance_m(length) if length else USUAL_CABLE_M
        except ValueError as error:
            place = f"{self._config.origin}: the CABLE_LENGTH of {self.name}"
            raise InputError(f"{place}: {error}") from None
        source = "its CABLE_LENGTH" if length else "assumed"
        self.notes.append(
            f"No headroom (xoff) is given, so it is sized for {metres:g} m ({source})."
        )
        return metres

    def _pool(self) -> str:
        """Name the largest ingress pool, which stands for the switch's memory."""
        pools = self._config.table("BUFFER_POOL")
        sized = {
            name: size
            for name, pool in pools.items()
            if (size := self._number(pool.get("size") or 0, "a pool's size"))
        }
        if not (ingress := [name for name in sized if side_of(pools[name]) != "egress"]):
            self.notes.append("No ingress pool has a size, so the scenario's buffers apply.")
            return ""
        chosen = max(ingress, key=lambda n: (side_of(pools[n]) in ("ingress", "both"), sized[n]))
        self._leave_out("BUFFER_POOL", pools[chosen], chosen)
        if others := [name for name in sized if name != chosen]:
            self.notes.append(f"Left out: {', '.join(others)}. All classes share {chosen}.")
        return chosen

    def _map(self, field: str, table: str) -> dict[int, int]:
        maps = self._config.table(table)
        if not name_in(self._qos.get(field)) and len(maps) == 1:
            (found,) = maps.values()
        else:
            found = self._config.follow(self._qos, field, table) if maps else {}
            if not maps and name_in(self._qos.get(field)):
                self.notes.append(f"There is no {table}, so it is taken to be one to one.")
        return {
            self._number(key, table): self._number(value, table) for key, value in found.items()
        }

    def _choice(self, entry: dict[str, Any], field: str, choices: Sequence[str]) -> str:
        """Read a field that must be one of `choices`, the first of which is the default."""
        if (word := str(entry.get(field, choices[0])).strip().lower()) not in choices:
            raise InputError(
                f"{self._config.origin}: for {self.name}, {field} is '{entry[field]}', which SONiC "
                f"does not have. {suggest(word, choices)}"
            )
        return word

    def _number(self, text: object, what: str, *, signed: bool = False) -> int:
        found = re.fullmatch(r"([+-]?[0-9]{1,18})(?:\.0)?", str(text).strip())
        if found and (signed or int(found[1]) >= 0):
            return int(found[1])
        cause = f"'{text}', " + ("below zero" if found else "not a whole number")
        raise InputError(
            f"{self._config.origin}: for {self.name}, {what} is "
            f"{'missing' if text is None else cause}. Write digits only, without a unit."
        )


def side_of(pool: dict[str, Any]) -> str:
    """Give a buffer pool's type in lower case, such as "ingress" or "egress"."""
    return str(pool.get("type")).strip().lower()


def choose(config: ConfigDb, name: str | None) -> tuple[SonicPort, list[str]]:
    """Give the named port, or else one with the commonest settings, and all ports set like it."""
    names = next(filter(None, map(config.ports, BY_PORT)), [GLOBAL])
    ports = {each: SonicPort(config, each) for each in names}
    if name and name not in ports:
        raise InputError(f"{config.origin}: no QoS is set for '{name}'. {suggest(name, ports)}")
    ((usual, _),) = Counter(port.settings for port in ports.values()).most_common(1)
    wanted = ports[name].settings if name else usual
    alike = [each for each, port in ports.items() if port.settings == wanted]
    return ports[name or alike[0]], alike
