"""DCQCN's reaction point (Zhu et al., SIGCOMM 2015). The notification point is in `receiver`.

`lab.nic.queue_pair` gives one to each sender that uses DCQCN.
"""

from testbed.contract.connections import DcqcnSettings
from testbed.contract.scale import NEVER
from testbed.lab.nic.roce.control import RateControl

_RECOVERED = 1 - 1e-6  # halving the distance never quite reaches the line rate


class Dcqcn(RateControl):
    """A rate that each CNP cuts, and that a timer and a byte counter raise again."""

    def __init__(self, line_rate: float, settings: DcqcnSettings) -> None:
        super().__init__(line_rate)
        self._settings = settings
        self.target = line_rate
        self.alpha = 1.0
        self._last_cut: int | None = None
        self._cut_at = self._increase_at = NEVER
        self._timer_steps = 0
        self._byte_steps = 0
        self._bytes = 0

    def on_cnp(self, now: int) -> None:
        """Cut the rate. The CNPs that come within `cut_interval` of a cut make one at its end."""
        if self._cut_at <= now:
            self._cut(self._cut_at)
        interval = self._settings.cut_interval
        if interval and self._last_cut is not None and now < self._last_cut + interval:
            self._cut_at = self._last_cut + interval
        else:
            self._cut(now)
        self._set_deadline()

    def _set_deadline(self) -> None:
        self.deadline = min(self._cut_at, self._increase_at)

    def _cut(self, now: int) -> None:
        settings = self._settings
        if self._last_cut is not None:
            periods = max(now - self._last_cut, 0) // settings.alpha_timer
            self.alpha *= (1 - settings.g) ** periods
        if settings.clamp_target or self._timer_steps or self._byte_steps:
            self.target = self.rate
        floor = min(settings.min_rate, self.line_rate)
        self.rate = max(self.rate * (1 - min(self.alpha / 2, settings.max_cut)), floor)
        self.alpha += settings.g * (1 - self.alpha)
        self._last_cut, self._cut_at = now, NEVER
        self._timer_steps = self._byte_steps = self._bytes = 0
        self._increase_at = now + settings.increase_timer

    def on_sent(self, size: int) -> None:
        self._bytes += size
        while self._bytes >= self._settings.byte_counter:
            self._bytes -= self._settings.byte_counter
            self._byte_steps += 1
            self._increase()
            self._set_deadline()

    def on_deadline(self) -> None:
        if self._cut_at <= self._increase_at:
            self._cut(self._cut_at)
        else:
            self._increase_at += self._settings.increase_timer
            self._timer_steps += 1
            self._increase()
        self._set_deadline()

    def _increase(self) -> None:
        settings = self._settings
        fewer, more = sorted((self._timer_steps, self._byte_steps))
        if fewer > settings.fast_recovery_steps:
            self.target += settings.hyper_increase * (fewer - settings.fast_recovery_steps)
        elif more > settings.fast_recovery_steps:
            self.target += settings.additive_increase
        self.target = min(self.target, self.line_rate)
        self.rate = (self.rate + self.target) / 2
        if self.rate >= self.line_rate * _RECOVERED:
            self.rate = self.line_rate
            self._increase_at = NEVER
