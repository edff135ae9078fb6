"""Who sends to whom, as arrays of rank numbers. All-to-all is counted, and never listed."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Tally(NamedTuple):
    """How many messages some ranks send, or receive. A rank may repeat."""

    ranks: Array
    counts: Array


@dataclass(frozen=True)
class Pairs:
    """Each sender sends to the receiver at its own index."""

    senders: Array
    receivers: Array
    counts: Array
    size_bytes: float

    def between(self, sending: Array, receiving: Array) -> "Pairs":
        """The arguments say, by rank, who is kept."""
        return self._only(sending[self.senders] & receiving[self.receivers])

    def tally(self, apart: Sequence[Array], same: Sequence[Array] = ()) -> tuple[Tally, Tally]:
        """Sent and received, between ranks that differ in each of `apart`, and agree in `same`."""
        kept = [key[self.senders] != key[self.receivers] for key in apart]
        kept += [key[self.senders] == key[self.receivers] for key in same]
        own = self._only(np.logical_and.reduce(kept)) if kept else self
        return Tally(own.senders, own.counts), Tally(own.receivers, own.counts)

    def _only(self, kept: Array) -> "Pairs":
        return Pairs(self.senders[kept], self.receivers[kept], self.counts[kept], self.size_bytes)


@dataclass(frozen=True)
class Mesh:
    """Each sender sends `count` messages to every receiver of its group."""

    senders: Array
    receivers: Array
    sender_groups: Array
    receiver_groups: Array
    count: float
    size_bytes: float

    def between(self, sending: Array, receiving: Array) -> "Mesh":
        one, other = sending[self.senders], receiving[self.receivers]
        return replace(
            self,
            senders=self.senders[one],
            receivers=self.receivers[other],
            sender_groups=self.sender_groups[one],
            receiver_groups=self.receiver_groups[other],
        )

    def tally(self, apart: Sequence[Array], same: Sequence[Array] = ()) -> tuple[Tally, Tally]:
        """By inclusion and exclusion."""
        sent, received = np.zeros(len(self.senders)), np.zeros(len(self.receivers))
        for length in range(len(apart) + 1):
            for keys in itertools.combinations(apart, length):
                receivers, senders = self._peers([*same, *keys])
                sent += (-1) ** length * receivers
                received += (-1) ** length * senders
        return Tally(self.senders, sent * self.count), Tally(self.receivers, received * self.count)

    def _peers(self, keys: Sequence[Array]) -> tuple[Array, Array]:
        """For each sender and for each receiver, how many at the other end agree in all keys."""
        ranks = np.concatenate([self.senders, self.receivers])
        labels = np.concatenate([self.sender_groups, self.receiver_groups])
        for key in keys:
            labels = np.unique(labels * (key.max() + 1) + key[ranks], return_inverse=True)[1]
        one, other = np.split(labels, [len(self.senders)])
        length = labels.max(initial=0) + 1
        return np.bincount(other, minlength=length)[one], np.bincount(one, minlength=length)[other]


Messages = Pairs | Mesh


def pairs(senders: Array, receivers: Array, count: float | Array, size_bytes: float) -> Pairs:
    return Pairs(senders, receivers, np.full(len(senders), count, float), size_bytes)


def mesh(senders: Array, receivers: Array, count: float, size_bytes: float) -> Mesh:
    groups = np.zeros_like(senders), np.zeros_like(receivers)
    return Mesh(senders, receivers, *groups, count, size_bytes)


def in_groups(pattern: Messages, groups: Array, times: int, size_bytes: float) -> Messages:
    """One group's messages, repeated in each row of ranks."""
    ends = groups[:, pattern.senders].ravel(), groups[:, pattern.receivers].ravel()
    if isinstance(pattern, Pairs):
        return Pairs(*ends, np.tile(pattern.counts * times, len(groups)), size_bytes)
    numbers = np.arange(len(groups)).repeat(groups.shape[1])
    return Mesh(*ends, numbers, numbers, pattern.count * times, size_bytes)


def merged(messages: Iterable[Messages]) -> list[Messages]:
    """The same messages in as few pieces as their sizes allow."""
    listed: dict[float, list[Pairs]] = defaultdict(list)
    meshes: dict[tuple[float, float], list[Mesh]] = defaultdict(list)
    for each in messages:
        if isinstance(each, Pairs):
            listed[each.size_bytes].append(each)
        else:
            meshes[each.count, each.size_bytes].append(each)
    found: list[Messages] = []
    for size_bytes, alike in listed.items():
        columns = zip(*((p.senders, p.receivers, p.counts) for p in alike), strict=True)
        senders, receivers, counts = map(np.concatenate, columns)
        found.append(Pairs(senders, receivers, counts, size_bytes))
    for key, own in meshes.items():
        parts = (
            (
                m.senders,
                m.receivers,
                *(g * len(own) + n for g in (m.sender_groups, m.receiver_groups)),
            )
            for n, m in enumerate(own)
        )
        senders, receivers, one, other = map(np.concatenate, zip(*parts, strict=True))
        found.append(Mesh(senders, receivers, one, other, *key))
    return found
