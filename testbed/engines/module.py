"""Building our kernel module for a cached kernel, once for each version of its source.

The module is sch_fabric, whose source is in `testbed/kernel`. `engines.uml` and `cli.kernel` call
`get`. `engines.stock` compiles it for a distribution's kernel.
"""

import hashlib
import os
import shutil
from pathlib import Path

from testbed.engines import kernel as kernels
from testbed.engines.kernel import Kernel
from testbed.support import sources
from testbed.support.errors import RunError
from testbed.support.progress import Progress, silent

NAME = "sch_fabric"
_SOURCE = sources.ROOT / "testbed" / "kernel"
_FILES = sorted([*_SOURCE.rglob("*.[ch]"), _SOURCE / "Kbuild"])


def get(kernel: Kernel, progress: Progress = silent) -> Path:
    """Give the path of the module for this kernel, building it if the cache lacks it."""
    module = path_for(kernel)
    if module.exists():
        return module
    try:
        with kernels.locked(progress):
            if not module.exists():
                progress("Building our kernel module (once)", 0)
                _build(kernel, module)
    except OSError as error:
        raise RunError(f"Cannot build our kernel module: {error}") from error
    return module


def path_for(kernel: Kernel) -> Path:
    """Give the place in the cache of the module for this kernel and our present source."""
    return kernel.path.with_name(f"{NAME}-{digest()}.ko")


def digest() -> str:
    """Give a hash of the module's source, which tells its builds apart."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in _FILES)).hexdigest()[:12]


def compile_into(module: Path, tree: Path, work: Path, *options: str) -> None:
    """Compile the module in `work` against the headers in `tree`, and save it as `module`."""
    log = module.with_name(f"{NAME}.log")
    log.write_text("")
    shutil.copytree(_SOURCE, work / "module")
    kernels.run(
        ["make", f"-j{len(os.sched_getaffinity(0))}", *options, f"M={work / 'module'}", "modules"],
        tree,
        log,
    )
    shutil.copy(work / "module" / f"{NAME}.ko", draft := module.with_suffix(".part"))
    draft.replace(module)


def _build(kernel: Kernel, module: Path) -> None:
    with kernels.workplace() as work:
        (tree := work / "linux").mkdir()
        kernels.run(["tar", "-xf", str(kernel.headers)], tree, module.with_name(f"{NAME}.log"))
        compile_into(module, tree, work, "ARCH=um")
