"""Looking for packets that the emulator, and not the scenario, lost or held up.

`lab.experiment` reports what it finds as the run's distortions.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.lab.network import LabNetwork
from testbed.lab.services import OpenVSwitch
from testbed.linux.datapath import Lookups

_SLOW_PATH = "{} packets took Open vSwitch's slow path"
_TAINTS = Path("/proc/sys/kernel/tainted")
_FAULT_TAINTS = 1 << 5 | 1 << 7 | 1 << 9  # bad memory, an oops, a warning
_TCP_FAULTS = (
    "TCPBacklogDrop",
    "TCPRcvQDrop",
    "TCPOFODrop",
    "TCPZeroWindowDrop",
    "OfoPruned",
    "RcvPruned",
    "TCPMemoryPressures",
)


class Audit:
    """A comparison of the kernel's fault counters with their values when the audit began."""

    def __init__(self, network: LabNetwork, ovs: OpenVSwitch, programs: bool) -> None:
        """Read the counters. With `programs`, excuse one flow cache miss for each new flow.

        Users' programs pick their own ports, so their flows cannot be cached ahead of time.
        """
        self._network, self._ovs = network, ovs
        self._flows = ovs.lookups().flows if programs else None
        self._before = self._read()
        self._excused: dict[str, int] = {}

    def expect_new_paths(self) -> None:
        """Excuse all flow cache misses from now on, because they are part of rerouting."""
        self._excused = self._excused or {_SLOW_PATH: self._missed(self._ovs.lookups())}

    def distortions(self) -> Iterator[str]:
        """Describe each fault counter that has risen since the audit began."""
        for description, count in (self._read() | self._excused).items():
            if count > self._before[description]:
                yield description.format(count - self._before[description])

    def first_packets(self) -> int:
        """Count the flow cache misses that were excused as the first packets of programs' flows."""
        return 0 if self._flows is None else max(self._ovs.lookups().flows - self._flows, 0)

    def _missed(self, lookups: Lookups) -> int:
        return lookups.missed - (0 if self._flows is None else lookups.flows)

    def _read(self) -> dict[str, int]:
        lookups = self._ovs.lookups()
        softnet = Path("/proc/net/softnet_stat").read_text().splitlines()
        tcp = [self._tcp_counters(host) for host in range(len(self._network.hosts))]
        return {
            _SLOW_PATH: self._missed(lookups),
            "Open vSwitch lost {} packets on its slow path": lookups.lost,
            "the kernel's receive backlog dropped {} packets": sum(
                int(line.split()[1], 16) for line in softnet
            ),
            "the kernel reported a fault of its own": int(_TAINTS.read_text()) & _FAULT_TAINTS,
            "TCP sockets ran short of memory {} times": _total(tcp, _TCP_FAULTS),
        }

    def _tcp_counters(self, host: int) -> dict[str, str]:
        with self._network.hosts[host].namespace.entered():
            names, values = Path("/proc/thread-self/net/netstat").read_text().splitlines()[:2]
        return dict(zip(names.split(), values.split(), strict=True))


def _total(hosts: Sequence[dict[str, str]], names: Sequence[str]) -> int:
    return sum(int(counters[name]) for counters in hosts for name in names)
