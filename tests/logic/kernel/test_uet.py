"""Ultra Ethernet in the C library: its frames against scapy, its delivery, NSCC and REPS."""

import dataclasses
import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.l2 import Ether

from testbed.contract.connections import Delays, NsccSettings, UetSettings
from testbed.contract.frames import UET_HEADER_BYTES, UET_PORT
from testbed.contract.scale import NEVER
from testbed.lab.nic import uet
from testbed.lab.nic.kernel_nic import packed
from testbed.lab.nic.roce.frames import PSN_MASK, Address
from testbed.lab.nic.roce.layers import datagram
from tests.logic.kernel.pair import MTU, NO_MEMORY, RUNNING, TIMEOUT, Pair

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("library")]

ADDRESS = Address(
    "02:00:00:00:00:01", "02:00:00:00:00:02", "10.0.0.1", "10.0.1.7", 106, 50001, 0x10203
)
CONTEXTS = {"source_context": 1, "destination_context": 0x203}
BASE, TARGET, PACKET = 40_000, 30_000, MTU + UET_HEADER_BYTES
WIDEST = 60_000
NSCC = NsccSettings(Delays(BASE, BASE, BASE, BASE, TARGET, 0), MTU, 150_000, 12_000, 1000, 1, 0)
TRIMMED, ON_LAST_HOP, TOS_AT = 1, 2, 15


class UetPair(Pair):
    """Its packets are the bytes of their headers. `harm` may trim or mark each request."""

    def __init__(self, library, *numbers, nscc=NSCC, balance="reps", harm=lambda: (0, 0), **keys):
        templates = b"".join(each.ljust(UET_HEADER_BYTES, b"\0") for each in uet.templates())
        library("uet", *templates, *packed(ADDRESS))
        own = UetSettings(balance, 10**6, 10**9, nscc)
        super().__init__(library, *numbers, **{"uet": own, "ack_every": 1} | keys)
        self.harm = harm

    def send(self, now, path=0):
        return self.ask("send_uet", now, path)

    def take(self, command, now, packet):
        return self.arrive(now, packet, *(self.harm() if command == "data" else ()))

    def arrive(self, now, packet, trimmed=0, marked=False):
        packet = [*packet[:TOS_AT], packet[TOS_AT] | 3 * marked, *packet[TOS_AT + 1 :]]
        return self.ask("take_uet", now, trimmed, len(packet), *packet)

    def burst(self, now):
        return [self.send(now) for _ in iter(lambda: self.state(now).due, NEVER)]

    def round_trip(self, now, delay, **harm):
        """Send a window at once, and answer all of it after this much queueing. Give the time."""
        later = now + BASE + delay
        for packet in self.burst(now):
            self.arrive(later, self.arrive(later, packet, **harm))
        return later


def head(body, payload_bytes=0, **pds):
    whole = bytes(datagram(ADDRESS, UET_PORT) / uet.PDS(**pds) / body / bytes(payload_bytes))
    return list(whole[: len(whole) - payload_bytes])


