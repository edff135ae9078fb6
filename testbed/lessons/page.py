"""Laying out a lesson and its findings as a report page. `cli.learn` calls this."""

from pathlib import Path

import pandas as pd

from testbed.lessons.chart import chart
from testbed.lessons.findings import HEADINGS, Findings
from testbed.lessons.lesson import EXERCISE, Lesson
from testbed.report.page import Code, Figure, Page, Section, Table

RECORDED = "Recorded run"


def recorded_warning(findings: Findings) -> str:
    """Say that these measurements were shipped with fabriclab, and not made on this computer."""
    return (
        f"{RECORDED}: these measurements were shipped with fabriclab "
        f"{findings.versions['fabriclab']}. No packets were sent on this computer."
    )


def verdict(lesson: Lesson, findings: Findings) -> str:
    """Give the lesson's conclusion, saying so if this run does not confirm it."""
    if findings.holds:
        return lesson.conclusion
    return f"This run does not confirm the lesson's conclusion, which is: {lesson.conclusion}"


def grade(lesson: Lesson, findings: Findings, prediction: str | None) -> str:
    """Tell the reader the right answer, and whether their prediction matched it."""
    answer = f"({lesson.answer}) {lesson.choices[lesson.answer]}"
    if not findings.holds:
        return f"Theory's answer is {answer}. This run does not confirm it."
    if prediction == lesson.answer:
        return f"You predicted {answer}, and that is right."
    return (f"You predicted ({prediction}). " if prediction else "") + f"The answer is {answer}."


def exercise_hint(directory: Path, *, recorded: bool) -> str:
    """Tell the reader which file to edit for the exercise, and how to run it."""
    return (
        f"Edit {(directory / EXERCISE).as_posix()} and run it with the first command. "
        "The second makes the first change for you." + " Running it needs Linux." * recorded
    )


def page(
    lesson: Lesson, findings: Findings, prediction: str | None, directory: Path, *, recorded: bool
) -> Page:
    """Build the lesson's page: question, plots and checks, explanation, exercise and scenario."""
    note = RECORDED if recorded else ""
    if not findings.trusted:
        note = f"{note} NOT TRUSTED".strip()
    figures = [
        Figure(f"{lesson.name}-{number}", chart(plot, note), plot.caption)
        for number, plot in enumerate(findings.plots, 1)
    ]
    rows = pd.DataFrame([check.cells for check in findings.checks], columns=list(HEADINGS))
    checks = Table("checks", rows, "The conclusion stands only if every row holds.")
    question = [lesson.setting, lesson.question, grade(lesson, findings, prediction)]
    exercise = [lesson.exercise.task, exercise_hint(directory, recorded=recorded)]
    commands = Code("\n".join(lesson.exercise.commands(directory)))
    scenario = Code(lesson.scenario.read_text(encoding="utf-8"))
    warnings = [f"The run warned: {warning}" for warning in findings.warnings]
    return Page(
        f"Lesson {lesson.number}: {lesson.title}",
        verdict(lesson, findings),
        [
            Section("The question", question),
            Section("Measured against theory", [*figures, checks]),
            Section("Why", lesson.explanation),
            Section("Exercise", [*exercise, commands]),
            Section("What was run", [scenario, *warnings]),
        ],
        [recorded_warning(findings)] * recorded + findings.doubts,
    )
