"""`library: nccl`, which sends a slice only into a slot that its receiver has offered.

A receiver offers a connection's slots when it launches the operation, and returns each as a credit
when it is done with it. Between servers, both are messages on the wire. docs/nccl.md has the model.
"""

import functools
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from testbed.collectives.algorithm import Action, Algorithm, Send
from testbed.collectives.layout import Layout
from testbed.collectives.split import Operation
from testbed.contract.nccl import SlicePace
from testbed.contract.precedence import Task
from testbed.contract.records import NcclWork
from testbed.lab.libraries.base import Caller, Library
from testbed.lab.libraries.slots import Slots, copy_time

_Offer = tuple[int, int, int]
"""What a receiver's offer is for: a connection, a channel on it, and a step."""
_Tag = tuple[_Offer, int, int, int]
"""What a message's header would say: its offer, strand and piece, and its number in that."""
_Slots = Slots["_Send"]


@dataclass(slots=True)
class _Launch:
    """One rank's part in one call."""

    task: Task
    iteration: int
    group: Sequence[int]
    seat: int
    time: int
    paces: dict[int, SlicePace]
    lanes: int
    forwards: bool
    shares_slots: bool
    """True for send/receive, whose calls on one connection all use the same buffer."""
    sees_sends_arrive: bool
    unfinished: int = 0
    """The number of its pieces and sends that are not over."""


@dataclass(slots=True)
class _Held:
    """The slots of the slices that a rank has taken in, which it frees when it has sent them on."""

    slots: list[_Slots] = field(default_factory=list)
    sends: int = 0


@dataclass(slots=True)
class _Piece:
    """One rank's part in one strand of one piece."""

    launch: _Launch
    channel: int
    strand: int
    number: int
    steps: Iterator[Action]
    later: Iterator[tuple[int, Algorithm]] | None
    """The pieces that follow it in its lane, or None once it has started the next."""
    uses: dict[int, int] = field(default_factory=dict)
    """The number of its messages so far on each connection."""
    held: _Held = field(default_factory=_Held)
    last_size: int = 0
    last_send: "_Send | None" = None


@dataclass(slots=True)
class _Send:
    """A send of the algorithm, which goes as one slice or as several."""

    piece: _Piece
    tag: _Tag
    slots: _Slots
    pace: SlicePace
    left: int
    held: _Held
    since: int = 0
    had_to_wait: bool = False


