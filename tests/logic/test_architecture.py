"""The shape that docs/architecture.md describes, beyond the rows that import-linter holds."""

import ast
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from testbed.collectives.algorithm import Algorithm
from testbed.contract.jobs import Job
from testbed.scenario import catalogue
from testbed.scenario.workloads.base import Workload
from tests.scenarios import ROOT
from topologies import Site

PACKAGES = ("testbed", "topologies", "controllers")
TREES = {
    file.relative_to(ROOT): ast.parse(file.read_text())
    for package in PACKAGES
    for file in sorted((ROOT / package).rglob("*.py"))
}
UNTYPED = re.compile(r"(dict|Mapping)\[str, Any\]")
PARTS = catalogue.load()


def descendants(base):
    own = (each for each in base.__subclasses__() if each.__module__.startswith(PACKAGES))
    return {found for each in own for found in (each, *descendants(each))}


def home(part):
    return Path(*part.__module__.split(".")).with_suffix(".py")


def test_no_code_outside_a_kinds_own_file_asks_which_kind_it_is():
    classes = {
        c.__name__: c for base in (Workload, Algorithm, Site, Job) for c in descendants(base)
    }
    assert {"Probe", "RingAllReduce", "RailSite", "GraphJob"} <= set(classes)
    algorithms = {each.name: each for each in PARTS.collectives.members}
    names = algorithms | PARTS.kinds | PARTS.fabrics
    found = []
    for file, tree in TREES.items():
        for node in ast.walk(tree):
            asked = []
            if isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "isinstance",
                "issubclass",
            ):
                asked = [classes.get(word) for word in words(node.args[1])]
            elif isinstance(node, ast.MatchClass):
                asked = [classes.get(word) for word in words(node.cls)]
            elif isinstance(node, ast.Compare | ast.MatchValue):
                asked = [names.get(n.value) for n in ast.walk(node) if isinstance(n, ast.Constant)]
                about_a_kind = {"kind", "fabric", "algorithm", "collective"} & words(node)
                asked = asked if about_a_kind or isinstance(node, ast.MatchValue) else []
            found += (f"{file}:{node.lineno}" for part in asked if part and home(part) != file)
    assert found == []


def words(node):
    return {getattr(n, "id", None) or getattr(n, "attr", None) for n in ast.walk(node)}


def test_no_untyped_dict_is_offered_to_another_package():
    """`Json` is the one name for parsed input and final JSON, and charts are Vega-Lite's JSON."""
    imported = defaultdict(set)
    for file, tree in TREES.items():
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)):
            for name in node.names:
                if node.module.split(".")[:2] != list(file.with_suffix("").parts[:2]):
                    imported[node.module].add(name.name)
                    imported[f"{node.module}.{name.name}"].add("*")
    found = []
    for file, tree in TREES.items():
        offered = imported[".".join(file.with_suffix("").parts)]
        for name, node in public(tree):
            if offered & {"*", name.partition(".")[0]} and UNTYPED.search(signature(node)):
                found.append(f"{file}: {name}")
    assert found == []


def public(scope, prefix=""):
    for node in scope.body:
        name = getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_")
        if not name.startswith("_") or name == "__init__":
            yield prefix + name, node
            if isinstance(node, ast.ClassDef):
                yield from public(node, f"{name}.")


def signature(node):
    if isinstance(node, ast.FunctionDef):
        return ast.unparse(node.args) + (ast.unparse(node.returns) if node.returns else "")
    return ast.unparse(node.annotation) if isinstance(node, ast.AnnAssign) else ""


def test_no_two_types_have_one_name():
    files = defaultdict(list)
    for file, tree in TREES.items():
        for node in tree.body:
            name = node.name if isinstance(node, ast.ClassDef) else ""
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                name = node.targets[0].id
            if name[:1].isupper() and not name.isupper():
                files[name].append(file)
    assert {name: each for name, each in files.items() if each[1:]} == {}


def test_every_module_opens_with_what_it_is_for():
    assert [file for file, tree in TREES.items() if not ast.get_docstring(tree)] == []


def test_the_guest_imports_nothing_that_is_slow_to_import():
    plugin = ROOT / "experiments/plugins/reduce.py"
    code = (
        f"import runpy, sys, testbed.lab.main; runpy.run_path({str(plugin)!r}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "pandas", "numpy", "scapy"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("module", "line", "broken"),
    [
        ("testbed/planner/layout.py", "import testbed.planner.build", "in a circle BROKEN"),
        ("testbed/results/tables.py", "import testbed.planner.layout", "architecture.md) BROKEN"),
        ("topologies/tiers.py", "import testbed.support.errors", "stand alone BROKEN"),
    ],
)
@pytest.mark.thorough
def test_import_linter_fails_on_a_wrong_import(tmp_path, module, line, broken):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / module).open("a") as file:
        file.write(f"{line}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, broken in " ".join(done.stdout.split())) == (1, True), done.stdout
