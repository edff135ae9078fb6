"""Fetching Linux source through apt, without root and without touching apt's own state.

`engines.kernel` calls this when the user has named no tarball.
"""

import re
import shutil
import subprocess
from pathlib import Path

from testbed.support.errors import RunError
from testbed.support.processes import supervised

OLDEST = (6, 12)
"""The oldest Linux that the lab is known to run on."""

PREFERRED = (6, 16)
"""The first version whose User Mode Linux can use seccomp, making system calls a third cheaper."""

_BACKPORTS = "trixie-backports"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ADVICE = "Download a Linux tarball (6.12 or later) and run `fabriclab kernel --source TARBALL`."


class NotOffered(RunError):
    """There is no apt, or it has no Linux source that will do."""


def download(work: Path) -> tuple[str, Path]:
    """Put the newest Linux source that apt offers in `work`. Return its name and its tarball."""
    if not shutil.which("apt-get"):
        raise NotOffered(f"There is no apt here to fetch the Linux source. {_ADVICE}")
    offers = [_newest([])]
    if offers[0][0] < PREFERRED and (options := _backports(work)):
        offers.append(_newest(options))
    version, options = max(offers)
    if version < OLDEST:
        raise NotOffered(f"apt offers no recent linux-source package. {_ADVICE}")

    package = "linux-source-{}.{}".format(*version)
    _run(["apt-get", *options, "download", package], work)
    (archive,) = work.glob(f"{package}_*.deb")
    _run(["dpkg-deb", "--extract", archive.name, "package"], work)
    archive.unlink()
    return archive.stem.removesuffix("_all"), work / "package/usr/src" / f"{package}.tar.xz"


def _newest(options: list[str]) -> tuple[tuple[int, int], list[str]]:
    names = _run(["apt-cache", *options, "pkgnames", "linux-source-"])
    versions = re.findall(r"^linux-source-(\d+)\.(\d+)$", names, re.MULTILINE)
    return max(((int(a), int(b)) for a, b in versions), default=(0, 0)), options


def _backports(work: Path) -> list[str]:
    """apt options that read Debian's backports from the mirror in use, or none if that fails."""
    targets = _run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
    if not targets.split() or not _KEYRING.exists():
        return []
    (work / "lists/partial").mkdir(parents=True)
    sources = work / "sources.list"
    sources.write_text(f"deb [signed-by={_KEYRING}] {targets.split()[0]} {_BACKPORTS} main\n")
    options = [
        f"-oDir::Etc::SourceList={sources}",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={work / 'lists'}",
        "-oDir::State::status=/dev/null",
        f"-oDir::Cache={work}",
    ]
    try:
        _run(["apt-get", *options, "update"])
    except RunError:
        return []
    return options


def _run(command: list[str], directory: Path | None = None) -> str:
    with supervised(
        command, cwd=directory, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        output, errors = child.communicate()
    if child.returncode:
        raise RunError(f"{command[0]} failed: {errors.strip()}\n{_ADVICE}")
    return str(output)
