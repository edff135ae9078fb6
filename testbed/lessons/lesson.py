"""The lessons that ship in experiments/lessons: a folder of prose and scenarios for each.

`cli.learn` and `lessons.record` look lessons up here.
"""

import hashlib
import json
import shlex
from pathlib import Path

from pydantic import BaseModel, ValidationError

import experiments
from testbed.lessons.findings import Findings
from testbed.scenario import document
from testbed.scenario.problems import suggest
from testbed.support.errors import InputError, RunError

FOLDER = Path(experiments.__file__).parent / "lessons"
EXERCISE = "exercise.yaml"


class Exercise(BaseModel, extra="forbid"):
    """The task that a lesson leaves to the reader, to be done by editing its exercise.yaml."""

    task: str
    changes: dict[str, str]
    """The task's first edit to the scenario, as values by dotted key."""

    def commands(self, directory: Path) -> list[str]:
        """List two commands: one runs the exercise as it stands, and one with its first edit."""
        run = ["fabriclab", "run", (directory / EXERCISE).as_posix()]
        sets = [word for key, value in self.changes.items() for word in ("--set", f"{key}={value}")]
        return [shlex.join(run), shlex.join(run + sets)]


class Lesson(BaseModel, extra="forbid"):
    """A lesson's prose, question and exercise, as its lesson.yaml gives them."""

    name: str
    number: int
    title: str
    setting: str
    question: str
    choices: dict[str, str]
    answer: str
    conclusion: str
    explanation: list[str]
    exercise: Exercise

    @property
    def scenario(self) -> Path:
        return FOLDER / self.name / "scenario.yaml"

    @property
    def recording(self) -> Path:
        return FOLDER / self.name / "recording.json"

    @property
    def scenario_digest(self) -> str:
        """A hash of the scenario's keys and values, whatever its comments, layout and newlines."""
        return hashlib.sha256(json.dumps(document.read(self.scenario)).encode()).hexdigest()[:16]

    def replay(self) -> Findings:
        """Load the recorded findings. Raise RunError if they are missing, damaged or stale."""
        remedy = f"Make it again, on Linux: python -m testbed.lessons.record {self.name}"
        try:
            findings = Findings.model_validate_json(self.recording.read_bytes())
        except (OSError, ValidationError):
            raise RunError(f"{self.recording} is missing or damaged. {remedy}") from None
        if findings.scenario_digest != self.scenario_digest:
            raise RunError(f"{self.recording} was made from another scenario. {remedy}")
        return findings


def catalogue() -> dict[str, Lesson]:
    """Give all lessons by name, in the order in which to take them."""
    lessons = (
        Lesson(name=file.parent.name, **document.read(file))
        for file in FOLDER.glob("*/lesson.yaml")
    )
    return {lesson.name: lesson for lesson in sorted(lessons, key=lambda lesson: lesson.number)}


def find(name: str) -> Lesson:
    """Give the lesson of this name, or raise InputError with a suggestion."""
    lessons = catalogue()
    if name.lower() not in lessons:
        raise InputError(f"There is no lesson '{name}'. {suggest(name, lessons)}")
    return lessons[name.lower()]
