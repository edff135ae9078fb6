"""What a job needs from a connection, whichever transport carries it.

`lab.jobs` sends through a `Channel`. The two NICs' queue pairs, `lab.nic.tcp` and
`lab.nic.composite` implement it.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from testbed.contract.reachability import UsablePorts
from testbed.lab.journal import Journal

ENDLESS = 2**62
"""The size of a message that is sent until the channel is stopped."""


class Counts(NamedTuple):
    """A sender's totals of data packets, retransmissions, timeouts, NAKs, CNPs and trims."""

    data_packets: int
    retransmits: int
    timeouts: int
    naks: int = 0
    cnps: int = 0
    trims: int = 0


class SenderState(NamedTuple):
    """A sender's rate, window and acknowledged bytes at one moment. What it lacks is -1."""

    rate: int
    window: int
    acknowledged: int


class Channel(ABC):
    """A one-way connection that delivers messages in order."""

    is_sampled_by_nic = False
    """True if the kernel's NIC logs its samples, so that `sample` need not be called."""

    def __init__(self) -> None:
        self.on_message: Callable[[int], None] = lambda time: None
        """The callback for a complete message. It gets the time at which the last byte arrived."""
        self.on_failure: Callable[[str], None] = lambda reason: None
        self.posted_bytes = 0
        self._ends: deque[int] = deque()

    def send(self, size: int) -> None:
        """Post a message of `size` bytes, behind those already posted."""
        self.posted_bytes += size
        self._ends.append(self.posted_bytes)
        self._transmit(size)

    def arrived(self, time: int, total_bytes: int) -> None:
        """Report each message that is complete, now that `total_bytes` have arrived in all."""
        while self._ends and self._ends[0] <= total_bytes:
            self._note_arrival(time, self._ends.popleft())
            self.on_message(time)

    def wake_from(self, total_bytes: int) -> None:  # noqa: B027
        """Allow messages that end before `total_bytes` to be reported late, with their true times.

        They are still reported before anything that happened after them.
        """

    def _note_arrival(self, time: int, end: int) -> None:  # noqa: B027
        """Log a message's arrival in the journal. A composite channel leaves that to its parts."""

    @abstractmethod
    def _transmit(self, size: int) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Send nothing more."""

    @abstractmethod
    def delivered_bytes(self) -> int:
        """Count the bytes that the receiver has got so far, in order."""

    @abstractmethod
    def counts(self) -> Counts: ...

    @abstractmethod
    def sample(self, now: int) -> SenderState:
        """Read the sender's state, without disturbing it."""

    @abstractmethod
    def known_acknowledged(self) -> int:
        """Count the bytes that the sender knows to have arrived, without disturbing it."""

    @abstractmethod
    def round_trip(self) -> int:
        """Give the round trip that the sender measured last, or 0 if it has measured none."""

    def distortion(self) -> str | None:
        """Describe how the emulator held this connection back, or give None if it did not."""
        return None


class Carrier(Channel):
    """A channel that is one queue pair or one socket."""

    def __init__(self, stream: int, journal: Journal) -> None:
        super().__init__()
        self._stream_number, self._journal = stream, journal
        self._posts: deque[tuple[int, int, int]] = deque()  # each one's cause, time and first byte

    def send(self, size: int) -> None:
        self._posts.append((self._journal.latest, self._journal.now(), self.posted_bytes))
        super().send(size)

    def _note_arrival(self, time: int, end: int) -> None:
        if self._posts:
            cause, start, first = self._posts.popleft()
            self._journal.arrived(cause, self._stream_number, start, time, first, end)

    def _note_unfinished(self, delivered_bytes: int) -> None:
        """A timed flow's message ends where it has got to. What arrives later is not noted."""
        journal, latest = self._journal, self._journal.latest
        self._note_arrival(journal.now(), delivered_bytes)
        self._posts.clear()
        journal.latest = latest

    @abstractmethod
    def sent_bytes(self) -> int:
        """Count the bytes that have been sent at least once."""

    @abstractmethod
    def acknowledged_bytes(self) -> int: ...

    def set_timeout(self, timeout: int) -> None:
        """Change RoCE's retransmission timeout. TCP ignores this, because it finds its own."""

    @abstractmethod
    def route(self, usable: UsablePorts) -> None:
        """Use only these ports from now on."""


def pick_port(home: int, usable: Sequence[int], turn: int) -> int:
    """Choose a host port: `home` if it is usable or none is, or else a usable one by `turn`.

    So traffic leaves its own plane only when that plane does not lead to the peer.
    """
    return home if home in usable or not usable else usable[turn % len(usable)]
