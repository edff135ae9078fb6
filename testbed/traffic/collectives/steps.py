"""What a collective algorithm is: for each rank, a lazy program of sends and receives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Send(NamedTuple):
    """Start sending bytes `start` to `stop` of the buffer, and go on without waiting."""

    peer: int
    start: int
    stop: int


class Receive(NamedTuple):
    """Wait for the peer's next message, then add it to the buffer or overwrite that part."""

    peer: int
    start: int
    stop: int
    reduce: bool


Step = Send | Receive


class Algorithm(ABC):
    def __init__(self, rank_sites: Sequence[str], size: int) -> None:
        self.rank_sites = rank_sites
        self.size = size

    @abstractmethod
    def steps(self, rank: int) -> Iterator[Step]: ...

    @abstractmethod
    def pairs(self) -> Iterator[tuple[int, int]]:
        """Each sender with each of its receivers."""

    @property
    @abstractmethod
    def total_bytes(self) -> int:
        """What all ranks together send in one iteration."""
