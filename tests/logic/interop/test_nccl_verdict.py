"""The verdict on a log, and the logs that calibration refuses before it runs anything."""

import pandas as pd
import pytest

import testbed
from testbed.collectives.registry import built_in
from testbed.interop.nccl_tests import verdict
from testbed.interop.nccl_tests.log import read
from testbed.support.errors import InputError

SERVERS = {"version": 2, "sites": {"dc": {"server": "dgx_h100", "servers": 2, "gpus": 1}}}


def judged(*rows):
    table = pd.DataFrame(rows, columns=["size_bytes", "time_s", "measured_time_s"])
    return list(verdict.sentences(table.assign(test=0, kind="all_reduce")))


def test_small_sizes_get_a_factor_of_two_and_large_ones_a_quarter():
    assert "matches this log" in judged((2**20, 1.9, 1), (2**26 - 64, 12.4, 10))[-1]
    last = judged((2**20, 1.9, 1), (2**26 - 64, 7, 10))[-1]
    assert "does not match this log. 1 of 2 sizes" in last
    assert "too hopeful: 0.70 times" in last
    assert "too slow: 2.10 times" in judged((2**20, 2.1, 1), (2**26, 10, 10))[-1]


def test_a_row_that_took_far_longer_than_a_larger_one_is_named_and_left_out():
    *_, outliers, last = judged((8, 40, 99), (32, 40, 42), (128, 40, 37))
    assert outliers.endswith("in the log: 8 B.")
    assert "matches this log" in last


def test_another_clusters_log_gets_no_verdict_of_matching():
    table = pd.DataFrame([{"size_bytes": 8, "time_s": 1, "measured_time_s": 1, "test": 0}])
    *_, last = verdict.sentences(table.assign(kind="all_reduce"), ["it ran on 8 ranks"])
    assert last == "Verdict: the scenario does not describe this log's run: it ran on 8 ranks."


@pytest.mark.parametrize(
    ("operator", "busbw", "kinds"),
    [
        ("sum", 10, ["all_reduce"]),
        ("sum", 5, ["reduce_scatter"]),
        ("none", 5, ["all_gather", "all_to_all"]),
        ("none", 10, ["broadcast", "send_recv"]),
    ],
)
def test_a_log_without_a_name_is_known_by_its_operator_and_bandwidths(save, operator, busbw, kinds):
    (test,) = read(save(f"  1000000  1  float  {operator}  -1  100.0  10.00  {busbw}.00  0\n"))
    assert test.fitting_kinds(built_in(), 2) == kinds


def log(ranks, time_us):
    speed = 2**30 / time_us / 1e3
    return (
        f"# Collective test starting: all_reduce_perf\n#  Rank  {ranks - 1} Pid 1 on node\n"
        f"  {2**30}  {2**28}  float  sum  -1  {time_us}  {speed:.2f}  {speed:.2f}  0\n"
    )


@pytest.mark.parametrize(
    ("text", "changes", "cause"),
    [
        (log(2, 10_000), {}, "took 10 ms, and the scenario's NICs of 400 Gbps need at least 21.47"),
        (log(16, 30_000), {}, "could not have produced this log: all_reduce_perf ran on 16 ranks"),
        (log(2, 30_000), {"version": 1}, "the ideal library has none"),
    ],
)
def test_calibration_refuses_and_writes_nothing(save, tmp_path, text, changes, cause):
    file = save(text, "real.log")
    with pytest.raises(InputError, match=cause):
        testbed.nccl(SERVERS, set=changes, against=file, calibrate=tmp_path / "fit.yaml")
    assert list(tmp_path.iterdir()) == [file]


def test_calibration_needs_a_log_and_never_overwrites(save):
    file = save(log(2, 30_000), "real.log")
    with pytest.raises(InputError, match="Add --against"):
        testbed.nccl(SERVERS, calibrate=file)
    with pytest.raises(InputError, match="already exists"):
        testbed.nccl(SERVERS, against=file, calibrate=file)
