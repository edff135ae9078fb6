"""Past each limit in docs/limits.md, a refusal says what to change."""

import pytest

import testbed
from testbed import runner
from testbed.interop.nccl_tests import log
from testbed.scenario import document
from testbed.scenario.load import Draft
from tests.scenarios import dumbbell, flow, one_site


def sonic(file):
    return testbed.import_sonic(file, out=file.with_name("policy.yaml"))


def summary(file):
    return testbed.Result(file.parent)


@pytest.mark.parametrize(
    ("read", "megabytes"), [(Draft, 10), (sonic, 100), (summary, 100), (log.read, 500)]
)
def test_a_file_that_is_too_large(tmp_path, read, megabytes):
    with (file := tmp_path / "summary.json").open("wb") as stream:
        stream.truncate(megabytes * 10**6 + 1)
    with pytest.raises(testbed.InputError, match=f"larger than {megabytes} MB.* remove what"):
        read(file)


@pytest.mark.parametrize("read", [Draft, sonic, summary])
@pytest.mark.parametrize("levels", [22, 100_000])
def test_nesting_that_is_too_deep(tmp_path, read, levels):
    (file := tmp_path / "summary.json").write_text('{"a": ' * levels + "1" + "}" * levels)
    with pytest.raises(testbed.InputError, match="nests deeper than 20 levels"):
        read(file)


def test_a_dict_that_holds_itself():
    scenario = {}
    scenario["sites"] = scenario
    with pytest.raises(testbed.InputError, match="nests deeper than 20 levels"):
        Draft(scenario)


@pytest.mark.parametrize(
    "text",
    ["a: &a [*a]", "a: &a {<<: *a}", f"a: &a {'x' * 15000}\nb: [{'*a, ' * 1000}]"],
    ids=["list", "merge", "long text"],
)
def test_aliases_that_expand_too_far(tmp_path, text):
    (file := tmp_path / "lab.yaml").write_text(text)
    with pytest.raises(testbed.InputError, match=r"aliases expand .* repeats itself"):
        Draft(file)


def test_parsing_stops_at_the_value_that_is_one_too_many(tmp_path, monkeypatch):
    monkeypatch.setattr("testbed.scenario.composer._MOST_NODES", 100)
    (file := tmp_path / "lab.yaml").write_text("a:\n" + "- x\n" * 200 + "}")
    with pytest.raises(testbed.InputError, match=r":101: it has more than 100 keys.* ranges"):
        Draft(file)


def test_a_fabric_that_is_too_large_even_to_check():
    with pytest.raises(testbed.InputError, match=r"80,000,000 GPUs .* gpus_per_rank"):
        testbed.check(one_site({"w": {"kind": "all_reduce", "size": "1GB"}}, servers=10**7, gpus=8))


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (
            dumbbell({"w": flow(size="1MB")}, senders=8192),
            "at most 8192 ports. Use scale: auto or fewer servers",
        ),
        (dumbbell({"w": flow(size="1MB")}, dci={"circuits": 20_001}), "20000. Use fewer spines"),
        (dumbbell({"w": flow(size="5TB")}), r"1,190,476,190 packets .* Raise scale\.shrink"),
    ],
)
def test_what_is_too_much_to_emulate_can_still_be_checked_and_planned(scenario, cause, tmp_path):
    testbed.check(scenario)
    assert testbed.plan_capacity(scenario)["least_time_s"] > 0
    for verb, arguments in (
        (testbed.run, ()),
        (testbed.compare, ("as-is", "mtu=9000")),
        (testbed.sweep, ({"seed": [1]},)),
    ):
        with pytest.raises(testbed.InputError, match=cause):
            verb(scenario, *arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_shrink_that_plan_suggests_brings_a_run_under_the_limit():
    scenario = dumbbell({"w": flow(size="5TB")})
    assert "Above 1,000,000,000 it is refused" in " ".join(testbed.check(scenario))
    shrink = testbed.plan_capacity(scenario)["emulation"]["suggested"]["shrink"]
    run = runner.Run(Draft(scenario, {"scale.shrink": shrink}), (), "auto", "os-ken", None)
    assert run.outline.packets < 10**7


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("dci.link.circuits", 10**9),
        ("sites.east.border.count", 10**9),
        ("sites.east.oversubscription", 1e-320),
        ("policy.classes.default.weight", 1e308),
    ],
)
def test_a_number_that_would_overflow_the_planner(key, value):
    scenario = dumbbell({"w": flow(size="1MB")})
    with pytest.raises(testbed.InputError, match=f"{key}: .* out of range. Make it"):
        testbed.plan_capacity(scenario, set={"sites.east.fabric": "rail", key: value})


def test_a_comparison_of_too_many_runs():
    with pytest.raises(testbed.InputError, match=r"at most 10000 runs\. Use fewer"):
        testbed.compare(dumbbell({"w": flow(size="1MB")}), "as-is", "mtu=9000", seeds=5001)


@pytest.mark.parametrize("value", ["b", "'é🌞'", "http://a:1", "[1, {c: null}]", "*x", "{<<: *m}"])
def test_a_long_file_is_read_as_a_short_one_is(value):
    text = f"x: &x 1\nm: &m {{k: v}}\nkey: {{a: {value}, b: ~}}\n"
    short, long = (document.parse(text + "#" * n, "f", (), numbered=True) for n in (0, 10**5))
    assert (long, long["key"].places) == (short, short["key"].places)
