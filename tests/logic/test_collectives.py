"""Every collective, run in memory on buffers that remember where each byte came from."""

from collections import Counter, defaultdict, deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.collectives import ALGORITHMS
from testbed.collectives.split import split
from testbed.collectives.steps import Layout, Send, part
from testbed.contract.plan import Operation

EVERY = [(kind, name) for kind, known in ALGORITHMS.items() for name in known]
layouts = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 2), st.integers(0, 3)),
    min_size=2,
    max_size=11,
    unique=True,
)


def carry_out(algorithm):
    """Returns each rank's buffer, and the bytes sent by each pair. A byte is its contributions."""
    ranks = range(algorithm.ranks)
    buffers = [[Counter([(rank, at)]) for at in range(algorithm.size)] for rank in ranks]
    programs = {
        (rank, strand): deque(algorithm.steps(rank, strand))
        for rank in ranks
        for strand in range(algorithm.strands)
    }
    messages, sent = defaultdict(deque), Counter()
    for _ in range(sum(map(len, programs.values()))):
        rank, strand = next(  # a deadlock ends this
            (rank, strand)
            for (rank, strand), steps in programs.items()
            if steps and (isinstance(steps[0], Send) or messages[steps[0].peer, rank, strand])
        )
        step = programs[rank, strand].popleft()
        span = slice(step.start, step.stop)
        if isinstance(step, Send):
            messages[rank, step.peer, strand].append(buffers[rank][span])
            sent[rank, step.peer] += step.stop - step.start
        else:
            pairs = zip(
                buffers[rank][span], messages[step.peer, rank, strand].popleft(), strict=True
            )
            buffers[rank][span] = [own + got if step.reduce else got for own, got in pairs]
    assert not any(messages.values())
    return buffers, sent


def due(kind, rank, at, ranks, size):
    """What a byte must hold in the end, or None if that is of no concern."""
    everyone = [(other, at) for other in range(ranks)]
    owner = next(other for other in range(ranks) if at < part((0, size), other, ranks)[1])
    if kind == "all_to_all":
        block = size // ranks
        return [(at // block, rank * block + at % block)] if at < block * ranks else None
    return {
        "all_reduce": everyone,
        "reduce_scatter": everyone if owner == rank else None,
        "all_gather": [(owner, at)],
        "broadcast": [(0, at)],
        "send_recv": [((rank - 1) % ranks, at)],
    }[kind]


@pytest.mark.parametrize(("kind", "name"), EVERY)
@given(layouts, st.integers(1, 40), st.integers(1, 3), st.none() | st.integers(3, 20))
def test_each_rank_ends_with_exactly_the_right_contributions(
    kind, name, places, size, channels, chunk
):
    per_channel = [Layout(places, channel, ["b"]) for channel in range(channels)]
    pieces = split(Operation(kind, name, size, channels, chunk), per_channel)
    assert sum(piece.size for piece in pieces) == size
    for piece in pieces:
        buffers, sent = carry_out(piece)
        for rank, buffer in enumerate(buffers):
            for at, byte in enumerate(buffer):
                expected = due(kind, rank, at, len(places), piece.size)
                assert expected is None or byte == Counter(expected)
        assert sent.total() == piece.total_bytes
        assert set(sent) == set(piece.pairs()) == set(type(piece)(piece.layout, 0).pairs())


def crossing_bytes(name, places, size):
    _, sent = carry_out(ALGORITHMS["all_reduce"][name](Layout(places), size))
    across = Counter()
    for (one, other), count in sent.items():
        if places[one][0] != places[other][0]:
            across[places[one][0], places[other][0]] += count
    return across


@given(layouts, st.integers(0, 3))
def test_a_ring_enters_each_site_and_each_server_once(places, channel):
    pairs = list(ALGORITHMS["all_reduce"]["ring"](Layout(places, channel), 0).pairs())
    for depth in (1, 2):
        count = len({place[:depth] for place in places})
        crossings = sum(places[one][:depth] != places[other][:depth] for one, other in pairs)
        assert crossings == (count if count > 1 else 0)


@given(layouts, st.integers(0, 3))
def test_a_ring_along_rails_enters_each_rail_once(places, channel):
    pairs = list(ALGORITHMS["all_reduce"]["ring"](Layout(places, channel, "abc"), 0).pairs())
    count = len({place[::2] for place in places})
    crossings = sum(places[one][::2] != places[other][::2] for one, other in pairs)
    assert crossings == (count if count > 1 else 0)


def test_a_ring_changes_server_on_one_rail_and_each_channel_on_others():
    places = [("a", server, gpu) for server in range(3) for gpu in range(4)]
    exits = []
    for channel in range(4):
        pairs = ALGORITHMS["all_reduce"]["ring"](Layout(places, channel), 0).pairs()
        hops = [(places[a], places[b]) for a, b in pairs if places[a][1] != places[b][1]]
        assert all(one[2] == other[2] for one, other in hops)
        exits += [one for one, _ in hops]
    assert sorted(exits) == places


@pytest.mark.parametrize(("east", "west"), [(4, 4), (3, 5), (1, 7)])
def test_hierarchical_sends_one_buffer_each_way_where_a_ring_sends_more(east, west):
    places = [("a", n, 0) for n in range(east)] + [("b", n, 0) for n in range(west)]
    assert set(crossing_bytes("hierarchical", places, 120).values()) == {120}
    assert set(crossing_bytes("ring", places, 120).values()) == {210}
