"""RoCE's two ends, wired together in memory. Times are in nanoseconds."""

import dataclasses
import heapq
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.contract.connections import DcqcnSettings, RoceSettings
from testbed.contract.frames import RETH_BYTES
from testbed.contract.scale import NEVER
from testbed.lab.nic.roce import frames
from testbed.lab.nic.roce.control import RateControl
from testbed.lab.nic.roce.dcqcn import Dcqcn
from testbed.lab.nic.roce.frames import ACK_REQUEST, ACK_SYNDROME, NAK_SYNDROME, PSN_MASK
from testbed.lab.nic.roce.receiver import Notifier, Receiver, Reply
from testbed.lab.nic.roce.selective import SelectiveReceiver, SelectiveSender
from testbed.lab.nic.roce.sender import Sender

MTU = 918  # so that a packet is 1000 bytes on the wire,
RATE = 1e9  # and takes 1000 ns
TIMEOUT = 100_000
ROCE = RoceSettings(MTU, TIMEOUT, retries=7, ack_every=4, cnp_dscp=48, dcqcn=None)
DCQCN = DcqcnSettings(1 / 4, 50, 1000, 10**6, 10**9, 2, 1e6, 1e7, 1e6, 0.5, clamp_target=True)


def sender_with(*messages, control=None, first_psn=0, **changes):
    kind = SelectiveSender if changes.get("selective") else Sender
    sender = kind(dataclasses.replace(ROCE, **changes), control or RateControl(RATE), first_psn)
    for size in messages:
        sender.post(size)
    return sender


def send(sender, now, most=100):
    """Take packets, let them leave at once, and return their PSNs."""
    packets = sender.take(now, NEVER, most * 1000)
    for _, _, psn, flags, _, _ in packets:
        sender.on_departure(now, psn & PSN_MASK, flags, (0, 0))
    return [packet[2] for packet in packets]


def test_a_message_becomes_first_middle_and_last():
    packets = sender_with(2 * MTU + 5, 7).take(0, NEVER, NEVER)
    assert [packet[1:] for packet in packets] == [
        (frames.WRITE_FIRST, 0, 0, MTU, 2 * MTU + 5),
        (frames.WRITE_MIDDLE, 1, 0, MTU, 2 * MTU + 5),
        (frames.WRITE_LAST, 2, ACK_REQUEST, 5, 2 * MTU + 5),
        (frames.WRITE_ONLY, 3, ACK_REQUEST, 7, 7),
    ]


def test_a_gap_draws_one_nak_and_then_silence():
    receiver = Receiver(0)

    def arrive(psn):
        reply = receiver.on_data(frames.WRITE_MIDDLE, psn, ACK_REQUEST, MTU)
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
    sender.on_nak(50, 2, 0, 0)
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
    sender.on_departure(5 * TIMEOUT, 0, ACK_REQUEST, (0, 0))
    assert sender.deadline == 6 * TIMEOUT


@pytest.mark.parametrize("ahead", [1, 4, 16])
def test_after_a_cut_the_schedule_is_the_same_whatever_was_already_with_the_nic(ahead):
    sender = sender_with(100 * MTU, control=Dcqcn(RATE, DCQCN))
    sender.take(0, NEVER, ahead * 1000)
    sender.on_cnp(0)
    departures = {psn: time for time, _, psn, *_ in sender.take(0, NEVER, 50_000)}
    assert departures[20] == 2 * (20 * 1000 + RETH_BYTES)


