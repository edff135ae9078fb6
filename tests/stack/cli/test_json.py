import json
import subprocess

from tests.scenarios import FABRICLAB


def test_a_run_by_name_prints_only_its_summary(tmp_path):
    command = [FABRICLAB, "run", "long-transfer", "--set", "workloads.write.size=1MB", "--json"]
    printed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    directory = tmp_path / printed.pop("directory")
    assert printed == json.loads((directory / "summary.json").read_text())
    assert printed["workloads"]["write"]["completed"]
