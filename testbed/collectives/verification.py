"""Running an algorithm in memory, to show that it is right before any packet is sent.

Tests call `verify`, for our algorithms and for users' own. During planning,
`scenario.workloads.ranked` calls `rehearse` on a plug-in's algorithm, because in the lab a rank
whose message never comes would wait for ever.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from testbed.collectives.algorithm import Action, Algorithm, Origin, Send
from testbed.collectives.layout import Layout, Location

_LOCATIONS = [(site, server, gpu) for server in range(2) for site in "ab" for gpu in range(3)]


class AlgorithmError(AssertionError):
    """An algorithm would hang, leave a wrong sum, or send other bytes than it says."""


def rehearse(algorithm: Algorithm) -> Iterator[tuple[int, int, Action]]:
    """Yield every rank, strand and step, in an order in which the steps could happen."""
    ranks, connected = range(algorithm.ranks), set(type(algorithm)(algorithm.layout, 0).pairs())
    programs = {
        (rank, strand): deque(algorithm.steps(rank, strand))
        for rank in ranks
        for strand in range(algorithm.strands)
    }
    sizes: dict[tuple[int, int, int], deque[int]] = defaultdict(deque)
    ready = deque(programs)
    while ready:
        rank, strand = ready.popleft()
        steps = programs[rank, strand]
        while steps and (isinstance(steps[0], Send) or sizes[steps[0].peer, rank, strand]):
            step = steps.popleft()
            if step.peer == rank or step.peer not in ranks:
                raise AlgorithmError(f"rank {rank} has {step}, whose peer is no other rank")
            if not 0 <= step.start <= step.stop <= algorithm.size:
                raise AlgorithmError(f"rank {rank} has {step}, which is outside its buffer")
            if not isinstance(step, Send):
                if (size := sizes[step.peer, rank, strand].popleft()) != step.stop - step.start:
                    raise AlgorithmError(f"rank {rank} has {step}, but is sent {size} bytes")
            elif (rank, step.peer) in connected:
                sizes[rank, step.peer, strand].append(step.stop - step.start)
                ready.append((step.peer, strand))
            else:
                raise AlgorithmError(f"rank {rank} sends to rank {step.peer} only at some sizes")
            yield rank, strand, step
    for (rank, _), steps in programs.items():
        if steps:
            raise AlgorithmError(f"rank {rank} waits for ever for rank {steps[0].peer}")
    for (rank, peer, _), unread in sizes.items():
        if unread:
            raise AlgorithmError(f"rank {peer} never receives what rank {rank} sends")


def verify(algorithm: type[Algorithm], ranks: Sequence[int] = range(2, 13)) -> None:
    """Raise AssertionError unless an algorithm is right for each of these numbers of ranks.

    It tries buffers that do and do not divide evenly, on ranks that span servers and sites.
    """
    for count in ranks:
        places: list[Location] = [
            (site, server + 2 * (rank // len(_LOCATIONS)), gpu)
            for rank in range(count)
            for site, server, gpu in [_LOCATIONS[rank % len(_LOCATIONS)]]
        ]
        for size in (1, 2 * count, 3 * count + 1):
            try:
                verify_one(algorithm(Layout(places), size))
            except AlgorithmError as error:
                raise AlgorithmError(f"With {count} ranks and {size} bytes, {error}.") from None


def verify_one(algorithm: Algorithm) -> Counter[tuple[int, int]]:
    """Check one algorithm's result byte by byte, and return the bytes that each pair sent."""
    buffers = [
        [Counter([(rank, offset)]) for offset in range(algorithm.size)]
        for rank in range(algorithm.ranks)
    ]
    under_way: dict[tuple[int, int, int], deque[list[Counter[Origin]]]] = defaultdict(deque)
    sent: Counter[tuple[int, int]] = Counter()
    for rank, strand, step in rehearse(algorithm):
        span = slice(step.start, step.stop)
        if isinstance(step, Send):
            under_way[rank, step.peer, strand].append(buffers[rank][span])
            sent[rank, step.peer] += step.stop - step.start
        else:
            both = zip(
                buffers[rank][span], under_way[step.peer, rank, strand].popleft(), strict=True
            )
            buffers[rank][span] = [own + got if step.reduce else got for own, got in both]
    for rank, buffer in enumerate(buffers):
        for offset, held in enumerate(buffer):
            if (due := algorithm.expected(rank, offset)) is not None and held != Counter(due):
                raise AlgorithmError(
                    f"byte {offset} of rank {rank} ends as the sum of {sorted(held.elements())} "
                    f"and not of {sorted(due)}, each given as (rank, offset)"
                )
    _check_messages(algorithm, sent)
    return sent


def _check_messages(algorithm: Algorithm, sent: Counter[tuple[int, int]]) -> None:
    """Check that `messages()` agrees with the bytes that the steps sent.

    A closed form may spread a buffer's odd bytes evenly, which moves a message by up to one.
    """
    if sent.total() != algorithm.total_bytes:
        raise AlgorithmError(
            f"its steps send {sent.total()} bytes, and its messages() {algorithm.total_bytes}"
        )
    said: dict[tuple[int, int], float] = defaultdict(float)
    for each in algorithm.messages():
        everyone = ((a, b) for a in each.senders for b in each.receivers if a != b)
        for pair in everyone if each.to_all else zip(each.senders, each.receivers, strict=True):
            said[pair] += each.times * each.size_bytes
    messages = Counter(
        (r, step.peer) for r, _, step in rehearse(algorithm) if isinstance(step, Send)
    )
    for pair in {*said, *sent}:
        if not math.isclose(said[pair], sent[pair], abs_tol=messages[pair]):
            raise AlgorithmError(
                f"rank {pair[0]} sends rank {pair[1]} {sent[pair]} bytes, "
                f"and its messages() say {said[pair]:g}"
            )
