"""`python -m testbed.lessons.record [NAME]...` makes the recordings that ship with the lessons."""

import sys

from testbed.lessons import live
from testbed.lessons.lesson import Lesson, catalogue, find
from testbed.support import scratch
from testbed.support.errors import InputError, RunError
from testbed.support.progress import silent


def record(lesson: Lesson) -> None:
    """Run a lesson and save its findings as its recording, provided that they hold."""
    with scratch.directory() as folder:
        findings = live.run(lesson, folder, silent)
    if not findings.holds:
        raise RunError(" ".join([f"{lesson.name} was not recorded.", *findings.doubts]))
    lesson.recording.write_text(findings.model_dump_json() + "\n", encoding="utf-8")


if __name__ == "__main__":
    try:
        for chosen in [find(name) for name in sys.argv[1:] or catalogue()]:
            record(chosen)
            print(f"Wrote {chosen.recording}")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
