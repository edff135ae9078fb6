"""Tells what the network was like at any moment of a run: routes, rates and broken links.

`diagnosis.summary` makes one `History`, and the rest of `diagnosis` asks it.
"""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterable

from testbed.contract.connections import Connection
from testbed.contract.plan import Plan
from testbed.contract.ports import Condition, Port
from testbed.contract.records import Records, Route


class History:
    """The routes, policies and link conditions of a run, to be looked up by time."""

    def __init__(self, plan: Plan, records: Records) -> None:
        self.plan, self._routes = plan, records.routes
        self.timeouts = {id: flow.timeouts for id, flow in records.flows.items() if flow.timeouts}
        """The number of timeouts of each connection that had any."""
        self.jobs = {job.name: job for job in plan.jobs}
        self._ends = {name: record.end for name, record in records.jobs.items()}
        self.streams = {s.number: (c, s) for c in plan.connections for s in c.all_streams}
        self.between: dict[tuple[str, tuple[int, int]], list[Connection]] = defaultdict(list)
        """A job's connections of data that leave a server, by the job and their two ranks."""
        for each in plan.connections:
            if each.ranks and each.sender and not each.for_credits:
                self.between[each.workload, each.ranks].append(each)
        changes = list(enumerate(zip(plan.changes, records.changes, strict=True)))
        self._changes = [(n, change) for n, (change, record) in changes if record.happened]
        self.routings = [(0, 0)]
        """When each set of routes came into use, and its index in the records."""
        self.routings += [(r.rerouted, n + 1) for n, (_, r) in changes if r.rerouted is not None]
        if self.routings[1:] and self.routings[1][0] < 0:  # a change at time zero
            self.routings[:2] = [(0, 1)]
        self.streams_on = functools.cache(self._streams_on)

    def running(self, job: str, spans: Iterable[tuple[int, int]]) -> int:
        """Give how much of these spans of time lay between a job's start and its end."""
        first, last = self.jobs[job].start, self._ends[job]
        return sum(max(min(end, last) - max(start, first), 0) for start, end in spans)

    def routing(self, time: int) -> int:
        """Give the index in the records of the set of routes that was in use at this time."""
        place = bisect.bisect(self.routings, time, key=lambda each: each[0])
        return self.routings[max(place - 1, 0)][1]

    def route(self, stream: int, routing: int) -> Route:
        """Give a stream's route in one set of routes, or its first if it had no way through."""
        route = self._routes[routing][stream]
        return route if route.shares else self._routes[0][stream]

    def propagation(self, route: Route) -> float:
        """Give a route's one-way propagation delay.

        A DCI counts with its longest circuit, since sprayed packets are all in only when those on
        that one are.
        """
        inside, between = 0.0, defaultdict[str, float](float)
        for index, share in route.shares.items():
            if wire := (port := self.plan.ports[index]).wire:
                if port.dci:
                    between[port.dci] = max(between[port.dci], wire.delay + wire.jitter / 2)
                else:
                    inside += share * wire.delay
        return inside + sum(between.values())

    def port(self, index: int, time: int) -> Port:
        """Give a port as the policy in force at this time configured it."""
        policy = max((c.policy or 0 for _, c in self._changes if c.time <= time), default=0)
        return self.plan.configs[policy].ports[index]

    def rate(self, index: int, queue: int, time: int) -> float:
        """Give the highest rate that a class could get on a port at this time."""
        port, impaired = self.port(index, time), self.impairment(index, time, time)
        buckets = (port.shaper, port.wire and port.wire.policer)
        limits = [bucket.rate for bucket in buckets if bucket]
        limits += filter(None, [port.queues[own_queue(port, queue)].cap])
        return min([impaired[1].rate if impaired else port.rate, *limits])

    def impairment(self, index: int, start: int, end: int) -> tuple[int, Condition] | None:
        """Find the first change that had a port down, slowed or lossier between two times.

        Gives the change's number and the port's condition under it.
        """
        port = self.plan.ports[index]
        own = [(n, c.time, c.conditions[index]) for n, c in self._changes if index in c.conditions]
        for place, (number, time, now) in enumerate(own):
            lasted = place + 1 == len(own) or own[place + 1][1] > start
            worse = not now.up or now.rate < port.rate or (port.wire and now.loss > port.wire.loss)
            if time <= end and lasted and worse:
                return number, now
        return None

    def displacing_change(self, index: int, time: int) -> tuple[int, float] | None:
        """Find the failure that moved more traffic on to a port, and that traffic's share of it."""
        before, now = (dict(self.streams_on(r)[index]) for r in (0, self.routing(time)))
        gains = {
            s: share - before.get(s, 0) for s, share in now.items() if share > before.get(s, 0)
        }
        for port in (port for stream in gains for port in self.route(stream, 0).shares):
            if (found := self.impairment(port, time, time)) and not found[1].up:
                return found[0], sum(gains.values()) / sum(now.values())
        return None

    def _streams_on(self, routing: int) -> dict[int, list[tuple[int, float]]]:
        """By port, each stream with the share of its data that goes that way."""
        found = defaultdict(list)
        for stream, route in self._routes[routing].items():
            for port, share in route.shares.items():
                found[port].append((stream, share))
        return found


def own_queue(port: Port, queue: int) -> int:
    """Give the index of a class's queue on a port. A port of a scale-up domain has only one."""
    return min(queue, len(port.queues) - 1)
