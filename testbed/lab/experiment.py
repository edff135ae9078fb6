"""One run of the traffic over a network that is already up. `lab.main` calls this."""

import copy
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from testbed.contract import records
from testbed.contract.jobs import CommandJob, RankedCommandJob
from testbed.contract.plan import Plan
from testbed.contract.records import FlowRecord, JobRecord, PortCounters, Records
from testbed.lab import paths, scheduling
from testbed.lab.audit import Audit
from testbed.lab.capture import Capture
from testbed.lab.controller import REFRESH_NS
from testbed.lab.faults import SETTLING_NS, Faults
from testbed.lab.jobs.base import RunningJob
from testbed.lab.journal import Journal
from testbed.lab.loop import Loop
from testbed.lab.memory import keep_in_blocks
from testbed.lab.network import LabNetwork
from testbed.lab.nic.connections import Connections
from testbed.lab.nic.roce_nic import SPARE_FRAMES
from testbed.lab.programs.commands import Commands
from testbed.lab.queues import marking
from testbed.lab.queues.backend import Backend
from testbed.lab.queues.links import Links
from testbed.lab.sampler import Sampler
from testbed.lab.series import open_all
from testbed.lab.services import OpenVSwitch
from testbed.support.errors import RunError
from testbed.support.progress import Progress

_WARMING_ROUNDS = 10
_DRAINING_ROUNDS = 1000
_MOST_OVERSLEEP = 0.001  # of the run
_WAKING_NS = 10**8
"""How long before the first job the lab stops idling, and reports that the traffic has begun."""

# Kernel timers round to the tick, and distant ones to powers of eight ticks. Starting on a
# multiple of 8^4 of them makes that rounding the same however long the set-up took.
_START_GRID_NS = 8**4 * 10**6


