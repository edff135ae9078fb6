"""The C protocol against scapy, against the Python NIC's, and on a bad network. Times are in ns."""

import dataclasses
import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.contract.scale import NEVER
from testbed.lab.nic.kernel_nic import packed
from testbed.lab.nic.roce import frames, layers
from testbed.lab.nic.roce.dcqcn import Dcqcn
from testbed.lab.nic.roce.frames import ACK_REQUEST, ACKNOWLEDGE, CNP, PSN_MASK, Address
from testbed.lab.nic.roce.receiver import Receiver
from testbed.lab.nic.roce.retry import Retry
from testbed.lab.nic.roce.selective import SelectiveReceiver
from testbed.linux.fabric_nic import LINE_RATE
from tests.logic.kernel.pair import (
    DCQCN,
    FRAME_NS,
    GAVE_UP,
    MTU,
    NO_MEMORY,
    RATE,
    ROCE,
    RUNNING,
    TIMEOUT,
    Pair,
)

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("library")]

macs = st.binary(min_size=6, max_size=6).map(lambda mac: mac.hex(":"))
ips, psns = st.ip_addresses(v=4).map(str), st.integers(0, PSN_MASK)
addresses = st.builds(
    Address, macs, macs, ips, ips, st.integers(0, 255), st.integers(0, 65535), psns
)


@given(addresses, st.sampled_from(frames.OPCODES), psns, st.integers(0, 255), st.integers(1, 4096))
def test_frames_equal_scapys_icrc_included_and_read_back(
    library, address, opcode, psn, flags, length
):
    library("templates", *b"".join(t.ljust(74, b"\0") for t in layers.templates().values()))
    length *= opcode < ACKNOWLEDGE
    extension = 0 if opcode == CNP else 0x6012_3456
    answer = library("frame", opcode, psn, flags, length, extension, *packed(address))
    own = bytes(answer[6:-4]) + bytes(length + -length % 4) + bytes(answer[-4:])
    fields = {"payload_bytes": length, "write_bytes": extension, "syndrome": 0x60, "msn": 0x123456}
    assert own == bytes(layers.frame(address, opcode, psn=psn, flags=flags, **fields))
    assert (*answer[:4], answer[5]) == (opcode, psn, flags, length, address.queue_pair)


