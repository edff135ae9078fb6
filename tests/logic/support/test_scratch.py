"""Temporary directories, and what a killed process leaves of them."""

import subprocess
import sys

from testbed.support import scratch

KILLED = """
import os, pathlib, sys
from testbed.support import scratch
with scratch.directory(pathlib.Path(sys.argv[1])) as folder:
    (folder / "work").touch()
    os.kill(os.getpid(), 9)
"""


def test_the_next_one_removes_what_was_abandoned_and_nothing_else(tmp_path):
    (others := tmp_path / "tmp-of-someone-else").mkdir()
    with scratch.directory(tmp_path) as in_use:
        subprocess.run([sys.executable, "-c", KILLED, tmp_path])
        assert len(list(tmp_path.glob("*/work"))) == 1
        with scratch.directory(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {others, in_use, new}
    assert list(tmp_path.iterdir()) == [others]
