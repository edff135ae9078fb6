"""`fabriclab nccl`."""

import json
import re
import subprocess

import pandas as pd
import pytest

import testbed
from testbed.collectives.registry import built_in
from testbed.interop.nccl_tests import log
from testbed.scenario.load import Draft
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


SERVERS = {"version": 2, "sites": {"dc": {"server": "dgx_h100", "servers": 2, "gpus": 1}}}


def log_of(rows, ranks=2):
    lines = ["# Collective test starting: all_gather_perf", f"#  Rank  {ranks - 1} Pid 1 on node"]
    for size, time_s in rows:
        speeds = f"{size / time_s / 1e9:.2f}  {size / time_s / 2e9:.2f}"
        lines.append(f"  {size}  {size // 8}  float  none  -1  {time_s * 1e6:.2f}  {speeds}  0")
    return "\n".join(lines) + "\n"


@pytest.mark.slow
def test_calibration_finds_the_figures_of_the_cluster_that_wrote_a_log(tmp_path):
    """The cluster is an emulated one, so its true figures are known."""
    true = {"sites.dc.timing": {"launch": "20us", "channel_rate": "10GB/s"}}
    sizes = {"kind": "all_gather", "min_size": "1K", "max_size": "256M", "factor": 64}
    real = testbed.nccl(SERVERS, set=true, packets=2000, out=tmp_path / "real", **sizes)
    (tmp_path / "real.log").write_text(log_of(zip(real["size_bytes"], real["time_s"], strict=True)))
    (tmp_path / "lab.json").write_text(json.dumps(SERVERS))
    options = ["--against", "real.log", "--calibrate", "fitted.yaml", "--packets", "2000"]
    printed = subprocess.check_output(
        [FABRICLAB, "nccl", "lab.json", *options, "--out", "out"], cwd=tmp_path, text=True
    )
    assert printed.splitlines()[-1].startswith("# Verdict: the emulation matches this log")
    assert re.search(r"channel_rate +23.5GB/s +[\d.]+GB/s +[\d.]+% to [\d.]+%", printed)
    assert {"Emulated", "Measured"} <= set(
        re.findall(r"\w+", (tmp_path / "out/nccl.svg").read_text())
    )

    assert "policy" not in (tmp_path / "fitted.yaml").read_text()
    job = {"workloads": CLUSTER["workloads"]}
    fitted = Draft(tmp_path / "fitted.yaml", job).validate().sites["dc"].nccl_timing
    assert fitted.channel_bps == pytest.approx(80e9, rel=0.1)
    assert fitted.launch_s + fitted.network_hop_s == pytest.approx(25e-6, rel=0.1)
    other = {"kind": "all_gather", "min_size": "16M", "max_size": "16M", "packets": 2000}
    expected = testbed.nccl(SERVERS, set=true, out=tmp_path / "a", **other)["time_s"][0]
    got = testbed.nccl(tmp_path / "fitted.yaml", out=tmp_path / "b", **other)["time_s"][0]
    assert got == pytest.approx(expected, rel=0.1)


def test_a_shrunk_all_to_all_does_not_overflow_for_its_lumps(tmp_path):
    sizes = {"kind": "all_to_all", "min_size": "4G", "max_size": "4G", "packets": 10_000}
    table = testbed.nccl(SERVERS, set={"sites.dc.servers": 6}, out=tmp_path / "out", **sizes)
    assert table["busbw_Bps"][0] == pytest.approx(NIC_BPS / 8 * ROCE_EFFICIENCY, rel=0.05)


def test_split_groups_run_at_once_and_give_one_groups_bandwidth(tmp_path):
    ranks = (
        f"#  Rank {n} Group {n % 2} Pid 1 on n{n // 2} device 0 [0x10] GPU\n" for n in range(4)
    )
    row = "8000000 2000000 float sum -1 400.0 20.00 20.00 0 400.0 20.00 20.00 0\n"
    (log := tmp_path / "log").write_text("".join(["all_reduce_perf\n", *ranks, row]))
    site = {"fabric": "flat", "servers": 2, "gpus": 2, "nic": "400Gbps", "host_bus": "200Gbps"}
    both, one = (
        testbed.nccl(
            one_site({}, **site | {"gpus": gpus}), against=log, out=tmp_path / str(gpus)
        ).iloc[0]
        for gpus in (2, 1)
    )
    assert (both["ranks"], one["ranks"]) == (2, 2)
    assert both["busbw_Bps"] == both["algbw_Bps"] == pytest.approx(8e6 / both["time_s"])
    assert both["time_s"] == pytest.approx(2 * one["time_s"], rel=0.05)  # they share the bus
