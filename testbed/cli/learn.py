"""The verb `learn`, which takes the user through a lesson. `cli.main` registers it.

With --recorded it imports nothing that needs Linux.
"""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli import console
from testbed.cli.options import completing
from testbed.results.directory import refuse_if_taken
from testbed.scenario import bundled
from testbed.support.errors import RunError

if TYPE_CHECKING:
    from testbed.lessons.findings import Findings
    from testbed.lessons.lesson import Lesson

_WIDEST = 90


def learn(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help="Without one, list the lessons.",
            autocompletion=completing(bundled.LESSONS),
        ),
    ] = None,
    recorded: Annotated[
        bool, typer.Option("--recorded", help="Replay a shipped run. It needs no Linux.")
    ] = False,
    no_prompt: Annotated[bool, typer.Option("--no-prompt", help="Ask for no prediction.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new directory. Default: runs/learn-NAME-TIME."),
    ] = None,
) -> None:
    """Take a lesson: predict, measure, and compare with theory."""
    from testbed.lessons import directory
    from testbed.lessons.lesson import catalogue, find

    if name is None:
        rows = [(each.number, each.name, each.title) for each in catalogue().values()]
        console.table(3, ("", "Name", "Lesson"), rows)
        console.say("Take one with: fabriclab learn NAME\nWithout Linux, add --recorded.")
        return
    lesson = find(name)
    if out:
        refuse_if_taken(out)
    if not recorded and not sys.platform.startswith("linux"):
        raise RunError("Sending packets needs Linux. Add --recorded to replay a shipped run.")
    findings = lesson.replay() if recorded else None

    prediction = _pose(lesson, ask=not no_prompt and bool(sys.stdin) and sys.stdin.isatty())
    folder = directory.claim(out, lesson)
    if findings is None:
        from testbed.lessons import live

        with console.progress() as progress:
            findings = live.run(lesson, folder / directory.RUN, progress)
    _teach(lesson, findings, prediction, folder, recorded=recorded)
    if not findings.holds:
        raise RunError("This run does not confirm the lesson's conclusion.")


def _paragraph(text: str, style: str | None = None) -> None:
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    lines = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    console.say(f"{lines}\n", style)


def _pose(lesson: "Lesson", *, ask: bool) -> str | None:
    _paragraph(f"Lesson {lesson.number}: {lesson.title}", "bold")
    _paragraph(lesson.setting)
    _paragraph(lesson.question, "bold")
    console.say("".join(f"  ({key}) {text}\n" for key, text in lesson.choices.items()))
    while ask:
        reply = typer.prompt(f"Your prediction ({', '.join(lesson.choices)})")
        if (choice := str(reply).lower().strip("() ")) in lesson.choices:
            console.say("")
            return choice
        console.say("Type one of the letters.")
    return None


def _teach(
    lesson: "Lesson", findings: "Findings", prediction: str | None, folder: Path, *, recorded: bool
) -> None:
    from testbed.lessons import page
    from testbed.lessons.findings import HEADINGS
    from testbed.report.page import FILE

    if recorded:
        _paragraph(page.recorded_warning(findings), "yellow")
    console.table(1, HEADINGS, (check.cells for check in findings.checks))
    console.warn(findings.warnings)
    for doubt in findings.doubts:
        _paragraph(doubt, "bold red")
    _paragraph(page.verdict(lesson, findings), "bold green" if findings.holds else "bold red")
    _paragraph(page.grade(lesson, findings, prediction))
    for text in lesson.explanation:
        _paragraph(text)
    _paragraph("Exercise", "bold")
    _paragraph(lesson.exercise.task)
    _paragraph(page.exercise_hint(folder, recorded=recorded))
    console.say("".join(f"  {command}\n" for command in lesson.exercise.commands(folder)))
    page.page(lesson, findings, prediction, folder, recorded=recorded).write(folder / FILE)
    console.say(f"Open the pictures in a browser: {folder / FILE}")
