"""RoCE's two ends, wired together in memory. Times are in nanoseconds."""

import dataclasses
import heapq
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.plan.model import DcqcnSettings, RoceSettings
from testbed.traffic.roce import frames
from testbed.traffic.roce.control import NEVER, RateControl
from testbed.traffic.roce.dcqcn import Dcqcn
from testbed.traffic.roce.frames import ACK_SYNDROME, NAK_SYNDROME, PSN_MASK
from testbed.traffic.roce.receiver import Notifier, Receiver
from testbed.traffic.roce.sender import Sender

MTU = 918  # so that a packet is 1000 bytes on the wire,
RATE = 1e9  # and takes 1000 ns
TIMEOUT = 100_000
ROCE = RoceSettings(MTU, TIMEOUT, retries=7, ack_every=4, cnp_dscp=48, dcqcn=None)
DCQCN = DcqcnSettings(1 / 4, 50, 1000, 10**6, 10**9, 2, 1e6, 1e7, 1e6, 0.5, clamp_target=True)


def sender_with(*messages, control=None, first_psn=0, **settings):
    sender = Sender(dataclasses.replace(ROCE, **settings), control or RateControl(RATE), first_psn)
    for size in messages:
        sender.post(size)
    return sender


def send(sender, now, most=100):
    """Take packets, let them leave at once, and return their PSNs."""
    packets = sender.take(now, NEVER, most)
    for _, _, psn, request, _, _ in packets:
        sender.on_departure(now, psn & PSN_MASK, request)
    return [packet[2] for packet in packets]


def test_a_message_becomes_first_middle_and_last():
    packets = sender_with(2 * MTU + 5, 7).take(0, NEVER, 100)
    assert [packet[1:] for packet in packets] == [
        (frames.WRITE_FIRST, 0, False, MTU, 2 * MTU + 5),
        (frames.WRITE_MIDDLE, 1, False, MTU, 2 * MTU + 5),
        (frames.WRITE_LAST, 2, True, 5, 2 * MTU + 5),
        (frames.WRITE_ONLY, 3, True, 7, 7),
    ]


def test_a_gap_draws_one_nak_and_then_silence():
    receiver = Receiver(0)

    def arrive(psn):
        reply = receiver.on_data(frames.WRITE_MIDDLE, psn, True, MTU)
        return reply and reply[:2]

    assert arrive(0) == (0, ACK_SYNDROME)
    assert arrive(2) == (1, NAK_SYNDROME)
    assert arrive(3) is None
    assert arrive(0) == (0, ACK_SYNDROME)  # a duplicate
    assert arrive(1) == (1, ACK_SYNDROME)
    assert arrive(3) == (2, NAK_SYNDROME)
    assert receiver.delivered_bytes == 2 * MTU


def test_a_nak_goes_back_n():
    sender = sender_with(8 * MTU)
    assert send(sender, 0, most=6) == [0, 1, 2, 3, 4, 5]
    sender.on_nak(50, 2)
    assert send(sender, 50) == [2, 3, 4, 5, 6, 7]
    assert sender.on_ack(90, 7) == 40
    assert (sender.retransmits, sender.acknowledged_bytes, sender.deadline) == (4, 8 * MTU, NEVER)


def test_timeouts_back_off_until_the_retry_limit():
    sender, times = sender_with(MTU, retries=3), [0]
    while send(sender, times[-1]):
        times.append(sender.deadline)
        sender.on_time(times[-1])
    assert times == [0, TIMEOUT, 3 * TIMEOUT, 7 * TIMEOUT, 15 * TIMEOUT]
    assert sender.gave_up


def test_progress_resets_the_retries_and_a_resent_packet_measures_no_rtt():
    sender = sender_with(8 * MTU, retries=1)
    send(sender, 0)
    sender.on_time(TIMEOUT)
    send(sender, TIMEOUT)
    assert sender.on_ack(TIMEOUT + 10, 3) is None
    assert sender.deadline == 2 * TIMEOUT + 10
    sender.on_time(sender.deadline)
    assert send(sender, 3 * TIMEOUT) == [4, 5, 6, 7]


