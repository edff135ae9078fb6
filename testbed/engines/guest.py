"""The first process of a guest: `python -m testbed.engines.guest HOST_DIRECTORY MODULE:FUNCTION`.

The guest sees the host's files read-only. Only the run directory is mounted writable.
"""

import os
import pkgutil
import resource
import sys
import traceback
from pathlib import Path

from testbed.linux import libc
from testbed.linux.namespace import sysctl

_POWER_OFF = 0x4321FEDC
_STANDARD_FILES = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_MOUNTS = Path("/dev/fabriclab")  # a tmpfs anywhere else could hide a checkout or a run directory


def _prepare(host_directory: str) -> tuple[Path, Path]:
    libc.mount("proc", "/proc")
    libc.mount("sysfs", "/sys")
    Path("/dev/pts").mkdir(exist_ok=True)
    libc.mount("devpts", "/dev/pts")
    for name, target in _STANDARD_FILES.items():
        Path("/dev", name).symlink_to(f"/proc/self/fd{target}")
    directory, scratch = _MOUNTS / "run", _MOUNTS / "scratch"
    for path in (directory, scratch):
        path.mkdir(parents=True)
    libc.mount("hostfs", str(directory), os.fsencode(host_directory))
    libc.mount("tmpfs", str(scratch))
    Path("/dev/shm").mkdir(exist_ok=True)
    os.environ["TMPDIR"] = str(scratch)
    resource.setrlimit(resource.RLIMIT_NOFILE, (2**18, 2**18))
    sysctl("fs.file-max", 2**20)
    sysctl("net.core.netdev_max_backlog", 10**6)
    sysctl("net.ipv4.tcp_mem", f"{2**28} {2**28} {2**28}")
    return directory, scratch


if __name__ == "__main__":
    try:
        paths = _prepare(sys.argv[1])
        pkgutil.resolve_name(sys.argv[2])(*paths)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.sync()
        libc.call("reboot", _POWER_OFF)
