"""The queues of a live fabric, as lines of text in production units.

`lab.shell.prompt` prints them for its `queues` command.
"""

import struct
import time

from testbed.contract.plan import Plan
from testbed.contract.records import SERIES
from testbed.lab.network import LabNetwork
from testbed.lab.queues.backend import Backend
from testbed.support.units import roughly

_HEADINGS = ("Interface", "Port", "Class", "Load", "Depth", "Buffer", "Packets", "Drops", "Marks")
_TEXT_COLUMNS = 3
_SAMPLE = struct.Struct(f"{len(SERIES['queue_samples'])}q")


class QueueView:
    """A table of each queue's load, depth and counters."""

    def __init__(self, plan: Plan, network: LabNetwork, backend: Backend) -> None:
        self._plan, self._network, self._backend = plan, network, backend
        ports = list(enumerate(plan.ports))
        backend.watch([(index, queue) for index, p in ports for queue in range(len(p.queues))], 0)
        self.restart()

    def restart(self) -> None:
        """Start a new interval over which to measure the load."""
        self._time, self._before = time.monotonic(), [q for q, _ in self._backend.counters()]

    def lines(self) -> list[str]:
        """Tabulate the queues that have been used, fullest first. Load is since the last call."""
        then, before, scale = self._time, self._before, self._plan.scale
        self.restart()
        self._backend.sample(0)
        samples = _SAMPLE.iter_unpack(self._backend.take_samples()[0])
        depths = {(port, queue): depth for _, port, queue, depth, *_ in samples}
        rows = []
        for index, port in enumerate(self._plan.ports):
            for number, (queue, now) in enumerate(
                zip(port.queues, self._before[index], strict=True)
            ):
                if not (now.packets or now.drops or now.waiting):
                    continue
                sent, depth = now.since(before[index][number]), depths.get((index, number), 0)
                load = (sent.bytes + sent.packets * port.overhead) / port.rate / (self._time - then)
                cells = (
                    self._network[port.node].intfs[port.number].name if port.node else "-",
                    port.name,
                    queue.name,
                    f"{load:.0%}",
                    roughly(scale.to_bytes(depth), "B"),
                    roughly(queue.limit and scale.to_bytes(queue.limit), "B"),
                    *map(str, (now.packets, now.drops, now.marks)),
                )
                rows.append(((depth, now.drops + now.marks, sent.bytes), cells))
        if not rows:
            return ["No queue has carried a packet yet."]
        table = [_HEADINGS, *(cells for _, cells in sorted(rows, key=lambda r: r[0], reverse=True))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return [
            "  ".join(
                cell.ljust(width) if column < _TEXT_COLUMNS else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            for cells in table
        ]
