"""Both ends of a connection in the C library, and a network between them. Times are in ns."""

import dataclasses
import heapq
import itertools
from collections import namedtuple

from testbed.contract.connections import DcqcnSettings, RoceSettings
from testbed.contract.scale import NEVER
from testbed.lab.nic.kernel_settings import settings_for

MTU, RATE, TIMEOUT = 1024, 10**9, 100_000
FRAME_NS = MTU + 82
ROCE = RoceSettings(MTU, TIMEOUT, retries=7, ack_every=4, cnp_dscp=48, dcqcn=None)
DCQCN = DcqcnSettings(1 / 16, 4000, 1000, 30_000, 10**5, 1, 5e6, 5e7, 1e6, 0.5, clamp_target=False)
RUNNING, GAVE_UP, NO_MEMORY = 0, 2, 3
State = namedtuple(
    "State",
    "due deadline state rate acknowledged delivered writes retransmits timeouts held recovering"
    " window",
)


class Pair:
    def __init__(self, library, first_psn=0, paths=1, allocations=-1, **changes):
        self.ask, self.paths = library, paths
        given = settings_for(dataclasses.replace(ROCE, **changes), first_psn, paths, RATE)
        (self.opened,) = library("open", *given, allocations)

    def state(self, now):
        return State(*self.ask("state", now))

    def send(self, now, path):
        return self.ask("send", now, path)

    def take(self, command, now, packet):
        return self.ask(command, now, *packet)

    def transfer(self, messages, fate):
        """Run both ends to a standstill. `fate` gives a packet's delay on its path, or None."""
        for size in messages:
            self.ask("post", 0, size)
        wire, order, turns = [], itertools.count(), itertools.cycle(range(self.paths))
        now = line_free = 0

        def put(command, packet, path):
            if packet and (delay := fate(packet, path)) is not None:
                heapq.heappush(wire, (now + delay, next(order), command, packet))

        while True:
            state = self.state(now)
            send_at, arrival = max(state.due, line_free, now), wire[0][0] if wire else NEVER
            if min(send_at, arrival, state.deadline) == NEVER:
                return state
            now = max(now, min(send_at, arrival, state.deadline))
            if arrival <= now:
                *_, command, packet = heapq.heappop(wire)
                answer = self.take(command, now, packet)
                if command == "data":
                    put("feedback", answer, None)
            elif state.deadline <= now:
                self.ask("time", now)
            else:
                put("data", self.send(now, path := next(turns)), path)
                line_free = now + FRAME_NS
