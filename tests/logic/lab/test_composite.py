"""Striped and relayed channels, over parts that deliver in any order."""

from hypothesis import given
from hypothesis import strategies as st

from testbed.lab.nic.channel import Channel
from testbed.lab.nic.composite import Relayed, Striped


class Pipe(Channel):
    stop = counts = sample = known_acknowledged = round_trip = _transmit = lambda *_: None
    through = quiet_below = 0

    def wake_from(self, total_bytes):
        self.quiet_below = total_bytes

    def delivered_bytes(self):
        return self.through

    def deliver(self, time):
        self.through = self._ends[0]
        self.arrived(time, self.through)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=6), st.integers(1, 4), st.randoms())
def test_a_message_arrives_in_order_and_only_when_all_of_it_has(sizes, count, random):
    first, parts, arrivals = Pipe(), [Pipe() for _ in range(count)], []
    channel = Relayed(first, Striped(parts, unit=10), piece=50, window=120)
    channel.on_message = lambda time: arrivals.append((time, channel.delivered_bytes()))
    for size in sizes:
        channel.send(size)
    time = 0
    while busy := [pipe for pipe in (first, *parts) if pipe.through < pipe.posted_bytes]:
        assert first.posted_bytes - channel.delivered_bytes() < 120 + 50
        random.choice(busy).deliver(time := time + 1)

    assert (len(arrivals), arrivals[-1]) == (len(sizes), (time, sum(sizes)))
    assert all(got >= sum(sizes[: index + 1]) for index, (_, got) in enumerate(arrivals))


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.randoms())
def test_a_relay_sleeps_only_through_pieces_that_set_nothing_off(sizes, random):
    first, second, arrivals = Pipe(), Pipe(), []
    channel = Relayed(first, second, piece=50, window=120)
    channel.on_message = arrivals.append
    while (busy := [p for p in (first, second) if p.through < p.posted_bytes]) or sizes:
        if sizes and (not busy or random.random() < 0.2):
            channel.send(sizes.pop())
            continue
        pipe, before = random.choice(busy), (first.posted_bytes, len(arrivals))
        quiet_below = pipe.quiet_below
        pipe.deliver(0)
        if pipe is second:
            assert (pipe.through < quiet_below) == (before == (first.posted_bytes, len(arrivals)))
