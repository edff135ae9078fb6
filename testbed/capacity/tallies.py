"""Holds who sends to whom as arrays of rank numbers. All-to-all is counted, and never listed.

`capacity.demand` builds the arrays, and `capacity.placing` tallies them.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.collectives.messages import Messages

Array = NDArray[Any]


class RankCounts(NamedTuple):
    """How many messages some ranks send, or receive. A rank may repeat."""

    ranks: Array
    counts: Array


@dataclass(frozen=True)
class PairedMessages:
    """Messages in which each sender sends to the receiver at its own index."""

    senders: Array
    receivers: Array
    counts: Array
    size_bytes: float

    def between(self, sending: Array, receiving: Array) -> "PairedMessages":
        """Keep the messages from the `sending` ranks to the `receiving` ones, given as masks."""
        return self._only(sending[self.senders] & receiving[self.receivers])

    def tally(
        self, apart: Sequence[Array], same: Sequence[Array] = ()
    ) -> tuple[RankCounts, RankCounts]:
        """Count the messages that each rank sends, and those that each receives.

        `apart` and `same` hold arrays of a label for each rank, such as its server. A message
        counts if its ends differ in each of `apart` and agree in each of `same`.
        """
        kept = [key[self.senders] != key[self.receivers] for key in apart]
        kept += [key[self.senders] == key[self.receivers] for key in same]
        own = self._only(np.logical_and.reduce(kept)) if kept else self
        return RankCounts(own.senders, own.counts), RankCounts(own.receivers, own.counts)

    def summed(self) -> "PairedMessages":
        """Give the same messages with each pair once."""
        width = self.receivers.max(initial=0) + 1
        pairs, index = np.unique(self.senders * width + self.receivers, return_inverse=True)
        counts = np.bincount(index, self.counts, len(pairs))
        return PairedMessages(pairs // width, pairs % width, counts, self.size_bytes)

    def keep_to(self, labels: Array) -> bool:
        """Tell whether the two ends of every message have the same label."""
        return bool((labels[self.senders] == labels[self.receivers]).all())

    def _only(self, kept: Array) -> "PairedMessages":
        if kept.all():
            return self
        return PairedMessages(
            self.senders[kept], self.receivers[kept], self.counts[kept], self.size_bytes
        )


@dataclass(frozen=True)
class Mesh:
    """All-to-all messages: each sender sends `count` to every receiver of its group."""

    senders: Array
    receivers: Array
    sender_groups: Array
    receiver_groups: Array
    count: float
    size_bytes: float

    def between(self, sending: Array, receiving: Array) -> "Mesh":
        """Keep the messages from the `sending` ranks to the `receiving` ones, given as masks."""
        one, other = sending[self.senders], receiving[self.receivers]
        return replace(
            self,
            senders=self.senders[one],
            receivers=self.receivers[other],
            sender_groups=self.sender_groups[one],
            receiver_groups=self.receiver_groups[other],
        )

    def tally(
        self, apart: Sequence[Array], same: Sequence[Array] = ()
    ) -> tuple[RankCounts, RankCounts]:
        """Count as `PairedMessages.tally` does, but by inclusion and exclusion."""
        sent, received = np.zeros(len(self.senders)), np.zeros(len(self.receivers))
        for length in range(len(apart) + 1):
            for keys in itertools.combinations(apart, length):
                receivers, senders = self._peers([*same, *keys])
                sent += (-1) ** length * receivers
                received += (-1) ** length * senders
        return RankCounts(self.senders, sent * self.count), RankCounts(
            self.receivers, received * self.count
        )

    def summed(self) -> "Mesh":
        """Give the same messages, which are not listed by pairs."""
        return self

    def keep_to(self, labels: Array) -> bool:
        """Tell whether all the senders and receivers have the same label."""
        return len(np.unique(labels[np.concatenate([self.senders, self.receivers])])) == 1

    def _peers(self, keys: Sequence[Array]) -> tuple[Array, Array]:
        """For each sender and for each receiver, how many at the other end agree in all keys."""
        ranks = np.concatenate([self.senders, self.receivers])
        labels = np.concatenate([self.sender_groups, self.receiver_groups])
        for key in keys:
            labels = np.unique(labels * (key.max() + 1) + key[ranks], return_inverse=True)[1]
        one, other = np.split(labels, [len(self.senders)])
        length = labels.max(initial=0) + 1
        return np.bincount(other, minlength=length)[one], np.bincount(one, minlength=length)[other]


MessageArrays = PairedMessages | Mesh


def as_arrays(messages: Messages) -> MessageArrays:
    """Turn an algorithm's or a workload's messages into arrays."""
    ends = np.array(messages.senders, int), np.array(messages.receivers, int)
    if messages.to_all:
        groups = np.zeros_like(ends[0]), np.zeros_like(ends[1])
        return Mesh(*ends, *groups, messages.times, messages.size_bytes)
    return PairedMessages(*ends, np.full(len(ends[0]), messages.times, float), messages.size_bytes)


def in_groups(pattern: MessageArrays, groups: Array) -> MessageArrays:
    """Repeat one group's pattern of messages in each row of ranks in `groups`."""
    ends = groups[:, pattern.senders].ravel(), groups[:, pattern.receivers].ravel()
    if isinstance(pattern, PairedMessages):
        return PairedMessages(*ends, np.tile(pattern.counts, len(groups)), pattern.size_bytes)
    first = np.arange(len(groups))[:, None] * (pattern.sender_groups.max(initial=0) + 1)
    one, other = ((first + own).ravel() for own in (pattern.sender_groups, pattern.receiver_groups))
    return Mesh(*ends, one, other, pattern.count, pattern.size_bytes)


def merged(messages: Iterable[MessageArrays]) -> list[MessageArrays]:
    """Join messages into as few arrays as their sizes allow."""
    listed: dict[float, list[PairedMessages]] = defaultdict(list)
    meshes: dict[tuple[float, float], list[Mesh]] = defaultdict(list)
    for each in messages:
        if isinstance(each, PairedMessages):
            listed[each.size_bytes].append(each)
        else:
            meshes[each.count, each.size_bytes].append(each)
    found: list[MessageArrays] = []
    for size_bytes, alike in listed.items():
        columns = zip(*((p.senders, p.receivers, p.counts) for p in alike), strict=True)
        senders, receivers, counts = map(np.concatenate, columns)
        found.append(PairedMessages(senders, receivers, counts, size_bytes))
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
