"""The NIC of our kernel module, as testbed/kernel/nic/abi.h defines and explains it.

`lab.nic.kernel_nic` creates queue pairs on it, posts work requests and reads completions.
"""

import enum
import fcntl
import mmap
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.linux import libc

LINE_RATE, ONE = 2**48, 2**32
"""The values that stand for the whole line rate, and for any other fraction of one."""
FINE = 2**16
"""The parts of a byte that windows are counted in."""
RECOVERIES = "go_back_n", "selective_repeat", "uet"
CONTROLS = "none", "dcqcn", "swift", "nscc"
BALANCES = "none", "oblivious", "reps"
RING_ROWS = 2**15
ADDRESS = struct.Struct("12s8sHHI")
"""The layout of `struct roce_address`: MACs, IP addresses, UDP source port, TOS and queue pair."""

_FILE = "/proc/fabric/nic"
_TEMPLATE_BYTES, _UET_TEMPLATE_BYTES, _UET_TEMPLATES = 74, 98, 3
_SETUP, _CREATE, _ROUTE, _DOORBELL = range(1, 5)
# Places in the shared memory, in 64-bit words
_NOW, _LOST_ROWS, _POSITIONS, _FIRST_ROWS = 0, 1, 2, 16
_ROW_WORDS = 3, 4, 3, 6
_ROWS_AT = [_FIRST_ROWS + RING_ROWS * sum(_ROW_WORDS[:ring]) for ring in range(5)]
_COMPLETION = struct.Struct("4q")

WRITE, STOP, TIMEOUT, WAKE_FROM = range(4)
"""The opcodes of work requests."""
ARRIVED, GAVE_UP, NO_MEMORY, REFUSED = range(4)
"""The outcomes in completions."""


class NicRing(enum.IntEnum):
    """The rings in the shared memory. The last two are logs."""

    REQUESTS = 0
    COMPLETIONS = 1
    RTTS = 2
    DEPARTURES = 3


_COMPLETIONS = int(NicRing.COMPLETIONS)  # an enum is slow, and this is used for every message


class Settings(NamedTuple):
    """The settings of a queue pair, which mirror `struct roce_settings`."""

    path_mtu: int
    ack_every: int
    window: int
    paths: int
    recovery: int
    control: int
    first_psn: int
    line_rate: int
    timeout: int
    longest_timeout: int
    retries: int
    give_up_after: int
    g: int = 0
    cnp_interval: int = 0
    cnps_per_port: int = 0
    cut_interval: int = 0
    alpha_timer: int = 0
    increase_timer: int = 0
    byte_counter: int = 0
    fast_recovery_steps: int = 0
    additive_increase: int = 0
    hyper_increase: int = 0
    min_rate: int = 0
    max_cut: int = 0
    clamp_target: int = 0
    reordering: int = 0
    balance: int = 0
    freeze: int = 0
    base_rtt: int = 0
    least_base_rtt: int = 0
    rerouted_base_rtt: int = 0
    site_rtt: int = 0
    target: int = 0
    grain: int = 0
    swift_packet: int = 0
    swift_gain: int = 0
    swift_range: int = 0
    swift_beta: int = 0
    swift_max_cut: int = 0
    nscc_gain: int = 0
    nscc_periodic_gain: int = 0
    nscc_fast_gain: int = 0
    reference_rtt: int = 0
    idle_delay: int = 0
    damping: int = 0


class Labels(NamedTuple):
    """What a queue pair's rows in the logs are filed under. A `flow` of -1 is not sampled."""

    stream: int
    flow: int
    sampled_from: int


class Status(NamedTuple):
    """The running totals of a queue pair, which mirror `struct nic_status`."""

    sent_bytes: int
    acknowledged_bytes: int
    delivered_bytes: int
    round_trip: int
    packets: int
    retransmits: int
    timeouts: int
    naks: int
    cnps: int
    trims: int


