"""The generator's scenarios, as far as they can be judged without running them."""

import re

import pytest

import testbed
from testbed import runner
from testbed.scenario import schema
from testbed.scenario.load import Draft
from tests import generator
from tests.scenarios import dumbbell, flow, one_site


def keys_in(value):
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {*(value if isinstance(value, dict) else ())}.union(*map(keys_in, inside))


def test_between_them_they_use_every_key():
    document = schema.generate("scenario")
    known = {
        key
        for block in (document, *document["definitions"].values())
        for key in block.get("properties", ())
    }
    assert known - keys_in([generator.scenario(seed) for seed in range(1000)]) == set()


@pytest.mark.thorough
def test_none_is_refused():
    for seed in range(100):
        assert runner.Run(Draft(generator.scenario(seed)), (), "auto", "os-ken", None).outline.steps


def shrink_warnings(scenario, shrink):
    """Give the shrink that each kind of warning names."""
    told = testbed.check(scenario, set={"scale.shrink": shrink})
    found = (re.fullmatch(r"(.*) Lower scale.shrink to (\d+)( or less)?\.", text) for text in told)
    assert not any(text.endswith("Lower scale.shrink.") for text in told)
    named = sorted(((int(each[2]), each[1]) for each in found if each), reverse=True)
    return {re.sub(r" [\d.][\d.e+-]* ?(\w?s\b|%)?", "", text): least for least, text in named}


@pytest.mark.thorough
def test_a_shrink_warning_stays_as_shrink_grows_and_ends_at_the_value_that_it_names():
    seen = 0
    for seed in range(40):
        scenario = generator.of_any_kind(seed)
        shrink = scenario["scale"]["shrink"]
        try:
            some, more = (shrink_warnings(scenario, factor * shrink) for factor in (6, 9))
        except testbed.InputError:  # a buffer no longer holds a frame
            continue
        assert some.keys() <= more.keys()
        for kind, enough in more.items():
            seen += 1
            assert kind not in shrink_warnings(scenario, enough)
    assert seen > 20


def test_a_dilation_that_the_planner_chose_is_never_the_reason_for_a_refusal():
    tcp = {"w": flow(size="1MB", transport="tcp")}
    events = [{"at": "1ms", "degrade": "east/0", "rate": "10%"}]
    for buffer in ("16MB", "200MB", "2GB"):
        scenario = dumbbell(tcp, dci={"buffer": buffer}, queues="stock", events=events)
        assert runner.check(Draft(scenario)).scale.dilation > 1


def test_a_fabric_that_is_only_checked_is_not_refused_for_its_dcis_delay():
    scenario = dumbbell({"w": flow(size="1GB")}, dci={"distance": "1000km"}, queues="stock")
    for site in scenario["sites"].values():
        site |= {"fabric": "rail", "servers": 62_500, "gpus": 8}
    assert testbed.check(scenario) == []


def test_a_chain_of_many_sites_with_unequal_circuits_has_few_round_trips():
    sites = {f"s{n}": {"fabric": "single", "servers": 1, "nic": "1Gbps"} for n in range(40)}
    link = {"rate": "1Gbps", "distance": ["1km", "2km"]}
    dci = {f"d{n}": link | {"between": [f"s{n}", f"s{n + 1}"]} for n in range(39)}
    scenario = one_site({"w": flow("s0/0", "s39/0", size="1MB")}) | {"sites": sites, "dci": dci}
    shortest, longest = runner.check(Draft(scenario)).trips["w"]
    assert longest.propagation_s - shortest.propagation_s == pytest.approx(39 * 10e-6)


def test_more_retries_than_a_nic_has_draw_a_warning():
    def warnings(retries):
        return testbed.check(dumbbell({"w": flow(size="1MB", roce={"retries": retries})}))

    assert warnings(7) == []
    assert "no real one makes more than 7" in warnings(8)[0]


def test_only_stock_queues_stop_at_2_gb():
    deep = dumbbell({"w": flow(size="1MB")}, dci={"buffer": "8GB"})
    assert testbed.check(deep) == []
    with pytest.raises(testbed.InputError, match="a stock Linux queue holds at most 2 GB"):
        testbed.check(deep | {"queues": "stock"})
