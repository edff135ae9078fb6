"""A congestion control for RoCE that holds the queue at a target delay, with no need for ECN.

delay-window.yaml chooses it with `cc: delay_window`. Once a round trip it adds a packet to its
window if the queueing delay is under the target, and otherwise cuts it in proportion to the excess.
"""

import math

from testbed.plugins import CongestionControl, QueuePairFacts


class DelayWindow(CongestionControl):
    """A window that follows the round-trip time above the lowest one seen."""

    name = "delay_window"

    target_s: float = 20e-6
    """The queueing delay to aim for."""
    first_window_bytes: float = 16e3
    """A large one would fill the queue before the path's own round trip has been seen."""
    largest_cut: float = 0.5

    def start(self, facts: QueuePairFacts) -> None:
        self.window_bytes = self.first_window_bytes
        self._packet_bytes = facts.packet_bytes
        self._base_rtt_s = math.inf
        self._rtt_s = self._next_cut_s = 0.0

    def on_ack(self, now_s: float, new_bytes: float) -> None:
        if self._rtt_s - self._base_rtt_s < self.target_s:
            self.window_bytes += self._packet_bytes * new_bytes / self.window_bytes

    def on_rtt(self, now_s: float, rtt_s: float) -> None:
        self._rtt_s, self._base_rtt_s = rtt_s, min(self._base_rtt_s, rtt_s)
        if (excess_s := rtt_s - self._base_rtt_s - self.target_s) > 0:
            self._cut(now_s, excess_s / rtt_s)

    def on_loss(self, now_s: float, timed_out: bool) -> None:
        self._cut(now_s, self.largest_cut)

    def _cut(self, now_s: float, share: float) -> None:
        """A cut takes a round trip to show, so there is at most one in that time."""
        if now_s >= self._next_cut_s:
            self._next_cut_s = now_s + self._rtt_s
            kept = self.window_bytes * (1 - min(share, self.largest_cut))
            self.window_bytes = max(kept, self._packet_bytes)