class Experiment:
    """The queues, connections and commands of one run, and the order of its stages."""

    def __init__(
        self,
        plan: Plan,
        network: LabNetwork,
        ovs: OpenVSwitch,
        backend: Backend,
        directory: Path,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._plan, self._network, self._ovs = plan, network, ovs
        self._directory, self._progress = directory, progress
        self._backend, self._links = backend, Links(plan, network, backend)
        self._connections = Connections(plan, network.nic_hosts())
        self._commands = Commands(plan, network, directory, scratch)
        self._lead_in: int = max(job.lead_in for job in plan.jobs)
        if plan.changes and not plan.changes[0].time:
            self._lead_in += SETTLING_NS + REFRESH_NS
        self._at_warmup: list[PortCounters] | None = None

    def run(self) -> Records:
        """Warm the paths, run every job to its end, drain the network, and give the records."""
        plan, links, work = self._plan, self._links, self._directory / records.WORK
        self._progress("Warming the paths", None)
        queues_in_use = self._warm()
        self._ovs.enlarge_mask_cache()
        routes = paths.find(plan, self._ovs)

        loop = self._loop()
        logs = open_all(work)
        journal = Journal(lambda: loop.now, logs["causes"].add, logs["departures"].add)
        channels = self._connections.open(loop, logs, journal)
        links.start_losing()
        if altered := links.altered():
            raise RunError(f"The kernel did not take the settings of {altered[0].label}.")
        programs: scheduling.Starters = {
            CommandJob: partial(self._commands.job, loop),
            RankedCommandJob: partial(self._commands.on_ranks, loop),
        }
        tasks, requests = logs["tasks"].add, logs["requests"].add
        keep_in_blocks(work)
        jobs = scheduling.schedule(plan, loop, channels, tasks, requests, journal, programs)
        sampler = Sampler(plan, loop, self._backend, queues_in_use, jobs, logs, self._report)
        captures = {
            dci: Capture(plan, self._network, loop, dci, self._directory / f"{dci}.pcap")
            for dci in plan.capture
        }
        audit = Audit(self._network, self._ovs, programs=bool(plan.commands))
        faults = Faults(
            plan,
            loop,
            self._network,
            links,
            self._connections,
            jobs,
            self._ovs,
            audit.expect_new_paths,
        )
        controller = self._network.controllers[0]
        rules_at_zero, self._zero = controller.counts(), links.counters()
        loop.at(plan.warmup, self._note_warmup)
        loop.at(max(plan.warmup, min(job.start for job in jobs)), self._forget_depths)
        if (spare := loop.origin - self._lead_in - time.monotonic_ns()) < 0:
            raise RunError("Opening the connections took longer than it was given.")
        time.sleep(max(0, spare - _WAKING_NS) / 1e9)

        self._report(0)
        loop.run_until(lambda: all(job.end is not None for job in jobs))
        at_end, at_warmup, overslept = self._counters(), self._at_warmup, loop.overslept
        logs["queue_depths"].add_packed(self._backend.take_depths())
        sampler.finish()
        end = max(job.end or 0 for job in jobs)
        self._progress("Accounting for every packet", None)
        flows = {
            id: FlowRecord(last.time, last.delivered_bytes, last.completed, *channels[id].counts())
            for job in jobs
            for id, last in job.endings.items()
        }
        changes = copy.deepcopy(faults.records)
        self._commands.finish(loop)
        drained, still = self._drain(loop)
        rules = controller.counts().since(rules_at_zero)
        warnings = [
            f"{dci}.pcap lacks {missing} frames."
            for dci, capture in captures.items()
            if (missing := capture.close())
        ]
        if first := audit.first_packets():
            warnings.append(
                f"The first packet of a new flow took Open vSwitch's slow path {first} times, "
                "which makes that packet late."
            )
        distortions = self._distortions(jobs, overslept / max(end, 1) if plan.streams else 0)
        distortions += self._commands.distortions()
        distortions += [*audit.distortions(), *self._backend.faults()]
        distortions += (f"the queues of {port.label} were changed" for port in links.altered())
        self._connections.nics.flush_logs()
        for series in logs.values():
            series.close()
        return Records(
            end=end,
            jobs={
                job.name: JobRecord(
                    job.end or 0,
                    job.iterations,
                    job.last_events,
                    job.failure,
                    faults.unreachable.get(job.name, []),
                    job.name in faults.isolated,
                    job.exit_status,
                )
                for job in jobs
            },
            flows=flows,
            warm=faults.warm,
            changes=changes,
            routes=routes,
            at_warmup=at_warmup,
            at_end=at_end,
            drained=drained,
            still=still,
            rules=rules,
            backend=self._backend.name,
            nic_backend=plan.nic_backend,
            sample_interval=sampler.interval,
            versions={},
            warnings=warnings + self._marking_caveats(at_end),
            distortions=list(dict.fromkeys(distortions)),
        )

    def _warm(self) -> list[tuple[int, int]]:
        """Fill the switches' flow caches. Returns the switch queues that the traffic will use."""
        self._ovs.enlarge_flow_cache()
        self._commands.warm(self._connections.longest_rtt)
        hosts = set(self._plan.fabric.hosts())
        for _ in range(_WARMING_ROUNDS):
            lookups, self._zero = self._ovs.lookups(), self._links.counters()
            self._links.groups.restart(floods=True)
            sent = self._connections.probe()
            self._links.groups.restart(floods=False)
            ports = list(zip(self._plan.ports, self._counters(), strict=True))
            arrived = sum(counters.delivered for port, counters in ports if port.peer in hosts)
            all_came = arrived >= sent if self._plan.adaptation else arrived == sent
            if all_came and self._ovs.lookups() == lookups:
                used = {
                    (index, number): queue.name
                    for index, (port, counters) in enumerate(ports)
                    for number, queue in enumerate(port.queues)
                    if counters.queues[number].packets and queue.limit
                }
                if self._plan.commands:
                    return self._queues_of_classes(
                        {q.name for port, _ in ports for q in port.queues}
                    )
                return (
                    self._queues_of_classes(set(used.values()))
                    if self._plan.changes
                    else list(used)
                )
        raise RunError(f"The switches did not settle: {arrived} of {sent} test packets arrived.")

    def _queues_of_classes(self, classes: set[str]) -> list[tuple[int, int]]:
        """List these classes' finite queues on every port: after a failure, any may be used."""
        return [
            (index, number)
            for index, port in enumerate(self._plan.ports)
            for number, queue in enumerate(port.queues)
            if queue.limit and queue.name in classes
        ]

    def _loop(self) -> Loop:
        plan = self._plan
        # Room for the handshakes, and for opening everything on a clock where that takes time.
        lead = self._connections.time_to_open + 10**9 + self._lead_in
        lead += 10**6 * (len(plan.ports) + len(plan.streams))
        origin = -(-(time.monotonic_ns() + lead) // _START_GRID_NS) * _START_GRID_NS
        time.sleep(max(0, origin - lead - time.monotonic_ns()) / 1e9)
        return Loop(origin, tolerance=SPARE_FRAMES * plan.shortest_frame_time)

    def _report(self, fraction: float) -> None:
        self._progress(records.TRAFFIC_STAGE, fraction)

    def _counters(self) -> list[PortCounters]:
        return [
            now.since(zero) for now, zero in zip(self._links.counters(), self._zero, strict=True)
        ]

    def _note_warmup(self) -> None:
        self._at_warmup = self._counters()

    def _forget_depths(self) -> None:
        self._backend.take_depths()

    def _drain(self, loop: Loop) -> tuple[list[PortCounters], bool]:
        """Only a still network can be counted exactly. A deadlocked one is still, but not empty."""
        before = None
        for _ in range(_DRAINING_ROUNDS):
            loop.run_for(self._connections.longest_rtt)
            counters = self._counters()
            state = [(port.delivered, port.in_flight) for port in counters]
            if state == before:
                return counters, True
            before = state
        return counters, False

    def _distortions(self, jobs: Sequence[RunningJob], overslept: float) -> list[str]:
        found = [
            f"{job.name}: {distortion}"
            for job in jobs
            for channel in job.channels.values()
            if (distortion := channel.distortion())
        ]
        if lost := self._connections.nics.lost_entries():
            found.append(f"the NICs' rings had no room for {lost} entries")
        if overslept > _MOST_OVERSLEEP:
            found.append(
                f"the senders were behind the clock for {overslept:.1%} of the run "
                f"(try scale.dilation={4 * self._plan.scale.dilation:g})"
            )
        return found

    def _marking_caveats(self, counters: Sequence[PortCounters]) -> list[str]:
        caveats = (
            f"In class '{queue.name}', {caveat}."
            for port, counted in zip(self._plan.ports, counters, strict=True)
            for queue, used in zip(port.queues, counted.queues, strict=True)
            if queue.marking and used.marks and self._backend.name == "stock"
            if (caveat := marking.caveat(queue.marking, self._plan.frame_bytes))
        )
        return list(dict.fromkeys(caveats))