@pytest.mark.thorough
@given(
    st.lists(st.integers(1, 6 * MTU), min_size=1, max_size=5),
    st.sampled_from([0, PSN_MASK - 5]),
    st.lists(st.none() | st.integers(1000, 3 * TIMEOUT), max_size=60),
    st.booleans(),
    st.none() | st.integers(MTU, 5 * MTU),
    st.integers(1, 3),
)
@settings(max_examples=400)
def test_each_byte_arrives_once_under_any_loss_and_reordering(
    messages, first_psn, fates, selective, window, lanes
):
    """A packet's fate is its delay, or None to be lost. When fates run out the link is good."""
    options = {"retries": len(fates), "selective": selective, "window": window}
    sender = sender_with(*messages, first_psn=first_psn, **options)
    receiver = (SelectiveReceiver if selective else Receiver)(first_psn)
    fate = itertools.chain(fates, itertools.repeat(1000))
    wire, order, now = [], itertools.count(), 0
    arrived, sizes = set(), [min(MTU, m - at) for m in messages for at in range(0, m, MTU)]

    def transmit(*packet):
        if delay := next(fate):
            heapq.heappush(wire, (now + delay, next(order), packet))

    while now != NEVER:
        sender.on_time(now)
        for _, opcode, psn, flags, length, _ in sender.take(now, NEVER, NEVER):
            assert length == sizes[psn - first_psn]
            sender.on_departure(now, psn & PSN_MASK, flags, (0, next(order) % lanes))
            transmit(opcode, psn, flags, length)
        assert sender.sent_bytes - sender.acknowledged_bytes <= (window or NEVER)
        if not wire or sender.deadline < wire[0][0]:
            now = sender.deadline
            continue
        now, _, packet = heapq.heappop(wire)
        if isinstance(packet[0], Reply):
            hear(sender, now, *packet[0])
            continue
        opcode, psn, flags, length = packet
        arrived.add(psn - first_psn)
        if reply := receiver.on_data(opcode, psn & PSN_MASK, flags, length):
            transmit(reply)
        # What is delivered is always a whole number of packets from the start, all of which came.
        unbroken = itertools.takewhile(arrived.__contains__, range(len(sizes)))
        assert receiver.delivered_bytes in itertools.accumulate(
            (sizes[i] for i in unbroken), initial=0
        )

    assert receiver.writes == len(messages)
    assert receiver.delivered_bytes == sender.acknowledged_bytes == sum(messages)


def hear(sender, now, psn, syndrome, *rest):
    return sender.on_nak(now, psn, *rest) if syndrome == NAK_SYNDROME else sender.on_ack(now, psn)


def test_selective_repeat_tells_loss_from_reordering_and_resends_only_the_loss():
    sender, receiver = sender_with(6 * MTU, selective=True), SelectiveReceiver(0)
    packets = sender.take(0, NEVER, NEVER)
    for _, _, psn, flags, *_ in packets:
        sender.on_departure(0, psn, flags, (psn % 2, 0))  # even packets take one lane, odd another

    def arrive(psn):
        _, opcode, _, flags, length, _ = packets[psn]
        hear(sender, 10, *receiver.on_data(opcode, psn, flags, length))
        return send(sender, 10)

    assert arrive(1) == arrive(3) == []  # 0 and 2 may only be late
    assert arrive(2) == [0]
    assert arrive(4) == arrive(5) == arrive(0) == []
    assert (sender.retransmits, receiver.delivered_bytes, sender.deadline) == (1, 6 * MTU, NEVER)


def test_a_window_holds_the_sender_until_it_is_acknowledged():
    sender = sender_with(100 * MTU, window=3 * MTU + 10)
    assert send(sender, 0) == [0, 1, 2]
    assert sender.next_departure == NEVER
    assert sender.on_ack(40, 2) == 40  # the packet that filled the window asked for this
    assert send(sender, 40) == [3, 4, 5]


def test_without_a_route_nothing_is_sent_and_the_retries_run_out():
    sender, now = sender_with(MTU, retries=2), 0
    sender.routed = False
    while not sender.gave_up:
        assert send(sender, now) == []
        sender.on_time(now := sender.deadline)
    assert now == 7 * TIMEOUT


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
    notifier = Notifier()
    assert [notifier.on_mark(time, 50) for time in (100, 110, 120)] == [True, False, False]
    assert notifier.deadline == 150
    assert notifier.on_deadline()
    assert not notifier.on_deadline()  # no mark in that interval
    assert notifier.deadline == NEVER
    assert notifier.on_mark(201, 50)


@pytest.mark.parametrize(
    ("marks", "gap", "cnps"), [(1, 400, 1), (2.5, 400, 2.5), (32, 400, 8), (32, 10, 1)]
)
def test_a_shrunk_mark_draws_the_cnps_that_its_marks_would_have(marks, gap, cnps):
    notifier = Notifier()
    drawn = [notifier.stands_for(n * gap, marks, 50) for n in range(102)]
    assert drawn[:2] == [(1, 0), (1, 0)]  # it takes two gaps to tell the pace from a pause
    assert sum(count for count, _ in drawn[2:]) == 100 * cnps
    assert all(spacing == gap // count for count, spacing in drawn[2:])
    assert notifier.stands_for(10**6, marks, 50)[0] <= cnps + 1  # after a pause


def test_a_cnp_that_stands_for_several_cuts_as_they_would():
    one, many = (sender_with(MTU, control=Dcqcn(RATE, DCQCN)) for _ in range(2))
    one.on_cnp(400, more=3, spacing=100)
    for time in (100, 200, 300, 400):
        many.on_cnp(time)
    assert one.control.rate == many.control.rate < RATE / 4
    assert one.control.alpha == many.control.alpha
