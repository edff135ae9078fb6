"""The command, as a user meets it."""

import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

import testbed
from tests.scenarios import EXPERIMENTS, FABRICLAB, workload

TRANSFER = EXPERIMENTS / "long-transfer.yaml"


def test_a_run_directory_describes_itself_and_can_be_run_again(tmp_path, run):
    out = tmp_path / "mes résultats, 'été' [1]"
    command = [
        FABRICLAB,
        "run",
        TRANSFER,
        "--out",
        out,
        "--set",
        "dci.link.fiber=hcf",
        "--seed",
        "7",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "1.322 ms" in done.stdout
    assert str(out) in done.stdout

    tables = [
        "flows",
        "iterations",
        "queues",
        "links",
        "queue_samples",
        "queue_depths",
        "sender_samples",
        "rtts",
        "steps",
        "requests",
        "rules",
        "paths",
        "critical_path",
    ]
    files = {
        "summary.json",
        "report.html",
        "scenario.yaml",
        "logs",
        *(f"{name}.parquet" for name in tables),
    }
    assert {path.name for path in out.iterdir()} == files
    summary = json.loads((out / "summary.json").read_text())
    core = {
        "format": 1,
        "status": "ok",
        "engine": "uml",
        "trusted": True,
        "warnings": [],
        "seed": 7,
    }
    assert {key: summary[key] for key in core} == core
    assert {"kernel", "openvswitch", "controller", "fabriclab"} <= summary["versions"].keys()
    assert (
        0 < summary["wall_s"]["setup"] + summary["wall_s"]["traffic"] < summary["wall_s"]["total"]
    )
    assert summary["dci"]["link"]["east>west"]["bytes"] == 32e6 + 58 * 7813 + 16
    assert not summary["dci"]["link"]["east>west"]["queue_bytes"]["sampled"]

    assert testbed.Result(out).flows["time_s"][0] == summary["workloads"]["write"]["time_s"]
    again = run(out / "scenario.yaml")
    assert again.flows["time_s"][0] == pytest.approx(
        summary["workloads"]["write"]["time_s"], rel=1e-5
    )


def test_a_terminal_shows_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    command = [FABRICLAB, "run", TRANSFER, "--set", "workloads.write.size=200MB"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012  (the terminal closing)
            while True:
                shown += os.read(screen, 65536)
    assert process.returncode == 0
    assert any("Sending traffic" in line and "%" in line for line in shown.decode().split("\r"))
    assert len(list(tmp_path.glob("runs/long-transfer-*/summary.json"))) == 1


def test_separating_the_classes_speeds_up_the_all_reduce(run):
    fifo, separated = (
        run("checkpoint-storm", policy=name, set={"scale.shrink": 8})
        for name in ("fifo", "separated")
    )
    assert workload(separated, "gradients")["time_s"] < 0.75 * workload(fifo, "gradients")["time_s"]
    shared = fifo.summary["dci"]["metro"]["east>west"]
    own = separated.summary["dci"]["metro"]["east>west"]["classes"]["collective"]
    assert shared["drops"] > 0 == own["drops"]
    assert shared["queue_bytes"]["p99"] > 10 * own["queue_bytes"]["p99"]


def family(pid):
    """The process and its descendants."""
    members = [pid]
    for member in members:
        for children in Path(f"/proc/{member}/task").glob("*/children"):
            members += map(int, children.read_text().split())
    return members


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_command_leaves_no_process_behind(tmp_path, number):
    command = [FABRICLAB, "run", TRANSFER, "--set", "workloads.write.size=30GB", "--out", tmp_path]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert b"Sending traffic" in process.stderr.readline()
            members = family(process.pid)
        finally:
            process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert len(members) > 4
    wait_for(lambda: not any(map(is_running, members)))
    if number == signal.SIGKILL:
        assert not (tmp_path / "summary.json").exists()
    else:
        assert process.returncode == 128 + number
        assert testbed.Result(tmp_path).summary["status"] == "interrupted"