@given(st.integers(0, PSN_MASK), st.integers(1, MTU))
@settings(max_examples=20)
def test_requests_acks_and_nacks_equal_scapys(library, psn, rest):
    pair, size = UetPair(library, psn), 2 * MTU + rest
    pair.ask("post", 0, size)

    def request(ahead, place, payload_bytes, flags=0):
        body = uet.PDSRequest(psn=psn + ahead, **CONTEXTS)
        return head(body / uet.SESRequest(flags=place, length=size), payload_bytes, flags=flags)

    sent = pair.burst(0)
    assert sent == [request(0, "first", MTU), request(1, 0, MTU), request(2, "last", rest, "ack")]

    state = {"cumulative_psn": (psn - 1) % 2**32, "received": rest // 256, "out_of_order": 1}
    ack = uet.PDSAck(acked_offset=3, map_offset=2, map=0b10, **state, **CONTEXTS)
    assert pair.arrive(1, sent[2], marked=True) == head(ack, flags="marked")
    for ahead, code in enumerate((TRIMMED, ON_LAST_HOP)):
        nack = pair.arrive(1, sent[ahead], code)
        assert nack == head(uet.PDSNack(code=code, psn=psn + ahead, **CONTEXTS))
    pair.arrive(2, nack)
    assert pair.burst(2) == [request(1, 0, MTU, ["ack", "resent"])]
    assert Ether(bytes(nack))[uet.PDSNack].code == ON_LAST_HOP


@pytest.mark.parametrize("seed", range(40))
def test_every_byte_arrives_once_through_loss_trimming_and_reordering(library, seed):
    rng = random.Random(seed)
    messages = [rng.randint(1, 60 * MTU) for _ in range(rng.randint(1, 5))]
    loss, trims, marks = (rng.choice([0, 0.03, 0.3]) for _ in range(3))
    spread = rng.choice([0, 5_000, 90_000, 3 * TIMEOUT])
    pair = UetPair(
        library,
        rng.choice([0, PSN_MASK - 20]),
        rng.randint(1, 4),
        nscc=rng.choice([NSCC, None]),
        ack_every=rng.choice([1, 4, 100]),
        retries=60,
        longest_timeout=8 * TIMEOUT,
        harm=lambda: ((rng.random() < trims) * rng.randint(1, 2), rng.random() < marks),
    )
    end = pair.transfer(
        messages, lambda *_: None if rng.random() < loss else BASE // 2 + rng.randint(0, spread)
    )
    assert (end.state, end.writes) == (RUNNING, len(messages))
    assert end.delivered == end.acknowledged == sum(messages)


@pytest.mark.parametrize("seed", range(12))
def test_trimming_and_reordering_alone_need_no_timeout_and_resend_only_the_trimmed(library, seed):
    rng, trimmed = random.Random(seed), []

    def harm():
        trimmed.append(rng.random() < 0.4)
        return trimmed[-1], rng.random() < 0.2

    pair = UetPair(library, 0, 3, ack_every=rng.choice([1, 4]), harm=harm, timeout=100 * TIMEOUT)
    end = pair.transfer([150 * MTU, 1], lambda *_: BASE // 2 + rng.randint(0, 9000))
    assert (end.delivered, end.timeouts, end.retransmits) == (150 * MTU + 1, 0, sum(trimmed))


def started(library, **keys):
    pair = UetPair(library, timeout=1000 * TIMEOUT, **keys)
    pair.ask("post", 0, 10**9)
    assert pair.state(0).window == WIDEST  # one and a half BDP
    return pair


@pytest.mark.parametrize(
    ("delay", "marked"), [(0, False), (TARGET // 2, True), (2 * TARGET, False)]
)
def test_nscc_cuts_for_neither_marks_nor_delay_alone(library, delay, marked):
    pair, now = started(library), 0
    for _ in range(6):
        now = pair.round_trip(now, delay, marked=marked)
    assert pair.state(now).window == WIDEST


def test_nscc_cuts_once_a_round_trip_for_both_and_grows_back_on_an_idle_path(library):
    pair, now, windows = started(library), 0, [WIDEST]
    for _ in range(8):
        now = pair.round_trip(now, 3 * TARGET, marked=True)
        windows.append(pair.state(now).window)
    assert windows[-1] < WIDEST / 4
    assert all(after >= before / 2 - 1 for before, after in itertools.pairwise(windows))
    for _ in range(40):
        now = pair.round_trip(now, 0)
    assert pair.state(now).window == WIDEST


def test_each_nack_takes_its_packet_off_the_window(library):
    pair = started(library)
    for packet in pair.burst(0)[:5]:
        pair.arrive(BASE, pair.arrive(BASE, packet, TRIMMED))
    assert pair.state(BASE).window == WIDEST - 5 * PACKET


def test_a_far_flows_damping_makes_its_cuts_smaller(library):
    def window(damping):
        pair, now = started(library, nscc=dataclasses.replace(NSCC, damping=damping)), 0
        for _ in range(4):
            now = pair.round_trip(now, 3 * TARGET, marked=True)
        return pair.state(now).window

    assert window(100 * BASE) > 0.9 * WIDEST > 2 * window(0)


def paths(pair, count, now=0):
    return [pair.ask("path", now)[0] for _ in range(count)]


def test_oblivious_spraying_takes_every_path_in_a_new_order_each_round(library):
    pair = UetPair(library, 0, 16, balance="oblivious")
    first, second = paths(pair, 16), paths(pair, 16)
    assert sorted(first) == sorted(second) == list(range(16))
    assert first != second


def test_reps_uses_the_last_eight_clear_paths_once_and_only_those_after_a_timeout(library):
    pair = UetPair(library, 0, 64)
    for path in range(10):
        pair.ask("clear", 0, path)
    assert paths(pair, 8) == list(range(2, 10))
    assert len(set(paths(pair, 64))) > 30
    pair.ask("freeze", 1000)
    assert set(paths(pair, 64, now=1000)) == set(range(2, 10))
    assert len(set(paths(pair, 64, now=1001))) > 30


@given(
    st.lists(
        st.tuples(st.sampled_from([uet.ACK, uet.NACK]), st.binary(min_size=31, max_size=31)),
        max_size=20,
    )
)
@settings(max_examples=40)
def test_forged_feedback_never_acknowledges_more_than_was_sent(library, forged):
    pair = started(library)
    sent = len(pair.burst(0))
    for now, (kind, rest) in enumerate(forged):
        pair.arrive(now, [*head(uet.PDSAck())[:42], kind << 3, *rest])
        assert pair.state(now).acknowledged <= sent * MTU


def test_running_out_of_memory_at_any_point_is_reported(library):
    for allocations in itertools.count():
        rng, pair = random.Random(1), UetPair(library, 0, 2, allocations)
        end = pair.transfer([20 * MTU], lambda *_, rng=rng: None if rng.random() < 0.1 else BASE)
        if end.state == RUNNING:
            break
        assert end.state == NO_MEMORY
    assert allocations > 3
    assert end.delivered == 20 * MTU
