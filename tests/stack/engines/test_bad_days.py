"""However the lab breaks, the command ends with 1, the cause, the logs and no result."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import testbed
from testbed.cli import main
from testbed.engines import base, choice, uml
from testbed.support.errors import RunError
from tests.scenarios import FABRICLAB, ROOT, dumbbell, flow

ENDLESS = dumbbell({"w": flow(size="20GB")})
SHORT = dumbbell({"w": flow("east/*", size="4MB")}, senders=2)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["fabriclab", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main.main()
        return exit.value.code, "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("controller_dies_in_the_traffic", "The controller stopped unexpectedly"),
        ("switches_die_in_the_traffic", "The ovs-vswitchd stopped unexpectedly"),
        ("memory_runs_out", "ran out of memory"),
        ("endless_wait", "no progress for 15 s"),
    ],
)
def test_a_lab_that_breaks_ends_long_before_its_traffic_would(
    command, guest, monkeypatch, tmp_path, fault, cause
):
    guest(fault)
    monkeypatch.setattr(base, "WATCHDOG_S", 15 if fault == "endless_wait" else 300)
    (tmp_path / "s.json").write_text(json.dumps(ENDLESS))
    status, printed = command("run", tmp_path / "s.json", "--out", tmp_path / "out")
    assert (status, cause in printed, "The logs are in" in printed) == (1, True, True), printed
    left = {path.name for path in (tmp_path / "out").iterdir()}
    assert left == {"logs", "scenario.yaml", "summary.json"}
    assert (tmp_path / "out/logs/guest.log").exists()
    summary = testbed.Result(tmp_path / "out").summary
    assert (summary["status"], summary["trusted"], "workloads" in summary) == (
        "error",
        False,
        False,
    )


@pytest.mark.parametrize("size", ["100k", "200k"])
def test_a_full_disk_is_named(tmp_path, size):
    """It fills as the lab starts, or as it writes its samples. The disk is a private tmpfs."""
    (tmp_path / "s.json").write_text(json.dumps(SHORT))
    (tmp_path / "disk").mkdir()
    script = (
        f'mount -t tmpfs -o size={size} none disk; "$0" run s.json --out disk/out; echo "exit $?"; '
        "ls disk/out disk/out/logs; cat disk/out/summary.json"
    )
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, FABRICLAB]
    done = subprocess.run(private, cwd=tmp_path, capture_output=True, text=True)
    assert "error: The disk is full." in done.stderr
    assert all(text in done.stdout for text in ("exit 1", "guest.log", '"status": "error"'))
    assert "parquet" not in done.stdout


@pytest.mark.slow
def test_four_runs_at_once_each_give_what_one_gives_alone(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    alone = run(SHORT).summary["workloads"]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(testbed.run, [SHORT] * 4))
    assert len({result.directory for result in together}) == 4
    assert [result.summary["workloads"] for result in together] == [alone] * 4


class Refusing(uml.Uml):
    name = "refusing"

    def __init__(self, progress):
        raise RunError("Install the thing.")


class Crashing(uml.Uml):
    name = "crashing"

    def _booting(self, *arguments):
        return base.Launch(["/bin/sh", "-c", "echo ptrace is forbidden; exit 1"])


def test_auto_takes_the_first_engine_that_really_starts_and_says_why(run, monkeypatch):
    monkeypatch.setattr(choice, "KINDS", {k.name: k for k in (Refusing, Crashing, uml.Uml)})
    summary = run(SHORT).summary
    assert summary["engine"] == "uml"
    assert summary["warnings"][-2:] == [
        "The refusing engine was passed over. Install the thing.",
        "The crashing engine was passed over. " + uml.Uml.symptoms["ptrace"],
    ]


def test_doctor_gives_each_engines_fix(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(choice, "KINDS", {k.name: k for k in (Refusing, Crashing, uml.Uml)})
    status, printed = command("doctor")
    assert status == 0
    for line in (
        "refusing: does not work. Install",
        "allows neither",
        "uml: works",
        "Runs use uml",
    ):
        assert line in printed
    monkeypatch.setattr(choice, "KINDS", {"refusing": Refusing})
    assert command("doctor")[0] == 1
