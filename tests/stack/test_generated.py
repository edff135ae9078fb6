"""A few of the generator's scenarios on the real stack. The slow suite runs a thousand."""

import pytest

import testbed
from tests import generator
from tests.stack.invariants import violations


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_scenario_runs_and_its_numbers_are_possible(seed, tmp_path):
    scenario = generator.scenario(seed)
    assert violations(scenario, testbed.run(scenario, out=tmp_path / "run")) == []
