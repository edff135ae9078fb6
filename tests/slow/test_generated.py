"""A thousand of the generator's scenarios, on the real stack."""

import shutil

import pytest

import testbed
from tests import generator
from tests.stack.invariants import violations

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(1000))
def test_a_generated_scenario_runs_and_its_numbers_are_possible(seed, tmp_path):
    scenario = generator.scenario(seed)
    assert violations(scenario, testbed.run(scenario, out=tmp_path / "run")) == []
    shutil.rmtree(tmp_path / "run")
