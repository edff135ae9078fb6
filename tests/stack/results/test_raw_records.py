"""A run whose tables cannot be written loses nothing."""

import pandas as pd
import pytest

import testbed
from testbed.results.tables import Tabulator
from tests.command import fabriclab
from tests.scenarios import dumbbell, flow

SCENARIO = dumbbell({"w": flow("east/*", size="2MB")}, senders=2)


@pytest.mark.parametrize(
    ("owner", "method", "error", "raised", "status"),
    [
        (Tabulator, "tables", ZeroDivisionError, testbed.RunError, "error"),
        (pd.DataFrame, "to_parquet", KeyboardInterrupt, KeyboardInterrupt, "interrupted"),
    ],
)
def test_the_records_stay_until_tabulate_has_written_the_tables(
    run, tmp_path, monkeypatch, owner, method, error, raised, status
):
    def fail(*arguments, **options):
        raise error

    out = tmp_path / "a run"
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail)
        with pytest.raises(raised):
            testbed.run(SCENARIO, out=out)
        with pytest.raises(raised):  # and a second failure loses nothing either
            testbed.tabulate(out)
    summary = testbed.Result(out).summary
    assert summary["status"] == status
    assert summary["error"].endswith(f"fabriclab tabulate '{out}'")

    written = (out / "scenario.yaml").read_text()
    (out / "scenario.yaml").write_text(written.replace("servers: 2", "servers: 3"))
    assert "not those of its scenario.yaml" in fabriclab("tabulate", out, status=2)
    (out / "scenario.yaml").write_text(written)

    assert "Emulator checks passed." in fabriclab("tabulate", out)
    finished, whole = testbed.Result(out), run(SCENARIO)
    assert set(finished.summary) == set(whole.summary)
    assert finished.summary["duration_s"] == pytest.approx(whole.summary["duration_s"], rel=1e-4)
    assert finished.summary["packets"] == whole.summary["packets"]
    assert {p.name for p in out.iterdir()} == {p.name for p in whole.directory.iterdir()}
    assert "it has no raw records" in fabriclab("tabulate", out, status=2)
