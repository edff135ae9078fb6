"""Downloading Linux source from a URL, and accepting it only with the expected checksum.

`cli.kernel` checks the user's `--source` here. `engines.kernel_source` falls back on `DEFAULT`
when apt gives none.
"""

import hashlib
import http.client
import re
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from testbed.support.errors import InputError, RunError

_SILENCE_S = 60


@dataclass(frozen=True)
class Release:
    """A Linux tarball's URL, and the SHA-256 that it must have."""

    url: str
    sha256: str

    def download(self, work: Path) -> tuple[str, Path]:
        """Download the tarball into `work` and verify it. Return its name and its path."""
        tarball = work / "download"
        try:
            with (
                urllib.request.urlopen(self.url, timeout=_SILENCE_S) as reply,
                tarball.open("wb") as file,
            ):
                shutil.copyfileobj(reply, file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise RunError(
                f"Cannot download {self.url}: {error}. Fetch it some other way, and run "
                "`fabriclab kernel --source TARBALL`."
            ) from error
        if (found := digest(tarball)) != self.sha256:
            raise RunError(f"{self.url} has the SHA-256 {found}, not {self.sha256}.")
        return self.url.partition("?")[0].rpartition("/")[2], tarball


DEFAULT = Release(
    "https://cdn.kernel.org/pub/linux/kernel/v6.x/linux-6.18.tar.xz",
    "9106a4605da9e31ff17659d958782b815f9591ab308d03b0ee21aad6c7dced4b",
)
"""The release to build when apt offers none.

The checksum is kernel.org's, as Buildroot's linux/linux.hash quotes it.
"""


def digest(file: Path) -> str:
    """Give a file's SHA-256, in hexadecimal."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}.") from error


def checked(source: str, sha256: str | None) -> Path | Release:
    """Turn `--source` and `--sha256` into a file, verified now, or a `Release` to download."""
    if sha256 is not None and not re.fullmatch("[0-9a-f]{64}", sha256 := sha256.strip().lower()):
        raise InputError(f"--sha256: '{sha256}' is not 64 hexadecimal digits.")
    if re.match("https?://", source):
        if not sha256:
            raise InputError("A download needs its checksum. Add --sha256, from sha256sums.asc.")
        return Release(source, sha256)
    if sha256 and (found := digest(Path(source))) != sha256:
        raise InputError(f"{source} has the SHA-256 {found}, not {sha256}.")
    return Path(source)
