"""Changing a Cumulus switch by `nv set` commands. `vendors.exporting` calls this."""

import shlex
from collections.abc import Callable, Iterator, Sequence

from testbed.interop.vendors.cumulus import CLASSES, GLOBAL, CumulusPorts
from testbed.interop.vendors.statements import Words
from testbed.interop.vendors.switch import PortQueue, Queues
from testbed.support.errors import InputError

_Settings = dict[str, object]


class Cumulus(CumulusPorts):
    """A Cumulus switch. A profile is changed in place unless other ports have it too."""

    fields = frozenset({"dscp", "weight", "cap", "ecn", "wred", "pfc", "headroom"})
    adding, removing = "nv set", "nv unset"

    def quoted(self, word: str) -> str:
        return shlex.quote(word)

    def apply(self, ports: Sequence[str], wanted: Queues, profile: str) -> None:
        if max(wanted) > CLASSES[-1]:
            raise InputError(f"Cumulus has no queue {max(wanted)}. Give each class one up to 7.")
        if not self.statements.under("qos"):  # only a built-in mode sets up the buffers for RoCE
            lossless = any(queue.pfc for queue in wanted.values())
            self.create(("qos", "roce"), [("mode", "lossless" if lossless else "lossy")])
        self._ports, self._profile = ports, profile
        self._classify(wanted)
        idle = {n: PortQueue(weight=0) for n in CLASSES if n not in wanted}
        taken = sum(int((wanted.get(n) or self.queue(ports[0], n)).weight or 0) for n in CLASSES)
        self._each_class("egress-scheduler", wanted | (idle if taken > 100 else {}), _scheduling)
        self._each_class("congestion-control", wanted, _marking)
        self._each_class("egress-shaper", wanted, _shaping)
        self._pause(wanted)

    def _own_profile(self, feature: str) -> Words:
        """Give a profile that only these ports have. If need be they get a new, empty one."""
        places = {self.profile(port, feature) for port in self._ports}
        others = {self.profile(port, feature) for port in self.ports() if port not in self._ports}
        if len(places) == 1 and not places & others:
            (place,) = places
            if place[-1] != GLOBAL or self.speaks_for_all:
                return place
        name = self.unused(self._profile, ("qos", feature))
        self.create(("qos", feature, name), [])
        for port in self._ports:
            self.put("interface", port, "qos", feature, "profile", value=name)
        return "qos", feature, name

    def _each_class(
        self, feature: str, wanted: Queues, settings: Callable[[PortQueue], _Settings]
    ) -> None:
        def changes() -> Iterator[tuple[int, str, object]]:
            for number, queue in wanted.items():
                now, then = settings(self.queue(self._ports[0], number)), settings(queue)
                stale = dict.fromkeys(now.keys() - then.keys())
                own = stale | {key: new for key, new in then.items() if now.get(key) != new}
                yield from ((number, key, value) for key, value in own.items())

        if not any(changes()):
            return
        place = self._own_profile(feature)
        for _ in range(2):  # to name a class in a profile of ECN can turn that on
            for number, key, value in list(changes()):
                path = *place, "traffic-class", str(number), key
                self.drop(*path) if value is None else self.put(*path, value=value)

    def _classify(self, wanted: Queues) -> None:
        port = self._ports[0]
        while missing := sorted(wanted.keys() - set(self.classes())):
            at = "qos", "egress-queue-mapping", GLOBAL, "switch-priority", str(missing[0])
            self.put(*at, "traffic-class", value=missing[0])
        classes = self.classes()

        def moves() -> dict[int, int]:
            now = self.priorities(port)
            return {
                dscp: number if classes[number] == number else classes.index(number)
                for number, queue in wanted.items()
                for dscp in queue.dscp
                if classes[now[dscp]] != number
            }

        if not moves():
            return
        place = self._own_profile("mapping")
        usual = "both" if self.mode_name and place[-1] == GLOBAL else "l2"
        if (self.statements.value(*place, "trust") or usual) in ("l2", "port"):
            self.put(*place, "trust", value="l3")
        for dscp, priority in sorted(moves().items()):
            self.put(*place, "dscp", str(dscp), "switch-priority", value=priority)

    def _pause(self, wanted: Queues) -> None:
        port, now = self._ports[0], self.queues(self._ports[0])
        priorities = self.priorities(port)
        lossless = {priorities[d] for queue in wanted.values() if queue.pfc for d in queue.dscp}
        cables = {q.headroom for q in wanted.values() if q.headroom and q.headroom.unit == "m"}
        if lossless == self.lossless(port) & {*priorities} and cables <= {
            queue.headroom for queue in now.values()
        }:
            return
        place = self._own_profile("pfc")
        if not lossless and place[-1] == GLOBAL and self.mode.lossless:
            self.put("qos", "roce", "mode", value="lossy")
        if lossless and not self.mode.lossless:
            self.notes.append("PFC needs a lossless traffic pool, which these commands do not add.")
        if lossless != self.lossless(port):
            self.drop(*place, "switch-priority")
            for priority in sorted(lossless):
                self.create((*place, "switch-priority", str(priority)), [])
        if lossless != self.lossless(port) or not (lossless or place[-1] == GLOBAL):
            for way in ("tx", "rx"):
                self.put(*place, way, value="enable" if lossless else "disable")
        if cables and cables != {queue.headroom for queue in self.queues(port).values()} - {None}:
            self.put(*place, "cable-length", value=round(max(each.value for each in cables)))


def _scheduling(queue: PortQueue) -> _Settings:
    if queue.weight is None:
        return {"mode": "strict"}
    return {"mode": "dwrr", "bw-percent": int(queue.weight)}


def _marking(queue: PortQueue) -> _Settings:
    ramp, words = queue.ecn or queue.wred, ("disable", "enable")
    found: _Settings = {"ecn": words[bool(queue.ecn)], "red": words[bool(queue.wred)]}
    if ramp:
        found |= {"min-threshold": ramp.min, "max-threshold": ramp.max}
        found["probability"] = max(round(ramp.percent), 1)
    return found


def _shaping(queue: PortQueue) -> _Settings:
    is_a_rate = queue.cap and queue.cap.unit == "bps"
    return {"max-rate": max(round(queue.cap.value / 1000), 1)} if queue.cap and is_a_rate else {}
