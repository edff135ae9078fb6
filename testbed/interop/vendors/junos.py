"""What a Junos configuration's `class-of-service` does to each port, with a QFX's defaults.

`junos_changes` adds exporting.
"""

import abc
import fnmatch
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from testbed.interop.sonic.port_settings import Ramp
from testbed.interop.vendors.statements import Words, shown
from testbed.interop.vendors.switch import LEAST_WEIGHT, PortQueue, Queues, VendorSwitch
from testbed.support.errors import InputError
from testbed.support.units import Amount

COS = "class-of-service"
PAUSING = "congestion-notification-profile"
_BUILT_IN = {"best-effort": 0, "fcoe": 3, "no-loss": 4, "network-control": 7}
_CABLE_M = 100
_ALIASES = {"be": 0, "ef": 46, "nc1": 48, "nc2": 56} | {f"cs{n}": 8 * n for n in range(1, 8)}
_ALIASES |= {f"af{n}{drop}": 8 * n + 2 * drop for n in range(1, 5) for drop in range(1, 4)}
_PRIORITIES = {"be": 0, "be1": 1, "ef": 2, "ef1": 3, "af11": 4, "af12": 5, "nc1": 6, "nc2": 7}
_RATE = re.compile(r"(\d{1,13}(?:\.\d+)?)([kmg]?)", re.ASCII | re.IGNORECASE)


