"""The initramfs that takes a stock kernel from booting to running a script of the host's.

It loads the kernel's modules and mounts the host's files over 9p. `engines.qemu` boots with it.
"""

import gzip
import hashlib
import lzma
import re
import stat
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from testbed.engines import kernel as kernels
from testbed.engines import stock
from testbed.engines.base import which
from testbed.engines.stock import Stock
from testbed.support.errors import RunError
from testbed.support.progress import Progress

ROOT_TAG, RUN_TAG = "root", "run"
RUN_MOUNT = "/dev/host"

_FOR_THE_ROOT = ("virtio_pci", "9pnet_virtio", "9p")
_UNDECLARED_DEPENDENCIES = (
    "crc32c_generic",
)  # Open vSwitch needs it, and its `depends` does not say so
_INTERPRETER = 3  # PT_INTERP
_INIT = f"""#!/busybox sh
set -e
for module in /*.ko; do /busybox insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
/busybox mount -t 9p -o ro,cache=loose,$options {ROOT_TAG} /new
/busybox mount -t devtmpfs none /new/dev
/busybox mkdir /new{RUN_MOUNT}
/busybox mount -t 9p -o $options {RUN_TAG} /new{RUN_MOUNT}
exec /busybox switch_root /new /bin/sh {RUN_MOUNT}/work/init
"""


def get(kernel: Stock, progress: Progress) -> Path:
    """Give the path of this kernel's initramfs, building it first if the cache lacks it."""
    recipe = hashlib.sha256(repr((_INIT, stock.FOR_THE_LAB, kernel.image.stat().st_size)).encode())
    file = stock.cache_of() / f"initramfs-{kernel.release}-{recipe.hexdigest()[:12]}"
    if not file.exists():
        stock.cache_of().mkdir(parents=True, exist_ok=True)
        with kernels.locked(progress):
            (draft := file.with_name("initramfs.part")).write_bytes(build(kernel, _busybox()))
            draft.replace(file)
    return file


def build(kernel: Stock, busybox: bytes) -> bytes:
    """Build the cpio archive: an init script, busybox, and the modules in their loading order."""
    files = {f"{n:03}.ko": image for n, image in enumerate(_in_loading_order(kernel))}
    return b"".join(_cpio(files | {"init": _INIT.encode(), "busybox": busybox}))


def _busybox() -> bytes:
    installed = which("busybox")
    if installed and _is_static(program := Path(installed).read_bytes()):
        return program
    if not (root := stock.cache_of() / "busybox").exists():
        stock.unpack(["busybox-static"], root)
    return next(root.glob("**/bin/busybox")).read_bytes()


def _is_static(program: bytes) -> bool:
    table, size, count = struct.unpack_from("<32xQ14xHH", program)
    kinds = (struct.unpack_from("<I", program, table + n * size)[0] for n in range(count))
    return _INTERPRETER not in kinds


def _in_loading_order(kernel: Stock) -> list[bytes]:
    files = {_name(path.name): path for path in kernel.modules.rglob("*.ko*")}
    listed = (kernel.modules / "modules.builtin").read_text().split()
    built_in, images = {_name(Path(line).name) for line in listed}, dict[str, bytes]()

    def add(name: str) -> None:
        if name in images or name in built_in:
            return
        if name not in files:
            raise RunError(
                f"Linux {kernel.release} has no module {name}. Install all its modules: on Ubuntu, "
                f"linux-modules-extra-{kernel.release}."
            )
        image = _uncompressed(files[name])
        needs = re.search(rb"depends=([\w,-]*)\0", image)
        for other in filter(None, needs[1].decode().split(",") if needs else ()):
            add(_name(other))
        images[name] = image

    for name in (
        *(name for name in _UNDECLARED_DEPENDENCIES if name in files),
        *_FOR_THE_ROOT,
        *stock.FOR_THE_LAB,
    ):
        add(name)
    return list(images.values())


def _name(file: str) -> str:
    return file.partition(".")[0].replace("-", "_")


def _uncompressed(file: Path) -> bytes:
    if file.suffix == ".zst":
        import pyarrow  # type: ignore[import-untyped]

        return bytes(pyarrow.input_stream(file, compression="zstd").read())
    unpack = {".xz": lzma.decompress, ".gz": gzip.decompress}.get(file.suffix)
    return unpack(file.read_bytes()) if unpack else file.read_bytes()


def _cpio(files: Mapping[str, bytes]) -> Iterator[bytes]:
    """Yield a cpio archive of these files in the "newc" form, with an empty directory `new`."""
    entries = [(name, stat.S_IFREG, content) for name, content in files.items()]
    entries += [("new", stat.S_IFDIR, b""), ("TRAILER!!!", 0, b"")]
    for inode, (name, kind, content) in enumerate(entries, 1):
        fields = inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0
        header = ("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()
        yield from (part + bytes(-len(part) % 4) for part in (header, content))
