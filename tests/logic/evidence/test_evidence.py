"""How `validate` judges, and that the studies and benchmarks ask for valid runs."""

import csv
import importlib
import json

import pytest

import testbed
from benchmarks import scenarios
from testbed import runner
from testbed.evidence.claims import suite
from testbed.evidence.claims.claim import Claim, Reading
from testbed.evidence.studies import overlap, study
from testbed.scenario import bundled
from tests.command import fabriclab


@pytest.fixture
def claims(monkeypatch):
    readings = {
        "close": Reading("near", 100, 101, "", 0.02, "never shown"),
        "known": Reading("far", 100, 90, "", 0.02, "the law leaves something out."),
        "odd": Reading("drops", 0, 3, "", 0),
    }
    made = {
        name: Claim("A law.", "A book", lambda run, reading=reading: iter([reading]))
        for name, reading in readings.items()
    }
    monkeypatch.setattr(suite, "CLAIMS", made)


def test_a_miss_is_shown_with_its_cause(claims, tmp_path):
    printed = fabriclab("validate", "close", "KNOWN", "--out", tmp_path / "v")
    assert "Missed: the law leaves something out." in printed
    assert "never shown" not in printed
    assert "1 of 2 readings are within their tolerance" in printed
    with (tmp_path / "v/validation.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["error"]) for row in rows] == pytest.approx([0.01, -0.1])


def test_a_miss_without_a_cause_fails(claims, tmp_path):
    assert "without a known cause: 1" in fabriclab("validate", "--out", tmp_path / "v", status=1)


def test_validate_prints_json(claims, tmp_path):
    printed = json.loads(fabriclab("validate", "known", "--json", "--out", tmp_path / "v"))
    assert [(row["measured"], row["met"]) for row in printed["rows"]] == [(90, False)]


@pytest.mark.parametrize(
    ("verb", "typo", "meant"), [("validate", "renno", "reno"), ("study", "overlaps", "overlap")]
)
def test_an_unknown_name_starts_nothing(verb, typo, meant, tmp_path):
    assert f"'{meant}'" in fabriclab(verb, typo, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "command",
    ["study overlap", "sweep long-transfer --vary mtu=1500,4200", "compare placement fifo strict"],
)
def test_a_scheduler_s_address_without_a_port_starts_nothing(command, tmp_path):
    options = "--scheduler", "127.0.0.1", "--out", tmp_path / "out"
    assert "tcp://HOST:8786" in fabriclab(*command.split(), *options, status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.thorough
@pytest.mark.parametrize("name", bundled.STUDIES)
def test_the_points_of_a_study_are_valid_and_distinct(name):
    points = list(
        importlib.import_module(f"testbed.evidence.studies.{name.replace('-', '_')}").points()
    )
    assert len({tuple(point.labels.items()) for point in points}) == len(points)
    for point in (*points[::17], *points[-12:]):
        assert runner.check(study.draft(name, point)).packets > 0


def test_the_closed_form_of_a_step_that_communication_rules():
    labels = {"model": "13B", "gpu": "H100", "gpus": 8192, "fibre": "SMF", "km": 0, "gbps": 800}
    compute_s, step_s = overlap.closed_form(labels | {"messages": "full gradients"})
    assert compute_s == pytest.approx(0.01925, rel=0.001)
    assert step_s == pytest.approx(0.26 * 4178 / 4096 + compute_s * (1 / 3 + 1 / 60))


def test_the_benchmarks_are_valid_and_the_permutation_is_one():
    pairs = scenarios.pairs(128)
    assert sorted(a for a, _ in pairs) == sorted(b for _, b in pairs) == list(range(128))
    assert all(a != b for a, b in pairs)
    for scenario in (scenarios.permutation(16), scenarios.tcp_dumbbell(10**9)):
        assert testbed.check(scenario) == []
