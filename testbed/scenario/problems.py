"""Mistakes in a scenario, and where they were written.

The models and the planner raise a `Problem`, and `scenario.load` adds its file and line.
"""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Place:
    """A line of a file, or a command-line option."""

    origin: str
    line: int | None = None

    def __str__(self) -> str:
        return self.origin if self.line is None else f"{self.origin}:{self.line}"


class Problem(ValueError):
    """A mistake at a key. The loader, which knows the key's place, turns it into an InputError.

    Raised inside a model's validator, `path` is relative to that model.
    """

    def __init__(self, path: KeyPath, cause: str, suggestion: str) -> None:
        super().__init__(f"{cause}. {suggestion}")
        self.path = path


def suggest(word: str, choices: Iterable[str]) -> str:
    """Write a sentence that offers the choice nearest to `word`, or else all of them."""
    spelled = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), spelled, n=1):
        return f"Did you mean '{spelled[nearest[0]]}'?"
    return f"Choose from: {', '.join(spelled.values())}." if spelled else "There is none yet."
