"""Telling the ports of switches that adapt which ECMP groups the controller's marks stand for.

`lab.queues.links` defines the groups, and `lab.faults` adds those of each reroute.
"""

import random
from collections.abc import Set

from controllers import pipeline, routing
from controllers.network import End, Network
from testbed.contract.plan import Plan
from testbed.linux import fabric_qdisc


class AdaptiveGroups:
    """The groups of ports that the kernel knows. A plan in which no switch adapts has none."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._known = plan, dict[tuple[str, tuple[int, ...]], None]()
        if plan.adaptation:
            self._network = Network.from_json(plan.fabric.wiring())
            self._ids = {(port.node, port.number): n for n, port in enumerate(plan.ports, 1)}
            self.expect(0, frozenset())

    def expect(self, policy: int, down: Set[End]) -> None:
        """Add the groups that the controller uses under this policy, with these ports down."""
        plan = self._plan
        for pin in (None, *plan.configs[policy].policy.pins.values()) if plan.adaptation else ():
            tables = routing.routes(self._network, self._network.both_ends(down), pin)
            groups = (
                (name, hop.ports) for name in plan.adaptation for hop in tables[name].values()
            )
            for group in dict.fromkeys(groups):
                if group[1][1:] and group not in self._known:
                    self._known[group] = None
                    self._define(*group, floods=False)

    def restart(self, *, floods: bool) -> None:
        """Make every group forget its flows. With `floods`, it copies each to all of its ports."""
        for group in self._known:
            self._define(*group, floods=floods)

    def _define(self, switch: str, ports: tuple[int, ...], *, floods: bool) -> None:
        mark = pipeline.group_mark(self._network.switches[switch], ports)
        seed = random.Random(f"{self._plan.seed}/{switch}/{mark}").getrandbits(63)
        ids, (idle, interval) = [self._ids[switch, n] for n in ports], self._plan.adaptation[switch]
        fabric_qdisc.define_group(mark, ids, idle, interval, seed, floods=floods)
