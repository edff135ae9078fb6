"""Works out what caused the delays at each port, and which ranks computed slowly.

`diagnosis.summary` calls it. `diagnosis.wording` and `diagnosis.advice` read its findings.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.nccl.call import Call
from testbed.contract.jobs import Job
from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES, Port
from testbed.diagnosis.critical_path import Computation
from testbed.diagnosis.evidence import Evidence, Span, length
from testbed.diagnosis.history import History, own_queue
from testbed.diagnosis.parts import FULL, Delay
from topologies.tiers import BORDER

_RIVAL = 0.15
"""The share of a port's bytes from which other workloads are held responsible."""
_UNEVEN = 1.2
"""How far above its equals' mean a link's bytes must be to call it a collision."""
_UNDERUSED = 0.7
_SHALLOW = 0.9  # of a BDP, so that a buffer of about one BDP does not count as shallow


class Starvation(NamedTuple):
    """A call of NCCL whose slots came round too slowly, in production units."""

    algorithm: type[Algorithm]
    call: Call
    ranks: int
    window_bytes: float
    """The payload that a connection would need under way to fill its busiest link."""
    rate_bps: float
    """The rate at which the connection would then send."""


@dataclass
class Finding:
    """One cause of lost time on the critical path, with what it cost and where it arose."""

    cause: str
    subject: object
    """What the cause is about, such as a DCI or a rank. With `cause`, it is the key to merge by."""
    parts: Counter[str] = field(default_factory=Counter)
    port: int | None = None
    queue: int = 0
    stream: int | None = None
    moment: int = 0
    rank: int | None = None
    rival: int | None = None
    """A stream of the workload that was in the way."""
    other_rivals: int = 0
    """The number of further workloads that it stands for, if none took much by itself."""
    change: int | None = None
    flows: int = 0
    by_design: float = 0
    """The part of the finding's time that a link slower than the NIC would cost any traffic."""
    figure: float = 0
    """The number that shows the cause, such as a port's load. `wording` quotes it for each."""
    starved: Starvation | None = None
    stalls: list[int] = field(default_factory=list)
    """The length of each timeout that was waited out."""
    bystanders: dict[str, float] = field(default_factory=dict)
    """The other workloads on the port, each with the time that it would lose by going second."""

    @property
    def time(self) -> float:
        return sum(self.parts.values())


def slow_ranks(job: Job, computations: Iterable[Computation]) -> Iterator[Finding]:
    """Yield a finding for each rank on the critical path that computed for longer than planned."""
    took, nominal = Counter[int](), Counter[int]()
    for start, end, step, rank in computations if job.steps else ():
        took[rank] += end - start
        nominal[rank] += job.steps[step].compute
    for rank in (rank for rank in took if took[rank] > nominal[rank]):
        parts = Counter(compute=took[rank] - nominal[rank])
        subject = rank if rank in job.slowdown else "jitter"
        yield Finding("slow_rank", subject, parts, rank=rank, figure=took[rank] / nominal[rank])


