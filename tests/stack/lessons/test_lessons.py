"""Every lesson, on real packets."""

import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

import testbed
from testbed.cli.main import app
from testbed.lessons import lesson as shipped
from testbed.lessons import live
from testbed.lessons.record import record

LESSONS = shipped.catalogue()


def theory(findings):
    curves = [
        [y for _, y in series.points]
        for plot in findings.plots
        for series in plot.series
        if series.source == "theory"
    ]
    return curves, [check.model_dump(exclude={"measured"}) for check in findings.checks]


@pytest.mark.parametrize("name", LESSONS)
def test_a_lessons_conclusion_holds_in_its_own_run(name, tmp_path):
    lesson = LESSONS[name]
    done = CliRunner().invoke(app, ["learn", name, "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    findings = live.examine(lesson, testbed.Result(tmp_path / "run"))
    assert findings.doubts == []
    assert theory(findings) == theory(lesson.replay()), "The recording's theory is stale."

    output, page = " ".join(done.output.split()), (tmp_path / "report.html").read_text()
    assert lesson.conclusion in output
    for check in findings.checks:
        assert " ".join(check.cells) in output
        assert f"<td>{check.cells[1]}</td>" in page
    assert "Recorded run" not in output + page


def test_a_run_that_differs_from_the_scenario_moves_the_measurement_and_not_the_theory(run):
    lesson = LESSONS["incast"]
    findings = live.examine(lesson, run(lesson.scenario, set={"sites.east.buffer": "3MB"}))
    assert theory(findings) == theory(lesson.replay())
    assert not findings.holds
    assert any(doubt.startswith("Packets dropped, 8 senders") for doubt in findings.doubts)


def test_a_changed_lesson_is_recorded_again_and_its_exercise_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shipped.FOLDER / "incast", tmp_path / "incast")
    monkeypatch.setattr(shipped, "FOLDER", tmp_path)
    lesson = shipped.find("incast")
    lesson.scenario.write_text(lesson.scenario.read_text().replace("500kB", "600kB"))
    record(lesson)
    assert lesson.replay().checks[0].measured == pytest.approx(600e3, rel=0.02)

    output = CliRunner().invoke(app, ["learn", "incast", "--recorded"]).output
    command = re.findall(r"^  fabriclab (run .*)", output, re.MULTILINE)[-1]
    done = CliRunner().invoke(app, shlex.split(command))
    assert (done.exit_code, "Emulator checks passed." in done.output) == (0, True)
