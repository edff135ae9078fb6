"""The capacity document against real packets."""

import json
import subprocess

import pytest

import testbed
from tests.command import fabriclab
from tests.scenarios import FABRICLAB, dumbbell, flow

UNPLANNED = (2 * (62 + 24) + 16) / (16 * (4096 + 58 + 24))
"""No write here is under 16 packets on average. Those cost two ACKs at most, and their RETH."""

SCENARIO = {
    "version": 1,
    "sites": {
        "east": {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400G", "scale_up": "800G"},
        "west": {
            "fabric": "flat",
            "servers": 2,
            "gpus": 2,
            "nic": "400G",
            "spines": 2,
            "planes": 2,
        },
    },
    "dci": {
        "link": {"between": ["east", "west"], "rate": "400G", "distance": "1km", "circuits": 2}
    },
    "policy": {"classes": {"bulk": {"dscp": 8}, "default": {"dscp": 0}}},
    "workloads": {
        "sum": {"kind": "all_reduce", "size": "1MiB", "algorithm": "hierarchical", "iterations": 2},
        "swap": {"kind": "all_to_all", "size": "1MiB", "class": "bulk"},
    },
}


def test_each_tier_carries_what_was_planned_and_its_acks(run):
    """Each tier carries as much one way as the other, so ACKs are a known share of it."""
    result = run(SCENARIO)
    (compared,) = testbed.plan_capacity(SCENARIO, result.directory)["runs"]
    assert compared["warnings"] == []
    for entry in compared["workloads"].values():
        assert entry["measured_payload_bytes"] == entry["planned_payload_bytes"]
        assert entry["measured_time_s"] > entry["least_time_s"]
    assert len(compared["tiers"]) > 20
    for row in compared["tiers"]:
        assert 0 < row["measured_line_bytes"] / row["planned_line_bytes"] - 1 <= UNPLANNED, row


def test_the_command_names_a_run_that_failed_and_is_not_trusted(run):
    events = [{"at": "5us", "fail": "dci/link"}]
    workloads = {"w": flow(size="1MB", roce={"timeout": "50us", "retries": 1})}
    result = run(dumbbell(workloads, events=events), status="failed")
    doubted = result.summary | {"trusted": False, "untrusted_because": ["a [bold]ring overflowed"]}
    (result.directory / "summary.json").write_text(json.dumps(doubted))
    command = [FABRICLAB, "plan", result.directory / "scenario.yaml", result.directory]
    text, data = (
        subprocess.run(command + flags, capture_output=True, text=True, check=True).stdout
        for flags in ([], ["--json"])
    )
    warnings = json.loads(data)["runs"][0]["warnings"]
    assert warnings == [
        "It is not trusted: a [bold]ring overflowed.",
        "w did not finish, so it sent less than is planned.",
    ]
    assert all(expected in text for expected in (*warnings, "Planned (line)", "dci/link"))


@pytest.mark.parametrize("damage", ["swapped", "another run's", "missing", "cut short"])
def test_a_run_with_damaged_tables_is_refused_by_name(run, damage):
    scenario = dumbbell({"w": flow(size="1MB")})
    directory = run(scenario).directory
    table = directory / "queues.parquet"
    other = {"swapped": (directory / "rtts.parquet").read_bytes(), "cut short": b"PAR1"}
    if damage == "another run's":
        elsewhere = run(scenario, set={"workloads.w.size": "2MB"}).directory
        other[damage] = (elsewhere / table.name).read_bytes()
    table.write_bytes(other[damage]) if damage in other else table.unlink()
    for verb in (["plan", directory / "scenario.yaml", directory], ["report", directory]):
        assert "queues.parquet: it is " in fabriclab(*verb, status=2)
