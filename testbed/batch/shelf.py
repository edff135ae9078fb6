"""The finished runs that are kept for reuse, and the proof that each is still whole.

`batch.cache` puts runs here and copies them out.
"""

import contextlib
import hashlib
import io
import shutil
import tarfile
from pathlib import Path

from testbed.support import scratch
from testbed.support.errors import RunError

_SEAL = ".sha256"
"""The file in a kept run that has the digest of all its other files."""


def is_whole(place: Path) -> bool:
    """Tell whether a run is kept here, with every file as it was written."""
    try:
        return (place / _SEAL).read_bytes() == _digest(place)
    except OSError:
        return False


def keep(tarball: bytes, place: Path) -> None:
    """Keep a packed run, in the place of any damaged one. It appears whole or not at all."""
    with scratch.directory(place.parent) as folder:
        _unpack(tarball, folder)
        (folder / "run" / _SEAL).write_bytes(_digest(folder / "run"))
        with contextlib.suppress(OSError):  # another batch may have finished it meanwhile
            if place.exists() and not is_whole(place):
                place.rename(folder / "damaged")
            (folder / "run").rename(place)


def copy(place: Path, target: Path) -> None:
    """Copy a kept run to where its user wants it."""
    shutil.copytree(place, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns(_SEAL))


def _digest(place: Path) -> bytes:
    digest = hashlib.sha256()
    for file in sorted(place.rglob("*")):
        if file.is_file() and file.name != _SEAL:
            with file.open("rb") as stream:
                own = hashlib.file_digest(stream, "sha256").digest()
            digest.update(bytes(file.relative_to(place)) + own)
    return digest.hexdigest().encode()


def _unpack(tarball: bytes, folder: Path) -> None:
    """Unpack only files and folders, none outside `folder`. Debian 12's tarfile has no filters."""
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        for entry in archive:
            if not (path := (folder / entry.name).resolve()).is_relative_to(folder.resolve()):
                raise RunError(f"A worker sent a file outside its run: {entry.name!r}")
            if entry.isdir():
                path.mkdir(parents=True, exist_ok=True)
            elif (entry.isfile() or entry.islnk()) and (content := archive.extractfile(entry)):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
