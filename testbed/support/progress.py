"""How long-running operations tell a user interface where they are.

`cli.console` supplies the callback. `runner`, the engines and the lab are among its callers.
"""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""A callback that takes the current stage's name and the fraction of it that is done, if known."""

_LEAST_FRACTION = 0.001


def staged(progress: Progress, what: str) -> Progress:
    """Make a callback that puts `what` before the name of each stage."""
    return lambda stage, fraction: progress(f"{what}: {stage[:1].lower()}{stage[1:]}", fraction)


def silent(stage: str, fraction: float | None) -> None:
    """Ignore a report of progress. This is the `Progress` for callers that show nothing."""


def time_to_go(elapsed_s: float, fraction: float | None) -> str:
    """Say how long a stage will still take at its pace so far, or nothing if it is too soon."""
    if not fraction or not _LEAST_FRACTION <= fraction < 1:
        return ""
    left_s = elapsed_s * (1 - fraction) / fraction
    if left_s < 90:
        return f"about {max(round(left_s), 1)} s to go"
    if left_s < 90 * 60:
        return f"about {left_s / 60:.0f} min to go"
    return f"about {left_s / 3600:.1f} h to go"
