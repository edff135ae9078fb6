"""A user's congestion control, driving a sender in memory. Times are in emulated nanoseconds."""

import re

import pytest

from testbed.contract.connections import RoceSettings, UserControl
from testbed.contract.scale import NEVER, Scale
from testbed.lab.nic.roce.plugged import Plugged
from testbed.lab.nic.roce.sender import Sender
from testbed.plugins import CongestionControl
from testbed.support.errors import RunError
from tests.scenarios import ROOT

MTU, RATE, SCALE = 1000, 1e9, Scale(shrink=4, dilation=10)


def sender_under(kind, **settings):
    control = Plugged(RATE, UserControl(kind, settings), SCALE, MTU)
    sender = Sender(RoceSettings(MTU, 10**6, 7, 1, 48, None), control, 0)
    sender.post(100 * MTU)
    return sender


def send(sender, now):
    packets = sender.take(now, NEVER, NEVER)
    for _, _, psn, flags, *_ in packets:
        sender.on_departure(now, psn, flags, (0, 0))
    return len(packets)


def test_every_hook_is_called_in_production_units():
    calls = []

    class Spy(CongestionControl):
        def start(self, facts):
            calls.append((facts.line_rate_bps, facts.packet_bytes))
            self.window_bytes, self.timer_s = 3 * facts.packet_bytes, 7e-6

    for hook in ("on_ack", "on_rtt", "on_mark", "on_loss", "on_timer"):
        setattr(Spy, hook, lambda _, *arguments, hook=hook: calls.append((hook, *arguments)))
    sender = sender_under(Spy)
    assert send(sender, 0) == 3
    sender.on_rtt(10_000, sender.on_ack(10_000, 0))
    sender.on_cnp(20_000)
    sender.on_nak(30_000, 1, 0, 0)
    send(sender, 30_000)
    for _ in range(2):  # the timer is due although the window is full, and then the timeout
        sender.on_time(sender.deadline)
    assert calls == [
        (320e9, 4000),
        ("on_ack", 1e-6, 4000),
        ("on_rtt", 1e-6, 1e-6),
        ("on_mark", 2e-6),
        ("on_loss", 3e-6, False),
        ("on_timer", 7e-6),
        ("on_loss", 103e-6, True),
    ]


def test_the_manuals_example_halves_its_rate_after_a_mark():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    exec(blocks[-1], names := {})
    sender = sender_under(names["Halving"], period_s=1e-6)
    sender.on_cnp(5_000)
    sender.on_time(10_000)
    assert sender.control.rate == RATE / 2
    sender.on_time(20_000)
    assert sender.control.rate == pytest.approx(RATE / 2 + SCALE.exact_rate(1e9))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda own, now_s: 1 / 0, r"mine's on_timer failed \(.*test_plugged.py:\d+\): ZeroDiv"),
        (lambda own, now_s: setattr(own, "rate_bps", 0), "rate_bps must be above zero"),
        (lambda own, now_s: setattr(own, "timer_s", now_s), "not later"),
    ],
)
def test_a_faulty_hook_is_named(fault, message):
    class Mine(CongestionControl):
        name, timer_s, on_timer = "mine", 1e-6, fault

    with pytest.raises(RunError, match=message):
        sender_under(Mine).on_time(10_000)
