"""A lesson's output directory, which `cli.learn` makes."""

from pathlib import Path

from testbed.lessons.lesson import EXERCISE, Lesson
from testbed.results import directory as run_directory
from testbed.support.defaults import LOGS

RUN = "run"


def claim(out: Path | None, lesson: Lesson) -> Path:
    """Make the directory, by default runs/learn-NAME-TIME, and put the lesson's exercise in it."""
    path = run_directory.claim(out, f"learn-{lesson.name}")
    (path / EXERCISE).write_bytes(lesson.scenario.with_name(EXERCISE).read_bytes())
    (path / LOGS).rmdir()
    return path
