"""Channels made of other channels: striped over several, or relayed through two in a row.

`lab.nic.connections` builds them for the connections that have more than one stream.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from testbed.lab.nic.channel import Channel, Counts, SenderState


class _Composite(Channel):
    def __init__(self, parts: Sequence[Channel]) -> None:
        super().__init__()
        self._parts = parts
        self.is_sampled_by_nic = parts[-1].is_sampled_by_nic
        for part in parts:
            part.on_failure = lambda reason: self.on_failure(reason)

    def stop(self) -> None:
        for part in self._parts:
            part.stop()

    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*(part.counts() for part in self._parts), strict=True)))

    def round_trip(self) -> int:
        return max(part.round_trip() for part in self._parts)

    def distortion(self) -> str | None:
        return next(filter(None, (part.distortion() for part in self._parts)), None)


@dataclass
class _Message:
    end: int
    parts_left: int = 0


class Striped(_Composite):
    """A channel that splits each message evenly over its parts, as NCCL does over queue pairs.

    The shares are whole `unit`s, but for a message's last.
    """

    def __init__(self, parts: Sequence[Channel], unit: int) -> None:
        super().__init__(parts)
        self._unit = unit
        self._turn = 0  # so that small messages do not all take the first part
        self._latest = -(2**62)
        self._messages: deque[_Message] = deque()
        self._shares: list[deque[_Message]] = [deque() for _ in parts]
        for shares, part in zip(self._shares, parts, strict=True):
            part.on_message = partial(self._on_share, shares)

    def _transmit(self, size: int) -> None:
        message, count = _Message(self.posted_bytes), len(self._parts)
        self._messages.append(message)
        each, extra = divmod(-(-size // self._unit), count)
        for place in range(count):
            if share := min((each + (place < extra)) * self._unit, size):
                index = (self._turn + place) % count
                size -= share
                message.parts_left += 1
                self._shares[index].append(message)
                self._parts[index].send(share)
        self._turn += extra

    def _on_share(self, shares: deque[_Message], time: int) -> None:
        shares.popleft().parts_left -= 1
        self._latest = max(self._latest, time)
        while self._messages and not self._messages[0].parts_left:
            self.arrived(self._latest, self._messages.popleft().end)

    def delivered_bytes(self) -> int:
        return sum(part.delivered_bytes() for part in self._parts)

    def known_acknowledged(self) -> int:
        return sum(part.known_acknowledged() for part in self._parts)

    def sample(self, now: int) -> SenderState:
        columns = zip(*(part.sample(now) for part in self._parts), strict=True)
        return SenderState(*(max(sum(column), -1) for column in columns))


class Relayed(_Composite):
    """A channel that sends through one channel and then another, a `piece` at a time.

    The first runs up to `window` bytes ahead of what the second has delivered.
    """

    def __init__(self, first: Channel, second: Channel, piece: int, window: int) -> None:
        super().__init__((first, second))
        self._first, self._second, self._piece, self._window = first, second, piece, window
        self._unsent: deque[int] = deque()
        self._on_first: deque[int] = deque()
        self._on_second: deque[int] = deque()
        self._passed_bytes = 0
        first.on_message, second.on_message = self._pass_on, self._on_piece

    def _transmit(self, size: int) -> None:
        self._unsent.append(size)
        self._feed()

    def stop(self) -> None:
        """Also pass on nothing that is still on its way, or the journal would note it as sent."""
        super().stop()
        self._unsent.clear()
        self._first.on_message = lambda time: None

    def _feed(self) -> None:
        while self._unsent and self._first.posted_bytes - self._passed_bytes < self._window:
            size = self._unsent.popleft()
            if size > self._piece:
                self._unsent.appendleft(size - self._piece)
                size = self._piece
            self._on_first.append(size)
            self._first.send(size)
        # With nothing left to feed, only the piece that ends a message sets anything off.
        self._second.wake_from(self._ends[0] if self._ends and not self._unsent else 0)

    def _pass_on(self, time: int) -> None:
        self._on_second.append(self._on_first.popleft())
        self._second.send(self._on_second[-1])

    def _on_piece(self, time: int) -> None:
        self._passed_bytes += self._on_second.popleft()
        self.arrived(time, self._passed_bytes)
        self._feed()

    def delivered_bytes(self) -> int:
        return self._second.delivered_bytes()

    def known_acknowledged(self) -> int:
        return self._second.known_acknowledged()

    def sample(self, now: int) -> SenderState:
        return self._second.sample(now)
