"""Swift (Kumar et al., SIGCOMM 2020): a window that goes by queueing delay.

`lab.nic.queue_pair` gives one to each sender that uses it. testbed/kernel/roce/swift.c is the same.

Queueing is counted above the flow's own base. The target goes by the window that the flow's rate
would have inside a site, so that near and far flows settle at about the same rate.
"""

from testbed.contract.connections import SwiftSettings
from testbed.lab.nic.roce.control import RateControl

_LEAST_PACKETS = 0.01
_SPARE_PACE = 1.25
_ROOT_OF_FEW, _ROOT_OF_MANY = 0.1**-0.5, 100**-0.5
"""One over the root of the windows, in packets, between which the target falls."""


class Swift(RateControl):
    """The window of one queue pair, and the rate that spreads it over a round trip."""

    def __init__(self, line_rate: float, settings: SwiftSettings, path_mtu: int) -> None:
        super().__init__(line_rate)
        self._settings, self._delays, self._path_mtu = settings, settings.delays, path_mtu
        self._base: int = settings.delays.base_rtt
        self._rtt: int = self._base
        self._last_cut, self._before_cut, self._new_bytes = -(2**62), 0.0, 0
        self._set(line_rate * (self._base + self._delays.grain) / 1e9)

    def on_ack(self, now: int, new_bytes: int) -> None:
        self._new_bytes += new_bytes

    def on_rtt(self, now: int, rtt: int) -> None:
        settings, delays = self._settings, self._delays
        self._base = max(min(self._base, rtt), delays.least_base_rtt)
        self._rtt, new_bytes, self._new_bytes = max(rtt, 1), self._new_bytes, 0
        if (excess := max(rtt - self._base, 0) - self._target()) > 0:
            self._cut(now, settings.beta * settings.boost * excess / rtt)
        else:
            gain = settings.packet * settings.boost
            self._set(self._exact + gain * new_bytes / max(self._exact, self._path_mtu))

    def on_loss(self, now: int, timed_out: bool) -> None:
        self._cut(now, 1)

    def on_reroute(self) -> None:
        self._base = self._delays.rerouted_base_rtt

    def _target(self) -> float:
        settings, delays = self._settings, self._delays
        packets = self._exact * delays.site_rtt / self._base / settings.packet
        share: float = (packets**-0.5 - _ROOT_OF_MANY) / (_ROOT_OF_FEW - _ROOT_OF_MANY)
        return delays.target + delays.grain + settings.range * min(max(share, 0), 1)

    def _cut(self, now: int, share: float) -> None:
        """Make this round trip's one cut, or deepen it."""
        if now - self._last_cut >= self._rtt:
            self._last_cut, self._before_cut = now, self._exact
        self._set(min(self._exact, self._before_cut * (1 - min(share, self._settings.max_cut))))

    def _set(self, window: float) -> None:
        longest = self._base + self._delays.target + self._delays.grain + self._settings.range
        self._exact = max(
            min(window, self.line_rate * longest / 1e9), _LEAST_PACKETS * self._path_mtu
        )
        self.window = int(max(self._exact, self._path_mtu))
        time = self._rtt if self._exact < self._path_mtu else self._base / _SPARE_PACE
        self.rate = min(self._exact * 1e9 / time, self.line_rate)
