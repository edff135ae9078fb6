"""The quick part of `validate`, and the benchmarks' harness."""

import pytest

import testbed
from benchmarks import ours, peers, scenarios


@pytest.mark.parametrize("name", ["in-flight", "ecmp", "reno", "dcqcn"])
def test_a_claim_holds(name, tmp_path):
    table = testbed.validate(name, out=tmp_path / "out")
    assert len(table)
    assert table["met"].all(), table.to_string()


def test_a_benchmark_times_a_whole_permutation():
    timed = ours.run(scenarios.permutation(16, 40_960))
    assert timed.summary["data_packets"] == 160
    assert 0 < timed.traffic_s < timed.command_s
    assert timed.peak_bytes > 200e6  # so the guest was counted


@pytest.mark.slow
def test_stock_mininet_starts_in_our_guest():
    assert peers.stock_mininet_s(8) > 0
