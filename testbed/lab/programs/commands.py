"""A run's commands together: their hosts, their order of starting, and the checks on them.

`lab.experiment` calls this.
"""

import contextlib
import socket
import struct
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from testbed.contract import records
from testbed.contract.connections import Bond
from testbed.contract.jobs import CommandJob, RankedCommandJob
from testbed.contract.plan import Plan
from testbed.lab.jobs.base import Equipment
from testbed.lab.loop import Loop
from testbed.lab.network import LabNetwork
from testbed.lab.programs import hosts as programs
from testbed.lab.programs.command import GRACE_NS, RunningCommand
from testbed.lab.programs.ranks import RunningRanks
from testbed.linux import bpf, ring
from testbed.linux.bpf import Match
from testbed.linux.ring import Ring
from testbed.support.errors import RunError

_TCP, _UDP = (Match(23, 1, protocol) for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP))
_NO_DSCP = [bpf.OUTGOING, Match(15, 1, 0, 0xFC)]
_UNMARKED: list[bpf.FilterRule] = [
    *(([Match(port, 2, 0xC000, 0xC000)], 0) for port in (34, 36)),  # the lab's own streams
    ([_TCP, Match(47, 1, 4, 4)], 0),  # the kernel's resets
    ([*_NO_DSCP, _TCP], 1),
    ([*_NO_DSCP, _UDP], 1),
]
_IGNORED = {  # their checksums are wrong
    socket.IPPROTO_ICMP: struct.pack("!B7x", 8),
    socket.IPPROTO_TCP: struct.pack("!HH8xH6x", 9, 9, 0x5004),
    socket.IPPROTO_UDP: struct.pack("!4H", 9, 9, 8, 1),
}


class Commands:
    """The plan's commands, with the routes, ARP entries and environment that they need."""

    def __init__(self, plan: Plan, network: LabNetwork, directory: Path, scratch: Path) -> None:
        self._plan, self._network, self._directory = plan, network, directory
        self._jobs: list[RunningCommand] = []
        self._rings: dict[Bond, list[Ring]] = {}
        self._by_host: dict[Bond, list[CommandJob]] = defaultdict(list)
        for job in plan.commands:
            self._by_host[job.host].append(job)
        if not plan.commands:
            return
        self._environment = programs.environment(plan, directory, scratch)
        self._marker = _compile_marker(scratch) if any(j.dscp for j in plan.commands) else None
        bonds = plan.fabric.bonds
        for host in self._by_host:
            network.introduce((host, far) for far in bonds if far[1] == host[1] and far != host)
            network[host[0]].route(bonds[host][0].number, plan.mtu)
        for back in (True, False):  # a host's own command has the last word on its routes
            for job in plan.commands:
                for far, lane, transport in (peer for peer in job.peers if peer.bond != job.host):
                    assert transport.tcp
                    ends = bonds[job.host][lane.source], bonds[far][lane.destination]
                    network[(far if back else job.host)[0]].route(
                        ends[back].number, transport.tcp.mtu, ends[not back].address
                    )

    def warm(self, longest_rtt: int) -> None:
        """Fill the switches' flow caches wherever the route does not depend on TCP or UDP ports."""
        for job in self._plan.commands:
            for peer in (peer for peer in job.peers if peer.bond != job.host):
                ends = (job.host, peer.lane.source), (peer.bond, peer.lane.destination)
                for (near, _), (far, port) in (ends, ends[::-1]):
                    address = self._plan.fabric.bonds[far][port].address
                    for protocol, segment in _IGNORED.items():
                        with self._network[near[0]].namespace.entered():
                            raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol)
                        with raw:
                            raw.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, job.dscp << 2)
                            raw.sendto(segment, (address, 0))
                        time.sleep(0.001)
        if self._plan.commands:
            time.sleep(longest_rtt / 1e9 + 0.1)

    def job(self, loop: Loop, plan: CommandJob, equipment: Equipment) -> RunningCommand:
        """Prepare a command's host, and make its job.

        Call this only once the lab's own connections are open, since they change the hosts'
        settings.
        """
        host, neighbours = self._network[plan.host[0]], self._by_host[plan.host]
        if plan is neighbours[0]:
            settings = (peer.transport.tcp for job in neighbours for peer in job.peers)
            programs.prepare(host, max(s.window for s in settings if s))
            if all(job.dscp for job in neighbours):
                with host.namespace.entered():
                    self._rings[plan.host] = [
                        Ring(name, ring.ALL_PROTOCOLS, _UNMARKED, slots=1, keep=1)
                        for name in host.intfNames()
                    ]
        marking = {"LD_PRELOAD": str(self._marker), "FABRICLAB_DSCP": str(plan.dscp)}
        environment = self._environment | (marking if plan.dscp else {}) | dict(plan.variables)
        if plan.variables:  # or Gloo would tell its peers to find it at 127.0.0.1
            port = self._plan.fabric.bonds[plan.host][plan.peers[0].lane.source]
            interface = host.intfs[port.number].name
            environment |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"), interface)
        self._jobs.append(
            RunningCommand(
                plan, equipment, loop, host.namespace, environment, self._directory, self._may_start
            )
        )
        return self._jobs[-1]

    def on_ranks(self, loop: Loop, plan: RankedCommandJob, equipment: Equipment) -> RunningRanks:
        """Make the job of a command that runs once on each rank."""
        return RunningRanks(plan, equipment, [self.job(loop, m, equipment) for m in plan.members])

    def _may_start(self, job: RunningCommand) -> bool:
        """Servers go first, in the order listed, so that a client finds them listening."""
        servers = [other for other in self._jobs if not other.plan.timeout]
        ahead = servers if job.plan.timeout else servers[: servers.index(job)]
        return not any(other.start <= job.start and other.is_starting() for other in ahead)

    def finish(self, loop: Loop) -> None:
        """Give the programs, which have been told to stop, time to end. Then kill any left."""
        for _ in range(100):
            if not any(job.family.members() for job in self._jobs):
                return
            loop.run_for(GRACE_NS // 100)
        for job in self._jobs:
            job.kill()

    def distortions(self) -> Iterator[str]:
        """Describe any packets sent outside their class, and any interrupted program."""
        for host, rings in self._rings.items():
            if count := sum(len(list(each.drain())) + each.dropped() for each in rings):
                names = " or ".join(job.name for job in self._by_host[host])
                yield (
                    f"{names} sent {count} packets outside its class (a program that is linked "
                    "statically, or drops LD_PRELOAD, must set the DSCP itself)"
                )
        interrupted = (self._directory / records.WORK / records.STUCK).exists()
        if interrupted and not any(job.was_stuck for job in self._jobs):
            yield "a program that only computed was interrupted, because it held up the clock"


def _compile_marker(scratch: Path) -> Path:
    library, source = scratch / "dscp.so", Path(__file__).with_name("dscp.c")
    cause = "there is none"
    with contextlib.suppress(FileNotFoundError):
        command = ["gcc", "-shared", "-fPIC", "-o", str(library), str(source)]
        done = subprocess.run(command, capture_output=True, text=True)
        if not done.returncode:
            return library
        cause = f"it failed: {done.stderr.strip()}"
    raise RunError(f"Giving a command a class needs gcc, and {cause}.")
