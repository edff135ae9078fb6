"""Temporary directories that do not outlive their process for long, even if it is killed.

Each is locked while it is in use, and whoever makes the next one beside it removes those that are
not. `batch.cache`, `engines` and `lessons.record` work in them.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "fabriclab-scratch-"


@contextlib.contextmanager
def directory(parent: Path | None = None) -> Iterator[Path]:
    """Give an empty directory in `parent` or the system's place for them, and remove it after."""
    made = Path(tempfile.mkdtemp(dir=parent))
    with _locked(made):
        # It gets the name that others look for only once it is locked.
        own = made.rename(made.with_name(_PREFIX + made.name))
        try:
            _remove_abandoned(own.parent)
            yield own
        finally:
            shutil.rmtree(own, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for other in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(other):  # in use, gone, or another user's
            if other.lstat().st_uid == os.getuid():
                shutil.rmtree(other)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
