"""How long a sender waits for an ACK, and when it gives up. `lab.nic.roce.sender` has one."""

from testbed.contract.connections import RoceSettings


class Retry:
    """A wait that each timeout doubles, up to a limit.

    A sender that counts its retries starts afresh at any progress. An adaptive one, which gives up
    after a time instead, only halves its wait.
    """

    def __init__(self, settings: RoceSettings) -> None:
        self._settings = settings
        self.timeout: int = settings.timeout
        self._doublings = self._timeouts = self._waited = 0

    @property
    def wait(self) -> int:
        """The time for which the sender now waits."""
        wait = min(self.timeout << self._doublings, self._settings.longest_timeout)
        in_all = self._settings.give_up_after
        return min(wait, in_all - self._waited) if in_all else wait

    def on_progress(self) -> None:
        self._timeouts = self._waited = 0
        self._doublings = max(self._doublings - 1, 0) if self._settings.give_up_after else 0

    def on_timeout(self) -> bool:
        """Count a timeout, and tell whether to try again."""
        self._waited += self.wait
        self._timeouts += 1
        self._doublings += self.timeout << self._doublings <= self._settings.longest_timeout
        if self._settings.give_up_after:
            return self._waited < self._settings.give_up_after
        return self._timeouts <= self._settings.retries
