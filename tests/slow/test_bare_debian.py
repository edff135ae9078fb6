"""What Vagrant does to a box, done to a minimal Debian. FABRICLAB_TEST_ROOT keeps it for reuse."""

import json
import os
from pathlib import Path

import pytest

from tests.checkout import copy_checkout
from tests.slow.debian import Debian

pytestmark = pytest.mark.slow

PROVISION = "bash /vagrant/scripts/provision"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    shared = copy_checkout(tmp_path_factory.mktemp("host") / "checkout")
    (shared / ".venv/bin").mkdir(parents=True)
    (shared / ".venv/bin/python").symlink_to("/opt/homebrew/bin/python3")
    (shared / ".venv/of-the-host").touch()
    for script in (shared / "scripts").iterdir():
        script.chmod(0o644)
    kept = os.environ.get("FABRICLAB_TEST_ROOT")
    debian = Debian(Path(kept).resolve() if kept else tmp_path_factory.mktemp("debian"), shared)
    # A root that was kept must not test files which the checkout no longer has.
    debian.run("root", "rm -rf /home/*/fabriclab/[!.]* /home/student/.cache/fabriclab")
    yield debian
    if not kept:
        debian.remove()


@pytest.fixture(scope="module")
def box(bare):
    bare.run("vagrant", PROVISION)
    return bare


def test_provisioning_leaves_a_login_ready_to_work(box):
    printed = box.run("vagrant", "bash -lc 'pwd; command -v fabriclab; ls .venv'").split()
    assert printed[:2] == ["/home/vagrant/fabriclab", "/home/vagrant/fabriclab/.venv/bin/fabriclab"]
    assert "ryu" in printed
    assert "of-the-host" not in printed


def test_the_demo(box):
    assert box.run("vagrant", "fabriclab/scripts/demo").count("\nEmulator checks passed. ") == 2


def test_a_user_without_sudo_runs_the_main_job_on_a_copied_kernel(box):
    box.run("vagrant", "rm -f /tmp/k.tgz; fabriclab/.venv/bin/fabriclab kernel --export /tmp/k.tgz")
    assert "Building" not in box.run("student", f"{PROVISION} --import /tmp/k.tgz")
    box.run("student", "bash -lc 'fabriclab run experiments/checkpoint-storm.yaml --out runs/a'")
    summary = json.loads(box.run("student", "cat fabriclab/runs/a/summary.json"))
    assert (summary["status"], summary["trusted"], summary["engine"]) == ("ok", True, "uml")


def test_a_user_without_sudo_is_told_what_to_ask_for(box):
    printed = box.run("student", "bash /vagrant/scripts/apt-install sudo hello", status=3)
    assert printed.endswith("run:\n  apt-get install --no-install-recommends hello\n")


def test_the_whole_suite(box):
    assert " passed" in box.run("vagrant", "fabriclab/scripts/test").splitlines()[-1]