class Nccl(Library):
    """The library that works through a buffer as NCCL's channels do."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller)
        assert self._plan.nccl
        self._wiring = self._plan.nccl
        self._iterations: Counter[Task] = Counter()
        self._offered: dict[_Offer, tuple[int, int]] = {}  # for which iteration, and when
        self._unoffered: dict[_Offer, list[_Send]] = defaultdict(list)
        self._slots: dict[object, _Slots] = {}
        self._under_way: dict[int, deque[Callable[[int], None]]] = defaultdict(deque)
        self._unread: dict[_Tag, _Slots] = {}
        self._awaited: dict[_Tag, _Piece] = {}
        self._runnable: deque[_Piece] = deque()
        self._senders = functools.cache(_senders_by_seat)
        self._moved: Counter[int] = Counter()

    def payload_bytes(self, connection: int) -> int:
        return self._moved[connection]

    def start(
        self, task: Task, operation: Operation, group: Sequence[int], seat: int, time: int
    ) -> None:
        call, algorithm = operation.nccl, operation.algorithm
        assert call
        starts = self._wiring.launches[operation]
        self._iterations[task] += 1
        launch = _Launch(
            task=task,
            iteration=self._iterations[task],
            group=group,
            seat=seat,
            time=time + starts[0],
            paces=self._wiring.paces[operation],
            lanes=call.lanes,
            forwards=algorithm.forwards and not call.point_to_point,
            shares_slots=call.point_to_point,
            sees_sends_arrive=algorithm.waits_for_delivery,
        )
        launch.unfinished = len(self.pieces(operation, group)) * algorithm.strands
        for start, channels in itertools.groupby(range(len(starts)), starts.__getitem__):
            begin = functools.partial(self._begin, launch, operation, list(channels))
            self._work(NcclWork.LAUNCH, task[0], time, time + start, begin)

    def on_message(self, connection: int, time: int) -> None:
        self._under_way[connection].popleft()(time)
        self._run(time)

    def _work(
        self, what: NcclWork, step: int, start: int, end: int, then: Callable[[int], None]
    ) -> None:
        """Let the library be busy from `start` to `end`, and then go on."""
        worked = self._journal.working(start, end, step, what, then)

        def finish() -> None:
            worked()
            self._run(end)

        self._at(end, finish)

    def _begin(self, launch: _Launch, operation: Operation, channels: list[int], time: int) -> None:
        (index, rank), pieces = launch.task, self.pieces(operation, launch.group)
        each, lanes = operation.pieces, launch.lanes or 1
        for channel in channels:
            own = pieces[channel * each : (channel + 1) * each]
            for seat in self._senders(operation.algorithm, own[0].layout)[launch.seat]:
                connection = self._plan.connections[launch.group[seat], rank, channel]
                offer = connection, channel, index
                self._tell(connection, functools.partial(self._on_offer, offer, launch), time)
            for strand in range(operation.algorithm.strands):
                for lane in range(lanes):
                    later = zip(range(lane, each, lanes), own[lane::lanes], strict=True)
                    self._start_piece(launch, channel, strand, later)

    def _start_piece(
        self, launch: _Launch, channel: int, strand: int, later: Iterator[tuple[int, Algorithm]]
    ) -> None:
        if following := next(later, None):
            steps = following[1].steps(launch.seat, strand)
            self._runnable.append(_Piece(launch, channel, strand, following[0], steps, later))

    def _start_next(self, piece: _Piece) -> None:
        if piece.later:
            later, piece.later = piece.later, None
            self._start_piece(piece.launch, piece.channel, piece.strand, later)

    def _run(self, time: int) -> None:
        while self._runnable:
            self._advance(self._runnable.popleft(), time)

    def _advance(self, piece: _Piece, time: int) -> None:
        launch, connections = piece.launch, self._plan.connections
        index, rank = launch.task
        for step in piece.steps:
            if not (size := step.stop - step.start):
                continue
            peer, sending = launch.group[step.peer], isinstance(step, Send)
            ends = (rank, peer) if sending else (peer, rank)
            connection = connections[*ends, piece.channel]
            piece.uses[connection] = use = piece.uses.get(connection, 0) + 1
            tag = (connection, piece.channel, index), piece.strand, piece.number, use
            if sending:
                self._post(piece, tag, size, time)
                continue
            if piece.held.sends:
                piece.held = _Held()
            piece.last_size = size
            if not (slots := self._unread.pop(tag, None)):
                self._awaited[tag] = piece
                return
            piece.held.slots += [slots] * launch.forwards
        self._end(piece, time)

    def _end(self, piece: _Piece, time: int) -> None:
        """Copy out what came last, unless it was passed on. In a ring, the next piece waits."""
        launch, held, send = piece.launch, piece.held, piece.last_send
        if not launch.lanes and not send:
            self._start_next(piece)

        def finish(time: int) -> None:
            self._free(held, time)
            if launch.lanes:
                self._start_next(piece)
            self._count_off(launch, time)

        if held.sends or not held.slots:
            held = _Held()
            finish(time)
            return
        if launch.lanes and send:
            end = send.slots.copied_out(send.pace, piece.last_size, time)
        else:
            end = time + round(copy_time(launch.paces[held.slots[-1].connection], piece.last_size))
        more = launch.lanes and piece.number >= launch.lanes
        self._work(
            NcclWork.NEXT_CHUNK if more else NcclWork.SLICE, launch.task[0], time, end, finish
        )

    def _post(self, piece: _Piece, tag: _Tag, size: int, time: int) -> None:
        launch, (offer, strand, _, use) = piece.launch, tag
        # What comes down a tree must not wait for the slots of what goes up it.
        stage = use if launch.forwards and not launch.lanes else 0
        key = offer[:2] if launch.shares_slots else (offer, strand, stage)
        slots = self._slots.get(key) or self._slots.setdefault(key, Slots(offer[0]))
        piece.last_send = send = _Send(piece, tag, slots, launch.paces[offer[0]], size, piece.held)
        piece.held.sends += 1
        launch.unfinished += 1
        if self._offered.get(offer, (0,))[0] == launch.iteration:
            self._queue(send, time)
        else:
            self._unoffered[offer].append(send)

    def _on_offer(self, offer: _Offer, receiver: _Launch, time: int) -> None:
        self._offered[offer] = receiver.iteration, time
        waiting = self._unoffered[offer]
        if waiting and waiting[0].piece.launch.iteration == receiver.iteration:
            for send in self._unoffered.pop(offer):
                self._queue(send, time)

    def _queue(self, send: _Send, time: int) -> None:
        launch = send.piece.launch
        send.since = max(launch.time, self._offered[send.tag[0]][1]) if launch.forwards else time
        send.slots.waiting.append(send)
        self._grant(send.slots, time)
        send.had_to_wait = True

    def _grant(self, slots: _Slots, time: int) -> None:
        while slots.waiting and slots.in_use < (send := slots.waiting[0]).pace.slots:
            size, piece = min(send.left, send.pace.message), send.piece
            send.left -= size
            slots.in_use += 1
            if not send.left:
                slots.waiting.popleft()
                if not piece.launch.lanes:
                    self._start_next(piece)
            round_trip = self._channels[slots.connection].round_trip
            end, turned = slots.departure(send.pace, size, time, send.since, round_trip)
            what = NcclWork.TURNS if turned else NcclWork.SLICE
            if send.had_to_wait and not turned:
                what = NcclWork.AFTER_CREDIT
            leave = functools.partial(self._leave, send, size, not send.left)
            self._work(what, piece.launch.task[0], time, end, leave)

    def _leave(self, send: _Send, size: int, last: bool, time: int) -> None:
        connection, launch = send.slots.connection, send.piece.launch
        self._under_way[connection].append(functools.partial(self._on_slice, send, size, last))
        self._channels[connection].send(max(round(size * send.pace.inflation), 1))
        if not last:
            return
        if send.held.sends == 1:
            self._free(send.held, time)
        else:
            send.held.sends -= 1
        if not launch.sees_sends_arrive:
            self._count_off(launch, time)

    def _on_slice(self, send: _Send, size: int, last: bool, time: int) -> None:
        launch, slots = send.piece.launch, send.slots
        self._moved[slots.connection] += size
        if last and (piece := self._awaited.pop(send.tag, None)):
            piece.held.slots += [slots] * launch.forwards
            self._runnable.append(piece)
        elif last:
            self._unread[send.tag] = slots
        if not launch.forwards:
            self._free(_Held([slots]), time)
        if last and launch.sees_sends_arrive:
            self._count_off(launch, time)

    def _free(self, held: _Held, time: int) -> None:
        while held.slots:
            slots = held.slots.pop()
            self._tell(slots.connection, functools.partial(self._on_credit, slots), time)

    def _on_credit(self, slots: _Slots, time: int) -> None:
        slots.in_use -= 1
        self._grant(slots, time)

    def _tell(self, connection: int, on_arrival: Callable[[int], None], time: int) -> None:
        """Send word back to a connection's sender. In a server, that is a flag in shared memory."""
        if (back := self._wiring.credits.get(connection)) is None:
            on_arrival(time)
        else:
            self._under_way[back].append(on_arrival)
            self._channels[back].send(self._wiring.credit_size)

    def _count_off(self, launch: _Launch, time: int) -> None:
        launch.unfinished -= 1
        if not launch.unfinished:
            self._done(launch.task, time)


def _senders_by_seat(algorithm: type[Algorithm], layout: Layout) -> dict[int, dict[int, None]]:
    found: dict[int, dict[int, None]] = defaultdict(dict)
    for sender, receiver in algorithm(layout, 0).pairs():
        found[receiver][sender] = None
    return found
