"""The README's examples work as printed."""

import re
import runpy
import shlex
import subprocess
import sys

import pytest

from tests.scenarios import EXPERIMENTS, FABRICLAB, ROOT

README = (ROOT / "README.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_first_run_prints_what_the_readme_shows(tmp_path):
    (tmp_path / "experiments").symlink_to(EXPERIMENTS)
    arguments = shlex.split(re.search(r"^fabriclab (run .*)", README, re.MULTILINE)[1])
    printed = subprocess.check_output([FABRICLAB, *arguments], cwd=tmp_path, text=True)
    assert re.search(r"^write .* ms", README, re.MULTILINE)[0] in printed


def test_the_scenario_runs_from_python(tmp_path):
    (tmp_path / "lab.yaml").write_text(block("yaml"))
    printed = subprocess.check_output([sys.executable, "-c", block("python")], cwd=tmp_path)
    assert 0.001 < float(printed.split()[0]) < 0.01


@pytest.mark.slow
def test_the_notebook_runs_and_its_advice_helps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = runpy.run_path(str(ROOT / "experiments/notebook.py"))
    assert cells["diagnosis"]["findings"][0]["workload"] == "checkpoint"
    assert cells["times_ms"][1] < 0.8 * cells["times_ms"][0]
    assert cells["table"]["gradients.time_s"].is_monotonic_increasing
    assert all(file.stat().st_size for file in cells["figures"])
