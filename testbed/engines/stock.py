"""The distribution's own kernel: one that is installed, or else Debian's, unpacked without root.

`engines.qemu` boots it, with `engines.initramfs`. `engines.native` uses this module to build our
qdisc for the running kernel.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from testbed.engines import kernel as kernels
from testbed.engines import module
from testbed.engines.base import which
from testbed.support import scratch
from testbed.support.cache import cache_directory
from testbed.support.errors import RunError
from testbed.support.progress import Progress

FOR_THE_LAB = (
    *("veth", "ifb", "openvswitch", "sch_netem", "sch_htb", "sch_red", "sch_fq", "sch_ingress"),
    *("cls_u32", "act_mirred", "act_police", "tcp_bbr", "tcp_dctcp"),
)
"""The kernel modules that the lab needs."""


class Stock(NamedTuple):
    """A distribution's kernel, either installed or unpacked in the cache."""

    release: str
    root: Path
    """The directory that holds its `boot`, `lib/modules` and perhaps `usr/src`."""

    @property
    def image(self) -> Path:
        return self.root / "boot" / f"vmlinuz-{self.release}"

    @property
    def modules(self) -> Path:
        own = self.root / "lib/modules" / self.release
        return own if own.exists() else self.root / "usr/lib/modules" / self.release


def cache_of() -> Path:
    """Give the cache's directory for stock kernels and what is built for them."""
    return cache_directory() / "kernels/stock"


def get(progress: Progress) -> Stock:
    """Give the newest readable kernel that has the 9p module, or else download Debian's."""
    if found := _newest(Path("/")) or _newest(cache_of() / "image"):
        return found
    cache_of().mkdir(parents=True, exist_ok=True)
    with kernels.locked(progress):
        if not (cache_of() / "image").exists():
            progress("Downloading Debian's kernel (once)", 0)
            meta = f"linux-image-{_apt(['dpkg', '--print-architecture']).strip()}"
            unpack(
                _needed_by(meta, "linux-(image|modules|binary|base)-[0-9]"), cache_of() / "image"
            )
    if not (found := _newest(cache_of() / "image")):
        raise RunError(f"Debian's package holds no kernel. Delete {cache_of()}, and install one.")
    return found


def qdisc(kernel: Stock, progress: Progress) -> Path:
    """Give our qdisc's module, built against this kernel once for each version of its source."""
    built = cache_of() / f"{module.NAME}-{kernel.release}-{module.digest()}.ko"
    if built.exists():
        return built
    try:
        cache_of().mkdir(parents=True, exist_ok=True)
        with kernels.locked(progress), kernels.workplace() as work:
            if not built.exists():
                progress("Building our kernel module (once)", 0)
                module.compile_into(built, _headers(kernel, work), work)
    except OSError as error:
        raise RunError(f"Cannot build our kernel module: {error}") from error
    return built


def unpack(packages: list[str], root: Path) -> None:
    """Download Debian packages and extract them into `root`, without installing them.

    `root` appears by one rename, so it is either whole or absent.
    """
    with scratch.directory(root.parent) as work:
        _apt(["apt-get", "download", *packages], work)
        for archive in work.glob("*.deb"):
            _apt(["dpkg-deb", "--extract", archive.name, "root"], work)
        (work / "root").rename(root)


def _newest(root: Path) -> Stock | None:
    images = (image for image in root.glob("boot/vmlinuz-*") if os.access(image, os.R_OK))
    found = (Stock(image.name.removeprefix("vmlinuz-"), root) for image in images)
    whole = [each for each in found if next(each.modules.rglob("9p.ko*"), None)]
    return max(
        whole, key=lambda each: list(map(int, re.findall(r"\d+", each.release))), default=None
    )


def _headers(kernel: Stock, work: Path) -> Path:
    if (installed := Path("/lib/modules", kernel.release, "build")).is_dir():
        return installed
    package = f"linux-headers-{kernel.release}"
    try:
        unpack([package, *_needed_by(package, "linux-(headers|kbuild)-")], work / "headers")
    except RunError as error:
        raise RunError(f"Linux {kernel.release} has no headers here. Install {package}.") from error
    tree = work / "headers/usr/src" / package
    makefile = (tree / "Makefile").read_text()
    (tree / "Makefile").write_text(makefile.replace("/usr/src", str(tree.parent)))
    if not (work / "headers/lib").exists():
        (work / "headers/lib").symlink_to("usr/lib")
    return tree


def _needed_by(package: str, pattern: str, depth: int = 2) -> list[str]:
    text = _apt(["apt-cache", "depends", "--important", package])
    names = [name for name in re.findall(r"Depends: (\S+)", text) if re.match(pattern, name)]
    deeper = (_needed_by(name, pattern, depth - 1) for name in names if depth > 1)
    return list(dict.fromkeys(sum(deeper, names)))


def _apt(command: list[str], directory: Path | None = None) -> str:
    advice = "Have root install the distribution's kernel, readable by all, and a static busybox."
    if not (which("apt-get") and shutil.which(command[0])):
        raise RunError(f"There is no apt here to fetch a kernel with. {advice}")
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"{' '.join(command)} failed: {done.stderr.strip()}\n{advice}")
    return done.stdout
