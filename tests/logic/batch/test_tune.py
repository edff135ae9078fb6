"""The ranges, the search and the finals of `tune`, without any run."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import testbed
from testbed.batch.assessment import Outcome, assess
from testbed.batch.tuning import finals, ranges
from testbed.batch.tuning.goal import Goal
from testbed.batch.tuning.search import Search
from testbed.results.comparison import Candidate, ComparisonDocument
from testbed.results.tuning import Final, TuningTrial
from testbed.scenario.load import Draft
from testbed.support import units
from tests.scenarios import SHARING

TIME, GOODPUT, WEIGHT = "w.time_s", "bulk.goodput_bps", "policy.classes.gold.weight"


@pytest.mark.parametrize(
    ("text", "value", "written", "wide"),
    [
        ("1..100", 7.4, "7", True),
        ("1.0..8", 2.3456, "2.35", False),
        ("1MiB..8MiB", 2.3456, "2.35MiB", False),
        ("100kB .. 4MB", 1234567, "1.23MB", True),
        ("0..2bdp", 0.5, "0.5bdp", False),
        ("50us..1s", 0.0021234, "2.12ms", True),
        ("300m..80km", 12345, "12.3km", True),
        ("500Mbps..50GB/s", 1e11, "100Gbps", True),
        ("1e-6..1e-3", 0.00012345, "1.23e-04", True),
        ("1e-4..1%", 0.005, "0.5%", True),
        ("5%..95%", 33.333, "33.3%", True),
        ("1000.0..1001", 1000.5678, "1000.57", False),
    ],
)
def test_a_range_keeps_its_unit(text, value, written, wide):
    axis = ranges.parse("key", text)
    assert (axis.written(axis.rounded(value)), axis.is_wide) == (written, wide)


@given(st.floats(1e3, 1e9), st.floats(1.001, 1e3), st.floats(0, 1))
def test_a_written_value_is_within_its_range(low, factor, place):
    axis = ranges.parse("key", f"{low}B..{low * factor / 1000}kB")
    written = axis.written(axis.rounded(axis.low + place * (axis.high - axis.low)))
    assert axis.low <= units.size(written).value <= axis.high


def test_choices_may_be_blocks_paths_or_values_from_python():
    assert ranges.parse("k", "{min: 1MB, max: 2MB}, off").values == ("{min: 1MB, max: 2MB}", "off")
    assert ranges.parse("k", "1e-3,east/0-1").values == ("1e-3", "east/0-1")
    assert ranges.parse("k", "../a.yaml,../../b.yaml").values == ("../a.yaml", "../../b.yaml")
    assert ranges.parse("k", [2, True, None, {"a": [1]}]).values == (
        "2",
        "true",
        "null",
        "{a: [1]}",
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vary": {WEIGHT: "9..2"}}, "lower end first"),
        ({"vary": {WEIGHT: "1..4MB"}}, "both ends a unit"),
        ({"vary": {WEIGHT: "1MB..2bdp"}}, "of the same kind"),
        ({"vary": {WEIGHT: "1..5,9"}}, "one range"),
        ({"vary": {WEIGHT: "50...100"}}, "two dots"),
        ({"vary": {WEIGHT: "1MB-2MB"}}, "two dots"),
        ({"vary": {WEIGHT: "1.."}}, "one range"),
        ({"vary": {WEIGHT: "1,,2"}}, "a value is missing"),
        ({"vary": {"policy.classes.gold.wieght": "1,2"}}, "Did you mean 'weight'"),
        ({"vary": {"seed": "1..9"}}, "only luck"),
        ({"vary": {"policy": "fifo,strict"}, "policy": "fifo"}, "would override"),
        ({"minimize": None}, "one metric"),
        ({"maximize": TIME}, "one metric"),
        ({"minimize": "w.time"}, "Did you mean 'w.time_s'"),
        ({"require": "w.time_s<5"}, "has no unit"),
        ({"trials": 0}, "--trials"),
        ({"confirm_seeds": 1}, "--confirm-seeds"),
        ({"margin": "2"}, "--margin"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.tune(SHARING, **{"minimize": TIME, "out": tmp_path / "o"} | options)
    assert not (tmp_path / "o").exists()


def searched(axes, most, score, seed=1, fault=lambda point: None):
    search = Search({key: ranges.parse(key, axes[key]) for key in axes}, most, seed, fault)
    tried = []
    while points := search.propose(min(4, most - len(tried))):
        for point in points:
            search.tell(point, *score(point))
        tried += points
    return tried, search


def hill(point):
    """The cost falls with `a`, which may be 30 at most, and is least where `b` is 1 MB."""
    a, b = point.numbers.values()
    return 1 + 1 / a + 0.2 * math.log10(b / 1e6) ** 2, max(a - 30, 0) / 100


@pytest.mark.parametrize("seed", range(3))
def test_the_search_nears_a_constrained_optimum_and_repeats_itself(seed):
    axes = {"a": "1..100", "b": "10kB..1GB"}
    tried, _ = searched(axes, 40, hill, seed)
    assert min(cost for cost, shortfall in map(hill, tried) if not shortfall) < 1.05 * (1 + 1 / 30)
    assert len({tuple(point.texts.values()) for point in tried}) == 40
    assert [p.texts for p in searched(axes, 16, hill, seed)[0]] == [p.texts for p in tried[:16]]


def test_settings_that_are_invalid_together_cost_no_trial():
    def fault(point):
        return "min is above max" * (point.numbers["min"] > point.numbers["max"]) or None

    tried, search = searched({"min": "1..99", "max": "1..99"}, 20, lambda p: (0, 0), fault=fault)
    assert (len(tried), any(map(fault, tried)), bool(search.invalid)) == (20, False, True)


def test_a_small_space_is_tried_whole_and_as_is_sets_nothing():
    tried, _ = searched({"a": "1..3", "b": "as-is,x"}, 40, lambda point: (0, 0))
    assert [point.settings for point in tried[:2]] == [{"a": "1"}, {"a": "1", "b": "x"}]
    assert len(tried) == 6


def held(start, trials, fresh):
    """Hold finals for trials given as (time, goodput). `fresh` has each one's pairs by seed."""
    goal = Goal(Draft(SHARING).validate(), TIME, None, [f"{GOODPUT}>50bps"])

    def trial(number, figures):
        own = TuningTrial.untried(number, {})
        own.metrics = dict(zip((TIME, GOODPUT), figures, strict=True))
        own.status = "met" if figures[1] > 50 else "unmet"
        return own

    def compare(own, earlier):
        entries = {
            name: assess(
                goal.metrics[name],
                [(Outcome(start[n]), Outcome(b[n])) for b in fresh[own.number]],
                0.02,
                1,
            )
            for n, name in enumerate((TIME, GOODPUT))
        }
        met = {gate.text: gate.holds(entries[gate.metric]) for gate in goal.gates}
        comparison = ComparisonDocument.model_construct(
            metrics=entries,
            margin=0.02,
            passed=all(met.values()),
            candidates=[Candidate(name="", metrics=entries, findings=[], requirements=met)],
        )
        return Final(trial=own.number, directory="", comparison=comparison)

    every = [trial(number, each) for number, each in enumerate(trials, 1)]
    answer, best, made = finals.hold(goal, trial(0, start), every, compare)
    return answer, best and best.number, [final.trial for final in made]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ((7, 7.1, 6.9), ("better", 1, [1])),
        ((10.05, 9.95, 10), ("no_gain", 0, [1])),
        ((12, 8, 11), ("no_gain", 0, [1])),
        ((11, 6, 9), ("unconfirmed", 1, [1])),
    ],
)
def test_luck_on_the_searchs_own_seed_is_not_gain(times, expected):
    assert held((10, 90), [(7, 60)], {1: [(each, 60) for each in times]}) == expected


def test_a_winner_that_slips_gives_way_to_one_with_room_for_that_slip():
    trials = [(5, 51), (6, 53), (7, 58), (4, 40)]
    fresh = {1: [(5, 46), (5, 52)], 3: [(7, 54), (7.01, 57)]}
    assert held((10, 90), trials, fresh) == ("better", 3, [1, 3])
    assert held((10, 90), trials[:2], fresh) == ("no_gain", 0, [1])
    assert held((10, 10), trials[:2], fresh) == ("nothing_met", None, [1])


def test_a_start_that_misses_a_requirement_loses_even_to_a_slower_trial():
    fresh = {1: [(12, 60), (12.1, 61)]}
    assert held((10, 10), [(12, 60)], fresh) == ("meets_requirements", 1, [1])
