"""How long-running operations tell a user interface where they are.

`cli.console` supplies the callback. `runner`, the engines and the lab are among its callers.
"""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""A callback that takes the current stage's name and the fraction of it that is done, if known."""


def silent(stage: str, fraction: float | None) -> None:
    """Ignore a report of progress. This is the `Progress` for callers that show nothing."""
