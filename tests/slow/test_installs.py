"""pip's installs work with no checkout in reach."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checkout import build_wheel, copy_checkout

pytestmark = pytest.mark.slow

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
SMALL = "long-transfer", "--set", "workloads.write.size=1MB", "--json"


def call(*command, cwd=None, **more):
    return subprocess.check_output(command, cwd=cwd, env=ENVIRONMENT | more, text=True)


def repository(checkout):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *arguments, cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.fixture(scope="module", params=[build_wheel, repository], ids=["wheel", "git"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source = request.param(copy_checkout(folder / "checkout"))
    call(sys.executable, "-m", "venv", folder / "venv")
    call(folder / "venv/bin/pip", "install", "--quiet", source)
    shutil.rmtree(folder / "checkout")
    yield folder / "venv/bin/fabriclab"
    shutil.rmtree(folder)


@pytest.fixture
def fabriclab(installed, tmp_path):
    return lambda *arguments, **more: call(installed, *arguments, cwd=tmp_path, **more)


def test_the_main_job_on_a_copied_kernel(fabriclab, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    fabriclab("kernel", "--export", "packed")
    kernel = Path(fabriclab("kernel", "--import", "packed", PATH="", **cache).strip())
    (qdisc,) = kernel.parent.glob("*.ko")
    qdisc.unlink()  # so that the installed source has to build

    arguments = "checkpoint-storm", "--set", "queues=switch", "--json"
    summary = json.loads(fabriclab("run", *arguments, **cache))
    assert (summary["status"], summary["trusted"], qdisc.exists()) == ("ok", True, True)
    assert "gradients" in (tmp_path / summary["directory"] / "report.html").read_text()


def test_a_lesson(fabriclab, tmp_path):
    assert "Lesson " in fabriclab("learn", "incast", "--recorded", "--out", "lesson")
    assert {"exercise.yaml", "report.html"} <= {file.name for file in tmp_path.glob("lesson/*")}


def test_studies_print_only_json(fabriclab, tmp_path):
    printed = json.loads(fabriclab("compare", *SMALL, "fifo", "strict+mtu=1500", "--seeds=1"))
    saved = tmp_path / printed.pop("directory") / "compare.json"
    assert printed == json.loads(saved.read_text())

    rows = json.loads(fabriclab("sweep", *SMALL, "--vary=dci.link.distance=100km,200km"))["rows"]
    assert rows[1]["write.time_s"] - rows[0]["write.time_s"] == pytest.approx(5e-4, rel=0.01)

    (row,) = json.loads(fabriclab("nccl", "long-transfer", "--max-size=1M", "--json"))["rows"]
    assert (row["size_bytes"], row["trusted"], row["error"]) == (2**20, True, None)
