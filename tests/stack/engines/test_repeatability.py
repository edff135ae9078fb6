"""The emulator must not show in the answer."""

import contextlib
import json
import math
import os
import subprocess
import sys

import pytest

import testbed
from testbed.support.processes import supervised
from tests.checkout import copy_checkout
from tests.scenarios import FABRICLAB, dumbbell, flow, marking_at, one_site, outbound, workload


@contextlib.contextmanager
def loaded_host():
    with contextlib.ExitStack() as stack:
        for cpu in os.sched_getaffinity(0):
            stack.enter_context(supervised([sys.executable, "-c", "while True: pass"], cpu=cpu))
        yield


def chaos(names):
    """Random loss, marks, BBR, random ranks and a reroute: a nanosecond anywhere would show."""
    jobs = (
        {"kind": "all_reduce", "size": "4MB", "placement": "random", "start": "1ms"},
        flow("east/*", size="4MB", transport="tcp", cc="reno"),
        flow("west/0", "east/1", duration="6ms", transport="tcp", cc="bbr"),
        flow("east/1", "west/1", size="4MB", roce={"spray": True}),
    )
    return dumbbell(
        dict(zip(names, jobs, strict=True)),
        senders=2,
        receivers=2,
        nic="100Gbps",
        classes={"default": {"dscp": 0, "ecn": {"min": "50kB", "max": "400kB"}}},
        dci={"rate": "50Gbps", "circuits": 2, "distance": "5km", "loss": "1e-3", "buffer": "500kB"},
        events=[{"at": "500us", "fail": "dci/link/1"}],
        stagger="100us",
    )


def measured(result):
    tables = result.flows, result.queues, result.links, result.queue_samples, result.rtts
    return [table.drop(columns="workload", errors="ignore").to_csv() for table in tables]


def test_nothing_outside_the_scenario_changes_any_figure(run, tmp_path):
    first = run(chaos("abcd"))
    assert outbound(first)["wire_losses"] > 0 < first.flows["cnps"].sum()

    elsewhere = copy_checkout(tmp_path / "a checkout in a much longer place")
    (file := tmp_path / "renamed.json").write_text(json.dumps(chaos(["z", "longer", "x", "m"])))
    variables = {
        "PATH": "/nowhere:" * 40 + os.environ["PATH"],
        "TZ": "Asia/Tokyo",
        "MORE": "x" * 9999,
    }
    with loaded_host():
        subprocess.run(
            [FABRICLAB, "run", file, "--pcap", "link", "--out", tmp_path / "second"],
            env=os.environ | variables | {"PYTHONPATH": str(elsewhere)},
            check=True,
        )
    assert measured(testbed.Result(tmp_path / "second")) == measured(first)
    assert measured(run(chaos("abcd"), seed=2)) != measured(first)


def test_stock_queues_mark_at_random_but_by_the_seed(run):
    ramp = {"default": {"dscp": 0, "ecn": {"min": "100kB", "max": "2MB", "probability": "20%"}}}
    scenario = dumbbell({"w": flow("east/*", size="4MB")}, senders=2, classes=ramp, queues="stock")
    first, second = run(scenario), run(scenario, pcap="link")
    assert outbound(first)["marks"] > 10
    assert measured(first) == measured(second)


@pytest.mark.parametrize(("cc", "congestion"), [("dcqcn", "cnps"), ("none", "retransmits")])
def test_neither_dilation_nor_batching_moves_a_congested_run(run, cc, congestion):
    incast = dumbbell(
        {"w": flow("east/*", size="12MB", cc=cc)}, senders=4, classes=marking_at("1MB")
    )
    base = run(incast)
    assert workload(base)[congestion] > 100
    for change in ({"scale.dilation": 400}, {"scale.batch": 16}):
        changed = run(incast, set=change)
        assert (changed.summary["nic_backend"] == "python") == ("scale.batch" in change)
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
