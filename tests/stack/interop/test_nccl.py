"""`fabriclab nccl`."""

import json
import subprocess

import pandas as pd
import pytest

import testbed
from testbed.collectives.registry import built_in
from testbed.interop.nccl_tests import log
from tests.scenarios import FABRICLAB, NIC_BPS, ROCE_EFFICIENCY, one_site

CLUSTER = one_site({"ar": {"kind": "all_reduce", "size": "1MB"}}, servers=4)


def test_a_sweep_shrinks_each_size_and_prints_a_table_that_reads_back(tmp_path):
    (tmp_path / "lab.json").write_text(json.dumps(CLUSTER))
    options = ["--min-size", "8", "--max-size", "8G", "--factor", "32768", "--packets", "5000"]
    printed = subprocess.check_output(
        [FABRICLAB, "nccl", "lab.json", *options, "--out", "out"], cwd=tmp_path
    )
    (tmp_path / "printed.log").write_bytes(printed)
    (test,) = log.read(tmp_path / "printed.log")
    assert (test.kind(built_in()), [row.size for row in test.rows]) == (
        "all_reduce",
        [8, 2**18, 2**33],
    )
    assert test.rows[0].time_s == pytest.approx(6 * 2e-6, rel=0.05)
    assert test.rows[-1].busbw_Bps == pytest.approx(NIC_BPS / 8 * ROCE_EFFICIENCY, rel=0.01)
    assert list(pd.read_csv(tmp_path / "out/nccl.csv")["shrink"]) == [
        1,
        1,
        512,
    ]  # 2048 fits, but leaves no buffer
    assert testbed.Result(tmp_path / "out/all_reduce-8").summary["trusted"]


def test_a_log_gives_the_collective_and_the_sizes(tmp_path):
    (tmp_path / "real.log").write_text(
        "# Collective test starting: all_gather_perf\n#  Rank  7 Pid 1 on node\n"
        "  0  0  float  none  -1  9.00  0.00  0.00  0\n"
        "  4000000  125000  float  none  -1  100.0  40.00  35.00  0\n"
    )
    table = testbed.nccl(CLUSTER, against=tmp_path / "real.log", out=tmp_path / "out")
    (row,) = table.to_dict("records")
    assert (row["kind"], row["size_bytes"], row["measured_busbw_Bps"]) == ("all_gather", 4e6, 35e9)
    assert row["time_s"] == pytest.approx(3 * (8e6 / NIC_BPS / ROCE_EFFICIENCY + 2e-6), rel=0.02)
    assert "ran on 8 ranks and the scenario has 4" in table.attrs["warnings"][0]
