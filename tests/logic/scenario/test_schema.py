"""The JSON Schemas take what the manual shows, and catch slips."""

import json
import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from testbed.scenario.load import Draft, dump
from testbed.scenario.schema import generate
from tests.command import fabriclab
from tests.scenarios import EXPERIMENTS, ROOT, dumbbell, flow

SCENARIO, POLICY = (Draft7Validator(generate(name)) for name in ("scenario", "policy"))
SCENARIOS = [*EXPERIMENTS.glob("*.yaml"), *EXPERIMENTS.glob("lessons/*/[se]*.yaml")]
load = YAML(typ="safe").load


def test_the_command_prints_valid_schemas():
    for arguments, validator in (([], SCENARIO), (["policy"], POLICY)):
        assert json.loads(fabriclab("schema", *arguments)) == validator.schema
        Draft7Validator.check_schema(validator.schema)
    assert "Did you mean 'policy'" in fabriclab("schema", "polcy", status=2)


def test_every_shipped_file_is_valid():
    assert len(SCENARIOS) > 30
    for file in SCENARIOS:
        SCENARIO.validate(load(file))
    for file in EXPERIMENTS.glob("policies/*.yaml"):
        POLICY.validate(load(file))


def test_a_runs_resolved_scenario_is_valid():
    for name in ("checkpoint-storm", "own-program", "pfc-headroom", "plane-loss"):
        SCENARIO.validate(load(dump(Draft(EXPERIMENTS / f"{name}.yaml").validate())))


def test_the_manuals_examples_are_valid():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    examples = list(filter(None, map(load, re.findall(r"(?s)```yaml\n(.*?)```", pages))))
    whole, checked = dumbbell({"w": flow(size="1MB")}), 0
    for example in examples:
        for validator, around in ((SCENARIO, whole), (POLICY, {"classes": {"a": {"dscp": 0}}})):
            if set(example) <= set(validator.schema["properties"]):
                validator.validate(around | example)
                checked += 1
        if all(isinstance(each, dict) and "kind" in each for each in example.values()):
            SCENARIO.validate(whole | {"workloads": example})
            checked += 1
    assert checked >= 10


@pytest.mark.parametrize(
    ("workload", "keys"),
    [
        (flow(sise="1MB"), {}),
        (flow(size=64), {}),
        (flow(size="1MB", kind="flw"), {}),
        (flow(size="1MB", algorithm="ring"), {}),
        (flow(size="1MB", transport="udp"), {}),
        ({"kind": "flow", "size": "1MB"}, {}),
        ({"kind": "all_reduce"}, {}),
        ({"size": "1MB"}, {}),
        (None, {"mtu": 100}),
        (None, {"dci": {"fiber": "copper"}}),
        (None, {"dci": {"between": ["east"]}}),
        (None, {"classes": {"a": {"dscp": 64}}}),
        (None, {"classes": {"a": {"dscp": [0, 64]}}}),
        (None, {"classes": {"a": {"dscp": 0, "ecn": {"min": "1MB"}}}}),
    ],
)
def test_slips_are_caught(workload, keys):
    assert SCENARIO.is_valid(dumbbell({"w": flow(size="1MB")}))
    assert not SCENARIO.is_valid(dumbbell({"w": workload or flow(size="1MB")}, **keys))
