import pandas as pd
import pytest

import testbed
from testbed.results import directory
from testbed.results.accounting import account
from testbed.results.statistics import from_samples


def links():
    """Of 100 packets the switch drops 10 and holds 3, and its wire loses 5 and holds 2."""
    columns = ["port", "role", "from", "to", "sent", "queue_drops", "waiting", "loss"]
    rows = [
        ["a>s", "nic", "a", "s", 100, 0, 0, 0, 0, 0, 100],
        ["s>b", "switch", "s", "b", 87, 10, 3, 0.05, 5, 2, 80],
        ["b>s", "nic", "b", "s", 0, 0, 0, 0, 0, 0, 0],
    ]
    table = pd.DataFrame(rows, columns=[*columns, "wire_losses", "on_the_wire", "delivered"])
    return table.assign(policer_drops=0, trims=0, bus=None)


def test_the_books_balance():
    totals = {"sent": 100, "delivered": 80, "queue_drops": 10, "wire_losses": 5, "in_flight": 5}
    found, faults = account(links(), {})
    assert (found.to_json(), faults) == (
        totals | {"policer_drops": 0, "blocked": 0, "unexplained": 0, "trimmed": 0},
        [],
    )


@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [
        ("delivered", 79, "1 packets are unaccounted for on s>b"),
        ("queue_drops", 8, "2 packets are unaccounted for in s"),
        ("loss", 0, "the delay line dropped 5 packets on s>b"),
    ],
)
def test_a_discrepancy_is_traced_to_its_place(column, value, fault):
    table = links()
    table.loc[1, column] = value
    assert account(table, {})[1] == [fault]


def test_a_sample_counts_for_the_time_that_it_stands_for():
    dense_then_sparse = pd.Series([1.0] * 10 + [9.0] * 4, index=[*range(10), 20, 30, 40, 50])
    assert from_samples(dense_then_sparse) == {"p50": 9, "p99": 9, "max": 9}


def test_two_runs_never_share_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({directory.claim(None, "lab") for _ in range(3)}) == 3
    directory.claim(tmp_path / "mine", "lab")
    with pytest.raises(testbed.InputError, match="never overwrites"):
        directory.claim(tmp_path / "mine", "lab")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "finished run"), ("[]", "not the summary"), ('{"format": 2}', "newer")],
)
def test_a_directory_that_is_no_run_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "summary.json").write_text(content)
    with pytest.raises(testbed.InputError, match=cause):
        testbed.Result(tmp_path)
