"""Copies of the checkout, for tests that would leave files in it."""

import shutil
import subprocess
import sys

from tests.scenarios import ROOT

_MADE = ".venv .vagrant .git .hypothesis .*_cache runs build dist *.egg-info __pycache__"


def copy_checkout(target):
    return shutil.copytree(ROOT, target, ignore=shutil.ignore_patterns(*_MADE.split()))


def build_wheel(checkout):
    backend = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", backend], cwd=checkout, check=True)
    (wheel,) = checkout.glob("dist/*.whl")
    return wheel
