"""Building our qdisc for a cached kernel, once for each version of its source."""

import hashlib
import shutil
from pathlib import Path

import testbed.qdisc
from testbed.engines import kernel as kernels
from testbed.engines.kernel import Kernel
from testbed.errors import RunError
from testbed.progress import Progress, silent

_NAME = "sch_fabric"
_SOURCE = Path(testbed.qdisc.__file__).parent


def get(kernel: Kernel, progress: Progress = silent) -> Path:
    files = sorted([*_SOURCE.glob("*.[ch]"), _SOURCE / "Kbuild"])
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    module = kernel.path.with_name(f"{_NAME}-{digest}.ko")
    if module.exists():
        return module
    try:
        with kernels.locked(progress):
            if not module.exists():
                progress("Building the switch qdisc (once)", 0)
                _build(kernel, files, module)
    except OSError as error:
        raise RunError(f"Cannot build the switch qdisc: {error}") from error
    return module


def _build(kernel: Kernel, files: list[Path], module: Path) -> None:
    log = module.with_name(f"{_NAME}.log")
    log.write_text("")
    with kernels.workplace() as work:
        for folder in ("linux", "module"):
            (work / folder).mkdir()
        for file in files:
            shutil.copy(file, work / "module")
        kernels.run(["tar", "-xf", str(kernel.headers)], work / "linux", log)
        kernels.run(["make", "ARCH=um", f"M={work / 'module'}", "modules"], work / "linux", log)
        shutil.copy(work / "module" / f"{_NAME}.ko", draft := module.with_suffix(".part"))
        draft.replace(module)
