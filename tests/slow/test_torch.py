"""Real PyTorch across a DCI. scripts/test-slow installs Debian's."""

import pytest

import testbed


@pytest.mark.slow
def test_an_all_reduce_over_two_sites_gives_the_right_sum(tmp_path):
    program = {"workloads.job.run": ["/usr/bin/python3", "torch_all_reduce.py"]}
    result = testbed.run("torch-two-sites", set=program, out=tmp_path / "run")
    assert (result.summary["status"], result.summary["trusted"]) == ("ok", True)
    for rank in range(4):
        told = (result.directory / f"commands/job/rank{rank}/stdout").read_text()
        assert told.startswith("The sums are 10 to 10,")
    assert result.summary["dci"]["link"]["east>west"]["bytes"] > 4e6
