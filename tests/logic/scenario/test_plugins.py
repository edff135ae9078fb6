"""Loading users' own parts, and what is said of a faulty one."""

import pickle
import subprocess
import sys

import pytest

import testbed
from testbed import plugins, runner
from testbed.contract import records
from testbed.planner.build import build
from testbed.scenario.load import Draft, dump
from tests.scenarios import EXPERIMENTS, flow, one_site

EXAMPLES = EXPERIMENTS / "plugins"
GATHER = """
from testbed.plugins import AllGather, Receive, Send, part

class Direct(AllGather):
    name = "direct"

    def steps(self, rank, strand):
        others = [other for other in range(self.ranks) if other != rank]
        for other in others:
            yield Send(other, *part((0, self.size), rank, self.ranks))
        for other in others:
            yield Receive(other, *part((0, self.size), other, self.ranks), reduce=False)
"""
GATHERING = one_site({"w": {"kind": "all_gather", "algorithm": "direct", "size": "6MB"}}, servers=3)
SHIFT = """
from typing import Literal
from testbed.plugins import Message, PairWorkload, Transfers

class Shift(PairWorkload):
    endings = ("size",)
    kind: Literal["shift"]
    size: Message

    def pattern(self, context):
        return Transfers(context.in_bytes(self.size))

    def match(self, sources, destinations):
        first, *others = destinations
        return zip(sources, [*others, first])
"""
FABRIC = """
from testbed.plugins import Site, Tier

class Mine(Site):
    fabric = "mine"
    {}

    def tiers(self):
        return [{}]
"""


def planned(scenario):
    draft = Draft(scenario)
    with draft.blame():
        return build(runner.check(draft))


def test_the_examples_are_short_and_use_only_public_names():
    for file in EXAMPLES.glob("*.py"):
        text = file.read_text()
        assert len(text.splitlines()) < 100
        assert text.count("testbed") == text.count("from testbed.plugins import") == 1
    assert all(getattr(plugins, name) for name in plugins.__all__)


def test_the_example_collective_is_right():
    plugins.verify(Draft(EXAMPLES / "reduce.yaml").catalogue.collectives.algorithm("reduce"))


def test_a_scenario_with_a_plugin_is_said_to_be_code(save):
    scenario = GATHERING | {"plugins": str(file := save(GATHER, "mine.py"))}
    for warnings in (testbed.check(scenario), testbed.plan_capacity(scenario)["warnings"]):
        assert f"This scenario is code: even checking it runs the plug-ins {file}" in warnings[0]
    assert not Draft(scenario).validate().is_self_contained
    assert testbed.plan_capacity(scenario)["workloads"]["w"]["round_payload_bytes"] == 12e6


def test_a_plugin_serves_only_the_scenarios_that_list_it(save):
    testbed.check(GATHERING | {"plugins": str(save(GATHER, "mine.py"))})
    with pytest.raises(testbed.InputError, match="all_gather has no algorithm 'direct'"):
        testbed.check(GATHERING)


def test_an_edited_plugin_is_read_again(save):
    scenario = GATHERING | {"plugins": str(save(GATHER, "mine.py"))}
    testbed.check(scenario)
    save(GATHER.replace('"direct"', '"renamed"'), "mine.py")
    with pytest.raises(testbed.InputError, match="has no algorithm 'direct'"):
        testbed.check(scenario)


def test_a_path_is_relative_to_where_it_is_written_and_saved_whole(save, tmp_path, monkeypatch):
    text = (EXAMPLES / "reduce.yaml").read_text()
    beside = save((EXAMPLES / "reduce.py").read_bytes(), "sub/reduce.py")
    here = save(beside.read_bytes(), "reduce.py")
    monkeypatch.chdir(tmp_path)
    file = save(text, "sub/lab.yaml")
    assert Draft(file).plugins == [str(beside)]
    assert Draft(file, {"plugins": "reduce.py"}).plugins == [str(here)]
    scenario = Draft(file).validate()
    assert Draft(save(dump(scenario), "elsewhere/lab.yaml")).validate() == scenario


@pytest.mark.parametrize(
    "saved", [GATHER.encode("utf-8-sig"), GATHER.replace("\n", "\r\n").encode()]
)
def test_a_plugin_may_have_been_saved_on_windows(save, saved):
    assert testbed.check(GATHERING | {"plugins": str(save(saved, "My Plug-in.PY"))})


@pytest.fixture
def installed(save, tmp_path, monkeypatch):
    save(GATHER, "site/acme_parts.py")
    save("Name: acme\nVersion: 1\n", "site/acme-1.dist-info/METADATA")
    save("[fabriclab.plugins]\nacme = acme_parts\n", "site/acme-1.dist-info/entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield "acme"
    sys.modules.pop("acme_parts", None)


def test_an_installed_plugin_is_named_by_its_entry_point(installed):
    assert "the plug-ins acme" in testbed.check(GATHERING | {"plugins": installed})[0]
    with pytest.raises(testbed.InputError, match=r"'acne' is installed\. Did you mean 'acme'"):
        testbed.check(GATHERING | {"plugins": "acne"})


@pytest.mark.parametrize("from_a_file", [True, False])
def test_an_algorithm_reaches_a_process_that_knows_no_plugin(
    installed, save, tmp_path, from_a_file
):
    plan = planned(GATHERING | {"plugins": str(save(GATHER, "a.py")) if from_a_file else installed})
    records.save(tmp_path, records.Order(plan, "", None, None))
    (tmp_path / "a.py").unlink(missing_ok=True)
    code = "import pickle; print(pickle.load(open('Order', 'rb')).plan.jobs[0].steps[0].operation)"
    assert ".Direct'>" in subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, text=True
    )


