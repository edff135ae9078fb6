"""The walk-through from a switch's file to a change request, as the manual has it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.scenarios import EXPERIMENTS, FABRICLAB, ROOT

pytestmark = pytest.mark.slow


def test_the_walk_through_ends_in_a_gain_with_its_commands(tmp_path):
    manual = (ROOT / "docs/changes.md").read_text().partition("\n## request")[0]
    commands = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    shutil.copytree(EXPERIMENTS, folder := tmp_path / "copy")
    environment = os.environ | {"PATH": f"{Path(FABRICLAB).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, check=True)

    document = json.loads((folder / "request/request.json").read_text())
    usual = document["cases"][0]["conditions"][0]["result"]
    assert usual["metrics"]["gradients.time_s"]["verdict"] == "better"
    assert "bw-percent" in (folder / "request/change.sh").read_text()
