"""scripts/setup on other machines, which stand-ins for the system's commands play."""

import os
import re
import shutil
import subprocess

import pytest

from tests.scenarios import ROOT

REAL = ["bash", "cat", "dirname", "env", "flock", "sha256sum"]
NOTED = [
    "bin/apt-get",
    *(f".venv/{n}" for n in ("bin/python", "bin/uv", "bin/fabriclab", "ryu/bin/python")),
]


@pytest.fixture
def setup(tmp_path):
    """Runs it, and returns the finished process and the commands that it gave."""
    for name in ("scripts", "requirements"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def program(name, body):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def setup(machine, user, *arguments):
        for name in NOTED:
            program(name, f'echo "${{0##*/}} $*" >>"{tmp_path}/given"')
        program("bin/uname", f'[ "$1" = -m ] && echo {machine} || echo Linux')
        program("bin/id", f"echo {user}")
        program("bin/dpkg-query", "case $3 in tshark|qemu*) ;; *) echo installed;; esac")
        program("bin/ovs-vswitchd", "")
        for name in REAL:
            (tmp_path / "bin" / name).symlink_to(shutil.which(name))
        done = subprocess.run(
            [tmp_path / "scripts/setup", *arguments],
            env=os.environ | {"PATH": str(tmp_path / "bin")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done, (tmp_path / "given").read_text()

    return setup


def test_arm_gets_qemu_instead_of_a_kernel(setup):
    _, given = setup("aarch64", 0)
    assert "--no-install-recommends tshark qemu-system-arm\n" in given
    assert "fabriclab" not in given


def test_without_root_it_says_what_to_ask_for_and_goes_on(setup):
    done, given = setup("x86_64", 1000, "--import", "packed")
    assert done.stderr.endswith("run:\n  apt-get install --no-install-recommends tshark\n")
    assert "apt-get" not in given
    assert given.endswith("fabriclab kernel --import packed\n")


def test_the_quick_tests_get_their_python_packages_and_nothing_else(setup):
    _, given = setup("x86_64", 0, "--python-only")
    assert {line.split()[0] for line in given.splitlines()} == {"python"}


def test_the_demo_gets_nothing_that_only_tests_need(setup):
    _, given = setup("x86_64", 0, "--run-only")
    assert "requirements/run.lock" in given
    assert not any(word in given for word in ("tshark", "dev.lock", "ryu"))
    assert given.endswith("fabriclab kernel\n")


def test_a_run_is_locked_to_the_versions_that_are_tested():
    run, dev = (
        set(re.findall(r"(?m)^\S+==\S+", (ROOT / f"requirements/{name}.lock").read_text()))
        for name in ("run", "dev")
    )
    assert run < dev
    assert any(pin.startswith("scapy==") for pin in run)
