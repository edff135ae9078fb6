"""The emulator must not show in the answer."""

import contextlib
import json
import math
import os
import sys

import pytest

from testbed.support.processes import supervised
from tests.scenarios import dumbbell, flow, marking_at, one_site, outbound, workload


@contextlib.contextmanager
def loaded_host():
    with contextlib.ExitStack() as stack:
        for cpu in os.sched_getaffinity(0):
            stack.enter_context(supervised([sys.executable, "-c", "while True: pass"], cpu=cpu))
        yield


@pytest.mark.parametrize(("queues", "marking_from"), [("switch", "400kB"), ("stock", "4MB")])
def test_a_busy_host_changes_nothing(run, queues, marking_from):
    """Stock queues are repeatable only without a ramp, which they do not seed."""
    classes = {"default": {"dscp": 0, "ecn": {"min": marking_from, "max": "4MB"}}}
    workloads = {
        "ring": {"kind": "all_reduce", "size": "16MB", "iterations": 2, "start": "3ms"},
        "copy": flow("east/*", until="ring", transport="tcp"),
    }
    scenario = dumbbell(
        workloads,
        senders=2,
        receivers=2,
        classes=classes,
        dci={"loss": "1e-4"},
        scale={"shrink": 8},
    )
    scenario["queues"] = queues
    idle = run(scenario)
    assert outbound(idle)["wire_losses"] > 0
    with loaded_host():
        busy = run(scenario)
    assert workload(idle, "ring")["cnps"] > 0 < workload(idle, "copy")["retransmits"]
    for name, key in (("ring", "time_s"), ("copy", "goodput_bps")):
        assert workload(busy, name)[key] == pytest.approx(workload(idle, name)[key], rel=0.005)


def test_the_guests_clock_is_the_same_in_every_boot(run, guest):
    """Left alone, the kernel would wake at a random time within that minute."""
    guest("idle_minute")
    boots = [run(dumbbell({"w": flow(size="1MB")})).directory for _ in range(2)]
    first, second = (json.loads((boot / "seen.json").read_text()) for boot in boots)
    assert len(first) == 600
    assert first == second


@pytest.mark.parametrize(("cc", "congestion"), [("dcqcn", "cnps"), ("none", "retransmits")])
def test_neither_dilation_nor_batching_moves_a_congested_run(run, cc, congestion):
    incast = dumbbell(
        {"w": flow("east/*", size="12MB", cc=cc)}, senders=4, classes=marking_at("1MB")
    )
    base = run(incast)
    assert workload(base)[congestion] > 100
    assert base.summary["batch"] == 16
    for change in ({"scale.dilation": 4 * base.summary["dilation"]}, {"scale.batch": 4}):
        changed = run(incast, set=change)
        assert workload(changed)["time_s"] == pytest.approx(workload(base)["time_s"], rel=0.01)


def test_a_shrunk_dcqcn_sender_hears_of_congestion_as_soon_as_a_real_one(run):
    """Each incast is one draw, and the two means may differ by three standard errors.

    Marking each shrunk packet with the unshrunk probability would raise the peaks by half.
    """
    classes = {"default": {"dscp": 0, "ecn": {"min": "400kB", "max": "4MB", "probability": "20%"}}}
    incasts = {
        f"w{first}": flow(f"east/{first + 1}-{first + 4}", f"east/{first}", size="4MB")
        for first in range(0, 80, 5)
    }
    scenario = one_site(incasts, servers=80) | {"policy": {"classes": classes}}
    real, shrunk = (
        run(scenario, set={"scale.shrink": shrink}).queues["depth_max_bytes"].nlargest(len(incasts))
        for shrink in (1, 4)
    )
    chance = 3 * math.hypot(real.sem(), shrunk.sem())
    assert abs(shrunk.mean() - real.mean()) < chance < 0.2 * real.mean()


def test_a_shrunk_mark_cuts_the_rate_as_often_as_real_ones_would(run):
    """With one cut for each shrunk packet, the queue would stay full for far longer."""
    classes = {"default": {"dscp": 0, "ecn": {"min": "4MB", "max": "16MB", "probability": "20%"}}}
    dci = {"distance": "40km", "buffer": "8bdp"}
    incast = dumbbell({"w": flow("east/*", size="64MB")}, senders=2, classes=classes, dci=dci)
    real, shrunk = (run(incast, set={"scale.shrink": shrink}) for shrink in (1, 64))
    peaks = [result.queues["depth_max_bytes"].max() for result in (real, shrunk)]
    assert peaks[1] == pytest.approx(peaks[0], rel=0.1)
