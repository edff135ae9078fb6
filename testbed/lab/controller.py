"""Runs the app of `controllers` in a process of its own, and gives it orders.

`lab.main` starts it, `lab.faults` changes its policy, and `lab.experiment` reads its counters.
"""

import json
import os
import select
import socket
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import controllers
from testbed.contract.plan import Plan
from testbed.contract.records import RuleCounts
from testbed.lab.services import Service

_OPENFLOW_PORT = 6653
_HANDSHAKE_S = 0.5
REFRESH_NS = 20 * 10**6
"""The time allowed for a "refresh" order. Open vSwitch fetches the kernel's counts within 5 ms."""


class Controller:
    """The controller's process, and the socket over which the lab talks to it."""

    name = "controller"
    target = f"tcp:127.0.0.1:{_OPENFLOW_PORT}"

    def __init__(self, plan: Plan, python: str, scratch: Path, logs: Path) -> None:
        description = scratch / "network.json"
        policies = [config.policy.to_json() for config in plan.configs]
        network = {"seed": plan.seed, "spray": plan.spray_width, "policies": policies}
        description.write_text(json.dumps({**network, **plan.fabric.wiring()}))
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(address := str(scratch / "control"))
        self._listener.listen()
        self._unread = b""
        launcher = Path(controllers.__file__).with_name("launch.py")
        self.service = Service(
            self.name,
            [python, "-E", "-P", str(launcher), str(_OPENFLOW_PORT)],
            logs,
            env=os.environ | {"FABRICLAB_NETWORK": str(description), "FABRICLAB_CONTROL": address},
        )

    def start(self) -> None:
        """Wait until the controller listens for switches. Mininet calls this."""
        self.service.wait_until(self._is_listening, "start")

    def _is_listening(self) -> bool:
        """Tell whether the OpenFlow port is open. A switch that tries too soon has to back off."""
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        return any(row[1].endswith(f":{_OPENFLOW_PORT:04X}") for row in rows)

    def wait_for_rules(self, wake_switches: Callable[[], object]) -> None:
        """Open vSwitch's own `is_connected` is refreshed too rarely to go by.

        It carries on with a handshake only when something else wakes it, and its timers are off.
        """
        overdue = time.monotonic() + _HANDSHAKE_S

        def ready() -> bool:
            if time.monotonic() > overdue:
                wake_switches()
            return "ready" in self._log_lines()

        self.service.wait_until(ready, "install its rules")
        self.control = self._listener.accept()[0]

    def version(self) -> str:
        """Give the name and version of the framework that it runs under, os-ken or Ryu."""
        return next(
            (line for line in self._log_lines() if line.startswith(("os-ken ", "ryu "))), ""
        )

    def order(self, order: object) -> None:
        """Send one of the orders that `controllers.app` describes."""
        self.service.check()
        self.control.sendall(json.dumps(order).encode() + b"\n")

    def messages(self) -> list[dict[str, Any]]:
        """List the messages that the controller has sent since the last call."""
        while select.select([self.control], [], [], 0)[0]:
            if not (more := self.control.recv(2**20)):
                self.service.wait_until(lambda: False, "stay connected")
            self._unread += more
        *lines, self._unread = self._unread.split(b"\n")
        return list(map(json.loads, lines))

    def counts(self) -> RuleCounts:
        """Read every switch's rule counters. It takes a while, so the network should be still."""
        self.order("refresh")
        time.sleep(REFRESH_NS / 1e9)
        self.order("count")
        answers: list[dict[str, Any]] = []

        def answered() -> bool:
            answers.extend(message for message in self.messages() if "rules" in message)
            return bool(answers)

        self.service.wait_until(answered, "report its counters")
        counts = RuleCounts(Counter(), Counter(), Counter(answers[0]["blocked"]))
        for switch, policy, kind, number, packets, size in answers[0]["rules"]:
            counts.packets[switch, policy, kind, number] += packets
            counts.bytes[switch, policy, kind, number] += size
        return counts

    def _log_lines(self) -> list[str]:
        return self.service.log.read_text(errors="replace").splitlines()
