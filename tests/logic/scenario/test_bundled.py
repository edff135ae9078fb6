"""Experiments by name, and the rest of what an installed command offers."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

import testbed
from testbed.scenario import bundled
from testbed.scenario.load import Draft
from tests.command import fabriclab
from tests.scenarios import EXPERIMENTS, FABRICLAB, ROOT


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def shrink(name):
    return json.loads(fabriclab("check", name, "--json"))["shrink"]


def test_all_are_listed():
    first_words = [line.split()[0] for line in fabriclab("experiments").splitlines() if line]
    files = [*EXPERIMENTS.glob("*.yaml"), *EXPERIMENTS.glob("policies/*.yaml")]
    assert all(first_words.count(file.stem) == 1 for file in files)


def test_a_name_means_its_file():
    files = EXPERIMENTS / "checkpoint-storm.yaml", EXPERIMENTS / "policies/fifo.yaml"
    by_name = fabriclab("check", "checkpoint-storm", "--policy", "fifo")
    assert by_name == fabriclab("check", files[0], "--policy", files[1])
    assert by_name != fabriclab("check", "checkpoint-storm")
    assert testbed.check("checkpoint-storm", policy="fifo") == testbed.check(
        files[0], policy=files[1]
    )
    assert testbed.plan_capacity("long-transfer")["gpus"] == 2
    assert by_name == fabriclab("check", "checkpoint-storm", "--set", "policy=fifo")
    fabriclab("export", "tc", "weighted", "--rate", "10Gbps", "-o", "tc.sh")
    assert "htb" in Path("tc.sh").read_text()


@pytest.mark.parametrize(
    "verb", ["run", "check", "plan", "nccl", "shell", "compare a b", "sweep --vary=a=1"]
)
def test_every_verb_knows_the_names(verb):
    verb, *rest = verb.split()
    assert "Did you mean 'placement'?" in fabriclab(verb, "placment", *rest, status=2)


def test_a_file_of_any_name_needs_no_suffix():
    Path("mine.yml").write_text(
        (EXPERIMENTS / "long-transfer.yaml").read_text() + "scale: {shrink: 2}"
    )
    assert shrink("mine") == 2


def test_a_file_of_that_name_wins_and_a_folder_does_not():
    text = (EXPERIMENTS / "long-transfer.yaml").read_text()
    Path("long-transfer").mkdir()
    assert shrink("long-transfer") == 1
    Path("long-transfer").rmdir()
    for factor, file in ((2, "long-transfer.yaml"), (3, "long-transfer")):
        Path(file).write_text(f"{text}scale: {{shrink: {factor}}}\n")
        assert shrink("long-transfer") == factor
    assert "cannot read it" in fabriclab("check", "placement.yaml", status=2)


@pytest.mark.parametrize("name", ["checkpoint-storm", "own-program"])
def test_a_copy_is_complete(name):
    fabriclab("experiments", "--copy", name, "--out", "my lab")
    copy = Draft(f"my lab/{name}.yaml").validate()
    assert copy.policies == Draft(bundled.EXPERIMENTS[name]).validate().policies


def test_copying_never_overwrites():
    fabriclab("experiments", "--copy", "separated")
    mine = Path("policies/separated.yaml")
    mine.write_text("mine")
    assert fabriclab("experiments", "--copy", "checkpoint-storm").splitlines() == [
        "Wrote checkpoint-storm.yaml",
        "Wrote policies/fifo.yaml",
        "Kept your policies/separated.yaml",
    ]
    assert (bundled.policy("separated"), mine.read_text()) == (mine, "mine")
    assert "never overwrites" in fabriclab("experiments", "--copy", "checkpoint-storm", status=2)
    assert "cannot write" in fabriclab("experiments", "--copy", "fifo", "--out", mine, status=2)
    assert "Did you mean 'fifo'" in fabriclab("experiments", "--copy", "fiffo", status=2)


def test_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert fabriclab("--version") == f"fabriclab {version}\n"


@pytest.mark.thorough
def test_bash_completes_names_and_leaves_files_to_the_shell():
    Path("pfc.yaml").touch()
    script = f"""
        eval "$(_FABRICLAB_COMPLETE=source_bash {FABRICLAB})"
        for words in "run pl" "run pf" "validate re"; do
          COMP_WORDS=(fabriclab $words) COMP_CWORD=2
          _fabriclab_completion {FABRICLAB}; echo "${{COMPREPLY[@]}}"
        done"""
    printed = subprocess.check_output(["bash", "-c", script], text=True)
    assert printed == "placement plane-loss\n\nreno\n"


def test_the_command_takes_a_policy_by_name_or_none():
    assert "storage" in fabriclab("check", "checkpoint-storm", "--policy", "separated")
    assert "storage" not in fabriclab("check", "checkpoint-storm", "--policy", "fifo")
    assert "write" in fabriclab("check", "long-transfer")


@pytest.mark.thorough
def test_check_says_that_a_production_fabric_cannot_be_run():
    printed = json.loads(fabriclab("check", "production", "--json"))
    assert "`run` would refuse it" in printed["warnings"][-1]
