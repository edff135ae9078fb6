"""A run must notice when the emulator interferes. Each test makes it interfere."""

import json
import sys

import pytest

import testbed
from tests.scenarios import dumbbell, flow, workload

ROCE = dumbbell({"w": flow(size="2MB", cc="none")})
IN_PYTHON = {"nic_backend": "python", "scale": {"batch": 64}}
CHATTY = dumbbell({"w": flow(size="140MB", cc="none", roce={"ack_every": 1})})
TCP = dumbbell({"w": flow(size="2MB", transport="tcp", cc="dctcp")})
TIMED = dumbbell({"w": flow(duration="100us", cc="none")})


@pytest.mark.parametrize(
    ("fault", "scenario", "reason"),
    [
        ("short_delay_line", TIMED, "the delay line dropped"),
        ("cold_switches", ROCE, "slow path"),
        ("tiny_backlog", TIMED, "receive backlog dropped"),
        ("tiny_rings", TIMED | IN_PYTHON, "rings had no room"),
        ("unread_logs", CHATTY, "rings had no room"),
        ("tiny_tcp_window", TCP, "socket buffers held TCP back"),
        ("sleepy_driver", ROCE | IN_PYTHON, "behind the clock"),
        ("meddled_queue", ROCE, "were changed"),
    ],
)
def test_interference_makes_a_run_untrusted(run, guest, fault, scenario, reason):
    guest(fault)
    result = run(scenario, trusted=False)
    assert reason in " ".join(result.summary["untrusted_because"])
    assert reason in " ".join(result.summary["warnings"])


@pytest.mark.parametrize(
    ("fault", "scenario", "cause"),
    [
        ("rounded_setting", ROCE, "did not take the settings"),
        ("receiver_without_ecn", TCP, "w got .*reno with ecn: False"),
        ("dying_controller", ROCE, "controller stopped unexpectedly"),
        ("refused_rule", ROCE, "refused a rule"),
    ],
)
def test_a_broken_lab_leaves_its_logs_and_nothing_like_a_result(
    tmp_path, guest, fault, scenario, cause
):
    guest(fault)
    with pytest.raises(testbed.RunError, match=cause):
        testbed.run(scenario, out=tmp_path)
    summary = testbed.Result(tmp_path).summary
    assert (summary["status"], summary["trusted"]) == ("error", False)
    assert "workloads" not in summary
    assert {path.name for path in tmp_path.iterdir()} == {"logs", "scenario.yaml", "summary.json"}


def test_a_wait_that_cannot_end_meets_a_virtual_deadline(run, guest):
    guest("silent_nics")
    assert "nothing more arrived" in workload(run(ROCE, status="failed"))["failure"]


def test_the_guest_keeps_to_itself(run, guest):
    guest("inspection")
    result = run(TCP)
    seen = json.loads((result.directory / "seen.json").read_text())
    assert seen["listening"] == ["0100007F:19FD"]  # OpenFlow, on loopback
    assert seen["host_mounts"] == {"/": "ro", "/dev/fabriclab/run": "rw"}
    assert seen["routes"] == []
    assert seen["uptime_at_start"]["ovs-vswitchd"] > 10
    # The minimum timeout is 5 ms of production time, whatever the dilation.
    floor_us = 5000 * result.summary["dilation"]
    assert seen["rto_us"] == pytest.approx(seen["rtt_us"] + floor_us, abs=2000)


def test_traffic_waits_for_a_controller_that_is_slow_to_start(run, tmp_path, monkeypatch):
    slow = tmp_path / "slow-python"
    slow.write_text(f'#!/bin/sh\nsleep 60\nexec "{sys.executable}" "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("FABRICLAB_RYU_PYTHON", str(slow))
    assert workload(run(ROCE, controller="ryu"))["retransmits"] == 0


def test_switches_that_fell_asleep_in_their_handshake_are_woken(run, guest):
    guest("late_handshake")
    assert workload(run(ROCE))["completed"]


def test_many_cold_paths_lose_nothing(run):
    site = {"fabric": "rail", "servers": 16, "gpus": 4, "nic": "400Gbps", "spines": 4}
    workloads = {"w": flow("east/*", "west/*", size="100kB")}
    result = run(dumbbell(workloads), set={"sites.east": site, "sites.west": site})
    assert len(result.flows) == 64
    assert workload(result)["retransmits"] == 0
    assert result.summary["packets"]["sent"] == result.summary["packets"]["delivered"]
