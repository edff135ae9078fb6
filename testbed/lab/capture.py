"""Writing what crosses a DCI to a pcap file, as it leaves the queues, in production time.

`lab.experiment` starts a capture for each DCI that the plan names.
"""

import select
import struct
from pathlib import Path

from testbed.contract.frames import SHORTEST_FRAME_BYTES
from testbed.contract.plan import Plan
from testbed.contract.scale import frame_time
from testbed.lab.loop import Loop, Timer
from testbed.lab.network import LabNetwork
from testbed.linux import bpf, ring
from testbed.linux.ring import Ring

_SLOTS = 1024
_ONCE = select.EPOLLIN | select.EPOLLONESHOT
_NANOSECOND_PCAP, _ETHERNET = 0xA1B23C4D, 1


class Capture:
    """A packet capture of all of one DCI's ports, in both directions, into one file."""

    def __init__(self, plan: Plan, network: LabNetwork, loop: Loop, dci: str, path: Path) -> None:
        self._loop, self._scale = loop, plan.scale
        self._file = path.open("wb", buffering=2**20)
        self._file.write(struct.pack("IHHiIII", _NANOSECOND_PCAP, 2, 4, 0, 0, 65535, _ETHERNET))
        ports = [port for port in plan.ports if port.dci == dci]
        self._rings = [
            Ring(
                network[port.node].intfs[port.number].name,
                ring.ALL_PROTOCOLS,
                [([bpf.OUTGOING], plan.frame_bytes)],
                slots=_SLOTS,
                keep=plan.frame_bytes,
            )
            for port in ports
        ]
        self._time_to_fill = _SLOTS * frame_time(SHORTEST_FRAME_BYTES, ports[0].rate)
        self._timer = Timer(loop, self._on_time)
        for each in self._rings:
            loop.watch(each.socket, _ONCE, self._on_first_frame)

    def close(self) -> int:
        """Finish the file, and give the number of frames that it lacks."""
        self._write()
        self._file.close()
        return sum(each.dropped() for each in self._rings)

    def _on_first_frame(self) -> None:
        self._timer.set(min(self._timer.time, self._loop.now + self._time_to_fill // 2))

    def _on_time(self) -> None:
        self._write()
        for each in self._rings:
            self._loop.rewatch(each.socket, _ONCE)

    def _write(self) -> None:
        frames = [
            (stamp - self._loop.wall_origin, each.memory[offset : offset + size])
            for each in self._rings
            for stamp, offset, size in each.drain()
        ]
        for time, frame in sorted(frames, key=lambda entry: entry[0]):
            seconds = divmod(max(0, round(self._scale.to_seconds(time) * 1e9)), 10**9)
            self._file.write(struct.pack("4I", *seconds, len(frame), len(frame)) + frame)
