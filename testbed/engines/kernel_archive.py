"""A built kernel and its qdisc as one file, for machines that should not have to build them.

`cli.kernel` calls this for `fabriclab kernel --export` and `--import`. It and `engines.uml` also
get their kernel here, since a platform wheel carries such a file.
"""

import gzip
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import zlib
from pathlib import Path

from testbed.engines import kernel as kernels
from testbed.engines import module as modules
from testbed.engines import upstream
from testbed.engines.kernel import Kernel
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress

IN_THE_WHEEL = Path(__file__).with_name("prebuilt.tar.gz")
"""The export that `scripts/wheel` puts in a platform wheel. A checkout has none."""
_RECIPE = "recipe"
_ALWAYS = {_RECIPE, "linux", "about.json", "headers.tar.gz"}
_MODULE = re.compile(r"sch_fabric-[0-9a-f]+\.ko")
_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
)


def ready_made_or_built(progress: Progress) -> Kernel:
    """Give the current kernel. Where that would need a build, take the wheel's if there is one."""
    kernel = kernels.current()
    usable = kernel and (modules.path_for(kernel).exists() or shutil.which("gcc"))
    if not usable and IN_THE_WHEEL.exists() and not os.environ.get(kernels.EXTRA_CONFIG_VARIABLE):
        return unpack(IN_THE_WHEEL, progress)
    return kernels.get(progress=progress)


def refuse_if_taken(file: Path) -> None:
    """Raise InputError if `file` exists, since an export never overwrites."""
    if os.path.lexists(file):
        raise InputError(f"{file} exists, and fabriclab never overwrites. Name a new file.")


def pack(kernel: Kernel, module: Path, file: Path) -> None:
    """Write the kernel, its headers and its qdisc module to `file`, as a new gzipped tarball."""
    recipe = kernels.recipe().encode()
    label = tarfile.TarInfo(_RECIPE)
    label.size = len(recipe)
    try:
        stream = file.open("xb")
    except OSError as error:
        raise InputError(f"{file}: cannot write it: {error.strerror}.") from error
    try:
        with stream, tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
            archive.addfile(label, io.BytesIO(recipe))
            for name in sorted(_ALWAYS - {_RECIPE} | {module.name}):
                archive.add(kernel.path.with_name(name), name)
    except BaseException as error:
        file.unlink()
        if isinstance(error, OSError):
            raise RunError(f"Cannot write {file}: {error}") from error
        raise


def unpack(file: Path, progress: Progress) -> Kernel:
    """Put an exported kernel in the cache, as the one that runs use from now on."""

    def fill(staged: Path) -> str:
        try:
            _extract(file, staged)
            recipe = (staged / _RECIPE).read_text()
            about = json.loads((staged / "about.json").read_text())
            if not all(isinstance(about[key], str) for key in ("version", "source")):
                raise ValueError("it does not name its version")
        except _DAMAGE as error:
            raise InputError(
                f"{file}: it is damaged, or not from `fabriclab kernel --export` ({error})."
            ) from error
        if recipe != kernels.recipe():
            raise InputError(
                f"{file}: it is from a version of fabriclab that configures Linux differently. "
                "Export it again with this version."
            )
        _check_that_it_runs(staged / "linux")
        return upstream.digest(file)

    return kernels.install(file, fill, progress)


def _extract(file: Path, folder: Path) -> None:
    with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            known = member.name in _ALWAYS or _MODULE.fullmatch(member.name)
            if not (known and member.isfile() and (content := archive.extractfile(member))):
                raise ValueError(f"it holds {member.name}")
            with (folder / member.name).open("wb") as target:
                shutil.copyfileobj(content, target)
        while stream.read(2**20):  # gzip checks its CRC at the very end
            pass
    if missing := _ALWAYS - {each.name for each in folder.iterdir()}:
        raise ValueError(f"it lacks {min(missing)}")


def _check_that_it_runs(linux: Path) -> None:
    """Check that the kernel runs here: it is linked against its build machine's C library."""
    linux.chmod(0o755)
    done = subprocess.run([linux, "--version"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RunError(
            f"That kernel cannot run here: {done.stderr.strip()}\n"
            "Export one from a machine whose distribution is no newer than this one."
        )