def test_a_workload_between_pairs_needs_only_its_pattern(save):
    shift = flow("east/*", "east/*", kind="shift", size="1MB")
    scenario = one_site({"w": shift}, servers=3) | {"plugins": str(save(SHIFT, "shift.py"))}
    pairs = [(each.source, each.destination) for each in planned(scenario).connections]
    assert pairs == [(f"east/{n}/0", f"east/{(n + 1) % 3}/0") for n in range(3)]
    assert testbed.plan_capacity(scenario)["workloads"]["w"]["round_payload_bytes"] == 3e6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def broken(:\n", r"mine\.py:1: invalid syntax"),
        ("\nimport nothing_of_the_kind\n", r"mine\.py:2: ModuleNotFoundError"),
        ("raise SystemExit\n", r"mine\.py:1: SystemExit"),
        ("x = 1\n", "defines no algorithm, workload kind, fabric or"),
        (GATHER.replace('"direct"', '"ring"'), "so is another algorithm"),
        (GATHER.replace('"direct"', '"My-Way"'), "must be named in lower case"),
        (GATHER.replace("def steps", "def step"), r"Direct lacks the method steps\(\)"),
        (GATHER.replace("AllGather", "Algorithm"), "does not say which `collective`"),
        (SHIFT.replace('"shift"', '"flow"'), "Shift is called 'flow', and so is another kind"),
        (SHIFT.replace("def pattern", "def patern"), r"lacks the method pattern\(\)"),
        (FABRIC.format("pods: list[int]", ""), "must be an int, float, bool, str or tuple"),
        (FABRIC.format("buffer: int = 1", ""), "must not be one that every site has"),
        (FABRIC.format("spines: float = 1", ""), "spines of Mine has another type elsewhere"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_fault(save, text, cause):
    with pytest.raises(testbed.InputError, match=f"^scenario: plugins.0: .*{cause}"):
        testbed.check(GATHERING | {"plugins": [str(save(text, "mine.py"))]})


def test_a_missing_plugin_is_blamed_on_its_line(save):
    with pytest.raises(
        testbed.InputError, match=r"lab\.yaml:3: plugins.0: cannot read .*reduce.py"
    ):
        testbed.check(save((EXAMPLES / "reduce.yaml").read_text()))


def test_an_algorithm_that_would_hang_is_refused_before_the_lab_starts(save):
    hanging = GATHER.replace(
        "in others:\n            yield Send", "in others[1:]:\n            yield Send"
    )
    with pytest.raises(testbed.InputError, match="on 3 ranks, rank 0 waits for ever for rank 1"):
        planned(GATHERING | {"plugins": str(save(hanging, "mine.py"))})


@pytest.mark.parametrize(
    ("field", "tiers", "keys", "cause"),
    [
        ("", "Tier('leaf', groups=2)", {}, "the top tier must be one group"),
        ("", "Tier('leaf', width=2)", {}, "the first tier must have a width of 1"),
        ("", "Tier('leaf'), Tier('border')", {}, "each role must be a new word"),
        ("", "Tier('leaf', group_of=lambda gpu: gpu)", {}, "leaf switches that it lacks"),
        ("pods: int", "Tier('leaf')", {}, "'pods' is missing"),
        ("up_bps: float = 1", "Tier('leaf')", {"up": "3km"}, "up: 'km' is not a unit of rate"),
        ("", "Tier('leaf')", {"spines": 2}, "spines: it would have no effect on a mine fabric"),
        ("rows: int = 1", "Tier('leaf')", {"fabric": "rail", "rows": 2}, "no effect on a rail"),
    ],
)
def test_a_fabric_and_its_keys_are_checked(save, field, tiers, keys, cause):
    site = {"fabric": "mine", "servers": 2} | keys
    scenario = one_site({"w": {"kind": "all_reduce", "size": "1MB"}}, **site)
    with pytest.raises(testbed.InputError, match=f"sites.east.*{cause}"):
        testbed.check(scenario | {"plugins": str(save(FABRIC.format(field, tiers), "mine.py"))})


def test_a_third_tier_has_its_capacity_its_events_and_its_pool():
    file = EXAMPLES / "three_tier.yaml"
    core = testbed.plan_capacity(file)["tiers"]["east/core links"]
    assert (core["capacity_bps"], core["oversubscription"]) == (2 * 4 * 400e9 / 4, 4)
    assert core["traffic"]["up"]["payload_bytes"] == 8 * 4 * 2e6  # each rank to the other pod's 4
    changes = {"sites.east.cores": 2, "sites.east.shared_buffer": "32MB"}
    plan = build(runner.check(Draft(file, changes | {"events": "[{at: 1ms, fail: east/Core1}]"})))
    assert plan.changes[0].capacity_left == {"east/core links": 0.5}
    assert {port.pool.size for port in plan.ports if port.role == "core"} == {32e6 / 4}


def test_stored_records_cannot_hold_code(tmp_path):
    (tmp_path / "Records").write_bytes(pickle.dumps(subprocess.Popen))
    with pytest.raises(pickle.UnpicklingError, match="no part of a run's records"):
        records.load(tmp_path, records.Records)
