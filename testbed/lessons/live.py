"""Running a lesson's scenario on real packets, and holding the result against the theory.

`cli.learn` and `lessons.record` call this.
"""

import importlib
from pathlib import Path

from testbed import runner
from testbed.lessons.findings import Findings, Observations
from testbed.lessons.lesson import Lesson
from testbed.results.directory import Result
from testbed.scenario.load import Draft
from testbed.support.errors import RunError
from testbed.support.progress import Progress


def run(lesson: Lesson, out: Path, progress: Progress) -> Findings:
    """Run a lesson's scenario into the directory `out`, and give its findings."""
    result = runner.Run(Draft(lesson.scenario), (), "auto", "os-ken", out).execute(progress)
    return examine(lesson, result)


def examine(lesson: Lesson, result: Result) -> Findings:
    """Give the findings of a finished run, from the lesson's module in `lessons.topics`."""
    summary = result.summary
    if summary["status"] != "ok":
        raise RunError(f"{summary['error']}\nThe run is in {result.directory}.")
    topic = importlib.import_module(f"testbed.lessons.topics.{lesson.name.replace('-', '_')}")
    evidence: Observations = topic.examine(Draft(lesson.scenario).validate(), result)
    kept = {key: summary[key] for key in ("versions", "trusted", "untrusted_because", "warnings")}
    return Findings(**dict(evidence), scenario_digest=lesson.scenario_digest, **kept)
