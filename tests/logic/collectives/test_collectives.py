"""Every collective, run in memory on buffers that remember where each byte came from."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.collectives.layout import Layout
from testbed.collectives.registry import built_in
from testbed.collectives.split import Operation, split
from testbed.collectives.verification import verify_one

ALGORITHMS = built_in().by_kind
EVERY = [(kind, name) for kind, known in ALGORITHMS.items() for name in known]
layouts = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 2), st.integers(0, 3)),
    min_size=2,
    max_size=11,
    unique=True,
)


@pytest.mark.parametrize(("kind", "name"), EVERY)
@given(layouts, st.integers(1, 40), st.integers(1, 3), st.none() | st.integers(3, 20))
def test_each_rank_ends_with_exactly_the_right_contributions(
    kind, name, places, size, channels, chunk
):
    per_channel = [Layout(places, channel, ["b"]) for channel in range(channels)]
    pieces = split(Operation(ALGORITHMS[kind][name], size, channels, chunk), per_channel)
    assert sum(piece.size for piece in pieces) == size
    for piece in pieces:
        sent = verify_one(piece)
        assert set(sent) == set(piece.pairs()) == set(type(piece)(piece.layout, 0).pairs())


def crossing_bytes(name, places, size):
    sent = verify_one(ALGORITHMS["all_reduce"][name](Layout(places), size))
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
