"""What users have stored still opens. An archive in `stored` is never written again."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from jsonschema import Draft202012Validator

import testbed
from testbed.results.comparison import ComparisonDocument
from testbed.results.summary import RunHeader, Summary
from tests.command import fabriclab


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    place = tmp_path_factory.mktemp("format-1")
    archive = Path(__file__).with_name("stored") / "format-1.tar.xz"
    subprocess.run(["tar", "-xf", archive, "-C", place], check=True)
    return place


def test_a_run_opens_with_every_table_and_column(format_1):
    result = testbed.Result(format_1 / "run")
    assert result.summary["workloads"]["gradients"]["time_s"] == pytest.approx(432.3e-6, abs=1e-7)
    files = list(result.directory.glob("*.parquet"))
    assert len(files) == 13
    for file in files:
        stored = pd.read_parquet(file)
        pd.testing.assert_frame_equal(getattr(result, file.stem)[stored.columns], stored)


def test_a_scenario_with_its_policy_still_means_what_its_run_wrote_down(format_1):
    written, filled_in = (
        testbed.plan_capacity(format_1 / name) for name in ("lab.yaml", "run/scenario.yaml")
    )
    assert written == filled_in
    assert written["gpus"] == 3


@pytest.mark.parametrize(
    ("name", "shown"),
    [("run", "432.3"), ("comparison", "policy.classes.gold.weight=9"), ("sweep", "557.7")],
)
def test_a_report_can_be_drawn_again(format_1, name, shown):
    (page,) = testbed.draw_report(format_1 / name)
    assert shown in page.read_text()


@pytest.mark.parametrize(
    ("name", "model", "file"),
    [
        ("summary", Summary, "run/summary.json"),
        ("comparison", ComparisonDocument, "comparison/compare.json"),
    ],
)
def test_a_model_writes_what_was_released_and_its_schema_takes_it(format_1, name, model, file):
    text = (format_1 / file).read_text()
    assert json.dumps(model.model_validate_json(text).to_json(), indent=2) + "\n" == text
    validator = Draft202012Validator(json.loads(fabriclab("schema", name)))
    validator.validate(json.loads(text))
    assert not validator.is_valid(json.loads(text) | {"warnings": "none"})


def test_the_schemas_take_a_plan_and_the_summary_of_a_run_that_broke_off(format_1):
    plan = testbed.plan_capacity(format_1 / "run/scenario.yaml", format_1 / "run")
    assert plan["runs"][0]["tiers"]
    Draft202012Validator(json.loads(fabriclab("schema", "capacity"))).validate(plan)
    summary = testbed.Result(format_1 / "run").summary
    head = {key: summary[key] for key in RunHeader.model_fields if key in summary}
    validator = Draft202012Validator(json.loads(fabriclab("schema", "summary")))
    assert validator.is_valid(head | {"status": "interrupted", "error": "The run was interrupted."})
    assert not validator.is_valid(head)
