"""The tutorial works as printed, and its answer is true."""

import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import testbed
from tests.scenarios import FABRICLAB, ROOT

BLOCKS = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text())


@pytest.mark.slow
def test_its_commands_print_what_it_shows_and_bear_out_its_answer(tmp_path):
    printed = ""
    for language, text in BLOCKS:
        if language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
        elif language:
            command = (
                [FABRICLAB, *shlex.split(text)[1:]]
                if language == "sh"
                else [sys.executable, "-c", text]
            )
            printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        else:
            assert text.strip() in printed
    assert "(metro/0)" in printed

    shared = testbed.Result(tmp_path / "shared").summary
    assert shared["diagnosis"]["gradients"]["findings"][0]["workload"] == "backup"
    assert shared["dci"]["metro"]["east>west"]["queue_bytes"]["max"] == pytest.approx(
        80e6, rel=0.01
    )
    metrics = json.loads((tmp_path / "verdict/compare.json").read_text())["metrics"]
    job, backup = metrics["gradients.time_s"], metrics["backup.goodput_bps"]
    assert (job["verdict"], backup["verdict"], round(job["b"], 4)) == ("better", "worse", 3.4e-3)
    assert job["a"] > 3 * job["b"]
    assert backup["change"] < -0.5
    far = pd.read_parquet(tmp_path / "far/sweep.parquet")["gradients.time_s"]
    assert list(far < 3.5e-3) == [True, True, False]
    assert far[2] == pytest.approx(10.5e-3, rel=0.02)
    waited = testbed.Result(next((tmp_path / "far/runs").glob("*2*1"))).summary["diagnosis"]
    assert waited["gradients"]["findings"][0]["cause"] == "credits"
    tuned = testbed.Result(tmp_path / "tuned").summary["workloads"]["gradients"]
    assert tuned["time_s"] == pytest.approx(5.9e-3, rel=0.02)
