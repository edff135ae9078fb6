"""Building the User Mode Linux kernel once, and finding it again in the user's cache.

`engines.uml` and `cli.kernel` get their kernel here. The other modules that build or unpack
something in the cache share its lock and its build directory.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from testbed.engines import kernel_source, upstream
from testbed.engines.upstream import Release
from testbed.support import scratch, sources
from testbed.support.cache import cache_directory
from testbed.support.errors import InputError, RunError
from testbed.support.processes import supervised
from testbed.support.progress import Progress, silent

_CONFIG = Path(__file__).with_name("uml.config")
_KCONFIG = Path(__file__).with_name("Kconfig")
_PATCH = sources.ROOT / "testbed/kernel/virtual-time.patch"
EXTRA_CONFIG_VARIABLE = "FABRICLAB_KERNEL_CONFIG"
"""The variable that names a file of more Kconfig lines. Such a kernel is cached by itself."""
_TOOLS = ("tar", "xz", "patch", "make", "gcc", "flex", "bison", "bc")
_FLAGS = "CFLAGS_KERNEL=-mcmodel=small -fbuiltin -mstringop-strategy=libcall"
"""Compiler flags for direct calls and inlined short copies.

They are safe because the kernel lies below 2 GB, though its modules do not.
"""
_HEADERS = "headers.tar.gz"
_CURRENT = "current"
_NAME_DIGITS = 16
_FOR_MODULES = (
    "Makefile",
    ".config",
    "Module.symvers",
    "include",
    "scripts",
    "arch/um",
    "arch/x86",
)
_OBJECTS = 730  # about how many files a build compiles; it only paces the progress bar


@dataclass(frozen=True)
class Kernel:
    """A built User Mode Linux kernel in the cache."""

    path: Path
    version: str
    source: str
    """The name of the package or tarball that it was built from."""
    is_patched: bool
    """True if our patch fitted its source, so that it has a nanosecond clock."""

    @property
    def headers(self) -> Path:
        """The tarball of everything that building a module for this kernel needs."""
        return self.path.with_name(_HEADERS)

    @property
    def is_tested(self) -> bool:
        """True if fabriclab was tested on this version of Linux."""
        return _numbers(self.version) in kernel_source.TESTED

    @property
    def has_seccomp(self) -> bool:
        """True if this version can use seccomp, which makes system calls cheaper than ptrace."""
        return _numbers(self.version) >= kernel_source.PREFERRED


def get(tarball: Path | Release | None = None, progress: Progress = silent) -> Kernel:
    """Give the kernel for the present configuration, building it first if the cache lacks it.

    Naming a tarball makes its kernel the one that later calls without a tarball return.
    """
    if not tarball and (kernel := current()):
        return kernel
    return install(tarball, lambda staged: _build(staged, tarball, progress), progress)


def current() -> Kernel | None:
    """Give the kernel that was last built, named or imported, if the cache has one."""
    return _load(_shelf() / _CURRENT)


def recipe() -> str:
    """Give a hash of the configuration, patch and flags, under which builds are cached."""
    parts = _config().encode(), _KCONFIG.read_bytes(), _PATCH.read_bytes(), _FLAGS.encode()
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def install(
    origin: Path | Release | None, fill: Callable[[Path], str], progress: Progress
) -> Kernel:
    """Make the kernel from `origin` the current one.

    If the cache lacks it, `fill` puts it in a folder and returns its origin's SHA-256.
    """
    shelf = _shelf()
    if isinstance(origin, Path):
        wanted = upstream.digest(origin)
    else:
        wanted = origin.sha256 if origin else _CURRENT
    try:
        shelf.mkdir(parents=True, exist_ok=True)
        with locked(progress):
            kernel = _load(shelf / wanted[:_NAME_DIGITS]) or _add(shelf, fill)
            link = shelf / "next"
            link.unlink(missing_ok=True)
            link.symlink_to(kernel.path.parent.name)
            link.replace(shelf / _CURRENT)
    except OSError as error:
        raise RunError(f"Cannot make the kernel in {shelf.parent}: {error}") from error
    return kernel


def _config() -> str:
    extra = os.environ.get(EXTRA_CONFIG_VARIABLE)
    try:
        return _CONFIG.read_text() + (Path(extra).read_text() if extra else "")
    except OSError as error:
        raise InputError(f"{EXTRA_CONFIG_VARIABLE}: {error}") from None


def _shelf() -> Path:
    return cache_directory() / "kernels" / recipe()


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def _load(entry: Path) -> Kernel | None:
    if not ((entry / "linux").is_file() and (entry / "about.json").is_file()):
        return None
    about = json.loads((entry / "about.json").read_text())
    return Kernel(
        entry.resolve() / "linux", about["version"], about["source"], about.get("patched", False)
    )


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    """Give an empty, temporary directory to build in."""
    kernels = cache_directory() / "kernels"
    # The kernel's makefiles cannot work below a path that has spaces or colons.
    parent = kernels if re.fullmatch(r"[\w./-]+", str(kernels), re.ASCII) else Path("/var/tmp")
    with scratch.directory(parent) as work:
        yield work


@contextlib.contextmanager
def locked(progress: Progress) -> Iterator[None]:
    """Hold the lock on the cache of kernels, waiting for any other build to finish first."""
    with (cache_directory() / "kernels/lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("Waiting for another kernel build", None)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _add(shelf: Path, fill: Callable[[Path], str]) -> Kernel:
    """Add a kernel to the cache by one rename, so it is whole or absent. Hold the lock for this."""
    for leftover in shelf.glob("entry-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    staged = Path(tempfile.mkdtemp(prefix="entry-", dir=shelf))
    entry = shelf / fill(staged)[:_NAME_DIGITS]
    shutil.rmtree(entry, ignore_errors=True)
    os.sync()
    kernel = _load(staged.rename(entry))
    assert kernel
    return kernel


def _build(staged: Path, origin: Path | Release | None, progress: Progress) -> str:
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise RunError(
            f"Building the kernel needs {', '.join(missing)}. Install that, run scripts/setup, "
            "or take another machine's kernel with `fabriclab kernel --import FILE`."
        )
    log = cache_directory() / "kernels/build.log"
    log.write_text("")
    with workplace() as work:
        if isinstance(origin, Path):
            source, tarball = origin.name, origin
        else:
            progress("Downloading the Linux source", None)
            source, tarball = (origin or kernel_source).download(work)
        progress("Unpacking the Linux source", None)
        tree = _unpack(tarball, work / "tree", log)
        patched = _patch(tree, log)
        version = _compile(tree, log, progress)

        shutil.copy(tree / "linux", staged)
        kept = [name for name in _FOR_MODULES if (tree / name).exists()]
        run(["tar", "-czf", str(staged / _HEADERS), "--exclude=*.o", *kept], tree, log)
        about = {"version": version, "source": source, "patched": patched}
        (staged / "about.json").write_text(json.dumps(about))
        return upstream.digest(tarball)


def _unpack(tarball: Path, tree: Path, log: Path) -> Path:
    tree.mkdir()
    try:
        run(["tar", "-xf", str(tarball.resolve()), "--strip-components=1"], tree, log)
    except RunError as error:
        raise InputError(f"{tarball}: cannot unpack it as a Linux tarball. {error}") from error
    if not (tree / "arch/um").is_dir():
        raise InputError(f"{tarball}: this is not the Linux source (it has no arch/um).")
    return tree


def _patch(tree: Path, log: Path) -> bool:
    """Apply our patch if all of it fits this version, and say whether it did."""
    command = ["patch", "--strip=1", "--force", "--fuzz=0", f"--input={_PATCH}"]
    try:
        run([*command, "--dry-run"], tree, log)
    except RunError:
        return False
    run(command, tree, log)
    return True


def _compile(tree: Path, log: Path, progress: Progress) -> str:
    (tree / "fabriclab.config").write_text(_config())
    menus = re.sub(r"(?m)^mainmenu .*", "", (tree / "Kconfig").read_text())
    (tree / "Kconfig.fabriclab").write_text(_KCONFIG.read_text() + menus)
    make = ["make", "ARCH=um", "KBUILD_KCONFIG=Kconfig.fabriclab", _FLAGS]
    version = run([*make, "-s", "kernelversion"], tree, log)[-1]
    if _numbers(version) < kernel_source.OLDEST:
        raise InputError(f"Linux {version} is too old: fabriclab needs 6.12 or later.")

    run([*make, "allnoconfig", "KCONFIG_ALLCONFIG=fabriclab.config"], tree, log)
    asked = {line for line in _config().splitlines() if line.startswith("CONFIG_")}
    if refused := asked - set((tree / ".config").read_text().splitlines()):
        raise RunError(f"Linux {version} does not offer {', '.join(sorted(refused))}.")

    compiled = 0

    def count(line: str) -> None:
        nonlocal compiled
        compiled += line.startswith(("  CC ", "  AS "))
        progress(f"Building Linux {version} (once)", min(compiled / _OBJECTS, 0.99))

    run([*make, f"-j{len(os.sched_getaffinity(0))}", "linux", "modules"], tree, log, count)
    return version


def run(
    command: list[str], tree: Path, log: Path, each: Callable[[str], None] | None = None
) -> list[str]:
    """Run a build command in `tree`, append its output to `log`, and list the lines it printed.

    `each` is called with every line as it comes. A failure raises RunError.
    """
    lines = []
    with (
        log.open("a") as file,
        supervised(
            command,
            orphan_signal=signal.SIGTERM,  # make passes this one on to its compilers
            cwd=tree,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as child,
    ):
        for line in child.stdout or ():
            file.write(line)
            lines.append(line.rstrip())
            if each:
                each(line)
        if child.wait():
            tail = "\n".join(lines[-8:])
            raise RunError(f"{command[0]} failed:\n{tail}\nThe whole log is in {log}.")
    return lines
