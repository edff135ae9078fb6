"""Changing a Junos switch by `set` commands. `vendors.exporting` calls this.

No classifier, scheduler or profile is changed in place. The ports are bound to changed copies, so
that others keep theirs, and rolling back only binds the old ones again.
"""

import itertools
import re
from collections.abc import Sequence

from testbed.interop.vendors.junos import COS, PAUSING, JunosPorts
from testbed.interop.vendors.statements import Words
from testbed.interop.vendors.switch import ANY_PORT, PortQueue, Queues
from testbed.support.errors import InputError
from testbed.support.units import Amount

_CLASSIFIER = "classifiers", "dscp"
_EVERY_PORT = "et-*"


class Junos(JunosPorts):
    """A Junos switch."""

    fields = frozenset({"dscp", "weight", "cap", "ecn", "wred", "pfc", "headroom", "buffer"})
    adding, removing = "set", "delete"

    def quoted(self, word: str) -> str:
        plain = re.fullmatch(r"[\w*][\w./:*-]*", word, re.ASCII)
        return word if plain else '"{}"'.format(re.sub(r'(["\\])', r"\\\1", word))

    def stand_in(self, port: str) -> str:
        return _EVERY_PORT if port == ANY_PORT else port

    def apply(self, ports: Sequence[str], wanted: Queues, profile: str) -> None:
        self._ports = list(map(self.stand_in, ports))
        self._profile = profile
        was_lossless = {d for q in self.queues(self._ports[0]).values() if q.pfc for d in q.dscp}
        entries = self.statements.names(COS, "interfaces")
        names = self._classify(wanted)
        self._schedule(wanted, names)
        self._pause(wanted, names, was_lossless)
        for port in (port for port in self._ports if port not in entries):
            self._spell_out(port)

    def _spell_out(self, port: str) -> None:
        """A port's new entry would inherit from groups before patterns, so it names everything."""
        if not self.statements.under(COS, "interfaces", port):
            return
        for key in (_CLASSIFIER, ("scheduler-map",), (PAUSING,)):
            if (at := self.binding(port, *key)) and at[2] != port:
                self.put(COS, "interfaces", port, *at[3:], value=self.statements.value(*at))

    def _new(self, kind: Words, lines: Sequence[Words], suffix: str = "") -> str:
        name = self.unused(self._profile + suffix, (COS, *kind))
        self.create((COS, *kind, name), lines)
        return name

    def _bind(self, key: Words, name: str | None) -> None:
        """Use the statement that binds the ports now, unless it binds others too."""
        others = {self.binding(port, *key) for port in self.ports() if port not in self._ports}
        for port in self._ports:
            at = self.binding(port, *key)
            if not at or at in others or not (self.speaks_for_all or at[2] == port):
                entries = self.entries(port) if self.speaks_for_all and not at else []
                theirs = {e for p in self.ports() if p not in self._ports for e in self.entries(p)}
                entry = next((each for each in entries if each not in theirs), port)
                unit = ("unit", "*") if key == _CLASSIFIER else ()
                at = COS, "interfaces", entry, *unit, *key
            elif name is None:
                self.drop(*at)
                continue
            self.put(*at, value=name or self._new(key, [("input", "cable-length", "100")]))

    def _classify(self, wanted: Queues) -> dict[int, str]:
        """Give the forwarding class of each queue."""
        known, now = self.forwarding_classes(), self.classified(self._ports[0])
        names = {number: name for name, (number, _) in known.items()}
        names |= {known[name][0]: name for name in now}
        for number in sorted(wanted.keys() - names.keys()):
            queue = [("queue-num", str(number))]
            names[number] = self._new(("forwarding-classes", "class"), queue, f"-q{number}")
        own = {
            dscp: now[dscp] if known[now[dscp]][0] == number else names[number]
            for number, queue in wanted.items()
            for dscp in queue.dscp
        }
        if own != dict(enumerate(now)):
            lines = [
                ("forwarding-class", name, "loss-priority", "low", "code-points", f"{dscp:06b}")
                for dscp, name in sorted(own.items())
                if name != "best-effort" or not dscp
            ]
            self._bind(_CLASSIFIER, self._new(_CLASSIFIER, lines))
        return names

    def _schedule(self, wanted: Queues, names: dict[int, str]) -> None:
        now, old = self.queues(self._ports[0]), self.schedulers(self._ports[0])
        weights_change = any(queue.weight != now[n].weight for n, queue in wanted.items())
        changed, classes = dict[str, str](), self.forwarding_classes()
        for number, queue in wanted.items():
            before = self.statements.under(*old[names[number]]) if names[number] in old else []
            lines = self._scheduler(before, now[number], queue, number, weights_change)
            if lines != before:
                scheduler = self._new(("schedulers",), lines, f"-q{number}")
                sharing = (name for name in old if classes.get(name, (-1,))[0] == number)
                changed |= dict.fromkeys((*sharing, names[number]), scheduler)
        if changed:
            every = {name: at[-1] for name, at in old.items()} | changed
            lines = [("forwarding-class", name, "scheduler", own) for name, own in every.items()]
            self._bind(("scheduler-map",), self._new(("scheduler-maps",), lines))

    def _scheduler(
        self, lines: list[Words], now: PortQueue, queue: PortQueue, number: int, weights: bool
    ) -> list[Words]:
        """Give a scheduler's statements with those replaced that the policy changes."""

        def replace(keys: str, *new: Words) -> list[Words]:
            return [line for line in lines if line and line[0] not in keys.split()] + list(new)

        if (weights and queue.weight) or (now.weight, now.cap) != (queue.weight, queue.cap):
            share = "transmit-rate", "percent", str(int(queue.weight or 0))
            own: list[Words] = [share if queue.weight else ("priority", "strict-high")]
            own += [("shaping-rate", *_amount(queue.cap))] if queue.cap else []
            lines = replace("transmit-rate priority shaping-rate", *own)
        if queue.buffer != now.buffer and (not queue.buffer or queue.buffer.unit == "%"):
            size = [("buffer-size", *_amount(queue.buffer))] if queue.buffer else []
            lines = replace("buffer-size", *size)
        if (now.ecn, now.wred) != (queue.ecn, queue.wred):
            lines = replace("drop-profile-map explicit-congestion-notification")
            lines += self._dropping(queue, number)
        return lines

    def _dropping(self, queue: PortQueue, number: int) -> list[Words]:
        if not (ramp := queue.ecn or queue.wred):
            return []
        if not self.buffer_bytes or ramp.max > self.buffer_bytes:
            raise InputError(
                "Junos takes thresholds as shares of a queue's buffer. Give its size with "
                f"--buffer, which must be at least {ramp.max} B."
            )
        low, high = (round(100 * size / self.buffer_bytes) for size in ramp[:2])
        low = min(low, 99)
        points = {"fill-level": (low, max(high, low + 1))}
        points["drop-probability"] = 0, max(round(ramp.percent), 1)
        lines = [("interpolate", key, str(n)) for key, own in points.items() for n in own]
        name = self._new(("drop-profiles",), lines, f"-q{number}")
        mapping = "drop-profile-map", "loss-priority", "any", "protocol", "any", "drop-profile"
        return [(*mapping, name), *[("explicit-congestion-notification",)] * bool(queue.ecn)]

    def _pause(self, wanted: Queues, names: dict[int, str], was_lossless: set[int]) -> None:
        port, own = self._ports[0], self.statements
        now, lossless = self.queues(port), {n: q for n, q in wanted.items() if q.pfc}
        cables = {q.headroom for q in lossless.values() if q.headroom and q.headroom.unit == "m"}
        paused, cable_m = self._paused(port)
        dscps = {dscp for queue in lossless.values() for dscp in queue.dscp}
        same = lossless.keys() == {n for n in now if now[n].pfc} and dscps - was_lossless <= (
            paused or dscps
        )
        if same and cables <= {Amount(cable_m, "m")}:
            return
        old = self.bound(port, (PAUSING,), (PAUSING,))
        lines = [rest for rest in own.under(*old) if rest[:1] == ("pfc-watchdog",)] if old else []
        for number, queue in lossless.items():
            at = COS, "forwarding-classes", "class", names[number]
            words = [word for rest in own.under(*at) for word in rest]
            priority = dict(itertools.pairwise(words)).get("pfc-priority", str(number % 8))
            if "queue-num" not in words:
                self.create(at, [("queue-num", str(number))])
            for line in (("no-loss",), ("pfc-priority", priority)):
                if line[0] not in words:
                    self.create((*at, line[0]), [line[1:]])
            lines += (("input", "dscp", "code-point", f"{dscp:06b}", "pfc") for dscp in queue.dscp)
            code = f"{own.whole(priority, at, 7):03b}"
            lines.append(
                ("output", "ieee-802.1", "code-point", code, "flow-control-queue", str(number))
            )
        cable_m = round(max((each.value for each in cables), default=cable_m))
        lines.append(("input", "cable-length", str(cable_m)))
        self._bind((PAUSING,), self._new((PAUSING,), lines) if lossless else None)


def _amount(amount: Amount) -> Words:
    number = str(max(round(amount.value), 1))
    return ("percent", number) if amount.unit == "%" else (number,)