def test_the_timeout_waits_until_a_packet_has_left_the_nic():
    sender = sender_with(MTU)
    sender.take(0, NEVER, 1)
    assert sender.deadline == NEVER
    sender.on_departure(5 * TIMEOUT, 0, True)
    assert sender.deadline == 6 * TIMEOUT


@pytest.mark.parametrize("ahead", [1, 4, 16])
def test_after_a_cut_the_schedule_is_the_same_whatever_was_already_with_the_nic(ahead):
    sender = sender_with(100 * MTU, control=Dcqcn(RATE, DCQCN))
    sender.take(0, NEVER, ahead)
    sender.on_cnp(0)
    departures = {psn: time for time, _, psn, *_ in sender.take(0, NEVER, 50)}
    assert departures[20] == 2 * (20 * 1000 + frames.RETH_BYTES)


@given(
    st.lists(st.integers(1, 6 * MTU), min_size=1, max_size=5),
    st.sampled_from([0, PSN_MASK - 5]),
    st.lists(st.none() | st.integers(1000, 3 * TIMEOUT), max_size=60),
)
def test_each_byte_arrives_once_under_any_loss_and_reordering(messages, first_psn, fates):
    """A packet's fate is its delay, or None to be lost. When fates run out the link is good."""
    sender = sender_with(*messages, first_psn=first_psn, retries=len(fates))
    receiver, fate = Receiver(first_psn), itertools.chain(fates, itertools.repeat(1000))
    wire, order, accepted, now = [], itertools.count(), [], 0

    def transmit(*packet):
        if delay := next(fate):
            heapq.heappush(wire, (now + delay, next(order), packet))

    while now != NEVER:
        sender.on_time(now)
        for _, opcode, psn, request, length, _ in sender.take(now, NEVER, 100):
            sender.on_departure(now, psn & PSN_MASK, request)
            transmit(opcode, psn, request, length)
        if not wire or sender.deadline < wire[0][0]:
            now = sender.deadline
            continue
        now, _, packet = heapq.heappop(wire)
        if len(packet) == 3:
            (sender.on_nak if packet[1] == NAK_SYNDROME else sender.on_ack)(now, packet[0])
            continue
        opcode, psn, request, length = packet
        before = receiver.delivered_bytes
        if reply := receiver.on_data(opcode, psn & PSN_MASK, request, length):
            transmit(*reply)
        if receiver.delivered_bytes > before:
            accepted.append(psn)

    assert accepted == list(range(first_psn, first_psn + sum(-(-size // MTU) for size in messages)))
    assert receiver.delivered_bytes == sender.acknowledged_bytes == sum(messages)


def test_dcqcn_cuts_then_recovers_fast_then_additively():
    control = Dcqcn(RATE, DCQCN)
    control.on_cnp(0)
    assert (control.rate, control.target) == (RATE / 2, RATE)
    control.on_cnp(2000)  # alpha has decayed twice
    cut = RATE / 2 * (1 - 0.75**2 / 2)
    assert (control.rate, control.target, control.deadline) == (cut, RATE / 2, 2000 + 10**6)
    for _ in range(2):
        control.on_deadline()
    assert (control.rate, control.target) == (RATE / 2 - (RATE / 2 - cut) / 4, RATE / 2)
    control.on_deadline()
    assert control.target == RATE / 2 + 1e6
    control.on_sent(
        3 * 10**9
    )  # two more additive steps, and with both counters past 2, a hyper one
    assert control.target == RATE / 2 + 3e6 + 1e7
    while control.deadline != NEVER:
        control.on_deadline()
        control.on_sent(10**9)
    assert control.rate == RATE


def test_without_clamping_a_run_of_cuts_keeps_the_target():
    control = Dcqcn(
        RATE, dataclasses.replace(DCQCN, clamp_target=False, max_cut=0.1, min_rate=8.5e8)
    )
    control.on_cnp(0)
    assert control.rate == 0.9 * RATE
    control.on_cnp(1)
    assert (control.rate, control.target) == (8.5e8, RATE)


def test_at_most_one_cnp_an_interval():
    notifier = Notifier(50)
    assert [notifier.on_mark(time) for time in (100, 110, 120)] == [True, False, False]
    assert notifier.deadline == 150
    assert notifier.on_deadline()
    assert not notifier.on_deadline()  # no mark in that interval
    assert notifier.deadline == NEVER
    assert notifier.on_mark(201)
