"""Lessons without a kernel: the recordings, the command, the exercises and the pages."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pexpect
import pytest
from typer.testing import CliRunner

from testbed import runner
from testbed.cli import main
from testbed.lessons import lesson as shipped
from testbed.lessons.findings import Check
from testbed.support.errors import InputError, RunError
from tests.browser import chromium, show
from tests.scenarios import FABRICLAB, ROOT

LESSONS = shipped.catalogue()

WINDOWS = """
import os, signal, sys
from importlib.metadata import entry_points

for name in "fcntl grp pty pwd resource termios tty mininet scapy os_ken testbed.engines".split():
    sys.modules[name] = None
for name in "SIGHUP SIGKILL SIGALRM SIGCHLD SIGPIPE".split():
    delattr(signal, name)
for name in "sched_getaffinity getuid geteuid fork killpg".split():
    delattr(os, name)
entry_points(group="console_scripts")["fabriclab"].load()()
"""


def invoke(*arguments, **options):
    return CliRunner().invoke(main.app, list(map(str, arguments)), **options)


def words(text):
    return " ".join(text.split())


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def incast(monkeypatch, tmp_path_factory):
    """A copy of the lesson that a test may spoil."""
    folder = tmp_path_factory.mktemp("lessons")
    shutil.copytree(shipped.FOLDER / "incast", folder / "incast")
    monkeypatch.setattr(shipped, "FOLDER", folder)
    return shipped.find("incast")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_command_and_the_manual_list_the_lessons_in_order():
    listed = re.findall(r"^ *(\d+) +(\S+)", invoke("learn").output, re.MULTILINE)
    assert listed == [(str(number), name) for number, name in enumerate(LESSONS, 1)]
    assert len(listed) == 11
    manual = (ROOT / "docs/lessons.md").read_text()
    assert re.findall(r"^\| (\d+) \| `(\S+)`", manual, re.MULTILINE) == listed


@pytest.mark.parametrize("name", LESSONS)
def test_a_recording_is_fresh_and_small_and_bears_out_its_lesson(name):
    assert LESSONS[name].replay().doubts == []
    assert LESSONS[name].recording.stat().st_size < 40_000


@pytest.mark.parametrize("name", LESSONS)
@pytest.mark.browser
def test_a_replay_is_labelled_everywhere_and_its_page_draws(name, browser, tmp_path):
    lesson = LESSONS[name]
    done = invoke("learn", name, "--recorded", "--out", "here")
    assert done.exit_code == 0
    show(browser, tmp_path / "here/report.html")
    for text in map(words, (done.output, browser.find_element("tag name", "main").text)):
        for part in ("Recorded run", lesson.question, lesson.conclusion, *lesson.explanation):
            assert part in text
        assert " ".join(lesson.replay().checks[0].cells) in text

    pictures = browser.find_elements("css selector", ".chart > svg")
    assert len(pictures) == len(lesson.replay().plots) > 0
    for picture in pictures:
        assert {"Recorded run", "measured", "theory"} <= set(picture.text.splitlines())
        titles = picture.find_elements("css selector", ".role-axis-title")
        assert [bool(re.fullmatch(r".+ \(.+\)", title.text)) for title in titles] == [True] * 2


@pytest.mark.parametrize("name", LESSONS)
@pytest.mark.thorough
def test_an_exercises_commands_are_valid_as_printed(name, monkeypatch):
    class Started(Exception):
        pass

    def execute(run, progress):
        raise Started(run.outline.scenario)

    monkeypatch.setattr(runner.Run, "execute", execute)
    output = invoke("learn", name, "--recorded", "--out", "it's here").output
    commands = re.findall(r"^  fabriclab (run .*)", output, re.MULTILINE)
    plain, changed = (invoke(*shlex.split(command)).exception for command in commands)
    assert type(plain) is type(changed) is Started
    assert plain.args != changed.args


@pytest.mark.thorough
def test_a_recording_replays_without_the_modules_that_windows_lacks(tmp_path):
    def fabriclab(*arguments):
        command = [sys.executable, "-c", WINDOWS, *arguments]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    for arguments in (["--help"], ["learn"], ["learn", "dctcp", "--recorded", "--out", "here"]):
        done = fabriclab(*arguments)
        assert done.returncode == 0, done.stderr
    assert "Recorded run" in (tmp_path / "here/report.html").read_text()
    assert "ModuleNotFoundError" in fabriclab("check", "here/exercise.yaml").stderr


def test_without_linux_other_commands_point_to_the_recordings(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "testbed.scenario.load", None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for arguments in (["learn", "incast"], ["check", "lab.yaml"]):
        monkeypatch.setattr(sys, "argv", ["fabriclab", *arguments])
        with pytest.raises(SystemExit, match="1"):
            main.main()
        assert re.search("needs Linux.*--recorded", capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "replies", "marking"),
    [
        ([], ["x", "D"], "You predicted (d) 10 senders, and that is right."),
        ([], ["a"], "You predicted (a). The answer is (d)"),
        (["--no-prompt"], [], "\nThe answer is (d)"),
    ],
)
@pytest.mark.thorough
def test_a_terminal_is_asked_for_a_prediction_before_any_result(flags, replies, marking):
    arguments = ["learn", "incast", "--recorded", *flags]
    child = pexpect.spawn(FABRICLAB, arguments, encoding="utf-8", timeout=120)
    for reply in replies:
        child.expect_exact("Your prediction (a, b, c, d)")
        assert "Measured" not in child.before
        child.sendline(reply)
    assert marking in child.read()
    assert child.wait() == 0


def test_a_recording_goes_stale_with_its_scenario_but_not_with_a_comment(incast):
    text = incast.scenario.read_text()
    incast.scenario.write_text(f"# a remark\n{text}", newline="\r\n")
    assert incast.replay().holds
    incast.scenario.write_text(text.replace("4MB", "5MB"))
    with pytest.raises(RunError, match=r"another scenario.*testbed\.lessons\.record incast"):
        incast.replay()
    incast.recording.write_text("{")
    with pytest.raises(RunError, match="missing or damaged"):
        incast.replay()


@pytest.mark.parametrize(
    ("spoil", "doubt"),
    [
        (lambda run: run["checks"][1].update(measured=3), "2 senders is 3, and should be 0."),
        (
            lambda run: run.update(trusted=False, untrusted_because=["A ring overflowed."]),
            "The run is not trusted. A ring overflowed.",
        ),
    ],
)
@pytest.mark.browser
def test_a_lesson_says_so_when_its_run_does_not_bear_it_out(
    incast, browser, tmp_path, spoil, doubt
):
    spoil(run := json.loads(incast.recording.read_text()))
    incast.recording.write_text(json.dumps(run))
    done = invoke("learn", "incast", "--recorded", "--out", "here")
    assert isinstance(done.exception, RunError)
    show(browser, tmp_path / "here/report.html")
    assert browser.find_element("tag name", "h1").text.startswith("This run does not confirm")
    picture = browser.find_element("css selector", ".chart").text
    assert ("NOT TRUSTED" in picture) == (not run["trusted"])
    for text in map(words, (done.output, browser.find_element("tag name", "main").text)):
        assert doubt in text
        assert "The answer is" not in text


@pytest.mark.parametrize(
    ("measured", "holds"), [(94, False), (96, True), (104, True), (106, False)]
)
def test_a_check_fails_on_either_side(measured, holds):
    assert Check.near("A queue", "B", measured, 100, 0.05).holds == holds


def test_nothing_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "now")
    assert invoke("learn", "incast", "--recorded").exit_code == 0
    (edited := tmp_path / "runs/learn-incast-now/exercise.yaml").write_text("mine")
    assert invoke("learn", "incast", "--recorded").exit_code == 0
    assert (tmp_path / "runs/learn-incast-now-2/report.html").exists()
    for out in (edited, edited.parent):
        refusal = invoke("learn", "incast", "--out", out).exception
        assert isinstance(refusal, InputError)
        assert "never overwrites" in str(refusal)
    assert edited.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["incats"], "Did you mean 'incast'?"),
        (["../policies"], "There is no lesson '../policies'"),
        (["incast", "--out", "file/below"], "below: cannot make the run directory"),
    ],
)
def test_bad_input(tmp_path, arguments, cause):
    (tmp_path / "file").touch()
    refusal = invoke("learn", *arguments).exception
    assert isinstance(refusal, InputError)
    assert cause in str(refusal)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
