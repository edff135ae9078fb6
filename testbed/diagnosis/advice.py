"""Suggests a change to try for each finding, as `--set` would take it.

`diagnosis.summary` calls `best`.
"""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES, Port
from testbed.diagnosis import buffer_advice
from testbed.diagnosis.causes import Finding
from testbed.diagnosis.history import History, own_queue
from testbed.diagnosis.stakes import Stakes
from testbed.planner.outline import outline
from testbed.planner.port_kinds import PortKind, blocks_of
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.scenario.policy import SETTINGS
from testbed.scenario.sites import ROLE_BLOCKS
from testbed.scenario.workloads.sending import BLOCKS
from testbed.support.documents import Json
from testbed.support.errors import InputError
from testbed.support.units import exactly, roughly
from topologies.site import SCALE_UP
from topologies.tiers import BORDER

_NOT_INHERITED = ("dscp", "queue", *(key for key, each in SETTINGS.items() if not each.copied))
_MOST_BYSTANDERS = 8
_TIMEOUT_ROUND_TRIPS = 4


class Advice(NamedTuple):
    """A change to try, in words and as the keys and values for `--set`."""

    text: str
    settings: dict[str, str]


def best(
    scenario: Scenario, history: History, name: str, finding: Finding, stakes: Stakes | None
) -> Advice | None:
    """Give the first remedy for a finding that changes the scenario and leaves it valid."""
    document = scenario.model_dump(mode="json", by_alias=True, exclude_none=True)
    adviser = _Adviser(scenario, document, history, name, finding, stakes)
    for advice in itertools.chain(getattr(adviser, finding.cause)(), adviser.last_resorts()):
        trial = document | {"workloads": _concerned(document["workloads"], name, advice)}
        try:
            draft = Draft(trial, advice.settings)
            with draft.blame():
                changed = outline(draft.validate()).scenario
        except InputError:
            continue
        if changed.model_dump(mode="json", by_alias=True, exclude_none=True) != trial:
            return Advice(*advice)
    return None


def _concerned(workloads: Json, name: str, advice: Advice) -> Json:
    """Keep the workloads that the advice concerns, and a few others, to validate it on.

    Trying each workload's advice on all the others would take the square of their number.
    """
    changed = (key.split(".")[1] for key in advice.settings if key.startswith("workloads."))
    wanted = {name, *changed, *itertools.islice(workloads, _MOST_BYSTANDERS)}
    while awaited := {workloads[each].get("until") for each in wanted} - wanted - {None}:
        wanted |= awaited
    return {each: keys for each, keys in workloads.items() if each in wanted}


