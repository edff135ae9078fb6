"""How long operations tell a user interface where they are."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Called with the name of the current stage and the fraction of it that is done, if known."""


def silent(stage: str, fraction: float | None) -> None:
    """Show nothing."""
