"""What an NVUE configuration does to each port of a Cumulus switch.

The file holds only what differs from the defaults and from a built-in RoCE mode, so those are here,
as NVIDIA's manuals for Cumulus Linux 5.13 and 5.15 give them. `cumulus_changes` adds exporting.
"""

import abc
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from testbed.interop.sonic.port_settings import Ramp
from testbed.interop.vendors.statements import Words, shown
from testbed.interop.vendors.switch import LEAST_WEIGHT, PortQueue, Queues, VendorSwitch
from testbed.support.units import Amount

GLOBAL = "default-global"
CLASSES = range(8)
_ON, _OFF = ("on", "enable", "enabled", "true"), ("off", "disable", "disabled", "false")
_USUAL_RAMP = Ramp(150_000, 1_500_000, 100)
_BY_EIGHTS = tuple(dscp // 8 for dscp in range(64))
_CABLE_M, _NO_CAP_KBPS = 100, 2**31 - 1


class _Mode(NamedTuple):
    priorities: tuple[int, ...] = _BY_EIGHTS
    classes: tuple[int, ...] = (0, 0, 0, 3, 0, 0, 6, 0)
    weights: Mapping[int, int | None] = {0: 50, 3: 50, 6: None}
    marking: tuple[int, ...] = (0, 3)
    ramp: Ramp = _USUAL_RAMP
    lossless: tuple[int, ...] = ()
    trimming: tuple[int, ...] = ()


_MODES = {
    None: _Mode(classes=tuple(CLASSES), weights={n: 12 + n % 2 for n in CLASSES}, marking=(0,)),
    "lossy": _Mode(),
    "lossless": _Mode(lossless=(3,)),
    "lossless-single-ipool": _Mode(lossless=(3,)),
    "lossy-multi-tc": _Mode(
        priorities=(0, 1, 1, 2, 2, 3, 3, *[0] * 4, *[4] * 30, *[0] * 23),
        classes=tuple(CLASSES),
        weights=dict(enumerate((4, 8, 18, 22, 22, 22, 4))),
        marking=(1, 2, 3),
        ramp=Ramp(163 * 1024, 234 * 1024, 5),
        trimming=(1, 2, 3),
    ),
}


class CumulusPorts(VendorSwitch, abc.ABC):
    """The reading half of a Cumulus switch."""

    @property
    def pool_bytes(self) -> int | None:
        return self.buffer_bytes

    @property
    def mode_name(self) -> str | None:
        """Its built-in RoCE mode, if it has one."""
        roce = "qos", "roce"
        name = self.statements.value(*roce, "mode") or "lossless"
        is_on = self._is_on((*roce, "enable"), True) & self._is_on((*roce, "state"), True)
        if name not in _MODES:
            known = ", ".join(filter(None, _MODES))
            raise self.statements.error((*roce, "mode"), f"the modes that we know are {known}")
        return name if is_on and self.statements.take(*roce) else None

    @property
    def mode(self) -> _Mode:
        return _MODES[self.mode_name]

    def ports(self) -> list[str]:
        own = self.statements
        named = own.names("interface")
        return [n for n in named if n.startswith("swp") or own.under("interface", n, "qos")]

    def profile(self, port: str, feature: str) -> Words:
        """Give the place of the profile that a port has for one feature."""
        binding = "interface", port, "qos", feature, "profile"
        name = self.statements.value(*binding) or GLOBAL
        if name != GLOBAL and not self.statements.under("qos", feature, name):
            raise self.statements.error(binding, "there is no profile of that name")
        return "qos", feature, name

    def priorities(self, port: str) -> list[int]:
        """Give the switch priority of each DSCP."""
        own, at = self.statements, self.profile(port, "mapping")
        mode = self.mode if at[-1] == GLOBAL else _MODES[None]
        trust = own.value(*at, "trust") or ("l2" if mode is _MODES[None] else "both")
        fixed = own.number(*at, "port-default-sp", most=7) or 0
        if trust == "port":
            return [fixed] * 64
        if trust == "l2":
            self.notes.append("The port trusts 802.1p. Priority p stands for DSCPs 8p to 8p + 7.")
        key, step = ("pcp", 8) if trust == "l2" else ("dscp", 1)
        given = (own.number(*at, key, str(d // step), "switch-priority", most=7) for d in range(64))
        return [usual if n is None else n for n, usual in zip(given, mode.priorities, strict=True)]

    def classes(self) -> list[int]:
        """Give the traffic class of each switch priority."""
        at = "qos", "egress-queue-mapping", GLOBAL, "switch-priority"
        given = (self.statements.number(*at, str(n), "traffic-class", most=7) for n in CLASSES)
        return [u if n is None else n for n, u in zip(given, self.mode.classes, strict=True)]

    def lossless(self, port: str) -> set[int]:
        """Give the switch priorities that have PFC."""
        at = self.profile(port, "pfc")
        listed = self.statements.take(*at, "switch-priority")
        own = {
            self.statements.whole(rest[0], (*at, "switch-priority"), 7) for rest in listed if rest
        }
        sends, obeys = (self._is_on((*at, way), True) for way in ("tx", "rx"))
        if sends != obeys:
            self.notes.append(
                "PFC is on in one direction only. A policy has it in both or neither."
            )
        return (own or set(self.mode.lossless if at[-1] == GLOBAL else ())) if sends else set()

    def queues(self, port: str) -> Queues:
        priorities, classes, lossless = self.priorities(port), self.classes(), self.lossless(port)
        dscps = defaultdict(list)
        for dscp, priority in enumerate(priorities):
            dscps[classes[priority]].append(dscp)
        cable_m = self.statements.number(*self.profile(port, "pfc"), "cable-length") or _CABLE_M
        found = {}
        for number, own in sorted(dscps.items()):
            paused = {priorities[dscp] in lossless for dscp in own}
            if len(paused) > 1:
                self.notes.append(f"Only some DSCPs of queue {number} have PFC. Here all have it.")
            found[number] = self.queue(port, number)._replace(
                dscp=tuple(own),
                pfc=any(paused),
                headroom=Amount(cable_m, "m") if any(paused) else None,
            )
        return self._with_memory(found)

    def queue(self, port: str, number: int) -> PortQueue:
        """Give a traffic class's scheduling and marking, whether or not traffic leads to it."""
        own, mode = self.statements, self.mode
        scheduler, marking, shaper = (
            (*self.profile(port, feature), "traffic-class", str(number))
            for feature in ("egress-scheduler", "congestion-control", "egress-shaper")
        )
        usual = mode.weights.get(number, 0) if scheduler[2] == GLOBAL else 0
        percent = own.number(*scheduler, "bw-percent", most=100)
        strict = (own.value(*scheduler, "mode") or "strict" * (usual is None)) == "strict"
        weight = None if strict else (usual if percent is None else percent) or LEAST_WEIGHT

        is_preset = marking[2] == GLOBAL and number in mode.marking
        keys = "min-threshold", "max-threshold", "probability"
        given = zip(keys, mode.ramp if is_preset else _USUAL_RAMP, strict=True)
        ramp = Ramp._make(u if (n := own.number(*marking, key)) is None else n for key, u in given)
        marks = self._is_on((*marking, "ecn"), is_preset or bool(own.under(*marking)))
        cap_kbps = own.number(*shaper, "max-rate") or _NO_CAP_KBPS
        return PortQueue(
            weight=weight,
            cap=Amount(1000 * cap_kbps, "bps") if cap_kbps < _NO_CAP_KBPS else None,
            ecn=ramp if marks else None,
            wred=ramp if self._is_on((*marking, "red"), False) else None,
            trim=number in mode.trimming,
        )

    def _with_memory(self, queues: Queues) -> Queues:
        """The RoCE pool is traffic class 3's. Without a size for it all, the rest is split."""
        pool = f"roce-{'lossless' if self.mode.lossless else 'lossy'}"
        percent = self.statements.number("qos", "traffic-pool", pool, "memory-percent", most=100)
        if not (percent and percent < 100 and self.mode_name and 3 in queues):
            return queues
        rest = self.statements.number("qos", "traffic-pool", "default-lossy", "memory-percent")
        each = min(rest or 100, 100 - percent) / (1 if self.buffer_bytes else len(queues) - 1 or 1)
        self.notes.append(
            f"The RoCE pool's {percent:g}% of the memory is the buffer of queue 3, and each other "
            f"queue gets {each:.3g}%."
            + " With --buffer they share theirs in a pool."
            * (not self.buffer_bytes)
        )
        shares = {number: percent if number == 3 else int(each * 100) / 100 for number in queues}
        return {n: own._replace(buffer=Amount(shares[n], "%")) for n, own in queues.items()}

    def _is_on(self, path: Words, otherwise: bool) -> bool:
        word = self.statements.value(*path)
        if word is not None and word.lower() not in (*_ON, *_OFF):
            raise self.statements.error(path, "it must be enable or disable")
        return otherwise if word is None else word.lower() in _ON

    def left_out(self) -> Iterator[str]:
        own = self.statements
        for line in own.unread("qos"):
            numbered = [word for word in line[3:-1] if not word.isdecimal()]
            is_a_setting = line[1:2] in (("egress-shaper",), ("pfc",), ("traffic-pool",))
            yield shown((*line[:3], *numbered[-1:] * is_a_setting))
        for line in own.unread("interface"):
            if line[2:]:
                yield f"the ports' {shown(line[2:4])}"
        yield from map(shown, own.unread("router") + own.unread("system"))
