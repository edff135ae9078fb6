"""A job so long that the lab has more pages than a default host allows a process mappings."""

import pytest

import testbed
from testbed.evidence.studies import real_jobs, study
from testbed.scenario import bundled


@pytest.mark.slow
def test_a_pipeline_of_a_million_tasks_runs_to_its_end(tmp_path):
    row = next(row for row in real_jobs._ROWS if row.name == "Megatron 529.6B")
    changes = real_jobs._point(row, 0.6, "").changes
    scenario = bundled.STUDIES["real-jobs"] / study.SCENARIO
    result = testbed.run(scenario, set=changes, out=tmp_path / "run")
    assert (result.summary["status"], result.summary["trusted"]) == ("ok", True)
    assert len(result.steps) > 10**6