class NicDevice:
    """The open NIC. Polling it rings the doorbell, and closing it destroys its queue pairs."""

    def __init__(
        self, queue_pairs: int, origin: int, templates: Sequence[bytes], uet: Sequence[bytes] = ()
    ) -> None:
        """Set the NIC up. Times count from `origin`, and `templates` are in order of opcode.

        `uet` has Ultra Ethernet's, if any queue pair is to speak it.
        """
        self._file = os.open(_FILE, os.O_RDWR)
        frames = b"".join(template.ljust(_TEMPLATE_BYTES, b"\0") for template in templates)
        frames += b"".join(
            t.ljust(_UET_TEMPLATE_BYTES, b"\0") for t in uet or [b""] * _UET_TEMPLATES
        )
        self._call(_SETUP, struct.pack(f"2q{len(frames)}s0q", queue_pairs, origin, frames))
        self._memory = mmap.mmap(self._file, 8 * (_ROWS_AT[-1] + queue_pairs * len(Status._fields)))
        self.words = memoryview(self._memory).cast("q")

    def fileno(self) -> int:
        return self._file

    def close(self) -> None:
        self.words.release()
        self._memory.close()
        os.close(self._file)

    def create(
        self,
        index: int,
        labels: Labels,
        settings: Settings,
        paths: Sequence[bytes],
        replies: bytes,
        cnps: bytes,
    ) -> None:
        """Create a queue pair. The last three arguments hold addresses, packed by `ADDRESS`."""
        listed = bytearray(b"".join(paths))
        numbers = index, *labels, libc.address_of(listed), *settings
        self._call(_CREATE, struct.pack(f"{len(numbers)}q", *numbers) + replies + cnps)

    def route(
        self, index: int, routed: bool, reply_port: int, cnp_port: int, ports: Sequence[int]
    ) -> None:
        """Give a queue pair its ports, by their ids: one for each path, or 0 for an unused one."""
        listed = bytearray(struct.pack(f"{len(ports)}Q", *ports))
        self._call(
            _ROUTE, struct.pack("5q", index, routed, reply_port, cnp_port, libc.address_of(listed))
        )

    def post(self, opcode: int, index: int, value: int) -> None:
        """Post a work request. The NIC takes it at the next poll or doorbell."""
        words = self.words
        written = words[_POSITIONS]
        if written - words[_POSITIONS + 1] == RING_ROWS:
            self.ring_doorbell()
        at = _FIRST_ROWS + written % RING_ROWS * 3
        words[at] = opcode
        words[at + 1] = index
        words[at + 2] = value
        words[_POSITIONS] = written + 1

    def ring_doorbell(self) -> None:
        """Have the NIC take the work requests now."""
        fcntl.ioctl(self._file, ord("F") << 8 | _DOORBELL)

    def now(self) -> int:
        """Give the time of the last poll or doorbell, without a system call."""
        return self.words[_NOW]

    def completions(self) -> Iterator[tuple[int, int, int, int]]:
        """Take the new completions: each one's time, queue pair, outcome and value."""
        return _COMPLETION.iter_unpack(self.take(_COMPLETIONS))

    def take(self, ring: int) -> bytes:
        """Take all the unread rows of a ring."""
        words, at = self.words, _POSITIONS + 2 * ring
        written, read = words[at], words[at + 1]
        start, size = 8 * _ROWS_AT[ring], 8 * _ROW_WORDS[ring]
        first = read % RING_ROWS
        end = first + written - read
        rows = self._memory[start + first * size : start + min(end, RING_ROWS) * size]
        if end > RING_ROWS:
            rows += self._memory[start : start + (end - RING_ROWS) * size]
        words[at + 1] = written
        return rows

    def has_full_logs(self) -> bool:
        """Tell whether the log of round trips or that of departures is half full."""
        words = self.words
        return words[6] - words[7] > RING_ROWS // 2 or words[8] - words[9] > RING_ROWS // 2

    def status(self, index: int) -> Status:
        at = _ROWS_AT[-1] + index * len(Status._fields)
        return Status._make(self.words[at : at + len(Status._fields)])

    def lost_rows(self) -> int:
        """Count the completions and the rows of logs that found their ring full."""
        return self.words[_LOST_ROWS]

    def _call(self, number: int, request: bytes) -> None:
        fcntl.ioctl(self._file, 1 << 30 | len(request) << 16 | ord("F") << 8 | number, request)
