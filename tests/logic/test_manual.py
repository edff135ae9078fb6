"""The recipes in CONTRIBUTING.md and docs/plugins.md work as printed, and no link is broken."""

import re
import shutil
import subprocess
import sys

import pytest

import testbed
from testbed.plugins import verify
from testbed.scenario.load import Draft
from tests.scenarios import ROOT, flow, one_site


def python_in(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())


@pytest.mark.thorough
def test_a_collective_takes_one_file_and_one_test(tmp_path):
    for package in ("testbed", "topologies", "controllers", "experiments"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "tests/logic/collectives").mkdir(parents=True)
    shutil.copy(ROOT / "tests/scenarios.py", tmp_path / "tests")
    algorithm, test = python_in("CONTRIBUTING.md")
    for text in (algorithm, test):
        (tmp_path / text.split()[1]).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", test.split()[1]]
    assert "1 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_the_plugins_of_the_manual_work(save):
    files = [str(save(text, f"{n}.py")) for n, text in enumerate(python_in("docs/plugins.md"))]
    workloads = {
        "gather": {"kind": "all_gather", "algorithm": "direct", "size": "3MB"},
        "shift": flow("east/*", "east/*", kind="shift", size="1MB"),
    }
    scenario = one_site(workloads, servers=3) | {"plugins": files}
    verify(Draft(scenario).catalogue.collectives.algorithm("all_gather", "direct"))
    planned = testbed.plan_capacity(scenario)["workloads"].values()
    assert [each["round_payload_bytes"] for each in planned] == [6e6, 3e6]


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/**/*.md")]
    broken = []
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            text = target.read_text() if anchor and target.exists() else ""
            titles = re.findall(r"(?m)^#+ (.*)", text.lower())
            anchors = ["", *(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)]
            if not target.exists() or anchor not in anchors:
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
