"""Taking in a worker's run, and keeping it."""

import io
import tarfile
from pathlib import Path

import pytest

from testbed.batch import cache, shelf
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


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda file: file.write_text("[]"), lambda file: file.rename(f"{file}2")],
)
def test_a_kept_run_that_is_damaged_is_known_and_replaced(tmp_path, damage):
    run = packed(("run", tarfile.DIRTYPE), ("run/a", tarfile.REGTYPE))
    shelf.keep(run, place := tmp_path / "kept")
    assert shelf.is_whole(place)
    damage(place / "a")
    assert not shelf.is_whole(place)
    shelf.keep(run, place)
    shelf.copy(place, tmp_path / "copy")
    assert {file.name: file.read_text() for file in (tmp_path / "copy").iterdir()} == {"a": "{}"}


def test_the_key_changes_with_open_vswitch_and_the_controllers_framework(tmp_path, monkeypatch):
    def versions(switch, framework):
        (program := tmp_path / "switch").write_text(f"#!/bin/sh\necho {switch}")
        program.chmod(0o755)
        monkeypatch.setattr(cache.base, "which", lambda name: str(program))
        monkeypatch.setattr(
            "importlib.metadata.version", lambda name: framework * (name == "os-ken")
        )
        return cache._versions.__wrapped__()

    assert len({versions("3.1", "4"), versions("3.2", "4"), versions("3.1", "5")}) == 3
