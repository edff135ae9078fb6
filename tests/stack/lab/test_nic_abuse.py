"""The kernel's NIC must outlast whatever its owner does."""

import json

import pytest

from testbed.engines import base
from testbed.linux.fabric_nic import ARRIVED, REFUSED
from tests.scenarios import dumbbell, flow

pytestmark = pytest.mark.kernel_debug


@pytest.fixture
def seen_by(run, monkeypatch, memory_debugging):
    def seen_by(entry):
        monkeypatch.setattr(base, "LAB", f"tests.stack.nic_guests:{entry}")
        result = run(dumbbell({"w": flow(size="1MB", roce={"recovery": "selective_repeat"})}))
        seen = json.loads((result.directory / "seen.json").read_text())
        assert seen["complaints"] == []
        return seen

    return seen_by


def test_the_nic_refuses_bad_calls_and_work_requests_and_goes_on(seen_by):
    seen = seen_by("bad_requests")
    assert seen["calls"] == {
        "a second owner": "EBUSY",
        "an unknown call": "ENOTTY",
        "an index out of range": "EINVAL",
        "a packet above a page": "EINVAL",
        "a negative timeout": "EINVAL",
        "an unknown recovery": "EINVAL",
        "a route for nothing": "EINVAL",
        "a queue pair": "accepted",
        "the same again": "EEXIST",
        "a port that is not there": "ENODEV",
        "a switch's port": "ENODEV",
        "a route": "accepted",
    }
    assert len(seen["requests"]) == 11
    for opcode, outcomes in seen["requests"]:
        assert outcomes == [[REFUSED, opcode]]
    assert seen["overrun"] == [REFUSED]
    assert seen["afterwards"] == [[ARRIVED, 100_000]]


def test_quiet_completions_wait_for_one_that_wakes_the_owner_and_keep_their_times(seen_by):
    seen = seen_by("quiet_completions")
    times, totals = zip(*seen["quiet"], strict=True)
    assert totals == (100_000, 200_000, 300_000)
    assert times[0] < times[1] < times[2] == 0
    assert seen["prompt"] == [[0, 400_000]]


def test_the_nic_falls_silent_when_its_owner_is_killed_and_serves_the_next(seen_by):
    seen = seen_by("owner_dies")
    assert (seen["status"], seen["sent_later"]) == (-9, 0)
    assert seen["still_in_flight"] > 100
    assert seen["next_owner"] == [[ARRIVED, 100_000]]
