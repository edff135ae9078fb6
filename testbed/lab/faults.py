"""Carrying out the plan's changes while the traffic runs. `lab.experiment` sets this up.

A failed link loses everything at once, but its switches go on sending into it. After the detection
delay they declare the port down, and Open vSwitch reports that to the controller. When the
controller has rerouted, each host learns which of its planes still lead to which peer.

A new policy reaches the queues at once, and the switches' rules as soon as the controller can.

A change at time zero is the state from the start. It is made, detected and routed around before
any job sends.
"""

import select
from collections.abc import Callable, Sequence
from functools import partial

from controllers.network import End
from testbed.contract.plan import Plan
from testbed.contract.ports import HOST_ROLES
from testbed.contract.reachability import Reachability
from testbed.contract.records import ChangeRecord, Tally
from testbed.lab.controller import REFRESH_NS
from testbed.lab.jobs.base import RunningJob
from testbed.lab.loop import Loop
from testbed.lab.network import LabNetwork
from testbed.lab.nic.connections import Connections
from testbed.lab.queues.links import Links
from testbed.lab.recovery import Recovery, tallies
from testbed.lab.services import OpenVSwitch
from testbed.linux import ip

SETTLING_NS = 2 * 10**9
"""The time that the network is given to take on a change at time zero."""


class Faults:
    """The link faults and changes of policy of one run, and the record of what followed each."""

    def __init__(
        self,
        plan: Plan,
        loop: Loop,
        network: LabNetwork,
        links: Links,
        connections: Connections,
        jobs: Sequence[RunningJob],
        ovs: OpenVSwitch,
        before_rerouting: Callable[[], None],
    ) -> None:
        self._plan, self._loop, self._network, self._links = plan, loop, network, links
        self._carriers, self._jobs = connections.carriers, jobs
        self._ovs, self._before_rerouting = ovs, before_rerouting
        self._recoveries = [Recovery(plan, loop, connections.carriers, jobs) for _ in plan.changes]
        self._cut: set[int] = set()
        self._last_flip: dict[int, int] = {}  # by port, the change that last cut or mended it
        self._declared_down: set[End] = set()
        self._awaiting_routes: list[Recovery] = []
        self._policy = 0
        self._blocked = set(filter(Reachability(plan).blocks, plan.streams))
        self._stranded = {stream.number for stream in self._blocked}
        self.warm: dict[str, Tally] = {}
        self.unreachable: dict[str, list[int]] = {}
        """The ids of the connections that had no route when their job ended, by job name."""
        self.isolated: set[str] = set()
        """The jobs that had a connection between domains when they ended."""
        for job in jobs:
            job.on_end.append(partial(self._note_unreachable, job))
        if not plan.changes:
            return
        self._controller = network.controllers[0]
        loop.watch(self._controller.control, select.EPOLLIN, self._on_controller_message)
        loop.at(plan.warmup, self._note_warm)
        for number, change in enumerate(plan.changes):
            time = change.time or -SETTLING_NS - max(job.lead_in for job in plan.jobs)
            loop.at(time, partial(self._apply, number, time))
            if change.policy and not plan.scale.exact_clock:
                loop.at(time - REFRESH_NS // 2, partial(self._controller.order, "refresh"))

    @property
    def records(self) -> list[ChangeRecord]:
        """The record of rerouting and recovery for each of the plan's changes, in order."""
        return [recovery.record for recovery in self._recoveries]

    def _note_warm(self) -> None:
        self.warm = tallies(self._loop, self._jobs)

    def _note_unreachable(self, job: RunningJob) -> None:
        self.unreachable[job.name] = [
            id
            for id in job.channels
            if any(s.number in self._stranded for s in self._plan.connections[id].all_streams)
        ]
        if any(self._plan.connections[id].streams[0] in self._blocked for id in job.channels):
            self.isolated.add(job.name)

    def _apply(self, number: int, time: int) -> None:
        if all(job.end is not None for job in self._jobs):
            return
        change, flipped = self._plan.changes[number], []
        for index, condition in change.conditions.items():
            self._links.apply(index, condition)
            if condition.up == (index in self._cut):
                self._cut ^= {index}
                self._last_flip[index] = number
                flipped.append(index)
        self._recoveries[number].begin()
        for stream in self._plan.streams:
            if timeouts := stream.transport.later_timeouts:
                self._carriers[stream.number].set_timeout(timeouts[number])
        if change.policy:
            self._before_rerouting()
            self._purge_flow_cache()  # so that the old rules get the counts that are theirs
            self._policy = change.policy
            self._links.enforce(self._plan.configs[change.policy])
            self._links.groups.expect(self._policy, self._declared_down)
            self._controller.order({"policy": change.policy})
            if not flipped:
                self._awaiting_routes.append(self._recoveries[number])
        if flipped:
            detected = time + (self._plan.detection if change.time else 0)
            self._loop.at(detected, partial(self._detect, number, flipped))

    def _detect(self, number: int, flipped: list[int]) -> None:
        """Declare the flipped ports down or up. One that has flipped back goes unnoticed."""
        news: dict[End, bool] = {}
        for index in flipped:
            port, up = self._plan.ports[index], index not in self._cut
            end, lasted = (port.node, port.number), self._last_flip[index] == number
            if lasted and port.role not in HOST_ROLES and up == (end in self._declared_down):
                news[end] = up
        if not news:
            self._recoveries[number].watch(self._stranded)
            return
        self._before_rerouting()
        self._declared_down ^= news.keys()
        self._links.groups.expect(self._policy, self._declared_down)
        self._awaiting_routes.append(self._recoveries[number])
        for (switch, port_number), up in news.items():
            interface = self._network[switch].intfs[port_number].index
            ip.set_running(self._network.netlink, interface, up)

    def _on_controller_message(self) -> None:
        for news in self._controller.messages():
            down = {(switch, port) for switch, port in news["down"]}
            if (down, news["policy"]) == (self._declared_down, self._policy):  # it has heard all
                self._on_rerouted()

    def _purge_flow_cache(self) -> None:
        """Left alone, Open vSwitch takes up to 5 ms to bring its cache into line with its rules.

        A switch chip has no such cache. With an exact clock, emptying and refilling it takes no
        time. With any other, dilation hides the delay.
        """
        if self._plan.scale.exact_clock:
            self._ovs.purge_flow_cache()

    def _on_rerouted(self) -> None:
        self._purge_flow_cache()
        reach = Reachability(self._plan, self._policy, self._declared_down)
        self._blocked = set(filter(reach.blocks, self._plan.streams))
        for stream in self._plan.streams:
            usable = reach.usable_ports(stream)
            self._carriers[stream.number].route(usable)
            works = usable.data and usable.replies and stream not in self._blocked
            (self._stranded.discard if works else self._stranded.add)(stream.number)
        for job in self._jobs if self._loop.now < 0 else ():
            own = (s for id in job.channels for s in self._plan.connections[id].all_streams)
            job.starts_cut_off = any(stream.number in self._stranded for stream in own)
        while self._awaiting_routes:
            recovery = self._awaiting_routes.pop(0)
            recovery.record.rerouted = self._loop.now
            recovery.watch(self._stranded)