class _Adviser:
    """One method for each cause, which gives its remedies from the best down."""

    def __init__(
        self,
        scenario: Scenario,
        document: Json,
        history: History,
        name: str,
        finding: Finding,
        stakes: Stakes | None,
    ) -> None:
        self._stakes = stakes
        self._scenario, self._history, self._found = scenario, history, finding
        self._classes: Json = document["policy"]["classes"]
        self._name, self._scale = name, history.plan.scale
        if finding.stream is not None:
            self._connection, self._stream = history.streams[finding.stream]
            self._sender = f"workloads.{self._connection.sender or name}"
            self._roce = bool(self._stream.transport.roce)
            self._uet = self._stream.transport.roce and self._stream.transport.roce.uet
            route = history.route(finding.stream, history.routing(finding.moment))
            self._round_trip_s = self._scale.to_seconds(2 * history.propagation(route))
        if finding.port is not None:
            self._port: Port = history.port(finding.port, finding.moment)
            self._queue = self._port.queues[own_queue(self._port, finding.queue)]
            self._site = self._port.label.partition("/")[0]
            self._scale = self._scale.on(self._port.dci)
            self._rate_bps = self._scale.to_bps(self._port.rate)
            self._bdp_bytes = self._rate_bps / 8 * self._round_trip_s

    def slow_rank(self) -> Iterator[Advice]:
        if self._found.subject == "jitter":
            yield Advice(
                "See what even compute would give", {f"workloads.{self._name}.jitter": "0"}
            )
        else:
            yield Advice(
                "See what replacing it would give", {f"workloads.{self._name}.slow": "null"}
            )

    def failure(self) -> Iterator[Advice]:
        scenario, found = self._scenario, self._found
        assert found.change is not None
        change = self._history.plan.changes[found.change]
        cut = [self._history.plan.ports[i] for i, now in change.conditions.items() if not now.up]
        if cut and found.parts["loss_recovery"] > found.time / 2 and scenario.detection:
            sooner, roce = scenario.detection / 10, self._stream.transport.roce
            faster = {"detection": _round(sooner, "s")}
            timeout_s = max(2 * sooner, 20 * self._round_trip_s)
            waited = self._connection.id in self._history.timeouts
            if not waited:
                yield Advice("Detect failures sooner", faster)
            elif roce and self._scale.time(timeout_s) < roce.timeout:
                faster[f"{self._sender}.{'uet' if self._uet else 'roce'}.timeout"] = _round(
                    timeout_s, "s"
                )
                yield Advice("Detect failures and time out sooner", faster)
        if cut and all(port.dci == cut[0].dci for port in cut) and (dci := cut[0].dci):
            more = {f"dci.{dci}.circuits": str(2 * scenario.dci[dci].circuits)}
            yield Advice("Have more circuits, so that one matters less", more)
        elif cut and "plane" in " ".join(change.what):
            site = cut[0].label.partition("/")[0]
            more = {f"sites.{site}.planes": str(2 * scenario.sites[site].planes)}
            yield Advice("Have more planes, so that one matters less", more)
        if not any(event.policy for event in scenario.events):
            yield Advice("See what a repair would give", {"events": "null"})

    def competing_workload(self) -> Iterator[Advice]:
        return self._if_others_can_bear(self._priority())

    def _if_others_can_bear(self, remedies: Iterable[Advice]) -> Iterator[Advice]:
        """Say what going first would cost others. If that is too much, advise capacity instead."""
        if not self._stakes:
            yield from remedies
            return
        loser, loss = self._stakes.loser, roughly(self._stakes.loss_s, "s")
        if not self._stakes.outweighs:
            for text, settings in remedies:
                yield Advice(f"{text}, which may hold up {loser} by {loss}", settings)
            return
        for text, settings in self._more_capacity():
            yield Advice(f"Putting it first could cost {loser} {loss}. {text} instead", settings)

    def _priority(self) -> Iterator[Advice]:
        assert self._found.rival is not None
        history, own = self._history, self._queue.name
        theirs = history.route(self._found.rival, history.routing(self._found.moment)).queue
        if own_queue(self._port, theirs) != own_queue(self._port, self._found.queue):
            entry, key = self._classes.get(own, {}), f"policy.classes.{own}"
            settings = {f"{key}.weight": "null"} if "weight" in entry else {}
            weighted = (b for b in (*ROLE_BLOCKS, "dci") if "weight" in entry.get(b, {}))
            settings |= {f"{key}.{block}.weight": "null" for block in weighted}
            if not self._queue.strict:
                yield Advice("Give its class strict priority", settings | {f"{key}.strict": "true"})
            return
        sending = self._scenario.senders[self._connection.sender or self._name]
        names = (sending.traffic_class, "urgent", f"urgent-{len(self._classes)}")
        name = next(name for name in names if name and name not in {*self._classes, own})
        taken = {dscp for entry in self._classes.values() for dscp in entry["dscp"]}
        taken |= {stream.transport.dscp for stream in history.plan.streams}
        dscp = next(dscp for dscp in itertools.chain([26], range(1, 48)) if dscp not in taken)
        entry = {"dscp": dscp, "strict": True} | _inherited(self._classes.get(own, {}))
        settings = {f"policy.classes.{name}": re.sub('"', "", json.dumps(entry))}
        if sending.traffic_class != name:
            settings[f"{self._sender}.class"] = name
        if sending.dscp is not None:
            settings[f"{self._sender}.dscp"] = "null"
        yield Advice("Give it a queue of its own, with priority", settings)

    def timeout(self) -> Iterator[Advice]:
        """A shorter timeout must still outlast the queue at the port that lost the packets."""
        waited_s = self._scale.to_seconds(min(self._found.stalls))
        wanted_s = _TIMEOUT_ROUND_TRIPS * self._round_trip_s
        if self._found.port is not None:
            wanted_s += 2 * self._scale.to_seconds((self._queue.limit or 0) * 1e9 / self._port.rate)
        if wanted_s < waited_s / 2 and self._uet:
            yield Advice("Time out sooner", {f"{self._sender}.uet.timeout": _round(wanted_s, "s")})
        elif wanted_s < waited_s / 2:
            sooner = {f"{self._sender}.roce.timeout": _round(wanted_s, "s")}
            backing_off = {f"{self._sender}.roce.retransmission": "backoff"}
            yield Advice("Time out sooner", sooner | backing_off)
        if self._found.port is not None:
            lossy = self._port.wire and self._port.wire.loss
            yield from self.lossy_link() if lossy else self.overflow()

    def lossy_link(self) -> Iterator[Advice]:
        roce, tcp = self._stream.transport.roce, self._stream.transport.tcp
        if roce and not roce.selective:
            recovery = {f"{self._sender}.roce.recovery": "selective_repeat"}
            yield Advice("Resend only what was lost", recovery)
        elif tcp and tcp.cc in ("reno", "cubic"):
            yield Advice(
                "Use a TCP that does not slow for each loss", {f"{self._sender}.cc": "bbr"}
            )
        yield Advice("See what a clean link would give", {f"dci.{self._port.dci}.loss": "0"})

    def ecmp_collision(self) -> Iterator[Advice]:
        if self._roce and self._scenario.sites[self._site].routing == "flowlet":
            keys = {"routing": "adaptive", "flowlet_gap": "null"}
            given = (key for key in keys if getattr(self._scenario.sites[self._site], key))
            adaptive = {f"sites.{self._site}.{key}": keys[key] for key in given}
            yield Advice("Choose a port for each packet", adaptive)
        if self._uet:
            yield Advice("Spray its packets", {f"{self._sender}.uet.balance": "reps"})
        if self._roce:
            spray = {f"{self._sender}.roce.recovery": "selective_repeat"}
            yield Advice("Spray its packets", spray | {f"{self._sender}.roce.spray": "true"})
        key = f"{self._sender}.{'roce.queue_pairs' if self._roce else 'tcp.sockets'}"
        yield Advice("Give ECMP more to spread", {key: str(8 * len(self._connection.streams))})

    def shallow_buffer(self) -> Iterator[Advice]:
        """A sender whose signal is a round trip late overshoots by that much for each flow."""
        flows = self._found.flows if self._roce else 1
        text = "Buffer a round trip" + " for each flow" * (flows > 1)
        yield Advice(text, self._buffer_of(flows * self._bdp_bytes))

    def _buffer_of(self, class_bytes: float) -> dict[str, str]:
        """Give the settings under which the class has this much room on the port."""
        size = class_bytes * len(self._port.queues)
        key = f"dci.{self._port.dci}.buffer" if self._port.dci else f"sites.{self._site}.buffer"
        if self._port.pool and not self._port.dci:
            role = self._scenario.sites[self._site].pool_role(self._port.role)
            key = f"sites.{self._site}.shared_buffer.{role}"
        settings = {key: _round(size, "B")}
        entry = self._classes.get(self._queue.name, {})
        if any("buffer" in own for own in (entry, *(entry.get(b, {}) for b in self._blocks))):
            settings[self._class_key("buffer")] = _round(size / len(self._port.queues), "B")
        return settings

    @property
    def _blocks(self) -> tuple[str, ...]:
        return blocks_of(self._scenario, PortKind(self._site, self._port.role, 0, self._port.dci))

    def _class_key(self, key: str) -> str:
        """Give the dotted key that decides one of the class's settings on the port."""
        entry = self._classes.get(self._queue.name, {})
        own = [block for block in self._blocks if block == "dci" or key in entry.get(block, {})]
        return ".".join(["policy.classes", self._queue.name, *own[-1:], key])

    def headroom(self) -> Iterator[Advice]:
        key, entry = f"policy.classes.{self._queue.name}", self._classes.get(self._queue.name, {})
        given = [
            k for k, e in ((key, entry), (f"{key}.dci", entry.get("dci", {}))) if "headroom" in e
        ]
        if given:
            yield Advice("Size it for each link", {f"{k}.headroom": "auto" for k in given})
        assert self._found.stream is not None
        route = self._history.route(self._found.stream, 0)
        for port in (self._history.plan.ports[index] for index in route.shares):
            if port.dci and self._scenario.dci[port.dci].buffer:
                size = (
                    3
                    * self._scenario.dci[port.dci].rate
                    / 8
                    * self._round_trip_s
                    * len(port.queues)
                )
                yield Advice("Make room for it", {f"dci.{port.dci}.buffer": _round(size, "B")})
        yield from self.overflow()

    def overflow(self) -> Iterator[Advice]:
        if self._uet and not self._queue.trims:
            yield Advice("Trim instead", {f"policy.classes.{self._queue.name}.trim": "true"})
        if not self._roce:
            yield Advice("Use a TCP that paces itself", {f"{self._sender}.cc": "bbr"})
        window = (self._bdp_bytes + self._scale.to_bytes(self._queue.limit or 0) / 2) / (
            self._found.flows * self._scale.own_factor
        )
        limit = {f"{self._sender}.roce.window": _round(window * len(self._connection.streams), "B")}
        yield Advice("Keep the flows within what the path holds", limit)
        if self._queue.limit:
            yield Advice(
                "Double the buffer", self._buffer_of(2 * self._scale.to_bytes(self._queue.limit))
            )

    def flow_control(self) -> Iterator[Advice]:
        if self._port.dci:
            size = _round(4 * self._bdp_bytes * len(self._port.queues), "B")
            yield Advice("Buffer more than a round trip", {f"dci.{self._port.dci}.buffer": size})

    def early_marking(self) -> Iterator[Advice]:
        if not ((marking := self._queue.marking) and self._queue.limit):
            return
        least = min(
            max(4 * marking.max, self._scale.size(self._bdp_bytes)), 0.7 * self._queue.limit
        )
        most = min(2 * least, 0.9 * self._queue.limit)
        if least > marking.min:
            low, high = (_round(self._scale.to_bytes(size), "B") for size in (least, most))
            key = self._class_key("ecn")
            chance = exactly(marking.probability, "%")
            yield Advice("Mark later", {key: f"{{min: {low}, max: {high}, probability: {chance}}}"})

    def congestion_control(self) -> Iterator[Advice]:
        if self._uet:
            more = {f"{self._sender}.uet.connections": str(4 * len(self._connection.streams))}
            yield Advice("Give it more windows", more)
        if (roce := self._stream.transport.roce) and roce.swift:
            later = _round(4 * self._scale.to_seconds(roce.swift.delays.target), "s")
            yield Advice("Let it queue for longer", {f"{self._sender}.swift.target": later})
        for unset in ({f"{self._sender}.cc_settings": "null"}, {}):
            yield Advice("See what DCQCN would give", {f"{self._sender}.cc": "dcqcn"} | unset)

    def window(self) -> Iterator[Advice]:
        """Without any window, senders that share a link would overflow it."""
        roce, load = self._stream.transport.roce, self._found.figure
        if roce and roce.window and 0 < load < 1:
            size = _round(
                self._history.plan.scale.to_bytes(roce.window)
                * len(self._connection.streams)
                / load,
                "B",
            )
            yield Advice("Widen it to fill the busiest link", {f"{self._sender}.roce.window": size})
        yield Advice("Lift the window", {f"{self._sender}.roce.window": "null"})

    def credits(self) -> Iterator[Advice]:
        assert self._found.starved
        keys = self._scenario.workloads[self._name].model_dump(exclude_none=True)
        for text, own in buffer_advice.remedies(self._found.starved, keys):
            yield Advice(text, {f"workloads.{self._name}.{key}": own[key] for key in own})

    def slow_start(self) -> Iterator[Advice]:
        sockets = {f"{self._sender}.tcp.sockets": str(8 * len(self._connection.streams))}
        yield Advice("Start with more windows", sockets)

    def rate_limit(self) -> Iterator[Advice]:
        key = f"policy.classes.{self._queue.name}"
        if self._queue.cap:
            own = [*(f".{block}" for block in reversed(self._blocks)), ""]
            lifted = (Advice("Lift the cap", {f"{key}{on}.cap": "null"}) for on in own)
            yield from self._if_others_can_bear(lifted)
        elif self._port.dci:
            yield Advice(
                "See what the full rate would give", {f"dci.{self._port.dci}.limit": "null"}
            )

    def host_bus(self) -> Iterator[Advice]:
        doubled = _round(2 * (self._scenario.sites[self._site].host_bus or 0), "bps")
        yield Advice("Double the bus", {f"sites.{self._site}.host_bus": doubled})

    def slow_dci(self) -> Iterator[Advice]:
        yield Advice("Double its rate", {f"dci.{self._port.dci}.rate": self._doubled})

    def incast(self) -> Iterator[Advice]:
        """A node's NIC comes first: there is no such key if the receiver is a GPU."""
        site, group = self._port.peer_label.split("/")[:2]
        keys = (f"nodes.{group}.nic", "nic") if self._port.role != SCALE_UP else (SCALE_UP,)
        for key in keys:
            yield Advice("Double the receiver's link", {f"sites.{site}.{key}": self._doubled})

    def oversubscription(self) -> Iterator[Advice]:
        assert self._found.port is not None
        key, site = f"sites.{self._site}", self._scenario.sites[self._site]
        ends = self._port, self._history.plan.ports[self._found.port ^ 1]
        if not site.topology(self._site).is_layered:
            yield from self._faster_links(*(end.label.rpartition("/")[2] for end in ends))
            return
        if any(end.role == BORDER for end in ends):
            rate_bps = site.topology(self._site).layers(with_border=True)[-1].link_bps[0]
            doubled = {f"{key}.border.uplink": _round(2 * rate_bps, "bps")}
            yield Advice("Double the borders' links", doubled)
            return
        lower = site.topology(self._site).tiers()[min(end.level for end in ends) - 1]
        if (lower.oversubscription or 1) > 1:
            yield Advice(
                "Make the fabric non-blocking", {f"{key}.{lower.oversubscription_key}": "1"}
            )

    def _faster_links(self, *ends: str) -> Iterator[Advice]:
        key = f"sites.{self._site}"
        links = getattr(self._scenario.sites[self._site], "links", ())
        own = [number for number, link in enumerate(links) if {*link[:2]} == {*ends}]
        doubled = {f"{key}.links.{n}.rate": self._doubled for n in own}
        yield Advice("Double that link's rate", doubled or {f"{key}.border.uplink": self._doubled})

    def last_resorts(self) -> Iterator[Advice]:
        """Give what is left to try when no remedy of the finding's own cause can be applied."""
        if self._found.port is not None:
            yield from self._more_capacity()
            for key in ("nic", SCALE_UP):
                if rate_bps := getattr(self._scenario.sites[self._site], key):
                    faster = {f"sites.{self._site}.{key}": _round(2 * rate_bps, "bps")}
                    yield Advice("See what faster links would give", faster)
        if self._found.stream is not None:
            other = "tcp" if self._roce else "roce"
            own = self._scenario.senders[self._connection.sender or self._name]
            given = (key for key in ("cc", "cc_settings", *BLOCKS) if getattr(own, key))
            keys = dict.fromkeys(given, "null") | {"transport": other}
            yield Advice(
                "See what the other transport would give",
                {f"{self._sender}.{key}": keys[key] for key in keys},
            )

    def _more_capacity(self) -> Iterator[Advice]:
        assert self._found.port is not None
        port, far = self._port, self._history.plan.ports[self._found.port ^ 1]
        if port.dci:
            yield Advice("Double the DCI's rate", {f"dci.{port.dci}.rate": self._doubled})
        elif port.role in (BUS_IN, BUS_OUT):
            yield from self.host_bus()
        elif port.role in HOST_ROLES:
            group = port.label.split("/")[1]
            for key in (f"nodes.{group}.nic", "nic") if port.role == "nic" else (SCALE_UP,):
                yield Advice(
                    "Double the sender's link", {f"sites.{self._site}.{key}": self._doubled}
                )
        else:
            yield from self.incast() if far.role in HOST_ROLES else self.oversubscription()

    @property
    def _doubled(self) -> str:
        """Twice the port's rate. A group of nodes may have been emulated at another."""
        site = self._scenario.sites[self._site]
        for label in (self._port.label, self._port.peer_label):
            if nodes := (site.nodes or {}).get(group := label.split("/")[1]):
                return _round(2 * site.nic_bps(group, nodes.network), "bps")
        return _round(2 * self._rate_bps, "bps")


def _round(value: float, unit: str) -> str:
    return exactly(float(f"{value:.3g}"), unit)


def _inherited(entry: Json) -> Json:
    """What a new class keeps of the one that it leaves."""
    kept = {key: value for key, value in entry.items() if key not in _NOT_INHERITED}
    for key in (*ROLE_BLOCKS, "dci"):
        if block := _inherited(kept.pop(key)) if key in kept else None:
            kept[key] = block
    return kept
