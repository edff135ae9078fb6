"""One run of the traffic over a network that is already up."""

import time
from collections.abc import Sequence
from pathlib import Path

from testbed import records
from testbed.errors import RunError
from testbed.lab import marking
from testbed.lab.audit import Audit
from testbed.lab.capture import Capture
from testbed.lab.links import Links
from testbed.lab.network import Network
from testbed.lab.probes import Sampler, Series
from testbed.lab.services import OpenVSwitch
from testbed.plan.model import Plan
from testbed.plan.scale import frame_time
from testbed.progress import Progress
from testbed.records import FlowRecord, JobRecord, PortCounters, Records
from testbed.traffic import jobs as workloads
from testbed.traffic.driver.connections import Connections
from testbed.traffic.driver.loop import Loop
from testbed.traffic.driver.nic import SPARE_FRAMES
from testbed.traffic.jobs import Job

_WARMING_ROUNDS = 10
_DRAINING_ROUNDS = 100
_MOST_OVERSLEEP = 0.001  # of the run

# Kernel timers round to the tick, and distant ones to powers of eight ticks. Starting on a
# multiple of 8^4 of them makes that rounding the same however long the set-up took.
_START_GRID_NS = 8**4 * 10**6


class Experiment:
    def __init__(
        self, plan: Plan, network: Network, ovs: OpenVSwitch, directory: Path, progress: Progress
    ) -> None:
        self._plan, self._network, self._ovs = plan, network, ovs
        self._directory, self._progress = directory, progress
        self._links = Links(plan, network)
        self._connections = Connections(plan, network.driver_hosts())
        self._at_warmup: list[PortCounters] | None = None

    def run(self) -> Records:
        plan, links, work = self._plan, self._links, self._directory / records.WORK
        self._progress("Warming the paths", None)
        queues_in_use = self._warm()

        loop = self._loop()
        rtts = Series(work / "rtts")
        channels = self._connections.open(loop, rtts.add)
        links.start_losing()
        if altered := links.altered():
            raise RunError(
                f"The kernel did not take the settings of {self._label(altered[0].node)}."
            )
        jobs = workloads.schedule(plan, loop, channels)
        sampler = Sampler(plan, loop, links, queues_in_use, jobs, work, self._report)
        captures = {
            dci: Capture(plan, self._network, loop, dci, self._directory / f"{dci}.pcap")
            for dci in plan.capture
        }
        audit = Audit(self._network, self._ovs)
        self._zero = links.counters()
        loop.at(plan.warmup, self._note_warmup)
        if time.monotonic_ns() > loop.origin:
            raise RunError("Opening the connections took longer than it was given.")

        self._report(0)
        loop.run_until(lambda: all(job.end is not None for job in jobs))
        at_end, at_warmup, overslept = self._counters(), self._at_warmup, loop.overslept
        end = max(job.end or 0 for job in jobs)
        self._progress("Accounting for every packet", None)
        flows = {
            id: FlowRecord(last.time, last.delivered_bytes, last.completed, *channels[id].counts())
            for job in jobs
            for id, last in job.endings.items()
        }
        drained = self._drain(loop)
        warnings = [
            f"{dci}.pcap lacks {missing} frames."
            for dci, capture in captures.items()
            if (missing := capture.close())
        ]
        distortions = self._distortions(jobs, overslept / max(end, 1))
        distortions += audit.distortions()
        distortions += (
            f"the queues of {self._label(p.node)} were changed" for p in links.altered()
        )
        sampler.close()
        rtts.close()
        return Records(
            end=end,
            jobs={job.name: self._job_record(job) for job in jobs},
            flows=flows,
            at_warmup=at_warmup,
            at_end=at_end,
            drained=drained,
            sample_interval=sampler.interval,
            versions={},
            warnings=warnings + self._marking_caveats(at_end),
            distortions=list(dict.fromkeys(distortions)),
        )

    def _warm(self) -> list[tuple[int, int]]:
        """Fill the switches' flow caches. Returns the switch queues that the traffic will use."""
        self._ovs.lift_flow_limit()
        for _ in range(_WARMING_ROUNDS):
            lookups, self._zero = self._ovs.lookups(), self._links.counters()
            sent = self._connections.probe()
            ports = list(zip(self._plan.ports, self._counters(), strict=True))
            arrived = sum(
                counters.delivered for port, counters in ports if not self._is_switch(port.peer)
            )
            if arrived == sent and self._ovs.lookups() == lookups:
                return [
                    (index, queue)
                    for index, (port, counters) in enumerate(ports)
                    for queue, used in enumerate(counters.queues)
                    if used.packets and port.role != "nic"
                ]
        raise RunError(f"The switches did not settle: {arrived} of {sent} test packets arrived.")

    def _loop(self) -> Loop:
        plan = self._plan
        # Room for the handshakes, and for the clock reads of the calls that open everything.
        lead = (
            3 * self._connections.longest_rtt + 10**9 + 10**6 * len(plan.ports + plan.connections)
        )
        origin = -(-(time.monotonic_ns() + lead) // _START_GRID_NS) * _START_GRID_NS
        time.sleep(max(0, origin - lead - time.monotonic_ns()) / 1e9)
        fastest = max(port.rate for port in plan.ports if port.role == "nic")
        return Loop(origin, tolerance=SPARE_FRAMES * frame_time(plan.frame_bytes, fastest))

    def _report(self, fraction: float) -> None:
        self._progress(records.TRAFFIC_STAGE, fraction)

    def _counters(self) -> list[PortCounters]:
        return [
            now.since(zero) for now, zero in zip(self._links.counters(), self._zero, strict=True)
        ]

    def _note_warmup(self) -> None:
        self._at_warmup = self._counters()

    def _drain(self, loop: Loop) -> list[PortCounters]:
        """Only a still network can be counted exactly."""
        for _ in range(_DRAINING_ROUNDS):
            loop.run_for(self._connections.longest_rtt)
            counters = self._counters()
            if not any(port.in_flight for port in counters) and counters == self._counters():
                break
        return counters

    def _distortions(self, jobs: Sequence[Job], overslept: float) -> list[str]:
        found = [
            f"{job.name}: {distortion}"
            for job in jobs
            for channel in job.channels.values()
            if (distortion := channel.distortion())
        ]
        if lost := self._connections.lost_frames():
            found.append(f"the NICs' rings had no room for {lost} frames")
        if overslept > _MOST_OVERSLEEP:
            found.append(f"the senders were behind the clock for {overslept:.1%} of the run")
        return found

    def _marking_caveats(self, counters: Sequence[PortCounters]) -> list[str]:
        caveats = (
            f"In class '{queue.name}', {caveat}."
            for port, counted in zip(self._plan.ports, counters, strict=True)
            for queue, used in zip(port.queues, counted.queues, strict=True)
            if queue.marking and used.marks
            if (caveat := marking.caveat(queue.marking, self._plan.frame_bytes))
        )
        return list(dict.fromkeys(caveats))

    def _job_record(self, job: Job) -> JobRecord:
        failure = None
        if job.failure:
            id, failure = job.failure
            if id is not None:
                ends = self._plan.connections[id].source, self._plan.connections[id].destination
                failure = "{} could not reach {}: ".format(*map(self._label, ends)) + failure
        return JobRecord(job.end or 0, job.iterations, failure)

    def _label(self, node: str) -> str:
        return str(self._plan.fabric.nodeInfo(node)["label"])

    def _is_switch(self, node: str) -> bool:
        return bool(self._plan.fabric.isSwitch(node))
