"""Swift's rules, and the C one against the Python one. Times are in ns."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.contract.connections import Delays, SwiftSettings
from testbed.contract.scale import NEVER
from testbed.lab.nic.roce.frames import ACK_REQUEST, ACKNOWLEDGE
from testbed.lab.nic.roce.swift import Swift
from testbed.linux.fabric_nic import LINE_RATE
from tests.logic.kernel.pair import MTU, RATE, Pair

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("library")]

BASE, TARGET = 200_000, 10_000
SWIFT = SwiftSettings(Delays(BASE, BASE, BASE, BASE, TARGET, 0), MTU, 0, 0.8, 0.5, boost=1)


def test_it_adds_a_packet_a_round_trip_under_its_target_and_cuts_in_proportion_over_it():
    swift = Swift(RATE, SWIFT, MTU)
    swift.on_rtt(0, 2 * BASE)
    assert swift.window == pytest.approx(BASE * (1 - 0.8 * (BASE - TARGET) / (2 * BASE)), abs=1)
    before = swift.window
    swift.on_ack(1, before)
    swift.on_rtt(1, BASE + TARGET)
    assert swift.window == pytest.approx(before + MTU, abs=1)


def test_a_slight_delay_does_not_use_up_the_cut_that_a_loss_needs():
    swift = Swift(RATE, SWIFT, MTU)
    swift.on_rtt(0, BASE + TARGET + 1)
    for now in (1000, 2000):
        swift.on_loss(now, False)
        assert swift.window == BASE / 2
    assert swift.rate == pytest.approx(1.25 * RATE / 2)


def test_a_window_that_closes_on_packets_that_asked_for_no_ack_lets_one_more_ask(library):
    small = dataclasses.replace(
        SWIFT, delays=SWIFT.delays._replace(base_rtt=20_000, least_base_rtt=20_000)
    )
    pair = Pair(library, swift=small, ack_every=16)
    pair.ask("post", 0, 100 * MTU)
    sent = [pair.send(0, 0) for _ in iter(lambda: pair.state(0).due, NEVER)]
    pair.ask("feedback", 20_000, ACKNOWLEDGE, 15, 0, 0, 0)
    sent += [pair.send(20_000, 0) for _ in range(11)]
    pair.ask("feedback", 10**6, ACKNOWLEDGE, 18, 0, 0, 0)  # late, so the window is halved
    assert [psn for _, psn, asks, *_ in sent if asks] == [15, 18]
    assert pair.state(10**6).window < 11 * MTU
    (last,) = [pair.send(10**6, 0) for _ in iter(lambda: pair.state(10**6).due, NEVER)]
    assert last[2] == ACK_REQUEST


@given(st.lists(st.integers(0, 3 * BASE), max_size=60), st.sampled_from([1, 4]), st.booleans())
@settings(max_examples=40)
def test_swift_in_fixed_point_follows_the_python_one(library, delays, boost, with_range):
    own = dataclasses.replace(SWIFT, boost=boost, range=100_000 * with_range)
    pair = Pair(library, swift=own, ack_every=1, timeout=NEVER // 16)
    reference, now = Swift(RATE, own, MTU), 0
    pair.ask("post", 0, 100 * MTU)
    for psn, delay in enumerate(delays):
        rtt = BASE + (delay if delay % 2 else delay // 100)
        pair.ask("send", now, 0)
        pair.ask("feedback", now := now + rtt, ACKNOWLEDGE, psn, 0, 0, 0)
        reference.on_ack(now, MTU)
        reference.on_rtt(now, rtt)
        state = pair.state(now)
        assert state.window == pytest.approx(reference.window, rel=2e-3, abs=2)
        assert state.rate / LINE_RATE == pytest.approx(reference.rate / RATE, rel=2e-3)
