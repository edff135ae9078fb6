"""The lab's first process: `python -m testbed.engines.guest ENGINE DIRECTORY MODULE:FUNCTION`.

The init script that `engines.base` writes starts it. It mounts the file systems and calls the
function. It sees the host's files read-only. Only the run directory is mounted writable.
"""

import contextlib
import gc
import os
import pkgutil
import resource
import shutil
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed.linux import libc
from testbed.linux.namespace import sysctl

_POWER_OFF = 0x4321FEDC
_MOST_FILES = 2**18
_STANDARD_FILES = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_MOUNTS = Path("/dev/fabriclab")  # a tmpfs anywhere else could hide a checkout or a run directory
_RUN, _SCRATCH, _PROGRESS = _MOUNTS / "run", _MOUNTS / "scratch", Path("work/progress")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


def _own_kernel() -> None:
    libc.mount("proc", "/proc")
    libc.mount("sysfs", "/sys")
    Path("/dev/pts").mkdir(exist_ok=True)
    libc.mount("devpts", "/dev/pts")
    sysctl("fs.file-max", 2**20)
    sysctl("net.core.netdev_max_backlog", 10**6)
    sysctl("net.ipv4.tcp_mem", f"{2**28} {2**28} {2**28}")
    _RUN.mkdir(parents=True)


@contextlib.contextmanager
def _uml(host_directory: str) -> Iterator[None]:
    _own_kernel()
    sysctl("kernel.modprobe", "\n")  # or each feature that Open vSwitch probes would start it
    libc.mount("hostfs", str(_RUN), os.fsencode(host_directory))
    yield


@contextlib.contextmanager
def _qemu(host_directory: str) -> Iterator[None]:
    """Work on a copy of the run directory: the clock leaps whenever the guest waits for a file."""
    _own_kernel()
    libc.mount("tmpfs", str(_RUN))
    own = shutil.ignore_patterns("guest.log", _PROGRESS.name)
    shutil.copytree("/dev/host", _RUN, ignore=own, dirs_exist_ok=True)
    (_RUN / _PROGRESS).symlink_to("/dev/ttyS1" if os.uname().machine == "x86_64" else "/dev/ttyS0")
    try:
        yield
    finally:
        (_RUN / _PROGRESS).unlink()
        shutil.copytree(_RUN, "/dev/host", symlinks=True, dirs_exist_ok=True)


@contextlib.contextmanager
def _native(host_directory: str) -> Iterator[None]:
    """Set up the mounts in this process's own namespaces, changing nothing machine-wide."""
    libc.own_mounts()
    kept = {
        name: os.open(f"/dev/{name}", os.O_PATH) for name in _DEVICES if Path("/dev", name).exists()
    }
    kept[str(_RUN)] = os.open(host_directory, os.O_PATH)
    libc.set_read_only("/", read_only=True)
    for kind, target in (("proc", "/proc"), ("sysfs", "/sys"), ("tmpfs", "/dev")):
        libc.mount(kind, target)
    for name, descriptor in kept.items():
        source, place = Path(f"/proc/self/fd/{descriptor}"), Path("/dev", name)
        place.mkdir(parents=True) if source.is_dir() else place.touch()
        libc.bind(str(source), str(place))
        os.close(descriptor)
    libc.set_read_only(str(_RUN), read_only=False)
    os.nice(-10)
    yield


def _prepare_devices() -> None:
    for name, target in _STANDARD_FILES.items():
        Path("/dev", name).symlink_to(f"/proc/self/fd{target}")
    Path("/dev/shm").mkdir(exist_ok=True)
    _SCRATCH.mkdir()
    libc.mount("tmpfs", str(_SCRATCH))
    os.environ["TMPDIR"] = str(_SCRATCH)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_MOST_FILES, _MOST_FILES))
    with (_RUN / _PROGRESS).open("a") as progress:
        progress.write("Starting the lab\t\n")


def _imported(entry: str) -> Callable[[Path, Path], None]:
    """Import the entry point with garbage collection off, and give it.

    Imports are a third of a short run, and they make no garbage.

    Mininet takes one class from distutils, to compare Open vSwitch's version. The real one would
    bring in all of setuptools, which is as much again as the lab.
    """
    versions = sys.modules["distutils.version"] = types.ModuleType("distutils.version")
    vars(versions)["StrictVersion"] = lambda text: tuple(map(int, text.split(".")))
    gc.disable()
    function: Callable[[Path, Path], None] = pkgutil.resolve_name(entry)
    gc.freeze()
    gc.enable()
    return function


def idle(directory: Path, scratch: Path) -> None:
    """Do nothing. `engines.choice` runs this entry point to show that an engine starts."""


if __name__ == "__main__":
    engine, directory, entry = sys.argv[1:]
    try:
        with {"uml": _uml, "qemu": _qemu, "native": _native}[engine](directory):
            _prepare_devices()
            _imported(entry)(_RUN, _SCRATCH)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        if engine == "native":
            os._exit(0)
        os.sync()
        libc.call("reboot", _POWER_OFF)
