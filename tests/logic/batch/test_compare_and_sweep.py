"""Verdicts, gates and the input of comparisons and sweeps."""

import math
import random

import pandas as pd
import pytest

import testbed
from testbed.batch import untouched
from testbed.batch.assessment import Outcome, assess
from testbed.batch.compare import Arm
from testbed.batch.gates import Gate
from testbed.batch.sweep import parse_axis
from testbed.batch.verdict import judge
from testbed.results.metrics import HIGHER, LOWER, NEITHER, Metric
from tests.scenarios import EXPERIMENTS

STORM = EXPERIMENTS / "checkpoint-storm.yaml"
TIME = Metric("w.time_s", ("workloads", "w", "time_s"), LOWER, workload="w")


def noisy(rng, effect, seeds=5):
    return [(1 + effect) * math.exp(rng.gauss(0, 0.1)) for _ in range(seeds)]


@pytest.mark.thorough
@pytest.mark.parametrize("seeds", [2, 5, 20])
def test_intervals_cover_a_known_effect_95_times_in_100(seeds):
    rng = random.Random(seeds)
    intervals = [judge(noisy(rng, -0.2, seeds), 0.02, 1).ci95 for _ in range(2000)]
    covered = sum(low <= -0.2 <= high for low, high in intervals) / len(intervals)
    assert covered == pytest.approx(0.95, abs=0.015)  # three standard errors


def test_many_metrics_together_raise_no_more_false_alarms_than_one():
    rng = random.Random(1)
    studies = [{judge(noisy(rng, 0), 0.5, 6).verdict for _ in range(6)} for _ in range(400)]
    assert sum(bool(verdicts & {"higher", "lower"}) for verdicts in studies) / 400 < 0.05


def test_too_little_evidence_is_unclear_and_says_how_much_would_do():
    ratios = [0.7, 0.95, 0.85, 1.02]
    unclear = judge(ratios, 0.02, 1)
    assert unclear.verdict == "unclear"
    assert judge(ratios * math.ceil(unclear.seeds_needed / 4), 0.02, 1).verdict == "lower"
    assert judge([0.5], 0.02, 1).verdict == "unclear"


def entry(a, b, metric=TIME):
    pairs = [tuple(Outcome(v, failed=v is None) for v in pair) for pair in zip(a, b, strict=True)]
    return assess(metric, pairs, 0.02, 1)


@pytest.mark.parametrize(
    ("b", "better", "verdict"),
    [
        ([1, 2, 3], LOWER, "same"),
        ([1.01, 2.02, 3.03], LOWER, "same"),
        ([0.5, 1.01, 1.5], LOWER, "better"),
        ([0.5, 1.01, 1.5], HIGHER, "worse"),
        ([0.5, 1.01, 1.5], NEITHER, None),
        ([0.5, 1.0, None], LOWER, "worse"),
        ([None, None, None], LOWER, "worse"),
    ],
)
def test_verdicts_are_said_of_b(b, better, verdict):
    assert entry([1, 2, 3], b, TIME._replace(better=better)).verdict == verdict


def test_a_count_that_falls_to_zero_is_better():
    drops = entry([900, 1000, 1100], [0, 0, 0], TIME._replace(floor=1))
    assert (drops.change, drops.verdict) == (-1, "better")


@pytest.mark.parametrize(
    ("gate", "b", "met"),
    [
        ("w.time_s<=+2%", [1e-3, 2.01e-3], False),  # too few seeds to be sure
        ("w.time_s<=+2%", [1e-3, 2e-3], True),
        ("w.time_s <= -10%", [0.5e-3, 1e-3], True),
        ("w.time_s<=1.5ms", [1e-3, 1.6e-3], False),
        ("w.time_s<=2ms", [1e-3, 1.6e-3], True),
        ("w.time_s<=2ms", [1e-3, None], False),
    ],
)
def test_gates(gate, b, met):
    assert Gate.parse(gate, ["w.time_s"]).holds(entry([1e-3, 2e-3], b)) == met


def test_arms_and_axes_as_they_are_written():
    arm = Arm.parse("new.yaml+dci.metro.loss=1e+0%+workloads.w.roce={spray: true}")
    assert arm.policy == "new.yaml"
    assert arm.settings == {"dci.metro.loss": "1e+0%", "workloads.w.roce": "{spray: true}"}
    assert Arm.parse("as-is") == Arm("as-is", None, {})
    assert parse_axis("k=[1km, 2km],{a: 1, b: 2}, 3") == ("k", ["[1km, 2km]", "{a: 1, b: 2}", "3"])


@pytest.mark.parametrize(
    ("arms", "options", "cause"),
    [
        (["as-is"], {}, "two arms or more"),
        (["as-is", "missing.yaml"], {}, "there is no file missing.yaml"),
        (["as-is", "dci.metro.fibre=hcf"], {}, "Did you mean 'fiber'"),
        (["as-is"] * 2, {"require": "gradient.time_s<=+2%"}, "Did you mean 'gradients.time_s'"),
        (["as-is"] * 2, {"require": "gradients.time_s<=2%"}, "give a change its sign"),
        (["as-is"] * 2, {"require": "gradients.time_s<=2GB"}, "not a unit of time"),
        (["as-is"] * 2, {"confirm": True, "set": {"scale.shrink": 1}}, "half the shrink"),
    ],
)
def test_a_bad_comparison_is_refused_before_anything_is_written(tmp_path, arms, options, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.compare(STORM, *arms, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_one_bad_point_refuses_a_sweep_before_anything_is_written(tmp_path):
    with pytest.raises(testbed.InputError, match=r"--vary dci.metro.distance=80: .*'80' has no"):
        testbed.sweep(STORM, {"dci.metro.distance": ["10km", "80"]}, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_timeouts_of_another_length_are_told_only_if_they_occurred():
    def flows(timeouts, timeout_s):
        rows = {"workload": ["w", "tcp"], "timeouts": timeouts, "timeout_s": [timeout_s, math.nan]}
        return pd.DataFrame(rows)

    (text,) = untouched.other_timeouts(flows(0, 0.002), flows(3, 0.014), "b")
    assert text.startswith("w waited out timeouts, of 2 ms in the first arm and 14 ms under b")
    assert not list(untouched.other_timeouts(flows(0, 0.002), flows(0, 0.014), "b"))
    assert not list(untouched.other_timeouts(flows(3, 0.002), flows(3, 0.0021), "b"))
