"""Bad input ends with status 2, before anything boots."""

import sys

import pytest

from testbed.cli.main import main
from testbed.engines import choice
from tests.scenarios import EXPERIMENTS

TRANSFER = str(EXPERIMENTS / "long-transfer.yaml")


@pytest.fixture
def fabriclab(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "first_that_starts", None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def fabriclab(*arguments):
        monkeypatch.setattr(sys, "argv", ["fabriclab", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return fabriclab


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.yaml"], "missing.yaml: cannot read it"),
        ([TRANSFER, "--set", "mtu"], "write KEY=VALUE"),
        ([TRANSFER, "--set", "dci.link.buffer=1kB"], "less than one frame"),
        ([TRANSFER, "--set", "dci.link.fiber='[bold]x'"], "'[bold]x' is not one of"),
        ([TRANSFER, "--set", "events=[{at: 0, fail: east/spine0}]"], "there is no 'east/spine0'"),
        ([TRANSFER, "--set", "dci=null"], "no DCI leads from east to west"),
        ([TRANSFER, "--set", "workloads.write={kind: broadcast, size: 1MB, ranks: 3}"], "2 GPUs"),
        ([TRANSFER, "--seed", "-1"], "--seed: seed"),
        ([TRANSFER, "--pcap", "lnik"], "Did you mean 'link'?"),
        ([TRANSFER, "--engine", "ulm"], "Did you mean 'uml'?"),
        ([TRANSFER, "--controller", "pox"], "os-ken, ryu"),
    ],
)
def test_bad_input(fabriclab, tmp_path, arguments, cause):
    status, _, errors = fabriclab("run", *arguments)
    assert status == 2
    assert cause in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--against", TRANSFER], "no table of nccl-tests"),
        (["--kind", "gather"], "Did you mean 'all_gather'"),
        (["--min-size", "2G", "--max-size", "1G"], "no more than --max-size"),
        (["--max-size", "1Gb"], "--max-size: '1Gb' could be bits or bytes"),
        (["--factor", "1"], "--factor"),
    ],
)
def test_bad_input_to_a_sweep(fabriclab, tmp_path, arguments, cause):
    status, _, errors = fabriclab("nccl", TRANSFER, *arguments)
    assert (status, cause in errors) == (2, True)
    assert not list(tmp_path.iterdir())


def test_an_existing_directory_is_left_alone(fabriclab, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        status, _, errors = fabriclab("run", TRANSFER, "--out", str(out))
        assert (status, "never overwrites" in errors) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_check_shows_where_each_workload_goes(fabriclab):
    status, output, _ = fabriclab("check", str(EXPERIMENTS / "checkpoint-storm.yaml"))
    assert status == 0
    assert "gradients roce/dcqcn 26 collective 400kB to 4MB, 20%" in " ".join(output.split())
