"""Taking in a worker's run."""

import io
import tarfile

import pytest

from testbed.batch import shelf
from testbed.support.errors import RunError


def packed(*entries):
    with tarfile.open(fileobj=(tarball := io.BytesIO()), mode="w") as archive:
        for name, kind in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.size = kind, 2 * (kind == tarfile.REGTYPE)
            archive.addfile(entry, io.BytesIO(b"{}"))
    return tarball.getvalue()


def test_only_files_and_folders_are_kept(tmp_path):
    entries = ("run", tarfile.DIRTYPE), ("run/a", tarfile.REGTYPE), ("run/b", tarfile.SYMTYPE)
    shelf._unpack(packed(*entries), tmp_path)
    assert {file.name: file.read_text() for file in (tmp_path / "run").iterdir()} == {"a": "{}"}


def test_nothing_lands_outside_the_folder(tmp_path):
    (folder := tmp_path / "in").mkdir()
    with pytest.raises(RunError, match="outside its run"):
        shelf._unpack(packed(("../out", tarfile.REGTYPE)), folder)
    assert not (tmp_path / "out").exists()
