"""What a RoCE sender needs from a congestion control."""

from testbed.contract.scale import NEVER


class RateControl:
    """No congestion control: always the line rate. Subclasses lower `rate`."""

    def __init__(self, line_rate: float) -> None:
        self.line_rate = line_rate
        self.rate = line_rate
        self.deadline = NEVER

    def on_cnp(self, now: int) -> None:
        """A congestion notification arrived."""

    def on_sent(self, size: int) -> None:
        """`size` more bytes were sent while below the line rate."""

    def on_deadline(self) -> None:
        """The time is `deadline`."""