@pytest.mark.parametrize("selective", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_every_byte_arrives_once_through_loss_reordering_and_a_psn_wrap(library, seed, selective):
    rng = random.Random(seed)
    messages = [rng.randint(1, 40 * MTU) for _ in range(rng.randint(1, 6))]
    loss, spread = rng.choice([0.02, 0.1, 0.25]), rng.choice([0, 5_000, 2 * TIMEOUT])
    window, paths = rng.choice([None, MTU, 7 * MTU]), rng.randint(1, 4)
    first_psn = PSN_MASK - rng.randrange(sum(messages) // MTU + 1)
    pair = Pair(library, first_psn, paths, selective=selective, window=window, retries=40)
    end = pair.transfer(
        messages, lambda *_: None if rng.random() < loss else 3000 + rng.randint(0, spread)
    )
    assert (end.state, end.writes) == (RUNNING, len(messages))
    assert end.delivered == end.acknowledged == sum(messages)


def test_selective_repeat_resends_only_what_is_lost_however_unequal_the_paths(library):
    lost = {5, 6, 41}

    def fate(packet, path):
        gone = path is not None and packet[1] in lost and not packet[2] & frames.ATTEMPT_MASK
        return None if gone else 3000 + 9000 * (path or 0)

    end = Pair(library, paths=3, selective=True).transfer([100 * MTU], fate)
    assert (end.delivered, end.retransmits, end.timeouts) == (100 * MTU, len(lost), 0)


def test_go_back_n_resends_a_round_trip_and_books_that_as_recovery(library):
    lost = [5]

    def fate(packet, path):
        return lost.clear() if path is not None and packet[1] in lost else 2 * FRAME_NS

    end = Pair(library).transfer([20 * MTU], fate)
    assert (end.retransmits, end.timeouts, end.held) == (5, 0, 0)  # 5 and 6, and 3 before the NAK
    assert end.recovering == pytest.approx(5 * FRAME_NS, abs=5)


@pytest.mark.parametrize(
    ("keys", "waits"),
    [
        ({"retries": 3}, [1, 2, 4, 8]),
        ({"retries": 3, "longest_timeout": TIMEOUT}, [1, 1, 1, 1]),
        ({"longest_timeout": 5 * TIMEOUT, "give_up_after": 15 * TIMEOUT}, [1, 2, 4, 5, 3]),
    ],
    ids=["backoff", "fixed", "adaptive"],
)
def test_both_nics_wait_and_give_up_alike(library, keys, waits):
    pair, now, seen = Pair(library, **keys), 0, []
    pair.ask("post", 0, MTU)
    while pair.state(now).due != NEVER:
        pair.ask("send", now, 0)
        seen.append(pair.state(now).deadline - now)
        pair.ask("time", now := now + seen[-1])
    assert (seen, pair.state(now).state) == ([wait * TIMEOUT for wait in waits], GAVE_UP)

    retry = Retry(dataclasses.replace(ROCE, **keys))
    tries = [(retry.wait, retry.on_timeout()) for _ in waits]
    assert tries == [(wait, turn < len(waits)) for turn, wait in enumerate(seen, 1)]


def test_progress_only_halves_an_adaptive_wait(library):
    pair, now = Pair(library, ack_every=1, give_up_after=100 * TIMEOUT), 0
    pair.ask("post", 0, 2 * MTU)
    for _ in range(3):
        pair.ask("send", now, 0)
        pair.ask("time", now := pair.state(now).deadline)
    pair.ask("feedback", now, ACKNOWLEDGE, 0, 0, 0, 0)
    pair.ask("send", now, 0)
    assert pair.state(now).deadline - now == 4 * TIMEOUT


@given(st.lists(st.integers(0, 70_000), max_size=40), st.sampled_from([0, 4000]), st.booleans())
@settings(max_examples=40)
def test_dcqcn_in_fixed_point_follows_the_python_one(library, gaps, cut_interval, clamp):
    own = dataclasses.replace(DCQCN, cut_interval=cut_interval, clamp_target=clamp)
    pair, reference, now = Pair(library, dcqcn=own), Dcqcn(RATE, own), 0
    for gap in gaps:
        now += gap if gap % 2 else gap // 20
        while reference.deadline <= now:
            reference.on_deadline()
        reference.on_cnp(now)
        pair.ask("feedback", now, CNP, 0, 0, 0, 0)
        assert pair.state(now).rate / LINE_RATE == pytest.approx(reference.rate / RATE, rel=1e-5)


def test_cnps_within_the_least_time_between_cuts_make_one_cut_at_its_end(library):
    pair = Pair(library, dcqcn=dataclasses.replace(DCQCN, cut_interval=4000, g=0))
    for now in (0, 1000, 2000, 3000):
        pair.ask("feedback", now, CNP, 0, 0, 0, 0)
    assert (pair.state(3000).rate, pair.state(3000).deadline) == (LINE_RATE // 2, 4000)
    pair.ask("time", 4000)
    assert pair.state(4000).rate == LINE_RATE // 4


def test_a_cut_rate_spaces_the_packets_and_is_booked_as_held(library):
    slow = dataclasses.replace(DCQCN, increase_timer=10**9, byte_counter=10**9)
    pair = Pair(library, dcqcn=slow)
    pair.ask("feedback", 0, CNP, 0, 0, 0, 0)
    pair.ask("post", 0, 100 * MTU)
    for _ in range(50):
        pair.ask("send", pair.state(0).due, 0)
    assert pair.state(0).due == 2 * (50 * FRAME_NS + 16)
    assert pair.state(0).held == 49 * FRAME_NS + 16


@pytest.mark.parametrize(("per_port", "sent_at"), [(False, [0, 4000, 9000]), (True, [0, 9000])])
def test_marks_in_an_interval_are_answered_at_its_end_but_not_by_a_port(library, per_port, sent_at):
    pair = Pair(library, dcqcn=dataclasses.replace(DCQCN, cnps_per_port=per_port))
    timeline = (
        ("mark", 0, 0),
        ("mark", 1000, 0),
        ("mark", 3000, 0),
        ("time", 4000),
        ("mark", 9000, 0),
    )
    assert [step[1] for step in timeline if pair.ask(*step)] == sent_at


wild = st.sampled_from([0, 1, 2**21 - 1, 2**21, 2**23, PSN_MASK]) | st.integers(0, 12)
arrivals = st.tuples(st.sampled_from(frames.OPCODES[:4]), st.integers(0, 12), st.integers(0, 255))


@given(st.lists(arrivals, max_size=40), st.booleans())
def test_the_receivers_answer_as_the_python_ones_do(library, packets, selective):
    first = PSN_MASK - 4
    pair = Pair(library, first, selective=selective)
    reference = (SelectiveReceiver if selective else Receiver)(first)
    for opcode, ahead, flags in packets:
        psn = first + ahead & PSN_MASK
        reply = reference.on_data(opcode, psn, flags, 100)
        expected = reply and [ACKNOWLEDGE, reply.psn, reply.flags, 0, reply[1] << 24 | reply.msn]
        assert pair.ask("data", 0, opcode, psn, flags, 100, 0) == (expected or [])
    assert pair.state(0).delivered == reference.delivered_bytes


@given(st.lists(st.tuples(st.sampled_from([0x1F, 0x60]), wild, wild), max_size=30), st.booleans())
def test_forged_feedback_never_acknowledges_more_than_was_sent(library, forged, selective):
    pair = Pair(library, selective=selective, dcqcn=DCQCN)
    pair.ask("post", 0, 30 * MTU)
    for now, (syndrome, psn, number) in enumerate(forged):
        if pair.state(now).due != NEVER:
            pair.ask("send", now, 0)
        pair.ask("feedback", now, ACKNOWLEDGE, psn, ACK_REQUEST - 1, 0, syndrome << 24 | number)
        pair.ask("feedback", now, CNP, psn, 0, 0, number)
        assert pair.state(now).acknowledged <= (now + 1) * MTU


@pytest.mark.parametrize("selective", [False, True])
def test_running_out_of_memory_at_any_point_is_reported(library, selective):
    for allocations in itertools.count():
        rng, pair = random.Random(1), Pair(library, 0, 2, allocations, selective=selective)
        if not pair.opened:
            continue
        end = pair.transfer([20 * MTU], lambda *_, rng=rng: None if rng.random() < 0.1 else 3000)
        if end.state == RUNNING:
            break
        assert end.state == NO_MEMORY
    assert allocations > 4
    assert end.delivered == 20 * MTU


@pytest.mark.parametrize(
    "keys", [{"path_mtu": 8192}, {"ack_every": 0}, {"window": 1}, {"timeout": 0}, {"paths": 0}]
)
def test_settings_that_the_arithmetic_cannot_take_are_refused(library, keys):
    assert not Pair(library, **keys).opened
