"""Matching the ranks' calls with each other, into the calls of one job.

`scenario.workloads.kinds.trace` replays what `join` gives, and `interop.trace_summary` asks for the
first difference. A group's calls match in the order made, and a send matches its peer's receive.
"""

import contextlib
import graphlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from testbed.support.errors import InputError
from testbed.traces.recording import RECEIVE, SEND, START, RecordedCall, RecordedStep, Recording

_UNEVEN = "all_to_all"  # the only kind whose ranks may give different amounts


class RankTrace(NamedTuple):
    """One rank's step, with its file."""

    recording: Recording
    step: RecordedStep


class Meeting(NamedTuple):
    """What ranks call together: a process group's name and ranks, or a sender, receiver and tag."""

    group: str
    ranks: tuple[int, ...]
    is_send: bool = False

    def __str__(self) -> str:
        if self.is_send:
            return "from rank {} to rank {}".format(*self.ranks)
        return f"of group {self.group}" if self.group else "of the job"


class JoinedCall(NamedTuple):
    """One call of the job."""

    kind: str
    input_bytes: float
    """The mean size of a rank's input."""
    ranks: tuple[int, ...]
    indices: dict[int, int]
    """The index of the call in each rank's own step."""
    sent_by: tuple[int, int] | None = None
    """For a receive that is apart from its send, the sender and the index of its call."""


def _meeting(call: RecordedCall, rank: int, own: Recording, world: int) -> Meeting:
    if call.kind not in (SEND, RECEIVE):
        return Meeting(call.group, tuple(own.groups.get(call.group) or range(world)))
    if call.peer is None:
        raise InputError(
            f"{own.file}: a send or receive does not name its peer, so it cannot be replayed. "
            "Record it with a newer PyTorch, and use the profiler's own files."
        )
    ends = (rank, call.peer) if call.kind == SEND else (call.peer, rank)
    return Meeting(str(call.tag), ends, is_send=True)


def _by_meeting(traces: Mapping[int, RankTrace], world: int) -> dict[Meeting, dict[int, list[int]]]:
    found: dict[Meeting, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rank, (own, step) in traces.items():
        for index, call in enumerate(step.calls):
            found[_meeting(call, rank, own, world)][rank].append(index)
    return found


def _told(calls: Sequence[RecordedCall], number: int) -> str:
    if number >= len(calls):
        return "missing"
    kind, size, *_ = calls[number]
    kind = "send" if kind == SEND else kind
    return kind if size is None else f"{kind} of {size:,} bytes"


def _gist(call: RecordedCall) -> tuple[str, int | None]:
    kind = SEND if call.kind == RECEIVE else call.kind
    return kind, None if kind in (_UNEVEN, "scatter") else call.input_bytes


def first_difference(traces: Mapping[int, RankTrace], world: int) -> str | None:
    """Name the earliest call on which two ranks that have a file disagree, if there is one."""
    found, names = [], {rank: own.recording.file.name for rank, own in traces.items()}
    for meeting, indices in _by_meeting(traces, world).items():
        first, *others = sorted(
            (rank for rank in meeting.ranks if rank in traces), key=lambda r: r not in indices
        ) or [min(indices)]
        calls = {r: [traces[r].step.calls[i] for i in indices.get(r, ())] for r in (first, *others)}
        for other in others:
            gists = [[*map(_gist, calls[rank]), None] for rank in (first, other)]
            pairs = enumerate(zip(*gists, strict=False))
            if (number := next((n for n, (a, b) in pairs if a != b), None)) is not None:
                sides = (
                    f"{_told(calls[rank], number)} on rank {rank} ({names[rank]})"
                    for rank in (first, other)
                )
                text = f"call {number + 1} {meeting} is {', and '.join(sides)}"
                own = indices[first]
                found.append((own[min(number, len(own) - 1)], text))
    return min(found)[1] if found else None


def join(traces: Mapping[int, RankTrace], world: int) -> list[JoinedCall]:
    """List the calls of ranks that agree, each after all that it waits for.

    A send waits for its receive, as in NCCL. If the ranks would then wait for each other, as in a
    generated ring in which all send first, the sends did not wait.
    """
    calls = list(_joined(traces, world))
    with contextlib.suppress(InputError):
        return _in_order(traces, calls)
    return _in_order(traces, [each for call in calls for each in _with_its_receive_apart(call)])


def _with_its_receive_apart(call: JoinedCall) -> Iterator[JoinedCall]:
    if call.kind != SEND or len(call.indices) < 2:
        yield call
        return
    sender, receiver = ((rank, call.indices[rank]) for rank in call.ranks)
    yield call._replace(indices=dict([sender]))
    yield call._replace(kind=RECEIVE, indices=dict([receiver]), sent_by=sender)


def _in_order(traces: Mapping[int, RankTrace], calls: Sequence[JoinedCall]) -> list[JoinedCall]:
    numbers = {place: n for n, call in enumerate(calls) for place in call.indices.items()}
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for (rank, index), number in numbers.items():
        waits = traces[rank].step.waits[index]
        order.add(number, *(numbers[rank, other] for other in waits if other != START))
        if sent_by := calls[number].sent_by:
            order.add(number, numbers[sent_by])
    try:
        return [calls[number] for number in order.static_order()]
    except graphlib.CycleError as error:
        kinds = Counter(calls[number].kind for number in error.args[1])
        ranks = sorted({rank for number in error.args[1] for rank in calls[number].indices})
        raise InputError(
            f"ranks {', '.join(map(str, ranks[:8]))} make their calls ({', '.join(kinds)}) in "
            "orders in which they would wait for each other. Check that the files are of one run."
        ) from None


def _joined(traces: Mapping[int, RankTrace], world: int) -> Iterator[JoinedCall]:
    for meeting, indices in _by_meeting(traces, world).items():
        for together in zip(*indices.values(), strict=True):
            own = dict(zip(indices, together, strict=True))
            calls = [traces[rank].step.calls[index] for rank, index in own.items()]
            if any(call.input_bytes is None for call in calls):
                file = traces[min(own)].recording.file
                raise InputError(
                    f"{file}: the size of its {calls[0].kind} was not recorded. Profile with "
                    "record_shapes=True."
                )
            sizes = [call.input_bytes or 0 for call in calls]
            size = sum(sizes) / len(sizes) if calls[0].kind == _UNEVEN else max(sizes)
            yield JoinedCall(SEND if meeting.is_send else calls[0].kind, size, meeting.ranks, own)
