"""What a RoCE sender needs from a congestion control.

`lab.nic.roce.sender` calls it, and `lab.nic.roce.dcqcn` implements it.
"""

from testbed.contract.scale import NEVER


class RateControl:
    """The base of congestion controls, which keeps to the line rate. Subclasses lower `rate`."""

    def __init__(self, line_rate: float) -> None:
        self.line_rate = line_rate
        self.rate = line_rate
        self.deadline = NEVER

    def on_cnp(self, now: int) -> None:
        """React to a CNP that has arrived."""

    def on_sent(self, size: int) -> None:
        """Count `size` more bytes that were sent while below the line rate."""

    def on_deadline(self) -> None:
        """React to the control's own timer, which has run out at `deadline`."""
