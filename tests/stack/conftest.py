"""Tests here boot the guest. If it cannot start, they fail."""

import itertools
import os
import re
from pathlib import Path

import pytest

import testbed
from testbed.engines import base, kernel, uml


@pytest.fixture
def run(tmp_path):
    """Run a scenario, and unless told otherwise insist that it finished and proved itself."""
    numbers = itertools.count()

    def run(scenario, *, status="ok", trusted=True, **options):
        result = testbed.run(scenario, out=tmp_path / f"run{next(numbers)}", **options)
        assert result.summary["status"] == status, result.summary.get("error")
        assert result.summary["trusted"] == trusted, result.summary["warnings"]
        assert not any("is a bug" in text for text in result.summary["warnings"])
        console = (result.directory / "logs/guest.log").read_text(errors="replace")
        assert not re.search("BUG:|WARNING:", console), console  # KASAN's and lockdep's reports
        return result

    return run


@pytest.fixture(params=["switch", "stock"])
def run_on_both(run, request):
    """Like `run`, once on our own qdisc and once on stock ones."""
    return lambda scenario, **options: run(scenario | {"queues": request.param}, **options)


@pytest.fixture
def guest(monkeypatch):
    """Boot into a function of `guests`, which tampers with the lab or looks around in it."""
    return lambda name: monkeypatch.setattr(base, "LAB", f"tests.stack.guests:{name}")


@pytest.fixture
def memory_debugging(monkeypatch):
    """Poison the guest's freed memory, unless KASAN watches it. Give the name of what does.

    KASAN would report the allocator's own writes to its red zones, and then nothing more.
    """
    extra = os.environ.get(kernel.EXTRA_CONFIG_VARIABLE)
    if extra and "CONFIG_KASAN=y" in Path(extra).read_text():
        return "kasan"
    monkeypatch.setattr(uml, "BOOT_OPTIONS", ["slub_debug=FZPU"])
    return "poison"


@pytest.fixture
def no_runs_kept(tmp_path, monkeypatch):
    """Start with an empty cache of runs, but with the kernel that is already built."""
    (tmp_path / "cache/fabriclab").mkdir(parents=True)
    (tmp_path / "cache/fabriclab/kernels").symlink_to(kernel.cache_directory() / "kernels")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
