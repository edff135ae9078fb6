"""The `qemu` engine: a stock kernel whose clock counts instructions. It needs no root.

`engines.choice` tries it when `uml` does not start.
"""

import contextlib
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed.contract import records
from testbed.contract.pace import Pace
from testbed.engines import initramfs, stock
from testbed.engines.base import MIB, Engine, Launch, which
from testbed.support.errors import RunError
from testbed.support.progress import Progress


class Machine(NamedTuple):
    """What QEMU needs for one processor architecture, and the Debian package that has it."""

    package: str
    options: tuple[str, ...]
    console: str
    second_port: str
    """The serial device for progress. It is instant, whereas using a file makes the clock leap."""


MACHINES = {
    "x86_64": Machine("qemu-system-x86", ("-machine", "pc", "-cpu", "max"), "ttyS0", "isa-serial"),
    "aarch64": Machine(
        "qemu-system-arm", ("-machine", "virt", "-cpu", "cortex-a72"), "ttyAMA0", "pci-serial"
    ),
}

_PACE = Pace(packet_s=150e-6, least_frame_s=500e-6)
"""The lab's pace on QEMU's clock, where an instruction takes a nanosecond."""


class Qemu(Engine):
    """The engine that boots a distribution's kernel in QEMU, with the host's files shared by 9p."""

    name = "qemu"
    sluggishness = 4
    patience_s = 10**6  # each wait for a file may skip to the next timer

    def __init__(self, progress: Progress) -> None:
        if platform.system() != "Linux" or platform.machine() not in MACHINES:
            raise RunError("The qemu engine needs Linux on x86-64 or arm64.")
        self._machine = MACHINES[platform.machine()]
        if not (program := which(f"qemu-system-{platform.machine()}")):
            raise RunError(
                f"QEMU is not installed. Have root run `apt-get install {self._machine.package}`."
            )
        super().__init__(progress)
        try:
            self._program, self._stock = program, stock.get(progress)
            self._initramfs = initramfs.get(self._stock, progress)
        except OSError as error:
            raise RunError(f"Cannot keep a kernel in {stock.cache_of()}: {error}") from error
        self.kernel = self._stock.release

    @property
    def pace(self) -> Pace:
        return _PACE

    def module(self, progress: Progress) -> Path:
        return stock.qdisc(self._stock, progress)

    @contextlib.contextmanager
    def _launch(self, directory: Path, memory: int, progress: Progress) -> Iterator[Launch]:
        boot = options(self._machine, self._stock.image, self._initramfs, memory)
        yield Launch([self._program, *boot])


def options(
    machine: Machine, image: Path, archive: Path, memory: int, root: str = "/"
) -> list[str]:
    """List QEMU's arguments for booting the kernel `image` with the initramfs `archive`.

    QEMU must start in the run's `work` directory. The run directory is named relative to that, so
    nothing in its path can be taken for an option.
    """
    shared = "local,security_model=none,multidevs=remap"
    line = f"console={machine.console} quiet panic=-1 ipv6.disable=1 nokaslr mitigations=off"
    return [
        *(*machine.options, "-m", f"{memory // MIB}M", "-accel", "tcg"),
        *("-icount", "shift=0,sleep=off", "-rtc", "clock=vm"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio"),
        *("-chardev", f"file,id=progress,append=on,path={records.PROGRESS}"),
        *("-device", f"{machine.second_port},chardev=progress"),
        *("-virtfs", f"{shared},path={root},mount_tag={initramfs.ROOT_TAG},readonly=on"),
        *("-virtfs", f"{shared},path=..,mount_tag={initramfs.RUN_TAG}"),
        *("-kernel", str(image), "-initrd", str(archive), "-append", line),
    ]