def in_the_network(
    history: History, evidence: Evidence, delays: Iterable[Delay], iteration: Span
) -> Iterator[Finding]:
    """Group the delays by port and class, and yield the causes of each group."""
    groups = defaultdict(list)
    for delay in delays:
        routing = history.routing(delay.burst.end)
        groups[delay.port, delay.queue, delay.narrow, delay.shared, delay.stalled, routing].append(
            delay
        )
    for own in groups.values():
        yield from filter(None, _Inquiry(history, evidence, own, iteration).findings())


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Merge the findings that share a cause and a subject, and list the largest first.

    A fault comes before a link that is merely slow. Each is described by its largest piece.
    """
    found: dict[tuple[str, object], Finding] = {}
    for finding in sorted(findings, key=lambda each: -each.time):
        if (whole := found.setdefault((finding.cause, finding.subject), finding)) is not finding:
            whole.parts.update(finding.parts)
            whole.by_design += finding.by_design
            whole.stalls = whole.stalls + finding.stalls
            whole.bystanders = dict(Counter(whole.bystanders) + Counter(finding.bystanders))

    def is_expected(finding: Finding) -> bool:
        return finding.cause in ("slow_dci", "incast") and finding.by_design > finding.time / 2

    return sorted(found.values(), key=lambda each: (is_expected(each), -each.time))


class _Inquiry:
    """The search for what caused the delays of one class at one port."""

    def __init__(
        self, history: History, evidence: Evidence, delays: list[Delay], iteration: Span
    ) -> None:
        self._history, self._evidence, self._iteration = history, evidence, iteration
        self._worst = worst = max(delays, key=lambda delay: delay.time)
        self._spans = sorted({(delay.burst.start, delay.burst.end) for delay in delays})
        self._connection, self._stream = history.streams[worst.burst.stream]
        self._found = Finding("", None, port=worst.port, queue=worst.queue)
        self._found.stream, self._found.moment = worst.burst.stream, worst.burst.end
        for delay in delays:
            self._found.parts[delay.part] += round(delay.time)
            self._found.stalls += delay.burst.stalls if delay.stalled else ()

    def findings(self) -> list[Finding | None]:
        if (index := self._worst.port) is None:
            return [self._held_by_itself()]
        port = self._history.port(index, self._found.moment)
        self._users = self._evidence.users(index, self._spans)
        self._found.flows = len(self._users.keys() | {self._stream.number})
        self._found.bystanders = self._bystanders(port)
        failure = self._failure(index, port)
        if self._worst.stalled:
            return [failure, self._conclude("timeout", None)]
        if self._worst.shared:
            return [failure, self._collision(index, port) or self._too_slow(index, port)]
        if self._worst.narrow:
            self._found.by_design = self._found.time
            return [failure, self._too_slow(index, port)]
        return [
            failure,
            self._rivalry(port),
            self._wire_loss(index, port)
            or self._collision(index, port)
            or self._overflow(index, port)
            or self._flow_control(index, port)
            or self._small_window(index)
            or self._overreaction(index, port)
            or self._too_slow(index, port),
        ]

    def _conclude(self, cause: str, subject: object, figure: float = 0) -> Finding:
        self._found.cause, self._found.subject, self._found.figure = cause, subject, figure
        return self._found

    def _total_so_far(self, counter: str, index: int) -> float:
        return self._evidence.gained(counter, index, self._found.queue, [(0, self._iteration[1])])

    def _bystanders(self, port: Port) -> dict[str, float]:
        """If the job went first, others would wait for its bytes, for as long as both ran."""
        history, sizes = self._history, defaultdict[str, float](float)
        for stream, size in self._users.items():
            sizes[history.streams[stream][0].workload] += size
        own = sizes.pop(self._connection.workload, 0) * 1e9 / port.rate
        return {name: min(own, history.running(name, self._spans)) for name in sizes}

    def _held_by_itself(self) -> Finding | None:
        if self._worst.stalled:
            return self._conclude("timeout", None)
        if self._worst.part != "rate_cuts":
            return None
        if roce := self._stream.transport.roce:
            if roce.window:
                return self._window()
            return self._conclude("congestion_control", None) if roce.sets_window else None
        return self._conclude("slow_start", None)

    def _failure(self, index: int, port: Port) -> Finding | None:
        """Blame a failure for as much of the delay as the lost capacity accounts for."""
        history, burst, time = self._history, self._worst.burst, self._found.time
        if impaired := history.impairment(index, burst.start, burst.end):
            change, now = impaired
            needed = self._worst.narrow or self._worst.shared
            losing = now.loss > (port.wire.loss if port.wire else 0) and not needed
            whole = length(self._spans) if self._worst.narrow else time
            cost = time if losing or not now.up else whole * (1 - now.rate / port.rate)
        elif displacing := history.displacing_change(index, burst.end):
            change, cost = displacing[0], displacing[1] * length(self._spans)
        else:
            return None
        return self._split_off(cost / max(time, 1), "failure", change, change=change)

    def _split_off(self, share: float, cause: str, subject: object, **about: Any) -> Finding:
        """A finding for that share of the delay. The rest is left for others."""
        parts = self._found.parts
        taken = Counter({part: round(time * min(share, 1)) for part, time in parts.items()})
        self._found.parts = parts - taken
        return replace(self._found, cause=cause, subject=subject, parts=taken, **about)

    def _rivalry(self, port: Port) -> Finding | None:
        """Blame other workloads for their share of the delay, leaving that of the job's own flows.

        They cost it at least the time of their bytes, and no more than the time that they ran.
        A strict class has nothing to fear from those below it.
        """
        history, routing = self._history, self._history.routing(self._found.moment)
        own = port.queues[own_queue(port, self._found.queue)]
        rivals, example, siblings = Counter[str](), {}, 0.0
        for stream, size in self._users.items():
            name = history.streams[stream][0].workload
            queue = port.queues[own_queue(port, history.route(stream, routing).queue)]
            ahead = (queue.strict or not own.strict) and name in self._found.bystanders
            if ahead and history.running(name, self._spans):
                rivals[name] += round(size)
                example[name] = stream
            elif name == self._connection.workload and stream != self._stream.number:
                siblings += size
        total = sum(self._users.values())
        if not rivals or rivals.total() < _RIVAL * total:
            return None
        ((name, size),) = rivals.most_common(1)
        time = max(self._found.time, 1)
        share = max(
            rivals.total() / (rivals.total() + siblings), rivals.total() * 1e9 / port.rate / time
        )
        share = min(share, sum(history.running(each, self._spans) for each in rivals) / time)
        others = (len(rivals) - 1) * (size < _RIVAL * total)
        about = {"figure": (rivals.total() if others else size) / total, "other_rivals": others}
        return self._split_off(share, "competing_workload", name, rival=example[name], **about)

    def _wire_loss(self, index: int, port: Port) -> Finding | None:
        lost = self._worst.part in ("loss_recovery", "rate_cuts")
        signals = self._total_so_far("drops", index) + self._total_so_far("marks", index)
        if port.wire and port.wire.loss and lost and not signals:
            return self._conclude("lossy_link", port.dci, port.wire.loss)
        return None

    def _collision(self, index: int, port: Port) -> Finding | None:
        """Blame an ECMP collision, unless the group's links were more overloaded than uneven."""
        history, evidence, ports = self._history, self._evidence, self._history.plan.ports
        adapts = (own := history.plan.adaptation.get(port.node)) and not own.idle
        if self._found.flows < 2 or self._stream.transport.sprays or adapts:
            return None
        equals = _equal_cost_ports(ports, index)
        carried = [evidence.carried(other, [self._iteration]) for other in equals]
        if not equals[1:] or not any(carried):
            return None
        uneven = evidence.carried(index, [self._iteration]) * len(equals) / sum(carried)
        routing = history.routing(self._found.moment)
        nics = {
            nic
            for other in equals
            for stream in evidence.users(other, self._spans)
            for nic in history.route(stream, routing).shares
            if ports[nic].role in HOST_ROLES
        }
        overload = sum(ports[nic].rate for nic in nics) / (port.rate * len(equals))
        if uneven < max(_UNEVEN, overload):
            return None
        return self._conclude("ecmp_collision", None, uneven)

    def _overflow(self, index: int, port: Port) -> Finding | None:
        if not self._total_so_far("drops", index):
            return None
        history, queue = self._history, port.queues[own_queue(port, self._found.queue)]
        if queue.lossless:
            return self._conclude("headroom", queue.name)
        recovering = self._found.parts["loss_recovery"] > self._found.time / 2
        roce = self._stream.transport.roce
        if queue.trims and roce and roce.uet and not recovering:
            return None  # such a queue is meant to be short, and its trims cost little
        route = history.route(self._stream.number, history.routing(self._found.moment))
        bdp = port.rate * 2 * history.propagation(route) / 1e9
        room = queue.limit or 0
        if port.pool and queue.pooled:
            room = min(room, round(port.pool.size * queue.alpha / (1 + queue.alpha)))
        if room < _SHALLOW * bdp and not queue.wred:
            return self._conclude("shallow_buffer", port.dci or port.role, room / bdp)
        idle = self._evidence.load(index, self._spans) < _UNDERUSED
        if (recovering if roce else idle) and not self._is_oversubscribed(index):
            return self._conclude("overflow", port.dci or port.role)
        return None

    def _flow_control(self, index: int, port: Port) -> Finding | None:
        """Blame flow control if the port was paused though nothing beyond it was busy."""
        paused = self._evidence.mean("paused", index, self._found.queue, self._spans)
        if self._worst.part == "pauses" and paused:
            return self._conclude("flow_control", port.dci or port.role, paused)
        return None

    def _small_window(self, index: int) -> Finding | None:
        """Blame a window if, even with empty queues, it allows little more than was sent."""
        burst, roce, history = self._worst.burst, self._stream.transport.roce, self._history
        if not (roce and roce.window and self._worst.part == "rate_cuts"):
            return None
        route = history.route(burst.stream, history.routing(burst.end))
        least = sum(burst.sizes) / roce.window * 2 * history.propagation(route)
        binds = least > _UNDERUSED * (burst.end - burst.start)
        return self._window() if binds and not self._is_full(index) else None

    def _window(self) -> Finding:
        """Blame the window. The figure is the load of the route's busiest port."""
        route = self._history.route(self._stream.number, self._history.routing(self._found.moment))
        busiest = max(self._evidence.load(port, self._spans) for port in route.shares)
        return self._conclude("window", None, busiest)

    def _is_full(self, index: int) -> bool:
        """Say whether a port carried nearly all that the class could have had of it."""
        usable = self._history.rate(index, self._found.queue, self._found.moment)
        port = self._history.port(index, self._found.moment)
        own = port.queues[own_queue(port, self._found.queue)]
        if own.strict and own.limit:  # the classes below it only took what it left
            ahead = [number for number, queue in enumerate(port.queues) if queue.strict]
            return (
                sum(self._evidence.mean("bytes", index, n, self._spans) for n in ahead) * 1e9
                >= FULL * usable
            )
        return self._evidence.load(index, self._spans) * port.rate >= FULL * usable

    def _overreaction(self, index: int, port: Port) -> Finding | None:
        if self._worst.part != "rate_cuts" or self._is_full(index):
            return None
        if (roce := self._stream.transport.roce) and (roce.control or roce.swift):
            return self._conclude("congestion_control", None)
        if self._total_so_far("marks", index) and not self._is_oversubscribed(index):
            load = self._evidence.load(index, self._spans)
            return self._conclude("early_marking", port.dci or port.role, load)
        return None

    def _is_oversubscribed(self, index: int) -> bool:
        """Say whether a link joins two tiers, of which the lower has less capacity up than down."""
        ports = self._history.plan.ports
        lower, upper = sorted((ports[index], ports[index ^ 1]), key=lambda end: end.level)
        if lower.dci or not lower.level or upper.role == BORDER:
            return False
        own = [(p.rate, ports[i ^ 1].level) for i, p in enumerate(ports) if p.node == lower.node]
        return sum(rate if level > lower.level else -rate for rate, level in own) < -len(own)

    def _too_slow(self, index: int, port: Port) -> Finding | None:
        """Blame the port's rate, unless it is a NIC: one should be busy with its job's messages."""
        history, load = self._history, self._evidence.load(index, self._spans)
        own = port.queues[own_queue(port, self._found.queue)]
        if own.cap or port.shaper or (port.wire and port.wire.policer):
            return self._conclude("rate_limit", port.dci or port.role, load)
        if port.role in HOST_ROLES or not (self._is_full(index) or self._is_oversubscribed(index)):
            return None
        if port.role in (BUS_IN, BUS_OUT):
            return self._conclude("host_bus", None, load)
        site = port.label.partition("/")[0]
        if port.dci:
            return self._conclude("slow_dci", port.dci, load)
        if history.plan.ports[index ^ 1].role in HOST_ROLES:
            return self._conclude("incast", site, load)
        return self._conclude("oversubscription", site, load)


def _equal_cost_ports(ports: tuple[Port, ...], index: int) -> list[int]:
    """List a port and the others that its traffic could have taken in its place."""
    port = ports[index]
    if not port.wire or {port.role, ports[index ^ 1].role} & {*HOST_ROLES}:
        return [index]
    site = port.label.partition("/")[0]
    if port.dci:
        return [
            i for i, p in enumerate(ports) if p.dci == port.dci and p.label.startswith(f"{site}/")
        ]
    roles = port.role, ports[index ^ 1].role
    alike = [i for i, p in enumerate(ports) if p.wire and (p.role, ports[i ^ 1].role) == roles]
    # Between tiers the choice is of the upper switch. A border is reached through any switch of the
    # top tier, unless that has hosts of its own.
    peer = ports[index ^ 1]
    if port.level > 1 and port.role != BORDER and (peer.level < port.level or peer.role == BORDER):
        return [i for i in alike if ports[i].peer == port.peer]
    return [i for i in alike if ports[i].node == port.node]
