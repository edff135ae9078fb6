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
        self._last_cnp: int | None = None
        self._timer_steps = 0
        self._byte_steps = 0
        self._bytes = 0

    def on_cnp(self, now: int) -> None:
        settings = self._settings
        if self._last_cnp is not None:
            periods = max(now - self._last_cnp, 0) // settings.alpha_timer
            self.alpha *= (1 - settings.g) ** periods
        if settings.clamp_target or self._timer_steps or self._byte_steps:
            self.target = self.rate
        floor = min(settings.min_rate, self.line_rate)
        self.rate = max(self.rate * (1 - min(self.alpha / 2, settings.max_cut)), floor)
        self.alpha += settings.g * (1 - self.alpha)
        self._last_cnp = now
        self._timer_steps = self._byte_steps = self._bytes = 0
        self.deadline = now + settings.increase_timer

    def on_sent(self, size: int) -> None:
        self._bytes += size
        while self._bytes >= self._settings.byte_counter:
            self._bytes -= self._settings.byte_counter
            self._byte_steps += 1
            self._increase()

    def on_deadline(self) -> None:
        self.deadline += self._settings.increase_timer
        self._timer_steps += 1
        self._increase()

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
            self.deadline = NEVER
