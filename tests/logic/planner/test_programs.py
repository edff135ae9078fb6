import json
import sys

import pexpect
import pytest

from testbed import InputError
from testbed.planner import wall_clock
from testbed.planner.build import build
from testbed.results import metrics
from testbed.runner import check
from testbed.scenario.load import Draft, dump
from tests.scenarios import EXPERIMENTS, dumbbell, flow


def lab(**keys):
    return dumbbell({"w": {"kind": "command", "host": "east/0", "run": "true"} | keys}, senders=2)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"host": "east/*"}, "host: 'east/\\*' is 2 hosts"),
        ({"host": "eats/0"}, "Did you mean 'east'"),
        ({"run": "ping {west/7}"}, "run: 'west/7' names server 7"),
        ({"run": ["ping", {"west/0": "x"}]}, "Quote such as"),
        ({"run": []}, "it is empty"),
        ({"run": "a\0"}, "null character"),
        ({"duration": "1s", "timeout": "1s"}, "it has timeout and duration"),
        ({"until": "w"}, "it would never end"),
        ({"until": "other"}, "there is no workload 'other'"),
        ({"cc": "bbr"}, "has no meaning for command"),
        ({"network": "frontend"}, "east has no network 'frontend'"),
        ({"directory": "/no/such/place"}, "there is no directory /no/such/place"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(InputError, match=cause):
        check(Draft(lab(**keys)))


def test_only_endpoints_in_braces_become_addresses():
    outline = check(Draft(lab(run="x {west/0} ${east/0} {wets/0} {a} {east/1/0}")))
    (job,) = build(outline).commands
    assert job.arguments == ("/bin/sh", "-c", "x 10.0.32.1 ${east/0} {wets/0} {a} 10.0.16.2")
    assert outline.warnings[0].startswith("This scenario is code")
    assert any("there is no site 'wets'" in warning for warning in outline.warnings)


def test_a_saved_scenario_runs_the_same_words_in_the_same_directory(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "lab.json").write_text(
        json.dumps(lab(run=["echo", " null\n", ""], directory="sub"))
    )
    scenario = Draft(tmp_path / "lab.json").validate()
    (tmp_path / "sub/saved.yaml").write_text(dump(scenario))
    again = Draft(tmp_path / "sub/saved.yaml").validate().workloads["w"]
    assert (again.run, again.directory) == (["echo", " null\n", ""], str(tmp_path / "sub"))


def test_commands_that_would_need_two_routes_to_one_address_are_refused():
    job = {"kind": "command", "host": "east/0", "run": "ping {west/0}"}
    classes = {
        "default": {"dscp": 0},
        "apart": {"dscp": 8, "pin": {"planes": [1], "fallback": "any"}},
    }
    scenario = dumbbell({"one": job, "other": job | {"class": "apart"}}, classes=classes)
    scenario["sites"]["east"]["planes"] = 2
    with pytest.raises(ValueError, match="may not use the same plane"):
        build(check(Draft(scenario)))


def test_a_server_is_neither_staggered_nor_judged():
    scenario = Draft(lab(duration="1s") | {"stagger": "1ms"}).validate()
    assert scenario.start_s("w") == 0
    assert [m.better for m in metrics.of_scenario(scenario) if m.workload] == [metrics.NEITHER]


@pytest.mark.parametrize("name", ["checkpoint-storm", "pfc-victim", "storage-network"])
def test_a_shell_slows_the_fabric_and_keeps_its_queues_fine(name):
    live, plan = wall_clock.fabric_alone(check(Draft(EXPERIMENTS / f"{name}.yaml")))
    fastest = max(port.rate for port in plan.ports if port.role in ("nic", "gpu", "dci"))
    assert 800 <= fastest / (plan.frame_bytes + 24) <= 2000  # frames a second
    assert (live.warnings, plan.connections, plan.changes) == ([], (), ())


def test_a_shell_keeps_a_scale_that_is_slow_enough():
    scenario = dumbbell({"w": flow(size="1MB")}, scale={"shrink": 30, "dilation": 700})
    scale = wall_clock.fabric_alone(check(Draft(scenario)))[1].scale
    assert (scale.shrink, scale.dilation) == (30, 700)


@pytest.mark.parametrize("key", ["\x04", "\x1c"], ids=["the guest stops", "it is abandoned"])
def test_the_terminal_is_raw_for_the_guest_and_then_as_it_was(key):
    script = """
import subprocess, termios
from testbed.engines import terminal
before = termios.tcgetattr(0)
guest = subprocess.Popen("echo open; head -c 2 | od -An -tx1", shell=True, stdin=-1, stdout=-1)
ends = guest.stdout.fileno(), guest.stdin.fileno()
terminal.relay(terminal.Line(*ends, lambda: guest.poll() is None))
print("restored:", termios.tcgetattr(0) == before)
"""
    with pexpect.spawn(sys.executable, ["-c", script], timeout=60) as shell:
        shell.expect_exact("open")
        shell.send(f"\x03{key}")
        if key == "\x04":
            shell.expect_exact("03 04")
        shell.expect_exact("restored: True")