class JunosPorts(VendorSwitch, abc.ABC):
    """The reading half of a Junos switch."""

    def ports(self) -> list[str]:
        own = self.statements
        named = [n for n in own.names("interfaces") if re.match(r"(et|xe|ge)-\d|ae\d", n)]
        patterns = own.names(COS, "interfaces")
        return named + [each for each in patterns if not any(_covers(each, n) for n in named)]

    def entries(self, port: str) -> list[str]:
        """List the entries under `interfaces` that cover a port, the closest first."""
        own = (each for each in self.statements.names(COS, "interfaces") if _covers(each, port))
        return sorted(own, key=lambda each: (each != port, each == "all", -len(each)))

    def binding(self, port: str, *key: str) -> Words | None:
        """Give the place of the statement that binds a port, or one of its units, to an object."""
        for entry in self.entries(port):
            at = COS, "interfaces", entry
            units = ((*at, "unit", unit) for unit in self.statements.names(*at, "unit"))
            for place in (at, *units):
                if self.statements.under(*place, *key):
                    return *place, *key
        return None

    def bound(self, port: str, key: Words, kind: Words) -> Words | None:
        """Give the place of the object that a port is bound to."""
        at = self.binding(port, *key)
        return self._named(at, kind) if at else None

    def _named(self, at: Words, kind: Words) -> Words | None:
        if (name := self.statements.value(*at)) in (None, "default"):
            return None
        if not self.statements.under(COS, *kind, str(name)):
            raise self.statements.error(at, f"there is none of that name under {shown(kind)}")
        return COS, *kind, str(name)

    def forwarding_classes(self) -> dict[str, tuple[int, bool]]:
        """Give each forwarding class's queue, and whether it is `no-loss`."""
        own, at = self.statements, (COS, "forwarding-classes")
        found = {name: (n, name in ("fcoe", "no-loss")) for name, n in _BUILT_IN.items()}
        for rest in filter(lambda rest: rest[1:], own.take(*at, "queue")):
            found[rest[1]] = own.whole(rest[0], (*at, "queue"), 15), False
        for name in own.names(*at, "class"):
            words = [word for rest in own.take(*at, "class", name) for word in rest]
            number = dict(itertools.pairwise(words)).get("queue-num", "")
            found[name] = (
                own.whole(number, (*at, "class", name, "queue-num"), 15),
                "no-loss" in words,
            )
        return found

    def classified(self, port: str) -> list[str]:
        """Give the forwarding class of each DSCP."""
        usual = ["network-control" if dscp in (48, 56) else "best-effort" for dscp in range(64)]
        for kind, step in (("dscp", 1), ("ieee-802.1", 8)):
            if not (at := self.bound(port, ("classifiers", kind), ("classifiers", kind))):
                continue
            if step > 1:
                self.notes.append(
                    "The port trusts 802.1p. Priority p stands for DSCPs 8p to 8p + 7."
                )
            found = usual if self.statements.take(*at, "import") else ["best-effort"] * 64
            for name, *rest in filter(None, self.statements.take(*at, "forwarding-class")):
                if name not in self.forwarding_classes():
                    raise self.statements.error((*at, name), "there is no such forwarding class")
                if "code-points" in rest[:-1]:
                    first = step * self._code_point(rest[-1], kind, at)
                    found[first : first + step] = [name] * step
            return found
        return usual

    def _code_point(self, word: str, kind: str, where: Words) -> int:
        bits, known = (6, _ALIASES) if kind == "dscp" else (3, _PRIORITIES)
        word = self.statements.value(COS, "code-point-aliases", kind, word) or word
        if re.fullmatch(f"[01]{{{bits}}}", word):
            return int(word, 2)
        if word not in known:
            raise self.statements.error(where, f"a code point is {bits} binary digits, or an alias")
        return known[word]

    def schedulers(self, port: str) -> dict[str, Words]:
        """Give the place of each forwarding class's scheduler."""
        own, kind = self.statements, ("scheduler-maps",)
        maps = [self.bound(port, ("scheduler-map",), kind)]
        if sets := self.binding(port, "forwarding-class-set"):
            self.notes.append("The port schedules sets of classes. Here all classes are in one.")
            profiles = ((COS, "traffic-control-profiles", r[-1]) for r in own.take(*sets) if r[2:])
            maps += (self._named((*at, "scheduler-map"), kind) for at in profiles)
        found: dict[str, Words] = {}
        for at in filter(None, maps):
            for name in own.names(*at, "forwarding-class"):
                binding = *at, "forwarding-class", name, "scheduler"
                scheduler = own.value(*binding)  # one that has no statements may not be listed
                found[name] = COS, "schedulers", scheduler or ""
        return found

    def queues(self, port: str) -> Queues:
        classes, schedulers = self.forwarding_classes(), self.schedulers(port)
        paused, cable_m = self._paused(port)
        dscps, names = defaultdict(list), defaultdict(list)
        for dscp, name in enumerate(self.classified(port)):
            dscps[classes[name][0]].append(dscp)
            names[classes[name][0]].append(name)
        found = {}
        for number, own in sorted(dscps.items()):
            at = next((schedulers[name] for name in names[number] if name in schedulers), None)
            no_loss = any(classes[name][1] for name in names[number])
            pfc = no_loss and (paused is None or bool(paused & {*own}))
            found[number] = (self.scheduling(at) if at else PortQueue(weight=0))._replace(
                dscp=tuple(own), pfc=pfc, headroom=Amount(cable_m, "m") if pfc else None
            )
        return _with_the_remainder_shared(found)

    def _paused(self, port: str) -> tuple[set[int] | None, int]:
        """Give the DSCPs that the port pauses for, or None if it goes by 802.1p, and its cable."""
        own = self.statements
        if not (at := self.bound(port, (PAUSING,), (PAUSING,))):
            return set(), _CABLE_M
        own.take(*at, "output")
        cable_m = own.number(*at, "input", "cable-length") or _CABLE_M
        if any("pfc" in rest for rest in own.take(*at, "input", "ieee-802.1")):
            return None, cable_m
        points = (rest[0] for rest in own.take(*at, "input", "dscp", "code-point") if "pfc" in rest)
        return {self._code_point(word, "dscp", at) for word in points}, cable_m

    def scheduling(self, at: Words) -> PortQueue:
        """Read a scheduler. Its weight is 0 if it has no transmit rate."""
        own = self.statements
        rate, cap = (self._rate((*at, key)) for key in ("transmit-rate", "shaping-rate"))
        strict = own.value(*at, "priority") == "strict-high"
        if own.value(*at, "priority") not in (None, "low", "strict-high"):
            self.notes.append(f"Left out: the priority of scheduler {shown(at[-1:])}.")
        is_exact = any({"exact", "rate-limit"} & {*r} for r in own.under(*at, "transmit-rate"))
        if rate and strict and not cap:
            self.notes.append(
                f"The transmit rate of {shown(at[-1:])}, which is strict, is its cap."
            )
        cap = cap or (rate if strict or is_exact else None)
        weight = rate.value / (1 if rate.unit == "%" else 1e9) if rate else 0
        percent = own.number(*at, "buffer-size", "percent", most=100)
        ramp, marks = self._ramp(at), own.take(*at, "explicit-congestion-notification")
        return PortQueue(
            weight=None if strict else weight,
            cap=cap,
            ecn=ramp if marks else None,
            wred=None if marks else ramp,
            buffer=Amount(percent, "%") if percent else None,
        )

    def _rate(self, at: Words) -> Amount | None:
        for words in reversed(self.statements.take(*at)):
            if words[:1] == ("percent",) and words[1:]:
                percent = self.statements.whole(words[1], at, 100)
                return Amount(percent, "%") if percent else None
            if words and (found := _RATE.fullmatch(words[0])):
                return Amount(
                    float(found[1]) * 1000 ** " kmg".index(found[2].lower() or " "), "bps"
                )
        return None

    def _ramp(self, scheduler: Words) -> Ramp | None:
        own = self.statements
        maps = [rest for rest in own.take(*scheduler, "drop-profile-map") if "drop-profile" in rest]
        if not (chosen := [rest[-1] for rest in maps if rest[1] in ("low", "any")]):
            return None
        at = COS, "drop-profiles", chosen[-1]
        levels, chances = (
            [own.whole(rest[0], at, 100) for rest in own.take(*at, "interpolate", key) if rest]
            for key in ("fill-level", "drop-probability")
        )
        steps = [rest for rest in own.take(*at, "fill-level") if len(rest) == 3]
        levels += (own.whole(rest[0], at, 100) for rest in steps)
        chances += (own.whole(rest[2], at, 100) for rest in steps)
        if not levels or not chances:
            raise own.error(at, "it needs fill levels and drop probabilities")
        if len(levels) > 2 or steps or (chances[0] and chances[1:]):
            self.notes.append(f"Drop profile {shown(at[-1:])} becomes one ramp that starts at 0.")
        if not self.buffer_bytes:
            raise InputError(
                f"{own.origin}: drop profile {shown(at[-1:])} is in shares of a queue's buffer, "
                "which the file does not give. Add --buffer, as in --buffer 4MB."
            )
        low, high = (round(self.buffer_bytes * n / 100) for n in (min(levels), max(levels)))
        return Ramp(low, high, max(chances)) if max(chances) else None

    def left_out(self) -> Iterator[str]:
        own = self.statements
        for line in own.unread(COS):
            if line[1:2] == ("interfaces",):
                yield f"the ports' {shown(line[5:7] if line[3:4] == ('unit',) else line[3:4])}"
            else:
                is_named = line[1:2] in (("schedulers",), (PAUSING,))
                yield shown(line[1 : 4 if is_named else 3])
        if any("ecmp-dlb" in rest for rest in own.under("forwarding-options")):
            yield "ecmp-dlb, for which a scenario's site has the key routing"
        if own.under("firewall"):
            yield "firewall, and any classifying or policing that it does"
        if any("flow-control" in rest for rest in own.under("interfaces")):
            yield "the ports' flow-control"


def _covers(entry: str, port: str) -> bool:
    return entry in (port, "all") or fnmatch.fnmatchcase(port, entry)


def _with_the_remainder_shared(queues: Queues) -> Queues:
    """Queues without a transmit rate share what the others leave of 100%."""
    unset = [number for number, queue in queues.items() if queue.weight == 0]
    taken = sum(queue.weight or 0 for queue in queues.values())
    each = max(round((100 - taken) / max(len(unset), 1), 2), LEAST_WEIGHT) if taken else 1
    return queues | {number: queues[number]._replace(weight=each) for number in unset}
