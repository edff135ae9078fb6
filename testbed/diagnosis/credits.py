"""Finds the time that a job under NCCL spent waiting for credits, and the window that would end it.

`diagnosis.summary` calls it, and `diagnosis.buffer_advice` reads its findings.

Within one call, the path counts as waiting up to its last slice that was held back by a buffer. It
does so only if a slot takes longer to come round than the others to send, and no link is full.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.collectives.nccl.call import Call
from testbed.contract.jobs import Job
from testbed.contract.records import NcclWork
from testbed.diagnosis.causes import Finding, Starvation
from testbed.diagnosis.critical_path import Burst, Computation, LibraryWork, Stretch
from testbed.diagnosis.evidence import Evidence, Span
from testbed.diagnosis.history import History, own_queue
from testbed.diagnosis.parts import FULL

_HELD_BACK = NcclWork.AFTER_CREDIT, NcclWork.NEXT_CHUNK, NcclWork.TURNS
_MOVED = "propagation", "nccl"
_LONG = 4  # windows on each channel
_ALIKE = 0.95
"""The share of the busiest port's load from which a DCI is named in its place."""

_Path = Sequence[tuple[Stretch, dict[str, float]]]
"""Stretches of the critical path, each with its time by part."""


def findings(history: History, evidence: Evidence, job: Job, path: _Path) -> Iterator[Finding]:
    """Move the waiting in each stretch's parts to `credits`, and yield a finding for each call."""
    for step, own, whole in _held_back(path):
        bursts = [stretch for stretch, _ in whole if isinstance(stretch, Burst)]
        stream = _longest_connection(history, job, bursts)
        if stream is not None and (found := _starved(history, evidence, job, step, stream, whole)):
            for _, parts in own:
                waited = sum(parts.pop(part, 0) for part in _MOVED)
                parts["credits"] = waited
                found.parts["credits"] += round(waited)
            yield found


def _held_back(path: _Path) -> Iterator[tuple[int, _Path, _Path]]:
    """Yield each call's step, its stretches up to the last that was held back, and all of them."""
    first, last, end, step = 0, 0, len(path), 0
    for index, (stretch, _) in enumerate([*path, (LibraryWork(0, 0, 0, NcclWork.LAUNCH), {})]):
        if isinstance(stretch, LibraryWork) and stretch.what == NcclWork.LAUNCH:
            if last > first:
                yield step, path[first:last], path[first : min(end, index)]
            first, last, end = index + 1, 0, len(path)
        elif isinstance(stretch, Computation):
            end = min(end, index)
        elif isinstance(stretch, LibraryWork) and stretch.what in _HELD_BACK:
            last, step = index + 1, stretch.step


def _longest_connection(history: History, job: Job, bursts: list[Burst]) -> int | None:
    """Give a stream of the longest connection between servers that these bursts had to do with."""
    pairs = {history.streams[burst.stream][0].ranks for burst in bursts}
    pairs |= {pair[::-1] for pair in pairs if pair}
    streams = (
        connection.streams[0].number
        for pair in sorted(filter(None, pairs))
        for connection in history.between[job.name, pair]
    )
    return max(streams, key=lambda s: history.propagation(history.route(s, 0)), default=None)


def _starved(
    history: History,
    evidence: Evidence,
    job: Job,
    step: int,
    stream: int,
    own: _Path,
) -> Finding | None:
    scale, connection = history.plan.scale, history.streams[stream][0]
    assert connection.ranks
    rank, span = connection.ranks[0], [(own[0][0].start, own[-1][0].end)]
    ours = (each for each in job.steps[step].calls() if rank in each[1])
    operation, group = next(ours, next(iter(job.steps[step].calls())))
    call, route = operation.nccl, history.route(stream, history.routing(span[0][1]))
    assert call
    rooms = {port: _room(history, evidence, port, route.queue, span) for port in route.shares}
    busiest = max(room.load for room in rooms.values())
    turn_s = 2 * scale.to_seconds(history.propagation(route)) + call.network.latency_s
    line_bps = scale.to_bps(max(history.plan.ports[port].rate for port in route.shares))
    if busiest >= FULL or not _is_short_of_slots(call, turn_s, line_bps, connection.crosses_sites):
        return None
    nearly_as_busy = (port for port, room in rooms.items() if room.load >= _ALIKE * busiest)
    port = max(nearly_as_busy, key=lambda p: (bool(history.plan.ports[p].dci), rooms[p].load))
    # The job's other streams on the port are taken to be like this one, and to gain as much.
    users = (history.streams[each][0] for each in evidence.users(port, span))
    alike = sum(each.workload == job.name and not each.for_credits for each in users)
    rate_bps = scale.to_bps(rooms[port].rate) / (max(alike, 1) * route.shares[port])
    rate_bps *= len(connection.streams) * operation.channels / call.channels
    window_bytes = rate_bps / 8 * (turn_s + call.network.latency_s)
    if window_bytes < call.slice_bytes:
        return None
    finding = Finding("credits", None, Counter(), port, route.queue, stream, span[0][1])
    finding.figure = rooms[port].load
    whole, ranks = operation.stands_for or (call, len(group))
    padding = call.network.inflation / whole.network.inflation
    finding.starved = Starvation(
        operation.algorithm, whole, ranks, window_bytes / padding, rate_bps / padding
    )
    return finding


class _Room(NamedTuple):
    rate: float
    """The rate that a class could have had on a port, beside the other classes' traffic."""
    load: float
    """The share of that which the class used."""


def _room(history: History, evidence: Evidence, index: int, queue: int, span: list[Span]) -> _Room:
    port, most = history.port(index, span[0][1]), history.rate(index, queue, span[0][1])
    own = port.queues[own_queue(port, queue)]
    used = everyones = evidence.load(index, span) * port.rate
    if own.limit:
        used = evidence.mean("bytes", index, queue, span) * 1e9
    weights = sum(each.weight for each in port.queues if not each.strict)
    due = port.rate * (1 if own.strict else own.weight / weights)
    rate = min(most, max(due, port.rate - everyones + used))
    return _Room(rate, used / rate)


def _is_short_of_slots(call: Call, turn_s: float, line_bps: float, crosses_sites: bool) -> bool:
    """Tell whether a slot's turn outlasts the sending of the slices that are to spare.

    Inside a site, only a long call with full slots is held back by more than latency.
    """
    cost, bits = call.network, 8 * call.slice_bytes
    slice_s = max(cost.gap_s + bits / min(cost.rate_bps, line_bps), bits / call.local.rate_bps)
    is_steady = call.slots * call.slice_bytes > call.window_bytes / 2
    is_steady &= call.size_bytes > _LONG * call.channels * call.window_bytes
    spare = 1 if call.lanes else call.slots - 1
    return turn_s > spare * slice_s and (is_steady or crosses_sites)
