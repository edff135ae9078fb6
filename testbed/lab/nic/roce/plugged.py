"""Running a plug-in's congestion control, which thinks in production units, for one sender.

`lab.nic.queue_pair` makes one for each queue pair whose `cc` names a plug-in.
"""

import math
import traceback

from testbed.contract.congestion import QueuePairFacts
from testbed.contract.connections import UserControl
from testbed.contract.scale import NEVER, Scale
from testbed.lab.nic.roce.control import RateControl
from testbed.support.errors import RunError


class Plugged(RateControl):
    """The adapter between a sender and a user's `CongestionControl`."""

    can_catch_up = False

    def __init__(self, line_rate: float, given: UserControl, scale: Scale, path_mtu: int) -> None:
        super().__init__(line_rate)
        self._scale, self._path_mtu, self._own = scale, path_mtu, given.kind()
        vars(self._own).update(given.settings)
        self._line_rate_bps = self._own.rate_bps = scale.to_bps(float(line_rate))
        self._call(
            -1, "start", QueuePairFacts(self._line_rate_bps, scale.to_bytes(float(path_mtu)))
        )

    def on_cnp(self, now: int) -> None:
        self._react(now, "on_mark")

    def on_ack(self, now: int, new_bytes: int) -> None:
        self._react(now, "on_ack", self._scale.to_bytes(float(new_bytes)))

    def on_rtt(self, now: int, rtt: int) -> None:
        self._react(now, "on_rtt", self._scale.to_seconds(float(rtt)))

    def on_loss(self, now: int, timed_out: bool) -> None:
        self._react(now, "on_loss", timed_out)

    def on_deadline(self) -> None:
        now, self._own.timer_s = self.deadline, None
        self._react(now, "on_timer")
        if self.deadline <= now:
            raise RunError(f"{self._own.name}'s on_timer set timer_s to a time that is not later.")

    def _react(self, now: int, hook: str, *arguments: object) -> None:
        self._call(now, hook, self._scale.to_seconds(float(now)), *arguments)

    def _call(self, now: int, hook: str, *arguments: object) -> None:
        own, scale = self._own, self._scale
        try:
            getattr(own, hook)(*arguments)
            if not own.rate_bps > 0:
                raise ValueError(f"rate_bps must be above zero, not {own.rate_bps}")
            self.rate = self.line_rate * min(own.rate_bps / self._line_rate_bps, 1)
            window, timer_s = own.window_bytes, own.timer_s
            endless = window is None or window == math.inf
            self.window = None if endless else max(scale.size(window or 0), self._path_mtu)
            self.deadline = NEVER if timer_s is None else max(scale.time(timer_s), now)
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            place = "" if last.filename == __file__ else f" ({last.filename}:{last.lineno})"
            raise RunError(f"{own.name}'s {hook} failed{place}: {error!r}") from error
