"""What a RoCE sender needs from a congestion control.

`lab.nic.roce.sender` calls it, and `dcqcn`, `swift` and `plugged` beside it implement it.
"""

from testbed.contract.scale import NEVER


class RateControl:
    """The base of congestion controls, which keeps to the line rate. Subclasses lower `rate`."""

    can_catch_up = True
    """True if an idle sender may put off `on_deadline`, because only its rate depends on it."""

    def __init__(self, line_rate: float) -> None:
        self.window: int | None = None
        self.line_rate = line_rate
        self.rate = line_rate
        self.deadline = NEVER

    def on_cnp(self, now: int) -> None:
        """React to a CNP that has arrived."""

    def on_ack(self, now: int, new_bytes: int) -> None:
        """React to more bytes being acknowledged."""

    def on_rtt(self, now: int, rtt: int) -> None:
        """React to a measured round trip."""

    def on_loss(self, now: int, timed_out: bool) -> None:
        """React to a NAK or a timeout that calls for retransmission."""

    def on_reroute(self) -> None:
        """React to the controller's rerouting, which may have made the path longer."""

    def on_sent(self, size: int) -> None:
        """Count `size` more bytes that were sent while below the line rate."""

    def on_deadline(self) -> None:
        """React to the control's own timer, which has run out at `deadline`."""
