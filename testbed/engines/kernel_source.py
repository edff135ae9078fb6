"""Fetching Linux source from the first place that has it: apt, Debian's backports or kernel.org.

It needs no root, and leaves apt's own state alone. `engines.kernel` calls this when the user has
named no tarball, and so does `scripts/wheel`.
"""

import contextlib
import functools
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed.engines import upstream
from testbed.support.errors import RunError
from testbed.support.processes import supervised

TESTED = ((7, 3), (7, 2))
"""The versions of Linux that our patch fits and that were tested, from the most tested down."""

OLDEST = (6, 12)
"""The oldest Linux that the lab is known to run on."""

PREFERRED = (6, 16)
"""The first version whose User Mode Linux can use seccomp, making system calls a third cheaper."""

_BACKPORTS = "trixie-backports"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ADVICE = "Download a Linux tarball (6.12 or later) and run `fabriclab kernel --source TARBALL`."


_Version = tuple[int, int]
Download = Callable[[Path], tuple[str, Path]]
"""A function that puts a Linux tarball in a folder, and gives its name and its path."""


def download(work: Path) -> tuple[str, Path]:
    """Put the best Linux source that can be had in `work`. Return its name and its tarball."""
    failures = []
    for number, attempt in enumerate([*_from_apt(work), upstream.DEFAULT.download]):
        (folder := work / f"source{number}").mkdir()
        try:
            return attempt(folder)
        except RunError as error:
            failures.append(f"- {error}")
    raise RunError("\n".join(["No Linux source could be fetched.", *failures, _ADVICE]))


def _from_apt(work: Path) -> Iterator[Download]:
    """List apt's sources that are recent enough: the tested ones first, and then the newest."""
    if not shutil.which("apt-get"):
        return
    offers = list(_offers([]))
    if TESTED[0] not in dict(offers) and (options := _backports(work)):
        offers += _offers(options)
    offers.sort(key=lambda offer: (offer[0] in TESTED, offer[0]), reverse=True)
    yield from (functools.partial(_package, *offer) for offer in offers if offer[0] >= OLDEST)


def _offers(options: list[str]) -> Iterator[tuple[_Version, list[str]]]:
    with contextlib.suppress(RunError):
        names = _run(["apt-cache", *options, "pkgnames", "linux-source-"])
        for major, minor in re.findall(r"^linux-source-(\d+)\.(\d+)$", names, re.MULTILINE):
            yield (int(major), int(minor)), options


def _package(version: _Version, options: list[str], folder: Path) -> tuple[str, Path]:
    package = "linux-source-{}.{}".format(*version)
    _run(["apt-get", *options, "download", package], folder)
    for archive in folder.glob(f"{package}_*.deb"):
        _run(["dpkg-deb", "--extract", archive.name, "package"], folder)
        archive.unlink()
        if (tarball := folder / "package/usr/src" / f"{package}.tar.xz").is_file():
            return archive.stem.removesuffix("_all"), tarball
    raise RunError(f"apt's {package} holds no Linux tarball.")


def _backports(work: Path) -> list[str]:
    """apt options that read Debian's backports from the mirror in use, or none if that fails."""
    try:
        targets = _run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
    except RunError:
        return []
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
        raise RunError(f"{command[0]} failed: {errors.strip()}")
    return str(output)
