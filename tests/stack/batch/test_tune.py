"""`tune`, on real runs."""

import json
import os
import signal
import subprocess
import time

import pytest

import testbed
from testbed import runner
from tests.browser import chromium, show
from tests.command import fabriclab
from tests.scenarios import FABRICLAB, SHARING

pytestmark = pytest.mark.usefixtures("no_runs_kept")

WEIGHT = "policy.classes.gold.weight"
LIGHT = SHARING | {"scale": {"shrink": 16}}


def test_the_winner_is_the_best_that_keeps_the_requirement_and_its_policy_runs(tmp_path, run):
    """With 1 / (1 + weight) of the link while both send, bulk loses 15% at 3 and 26% at 30."""
    idle = "policy.classes.gold.ecn"
    document = testbed.tune(
        LIGHT,
        {WEIGHT: [0, 3, 30], idle: "{min: 7.9MB, max: 8MB},{min: 9MB, max: 8MB}"},
        minimize="w.time_s",
        require="bulk.goodput_bps>=-22%",
        confirm_seeds=3,
        out=(out := tmp_path / "o"),
    )
    assert (document["answer"], document["best"]["set"][WEIGHT]) == ("better", "3")
    assert [trial["status"] for trial in document["trials"]] == ["met", "unmet"]
    assert document["invalid_count"] == 4
    assert any(f"{WEIGHT}=0 was never valid" in text for text in document["warnings"])
    (final,) = document["finals"]
    assert (document["seeds"], final["comparison"]["seeds"]) == ([1], [2, 3, 4])
    best = document["best"]["metrics"]
    assert document["keys"][idle]["undone"]["metrics"] == best
    assert document["keys"][WEIGHT]["undone"]["metrics"] == document["start"]["metrics"]
    again = run(LIGHT, policy=out / "policy.yaml")
    assert again.summary["workloads"]["w"]["time_s"] == best["w.time_s"]
    with chromium() as browser:
        show(browser, out / "report.html")
        assert browser.find_element("tag name", "h1").text.startswith("Trial 1 beats what you have")
        assert "no result changes" in browser.find_element("id", "keys").text


@pytest.mark.parametrize(
    ("require", "answer", "words"),
    [
        ((), "no_gain", "Nothing beats what you have"),
        (("--require", "w.time_s<1us"), "nothing_met", "Nothing met the requirements"),
    ],
)
def test_a_key_without_effect_gains_nothing(tmp_path, require, answer, words):
    (file := tmp_path / "lab.json").write_text(json.dumps(LIGHT))
    options = "--vary", "sites.west.buffer=100MB..1GB", "--minimize", "w.time_s", "--trials", 1
    out = tmp_path / "o"
    assert words in fabriclab("tune", file, *options, *require, "--out", out)
    document = json.loads((out / "tune.json").read_text())
    assert (document["answer"], document["finals"]) == (answer, [])
    assert (document["best"] and document["best"]["set"]) == (None if require else {})
    assert not (out / "policy.yaml").exists()
    assert "no winner" in fabriclab("request", out, status=2)


@pytest.mark.slow
def test_killed_and_started_again_it_repeats_no_finished_run(tmp_path, monkeypatch):
    (file := tmp_path / "lab.json").write_text(json.dumps(LIGHT))
    options = ["tune", file, "--minimize", "w.time_s", "--require", "w.time_s<1us"]
    options += ["--trials", "13", "--at-once", "1", "--out", tmp_path / "o"]

    def kept():
        return list((tmp_path / "cache/fabriclab/runs").glob("*/summary.json"))

    with subprocess.Popen([FABRICLAB, *options], process_group=0, stdout=subprocess.PIPE) as first:
        while len(kept()) < 12 and first.poll() is None:  # past the trials that are drawn blindly
            time.sleep(0.02)
        os.killpg(first.pid, signal.SIGKILL)
        assert f"--vary {WEIGHT}=0.2..20" in first.stdout.read().decode()
    finished, execute, ran = len(kept()), runner.Run.execute, []
    monkeypatch.setattr(runner.Run, "execute", lambda *given: ran.append(1) or execute(*given))
    fabriclab(*options)
    assert 12 <= finished < finished + len(ran) == 1 + 13
