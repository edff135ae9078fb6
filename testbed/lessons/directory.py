"""A lesson's output directory. `results.directory` needs Mininet, so it cannot serve here."""

import itertools
import time
from pathlib import Path

from testbed.errors import InputError
from testbed.lessons.lesson import EXERCISE, Lesson

RUN = "run"


def refuse_if_taken(out: Path | None) -> None:
    try:
        if not (out and (out.is_symlink() or out.exists())):
            return
        if out.is_dir() and not any(out.iterdir()):
            return
    except OSError as error:
        raise _unusable(error) from error
    raise InputError(
        f"{out}: it already exists, and a lesson never overwrites. Choose a new --out."
    )


def claim(out: Path | None, lesson: Lesson) -> Path:
    """Make it, by default as runs/learn-NAME-TIME, and put the exercise in it."""
    exercise = lesson.scenario.with_name(EXERCISE).read_bytes()
    stem = f"learn-{lesson.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = out or Path("runs", stem + (f"-{attempt}" if attempt > 1 else ""))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not out and path.exists():
                continue
            path.mkdir(exist_ok=True)
            with (path / EXERCISE).open("xb") as file:  # of two that race, one fails here
                file.write(exercise)
        except OSError as error:
            raise _unusable(error) from error
        break
    return path


def _unusable(error: OSError) -> InputError:
    return InputError(
        f"{error.filename}: cannot write there: {error.strerror}. Choose another --out."
    )
